"""Choose the probabilities on a graph's edges so that a random walk forgets its start soonest.

The walk nears the uniform distribution at the rate of its second largest eigenvalue modulus. For a
symmetric stochastic matrix, `slem_to_norm` turns that into a spectral norm, which is convex. The
graph is synthetic: two cliques of six nodes, joined by a path.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import reformulate as rf

n = 13
linked = np.eye(n, k=1) + np.eye(n, k=-1)
linked[:6, :6] = linked[7:, 7:] = 1 - np.eye(6)

P = cp.Variable((n, n), symmetric=True, name="P")
absent = linked + np.eye(n) == 0
problem = cp.Problem(cp.Minimize(rf.slem(P)), [P >= 0, cp.sum(P, axis=1) == 1, P[absent] == 0])

result = rf.reformulate(problem).solve()
print(result)

degree = linked.sum(axis=1)
metropolis = linked / np.maximum.outer(degree, degree)
metropolis += np.diag(1 - metropolis.sum(axis=1))

figure = Figure(figsize=(9.5, 3.5), layout="constrained")
left, right = figure.subplots(1, 2)
hexagon = np.exp(1j * np.pi / 3 * np.arange(6))
nodes = np.r_[hexagon[::-1] - 2, 0, 2 - hexagon]
places, edges = np.column_stack([nodes.real, nodes.imag]), np.argwhere(np.triu(linked))
left.add_collection(LineCollection(places[edges], color="0.4", linewidth=0.3 + 12 * result[P][tuple(edges.T)]))
left.scatter(*places.T, c=["C3"] + ["C0"] * (n - 1), s=90, zorder=3)
left.set(title="The fastest chain: wider edges are likelier", aspect="equal")
left.margins(y=0.15)
left.set_axis_off()
for name, chain in {"fastest": result[P], "Metropolis-Hastings": metropolis}.items():
    distance = [np.abs(np.linalg.matrix_power(chain, step)[0] - 1 / n).sum() / 2 for step in range(201)]
    right.semilogy(distance, label=f"{name}: modulus {np.sort(np.abs(np.linalg.eigvalsh(chain)))[-2]:.3f}")
right.set(xlabel="steps from the red node", ylabel="total variation distance to uniform")
right.legend()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
