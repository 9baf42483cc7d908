"""The plane that lies closest to 178 wines, each described by 13 measurements.

An orthogonal projection is a symmetric matrix with P @ P == P, and those of rank 2 are far from a
convex set. On them the squared error is linear in P, so the optimum over their convex hull
(`fantope`) is itself a projection: the one that principal component analysis finds.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import reformulate as rf

wines = load_wine()
X = (wines.data - wines.data.mean(axis=0)) / wines.data.std(axis=0)  # the measurements' units differ

P = cp.Variable((X.shape[1], X.shape[1]), symmetric=True, name="P")
problem = cp.Problem(cp.Minimize(cp.sum_squares(X - X @ P)), [P @ P == P, rf.rank(P) == 2])

result = rf.reformulate(problem).solve()
print(result)
print(f"\nThe singular value decomposition gives {np.sum(np.linalg.svdvals(X)[2:] ** 2):.9g}.")

# P fixes the plane but no axes in it, so draw along the directions of most spread.
plane = np.linalg.svd(X @ P.value, full_matrices=False).Vh[:2]
figure = Figure(figsize=(6, 4.5), layout="constrained")
axes = figure.subplots()
for cultivar, marker in enumerate("os^"):
    axes.scatter(*plane @ X[wines.target == cultivar].T, marker=marker, s=22, label=f"cultivar {cultivar + 1}")
axes.set(xlabel="first axis of the plane", ylabel="second axis of the plane", aspect=1)
axes.set_title(f"The best plane keeps {1 - result.value / np.sum(X**2):.0%} of the wines' variance")
figure.legend(loc="outside lower center", ncols=3)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
