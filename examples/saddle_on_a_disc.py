"""The lowest point of a saddle on a disc.

The quadratic is indefinite and has two local minima on the rim. A local solver finds whichever
lies downhill of its start. With only one quadratic constraint the dual bound is exact
(`s_lemma`), so the global minimum needs no start and comes with a proof.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy.optimize import NonlinearConstraint, minimize

import reformulate as rf

A, b = np.array([[-1.0, 0.5], [0.5, 1.0]]), np.array([0.6, 0.2])

x = cp.Variable(2, name="x")
problem = cp.Problem(cp.Minimize(x @ A @ x + b @ x), [cp.norm(x) <= 1])

result = rf.reformulate(problem).solve()
print(result)

start = np.array([0.55, 0.1])
local = minimize(lambda z: z @ A @ z + b @ z, start, constraints=NonlinearConstraint(lambda z: z @ z, -np.inf, 1))
print(f"\nSciPy's local solver, started at {start.tolist()}, stops at the value {local.fun:.4f}.")

figure = Figure(figsize=(6, 5.4), layout="constrained")
axes = figure.subplots()
grid = np.stack(np.meshgrid(*2 * [np.linspace(-1.05, 1.05, 200)]), axis=-1)
heights = np.sum(grid @ A * grid, axis=-1) + grid @ b
heights[np.linalg.norm(grid, axis=-1) > 1.02] = np.nan  # so that the colours span only the disc's values
contours = axes.contourf(grid[..., 0], grid[..., 1], heights, levels=16, cmap="Blues_r", alpha=0.8)
contours.set_clip_path(axes.add_patch(Circle((0, 0), 1, fill=False)))
figure.colorbar(contours, label="objective", shrink=0.8)
axes.annotate("", local.x, start, arrowprops={"arrowstyle": "->", "shrinkB": 7})
axes.plot(*start, "ko", markersize=4, label="the local solver's start")
axes.plot(*local.x, "o", color="C1", markersize=10, markeredgecolor="k", label=f"local minimum: {local.fun:.2f}")
axes.plot(*x.value, "*", color="C3", markersize=20, markeredgecolor="w", label=f"global minimum: {result.value:.2f}")
axes.set(xlabel="$x_0$", ylabel="$x_1$", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), aspect=1)
axes.set_title("An indefinite quadratic on the unit disc")
figure.legend(loc="outside lower center", ncols=2)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
