"""Move a cloud of 60 points onto a ring, one point to each place, at the least total squared distance.

Monge's problem has a Boolean variable for each pair. Its constraints are those of a network, so
`network_flow` solves it exactly without a search. The points are synthetic.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import reformulate as rf

n = 60
cloud = 0.3 * np.random.default_rng(0).normal(size=(n, 2)) + [0.2, 0]
angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
ring = np.column_stack([1.6 * np.cos(angles), 1.1 * np.sin(angles)])

moves = cp.Variable((n, n), boolean=True, name="moves")
cost = cp.sum(cp.multiply(cdist(cloud, ring, "sqeuclidean"), moves))
problem = cp.Problem(cp.Minimize(cost), [cp.sum(moves, axis=0) == 1, cp.sum(moves, axis=1) == 1])

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(7, 5.3), layout="constrained")
axes = figure.subplots()
axes.add_collection(LineCollection(np.stack([cloud, result[moves] @ ring], axis=1), color="0.6", linewidth=0.9))
axes.plot(*cloud.T, "o", label="from")
axes.plot(*ring.T, "s", label="to")
axes.set(title=f"Optimal transport: mean squared distance {result.value / n:.3f}", aspect="equal")
axes.set_axis_off()
axes.legend(loc="upper right")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
