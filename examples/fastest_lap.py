"""The fastest way along a winding road, for a car whose tyres can give only so much force in any direction.

The accelerations are quadratic in the speeds, with both signs. `change_variable` takes the squared speeds as the
variables, in which the accelerations are linear and the time is convex. The road is invented.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

STEP = 4.0  # metres
distance = STEP * np.arange(101)
curvature = 0.06 * np.sin(distance / 32) ** 5 + 0.004

speed = cp.Variable(101, nonneg=True, name="speed")
along = (speed[1:] ** 2 - speed[:-1] ** 2) / (2 * STEP)
across = cp.multiply(curvature[:-1], speed[:-1] ** 2)
time = cp.sum(2 * STEP / (speed[1:] + speed[:-1]))
grip = cp.norm(cp.vstack([along, across]), axis=0) <= 8
problem = cp.Problem(cp.Minimize(time), [grip, along <= 3, speed[0] == 1, speed[-1] == 1])

result = rf.reformulate(problem).solve()
print(f"{result.status}: {result.value:.2f} s")

road = np.cumsum(STEP * np.exp(1j * (np.cumsum(STEP * curvature) - 1.8)))
figure = Figure(figsize=(9, 3.2), layout="constrained")
plan, circle = figure.subplots(1, 2, width_ratios=[3, 2])
dots = plan.scatter(road.real, road.imag, c=result[speed], s=18)
plan.set(aspect="equal", xlabel="m", ylabel="m", title=f"From left to right in {result.value:.1f} s")
figure.colorbar(dots, ax=plan, label="speed, m/s", location="bottom", shrink=0.6)
limit = 8 * np.exp(2j * np.pi * np.linspace(0, 1, 200))
circle.plot(limit.real, np.minimum(limit.imag, 3), color="grey")
circle.scatter(result[across], result[along], c=result[speed][:-1], s=18, zorder=2)
circle.set(aspect="equal", xlabel="across, m/s²", ylabel="along, m/s²", title="The tyres' and the engine's limits")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
