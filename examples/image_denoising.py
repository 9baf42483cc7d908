"""A black-and-white image, restored after 15% of its pixels were flipped.

Pay for each pixel that differs from the noisy image, and for each pair of neighbours that differ
from each other. There are 2**3600 images to choose from, but the cost is that of a cut in a graph
(`min_cut`), so one maximum flow finds the cheapest and proves that none is cheaper.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

v, u = np.mgrid[1:-1:60j, -1:1:60j]
eyes = np.hypot(abs(u) - 0.33, v - 0.3) < 0.17
mouth = (np.hypot(u, v + 0.08) < 0.55) & (v < -0.15)
clean = (np.hypot(u, v) < 0.9) & ~eyes & ~mouth
noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < 0.15)

image = cp.Variable(noisy.shape, boolean=True, name="image")
changes = cp.sum(cp.abs(image - noisy))
edges = cp.sum(cp.abs(cp.diff(image, axis=0))) + cp.sum(cp.abs(cp.diff(image, axis=1)))
problem = cp.Problem(cp.Minimize(changes + 0.7 * edges))

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(8, 3), layout="constrained")
panels = {
    "original": clean,
    f"noisy: {np.mean(noisy != clean):.1%} wrong": noisy,
    f"restored: {np.mean(image.value != clean):.1%} wrong": image.value,
}
for axes, (title, pixels) in zip(figure.subplots(1, 3), panels.items()):
    axes.imshow(pixels, cmap="gray_r", interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
