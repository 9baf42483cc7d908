"""Recover a sparse vector of 40 entries from 20 random measurements.

`sparsest` looks for the solution with the fewest nonzeros by reweighted basis pursuit. Finding the
planted vector is easier than proving that none is sparser, which takes the matrix's spark or a search
of the smaller supports. Without a proof the status is "feasible", with a `GapWarning`.
"""

import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

warnings.simplefilter("ignore", rf.GapWarning)

rng = np.random.default_rng(0)
A, entries = rng.normal(size=(20, 40)), rng.normal(size=40)  # synthetic data
x = cp.Variable(40, name="x")
outcomes = []
for count in range(14, 0, -1):
    planted = entries * (np.arange(40) < count)
    problem = cp.Problem(cp.Minimize(rf.card(x)), [A @ x == A @ planted])
    result = rf.reformulate(problem, ["sparsest"]).solve()  # without the list, other transforms would work on each gap
    print(f"{count:2} planted, {result.value:2.0f} found, at least {result.bound:.0f} needed: {result.status}")
    outcomes.append((count, result.value, result.bound))

figure = Figure(figsize=(7.5, 4.2), layout="constrained")
axes = figure.subplots()
counts, found, bounds = np.transpose(outcomes)
axes.plot(counts, counts, color="0.8", label="planted")
axes.plot(counts, found, "o", markersize=9, label="found")
axes.plot(counts, bounds, "^", label="proved lower bound")
axes.set(xlabel="nonzeros in the planted vector", ylabel="nonzeros", xticks=counts, yticks=range(0, 21, 4))
axes.set_title("Sparse recovery: 40 unknowns, 20 measurements")
axes.legend()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
