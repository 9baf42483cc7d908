"""Four years of Google's daily trading volume, told in at most seven levels.

There are about 10**15 ways to place six jumps among 1,047 days. Counting jumps is not convex, but
along a line dynamic programming (`segmentation`) finds the best places exactly. The volumes are
those that matplotlib ships.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import reformulate as rf

days = get_sample_data("goog.npz")["price_data"]
volume = days["volume"] / 1e6

level = cp.Variable(len(days), name="level")  # on a logarithmic scale, where the noise is even
problem = cp.Problem(cp.Minimize(cp.sum_squares(level - np.log(volume))), [rf.card(cp.diff(level)) <= 6])

result = rf.reformulate(problem).solve()
print(result)
print("changes on", *days["date"][1:][np.diff(level.value) != 0])

figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.subplots()
axes.semilogy(days["date"], volume, ".", color="lightsteelblue", markersize=4, label="one day")
axes.step(days["date"], np.exp(level.value), where="post", color="C1", linewidth=2, label="best fit with six jumps")
axes.set_yticks([2, 5, 10, 20, 40], ["2", "5", "10", "20", "40"])
axes.minorticks_off()
axes.set(title="When trading in Google changed pace", ylabel="millions of shares")
axes.legend()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
