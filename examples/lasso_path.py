"""Choose the lasso's price by cross-validation, with and without debiasing.

The lasso is convex as typed, so `convex` solves it, once for each value of a Parameter. Its penalty
both selects and shrinks. Debiasing refits the selected columns by least squares, which undoes the
shrinkage and lets a higher price keep fewer columns. The data are synthetic.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

rng = np.random.default_rng(0)
X, planted = rng.normal(size=(60, 30)), np.r_[3, -2.5, 2, -1.5, np.zeros(26)]
y = X @ planted + rng.normal(size=60)
beta, price = cp.Variable(30, name="beta"), cp.Parameter(name="price", nonneg=True)
prices = np.geomspace(4, 0.02, 16)


def path(X, y):
    """The result at each price, and the coefficients by method."""
    lasso = rf.reformulate(
        cp.Problem(cp.Minimize(cp.sum_squares(X @ beta - y) / (2 * len(y)) + price * cp.norm1(beta)))
    )
    results = [lasso.solve() for price.value in prices]
    shrunk = np.array([result[beta] for result in results])
    debiased = np.zeros_like(shrunk)
    for refit, kept in zip(debiased, np.abs(shrunk) > 1e-4):
        refit[kept] = np.linalg.lstsq(X[:, kept], y, rcond=None)[0]
    return results, {"lasso": shrunk, "debiased": debiased}


price.value = prices[0]
errors = {"lasso": 0, "debiased": 0}
for fold in range(4):
    held = np.arange(len(y)) % 4 == fold
    for name, fits in path(X[~held], y[~held])[1].items():
        errors[name] += np.mean((fits @ X[held].T - y[held]) ** 2, axis=1) / 4
results, fits = path(X, y)
result = results[np.argmin(errors["debiased"])]
print(result)

figure = Figure(figsize=(9, 3.8), layout="constrained")
left, right = figure.subplots(1, 2, sharex=True)
left.semilogx(prices, fits["lasso"][:, planted == 0], color="0.75", linewidth=0.8)
left.semilogx(prices, fits["lasso"][:, planted != 0], color="0.15")
left.set(title="Lasso path: 4 planted columns, 26 of noise", xlabel="price", ylabel="coefficient")
for (name, error), colour in zip(errors.items(), ["C0", "C1"]):
    best = np.argmin(error)
    right.loglog(prices, error, ".-", color=colour, label=f"{name}: {np.sum(np.abs(fits[name][best]) > 1e-4)} columns")
    for axes in left, right:
        axes.axvline(prices[best], color=colour, linestyle=":")
right.set(title="Four-fold cross-validation", xlabel="price", ylabel="mean squared error")
right.legend(loc="upper left")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
