"""Recover a sparse signal of 120 entries from 60 noisy measurements, of which six are grossly wrong.

The lasso squares each residual, so the outliers drag its fit, and its penalty shrinks large entries.
An l1 loss discounts the outliers, and an lp penalty with p < 1 shrinks large entries less. That penalty
is not convex: `local_search` finds a good point but does not prove it best, so the status is
"feasible", with a `GapWarning`. The data are synthetic.
"""

import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

EXPECTED_STATUS = "feasible"
warnings.simplefilter("ignore", rf.GapWarning)

rng = np.random.default_rng(0)
A, signal = rng.normal(size=(60, 120)), np.zeros(120)
signal[rng.choice(120, 6, replace=False)] = [2, -1.5, 1, -2, 1.5, -1]
b = A @ signal + 0.05 * rng.normal(size=60)
b[:6] += 15 * rng.choice([-1, 1], 6)

x, price, p = cp.Variable(120, name="x"), cp.Parameter(nonneg=True), 0.5
lasso = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + price * cp.norm1(x)))
fits = []
for price.value in np.geomspace(5, 150, 12):
    fits.append(rf.reformulate(lasso).solve()[x])
best_lasso = min(fits, key=lambda fit: np.linalg.norm(fit - signal))  # the truth picks the lasso's price

problem = cp.Problem(cp.Minimize(cp.norm1(A @ x - b) + 6 * cp.sum(cp.abs(x) ** p)))
result = rf.reformulate(problem, ["local_search"]).solve()  # without the list, a search would work on the gap
print(result)

figure = Figure(figsize=(9, 3.6), layout="constrained")
estimates = {"lasso at its best price": best_lasso, f"l1 loss, lp penalty (p = {p})": result[x]}
for axes, (name, estimate) in zip(figure.subplots(1, 2, sharey=True), estimates.items()):
    axes.plot(np.flatnonzero(signal), signal[signal != 0], "o", color="C1", fillstyle="none", ms=10, label="planted")
    axes.stem(estimate, markerfmt=".", basefmt=" ", label="recovered")
    error = np.linalg.norm(estimate - signal) / np.linalg.norm(signal)
    axes.set(title=f"{name}: error {error:.1%}", xlabel="entry")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
