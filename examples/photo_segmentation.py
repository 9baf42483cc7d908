"""A flower, cut out of a photograph from the colours in two boxes.

Each pixel pays for how far its colour is from that of the box it sides with, and neighbours pay for
taking different sides, most where they look alike. That is the cost of a cut in a graph (`min_cut`),
so one maximum flow finds the cheapest outline. The photograph is one that scikit-learn ships.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.datasets import load_sample_image

import reformulate as rf

photo = load_sample_image("flower.jpg")[40:400:2, 130:490:2] / 255
boxes = {"flower": np.s_[40:65, 75:115], "background": np.s_[152:177, 4:34]}
to_flower, to_background = (np.linalg.norm(photo - photo[box].mean(axis=(0, 1)), axis=2) for box in boxes.values())

flower = cp.Variable(photo.shape[:2], boolean=True, name="flower")
cost = cp.sum(cp.multiply(to_flower, flower) + cp.multiply(to_background, 1 - flower))
for axis in (0, 1):
    likeness = np.exp(-5 * np.sum(np.diff(photo, axis=axis) ** 2, axis=2))
    cost += 2 * cp.sum(cp.multiply(likeness, cp.abs(cp.diff(flower, axis=axis))))
problem = cp.Problem(cp.Minimize(cost))

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(8, 3), layout="constrained")
panels = {
    "photograph": np.ones(flower.shape),
    "each pixel by its own colour": to_flower < to_background,
    "minimum cut": flower.value,
}
for axes, (title, kept) in zip(figure.subplots(1, 3), panels.items()):
    axes.imshow(np.where(kept[..., None], photo, 1), interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
for name, (rows, columns) in boxes.items():
    size = columns.stop - columns.start, rows.stop - rows.start
    figure.axes[0].add_patch(Rectangle((columns.start, rows.start), *size, fill=False, color="white"))
    figure.axes[0].text(columns.start + 2, rows.start - 4, name, backgroundcolor="white", va="bottom", size=8)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
