"""Three jobs that each visit three machines in an order of their own, finished as early as can be.

A machine does one job at a time, so of each two jobs `either` one or the other comes first. No start has an upper
limit: `search` takes its big-Ms from the first schedule that it finds.
"""

from itertools import combinations, pairwise
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

hours = np.array([[3.0, 2.0, 4.0], [4.0, 5.0, 1.0], [2.0, 4.0, 3.0]])  # of each job, on each machine
routes = [(0, 1, 2), (0, 2, 1), (1, 2, 0)]

start = cp.Variable(hours.shape, nonneg=True, name="start")
end = start + hours
rules = [end[job, first] <= start[job, then] for job, route in enumerate(routes) for first, then in pairwise(route)]
for machine in range(3):
    for a, b in combinations(range(3), 2):
        rules.append(rf.either(end[a, machine] <= start[b, machine], end[b, machine] <= start[a, machine]))
result = rf.reformulate(cp.Problem(cp.Minimize(cp.max(end)), rules)).solve()
print(f"{result.status}, all done after {result.value:g} hours")

figure = Figure(figsize=(8, 2.6), layout="constrained")
axes = figure.subplots()
machines = [f"machine {machine}" for machine in range(3)]
for job in range(3):
    bars = axes.barh(machines, hours[job], left=start.value[job], edgecolor="white", alpha=0.6)
    axes.bar_label(bars, [f"job {job}"] * 3, label_type="center", fontsize=9)
axes.invert_yaxis()
axes.set(title=f"The shortest schedule takes {result.value:g} hours", xlabel="hour")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
