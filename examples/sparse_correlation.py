"""Find the few columns through which two tables of 100 rows and 30 columns are related.

Canonical correlation looks for a weighted sum of each table's columns so that the two sums correlate
most. With so many columns it fits noise, which an l1 penalty on the weights prevents. The objective is
bilinear: `local_search` finds a good point but does not prove it best, so the status is "feasible",
with a `GapWarning`. The data are synthetic: three columns of each table carry a common factor.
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
related = [3, 4, 5], [20, 21, 22]
factor, tables = rng.normal(size=(1100, 1)), rng.normal(size=(2, 1100, 30))
for table, columns in zip(tables, related):
    table[:, columns] += factor
tables = (tables - tables[:, :100].mean(axis=1, keepdims=True)) / 10  # so that X.T @ Y is a covariance
(X, Y), (new_X, new_Y) = tables[:, :100], tables[:, 100:]

a, b = cp.Variable(30, name="a"), cp.Variable(30, name="b")
objective = cp.Maximize(a @ (X.T @ Y) @ b - 0.25 * (cp.norm1(a) + cp.norm1(b)))
problem = cp.Problem(objective, [cp.sum_squares(X @ a) <= 1, cp.sum_squares(Y @ b) <= 1])
result = rf.reformulate(problem, ["local_search"]).solve()  # without the list, a search would work on the gap
print(result)

# Without the penalty, the answer is a pair of singular vectors.
(Qx, Rx), (Qy, Ry) = np.linalg.qr(X), np.linalg.qr(Y)
U, _, Vt = np.linalg.svd(Qx.T @ Qy)
fits = {"classical": (np.linalg.solve(Rx, U[:, 0]), np.linalg.solve(Ry, Vt[0])), "sparse": (result[a], result[b])}

figure = Figure(figsize=(9, 4.8), layout="constrained")
for panels, (name, (u, v)) in zip(figure.subplots(2, 2, sharex=True, sharey=True).T, fits.items()):
    fitted, held_out = np.corrcoef(X @ u, Y @ v)[0, 1], np.corrcoef(new_X @ u, new_Y @ v)[0, 1]
    sign = np.sign(u[related[0]].sum())  # (u, v) and (-u, -v) are equally good
    for axes, weights, columns, label in zip(panels, (u, v), related, "XY"):
        axes.axvspan(columns[0] - 0.5, columns[-1] + 0.5, color="0.88", label="columns with the common factor")
        axes.bar(range(30), sign * weights)
        axes.set_ylabel(f"weight in {label}")
        axes.label_outer()
    panels[0].set_title(f"{name}: correlation {fitted:.2f}, on new rows {held_out:.2f}")
    panels[1].set_xlabel("column")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
