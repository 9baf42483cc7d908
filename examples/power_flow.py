"""The cheapest dispatch of a meshed network of 30 buses, under the alternating-current equations.

Each bus's power is a product of complex voltages, so the problem is not convex. It is convex in
the matrix of those products (`lift`), which needs to be semidefinite only on the network's small
cliques. That matrix comes out with rank one, so it gives the voltages, with a proof.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

rng = np.random.default_rng(0)
n = 30
lines = [(i, (i + 1) % n) for i in range(n)] + [(i, i + 4) for i in range(0, n - 4, 3)]
Y = np.zeros((n, n), complex)
for i, j in lines:
    ends = np.eye(n)[i] - np.eye(n)[j]
    Y += np.outer(ends, ends) / (rng.uniform(0.02, 0.04) + 1j * rng.uniform(0.05, 0.12))
has_plant = np.arange(n) % 5 == 0
load = rng.uniform(0.1, 0.4, np.sum(~has_plant)) * (1 + 0.3j)
price = rng.uniform(10, 14, np.sum(has_plant))

V = cp.Variable(n, complex=True, name="V")
power = cp.multiply(V, cp.conj(Y @ V))
P, Q = cp.real(power[has_plant]), cp.imag(power[has_plant])
constraints = [power[~has_plant] == -load, P >= 0, P <= 2, cp.abs(Q) <= 1]
constraints += [cp.abs(V) >= 0.94, cp.abs(V) <= 1.06, cp.imag(V[0]) == 0, cp.real(V[0]) >= 0]
problem = cp.Problem(cp.Minimize(price @ P + cp.sum_squares(P)), constraints)

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(6.6, 5.6), layout="constrained")
axes = figure.subplots()
place = np.exp(2j * np.pi * np.arange(n) / n) * np.where(np.isin(np.arange(n) % 3, (0, 1)), 0.85, 1.05)
for i, j in lines:
    flow = np.real(V.value[i] * np.conj(Y[i, j] * (V.value[j] - V.value[i])))
    start, end = (place[i], place[j]) if flow > 0 else (place[j], place[i])
    style = {"arrowstyle": "-|>", "color": "0.4", "linewidth": 0.4 + 3 * abs(flow), "shrinkA": 7, "shrinkB": 8}
    axes.annotate("", (end.real, end.imag), (start.real, start.imag), arrowprops=style)
colours = {"cmap": "viridis", "vmin": np.abs(V.value).min(), "vmax": 1.06, "edgecolors": "k", "zorder": 3}
for chosen, marker, label in ((has_plant, "s", "plant"), (~has_plant, "o", "load")):
    dots = axes.scatter(place[chosen].real, place[chosen].imag, 130, np.abs(V.value[chosen]), marker=marker, **colours)
    axes.plot([], [], marker, color="w", markeredgecolor="k", markersize=10, label=label)
for spot, output in zip(place[has_plant], P.value):
    axes.text(1.27 * np.cos(np.angle(spot)), 1.22 * np.sin(np.angle(spot)), f"{output:.2f}", ha="center", va="center")
figure.colorbar(dots, label="voltage", shrink=0.8)
axes.set(aspect=1, xlim=(-1.4, 1.4), ylim=(-1.3, 1.3), title=f"Flows and outputs at the least cost, {result.value:.2f}")
axes.axis("off")
axes.legend(loc="center", frameon=False)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
