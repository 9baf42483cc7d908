"""Restore a 40 × 40 image, once from noise and once from blur and noise, under a price on its total variation.

The problem is convex as typed, so `convex` solves it. A price on the squared gradient, shown for
comparison, smears each edge; total variation charges a sharp edge no more than a gradual one.
The image is synthetic.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

import reformulate as rf

n = 40
row, column = np.indices((n, n))
original = np.zeros((n, n))
original[5:20, 5:17], original[28:34, 6:34] = 1, 0.8
original[np.hypot(row - 15, column - 28) < 7.5] = 0.5
noise = 0.08 * np.random.default_rng(0).normal(size=(n, n))
blurs = {"noisy": sparse.eye(n), "blurred and noisy": sparse.diags([1 / 3] * 3, [-1, 0, 1], shape=(n, n))}

U = cp.Variable((n, n), name="U")
penalties = {
    "squared gradient": 0.06 * (cp.sum_squares(cp.diff(U, axis=0)) + cp.sum_squares(cp.diff(U, axis=1))),
    "total variation": 0.05 * cp.tv(U),
}
figure = Figure(figsize=(8, 5.8), layout="constrained")
for panels, (damage, blur) in zip(figure.subplots(2, 3), blurs.items()):
    images = {damage: blur @ original @ blur.T + noise}
    for name, penalty in penalties.items():
        problem = cp.Problem(cp.Minimize(cp.sum_squares(blur @ U @ blur.T - images[damage]) + penalty))
        result = rf.reformulate(problem).solve()
        print(result)
        images[name] = result[U]
    for axes, (name, image) in zip(panels, images.items()):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"{name}\nRMS error {np.sqrt(np.mean((image - original) ** 2)):.3f}")
        axes.set_axis_off()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
