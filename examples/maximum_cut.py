"""Split a graph's nodes into two sides so that as many edges as possible cross between them.

Max-cut is NP-hard. `max_cut` solves its semidefinite relaxation for a bound, then rounds and anneals
for a cut. The two do not meet here, so the status is "feasible", with a `GapWarning`: the optimum lies
between them. The graph is synthetic, the Delaunay triangulation of 100 scattered points.
"""

import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial import Delaunay
from scipy.stats import qmc

import reformulate as rf

EXPECTED_STATUS = "feasible"
warnings.simplefilter("ignore", rf.GapWarning)

places = qmc.Halton(2, scramble=False).random(100)
triangles = np.sort(Delaunay(places).simplices)
edges = np.unique(triangles[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2), axis=0)

side = cp.Variable(len(places), boolean=True, name="side")
crosses = cp.abs(side[edges[:, 0]] - side[edges[:, 1]])
problem = cp.Problem(cp.Maximize(cp.sum(crosses)))

result = rf.reformulate(problem, ["max_cut"]).solve()  # without the list, a search would go on narrowing the gap
print(result)

figure = Figure(figsize=(6, 6.3), layout="constrained")
axes = figure.subplots()
is_cut = crosses.value == 1
axes.add_collection(LineCollection(places[edges[is_cut]], color="0.25", linewidth=1.2, label="cut"))
axes.add_collection(LineCollection(places[edges[~is_cut]], color="0.7", linestyle=":", label="not cut"))
axes.scatter(*places.T, c=np.where(side.value == 1, "C0", "C1"), s=60, zorder=3)
axes.set_title(f"{result.value:.0f} of {len(edges)} edges cut; no cut exceeds {result.bound:.1f}")
axes.set_axis_off()
figure.legend(loc="outside lower center", ncols=2)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
