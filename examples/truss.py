"""The stiffest cantilever that a given volume of bars can make.

The bars' areas multiply the displacements, so equilibrium is bilinear. But the areas determine the displacements,
and what remains is convex in the areas and the bars' forces (`linear_system`). A local solver on the model as typed
stops at a softer truss.
"""

from itertools import combinations
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.optimize import minimize

import reformulate as rf

# A grid of 7 × 3 joints, whose first three are fixed to a wall. A unit load hangs from the far corner.
joints = np.array([(x, y) for x in range(7) for y in range(3)], float)
bars = [(i, j) for i, j in combinations(range(21), 2) if j >= 3 and np.linalg.norm(joints[j] - joints[i]) < 1.5]
length = np.array([np.linalg.norm(joints[j] - joints[i]) for i, j in bars])
B = np.array([np.kron(np.eye(21)[j] - np.eye(21)[i], joints[j] - joints[i]) for i, j in bars]).T[6:] / length
load = -np.eye(36)[31]
volume = 10

area = cp.Variable(len(bars), nonneg=True, name="area")
u = cp.Variable(36, name="u")
stiffness = B @ cp.diag(area / length) @ B.T
problem = cp.Problem(cp.Minimize(load @ u), [stiffness @ u == load, length @ area <= volume])

result = rf.reformulate(problem).solve()
print(result)


def imbalance(z):
    return B @ (z[36:] / length * (B.T @ z[:36])) - load


def slopes(z):
    return np.hstack([B * (z[36:] / length) @ B.T, B * (B.T @ z[:36] / length)])


even = np.full(len(bars), volume / length.sum())
local = minimize(
    lambda z: load @ z[:36],
    np.append(np.linalg.solve(B * (even / length) @ B.T, load), even),
    jac=lambda z: np.append(load, np.zeros(len(bars))),
    bounds=[(None, None)] * 36 + [(0, None)] * len(bars),
    constraints=[
        {"type": "eq", "fun": imbalance, "jac": slopes},
        {"type": "ineq", "fun": lambda z: volume - length @ z[36:]},
    ],
    options={"maxiter": 500},
)
miss = np.abs(imbalance(local.x)).max()
print(f"\nSciPy's local solver, started from equal bars, stops at {local.fun:.2f}, out of balance by {miss:.0e}.")
print(f"It says: {local.message}.")

figure = Figure(figsize=(6.4, 5.4), layout="constrained")
designs = {f"Proved optimal: compliance {result.value:.1f}": area.value, f"Local solver: {local.fun:.1f}": local.x[36:]}
for axes, (title, areas), colour in zip(figure.subplots(2), designs.items(), ("C0", "C1")):
    axes.add_collection(LineCollection(joints[bars], linewidths=0.4, colors="0.85"))
    axes.add_collection(LineCollection(joints[bars], linewidths=10 * areas, colors=colour, capstyle="round"))
    axes.axvspan(-0.2, 0, color="0.4")
    axes.annotate("", (6, -0.6), (6, 0), arrowprops={"arrowstyle": "->"})
    axes.set(title=title, xlim=(-0.2, 6.3), ylim=(-0.65, 2.2), aspect=1)
    axes.set_axis_off()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
