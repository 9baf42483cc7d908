"""The smallest floor that holds six rooms.

Each room has a least area and may not be too narrow. Which rooms lie left of or below which is
given; their shapes are free. Areas are products of variables, so the problem is not convex as
typed. It is convex in the logarithms of the variables (`log_change`).
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import reformulate as rf

names = ["living room", "kitchen", "hall", "bedroom", "study", "bath"]
area = np.array([28, 18, 5, 20, 12, 6])
living, kitchen, hall, bedroom, study, bath = range(6)
left_of = [(living, kitchen), (hall, kitchen), (bedroom, hall), (bedroom, bath), (bath, study)]
below = [(living, bedroom), (living, hall), (hall, bath), (hall, study), (kitchen, bath), (kitchen, study)]
wall, aspect = 0.2, 1.8

x, y, w, h = (cp.Variable(len(names), pos=True, name=name) for name in "xywh")  # (x, y) is the lower left corner
width, depth = cp.Variable(pos=True, name="width"), cp.Variable(pos=True, name="depth")
constraints = [
    cp.multiply(w, h) >= area,
    w / h <= aspect,
    h / w <= aspect,
    x >= wall,
    y >= wall,
    x + w + wall <= width,
    y + h + wall <= depth,
    *(x[i] + w[i] + wall <= x[j] for i, j in left_of),
    *(y[i] + h[i] + wall <= y[j] for i, j in below),
]
problem = cp.Problem(cp.Minimize(width * depth), constraints)

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(6, 5), layout="constrained")
axes = figure.subplots()
for name, left, bottom, across, up in zip(names, x.value, y.value, w.value, h.value):
    axes.add_patch(Rectangle((left, bottom), across, up, color="linen"))
    label = f"{name}\n{across:.1f} × {up:.1f}\n{across * up:.1f} m²"
    axes.text(left + across / 2, bottom + up / 2, label, ha="center", va="center")
axes.set(xlim=(0, width.value), ylim=(0, depth.value), xlabel="metres", ylabel="metres", aspect=1, facecolor="0.35")
axes.set_title(f"The smallest floor: {result.value:.1f} m², walls included")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
