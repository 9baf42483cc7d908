"""Restore a blurred and noisy 40 × 40 image under a price on its total variation.

The problem is convex as typed, so `convex` solves it. A price on the squared gradient, shown for
comparison, smears each edge; total variation charges a sharp edge no more than a gradual one. With
the identity for `blur`, this is denoising. The image is synthetic.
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
blur = sparse.diags([1 / 3] * 3, [-1, 0, 1], shape=(n, n), format="csr")  # applied down and across
observed = blur @ original @ blur.T + 0.08 * np.random.default_rng(0).normal(size=(n, n))

U = cp.Variable((n, n), name="U")
penalties = {
    "squared gradient": 0.06 * (cp.sum_squares(cp.diff(U, axis=0)) + cp.sum_squares(cp.diff(U, axis=1))),
    "total variation": 0.05 * cp.tv(U),
}
images = {"original": original, "observed": observed}
for name, penalty in penalties.items():
    problem = cp.Problem(cp.Minimize(cp.sum_squares(blur @ U @ blur.T - observed) + penalty))
    result = rf.reformulate(problem).solve()
    print(result)
    images[name] = result[U]

figure = Figure(figsize=(10, 3.1), layout="constrained")
for axes, (name, image) in zip(figure.subplots(1, 4), images.items()):
    axes.imshow(image, cmap="gray", vmin=0, vmax=1)
    axes.set_title(name if image is original else f"{name}\nRMS error {np.sqrt(np.mean((image - original) ** 2)):.3f}")
    axes.set_axis_off()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
