"""A battery that trades for two days, through hours in which the price is negative.

There it would pay to charge and discharge at once, and so burn energy in the losses. The product of the two must
therefore be zero. `complementarity` gives each hour a boolean that picks one of them. The prices are invented.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

hours = np.arange(48)
sun = np.maximum(np.sin((hours - 6) * np.pi / 12), 0)
price = 60 + 25 * np.cos((hours - 20) * np.pi / 12) - 110 * sun**2 + np.random.default_rng(0).normal(0, 4, 48)

charge = cp.Variable(48, nonneg=True, name="charge")
discharge = cp.Variable(48, nonneg=True, name="discharge")
level = 50 + cp.cumsum(0.9 * charge - discharge / 0.9)
profit = cp.Maximize(price @ (discharge - charge))
limits = [charge <= 50, discharge <= 50, level >= 0, level <= 100, level[-1] == 50]

burning = rf.reformulate(cp.Problem(profit, limits)).solve()
result = rf.reformulate(cp.Problem(profit, [*limits, cp.multiply(charge, discharge) == 0])).solve()
print(f"{result.status}, profit {result.value:,.0f}; without the rule it would seem to be {burning.value:,.0f}")

figure = Figure(figsize=(8, 5), layout="constrained")
top, middle, bottom = figure.subplots(3, sharex=True)
top.step(hours, price, where="mid", color="black")
top.fill_between(hours, np.minimum(price, 0), step="mid", color="tab:red", alpha=0.3)
top.set(ylabel="price")
for axes, plan, title in ((middle, burning, "Without the rule"), (bottom, result, "With charge × discharge = 0")):
    axes.bar(hours, plan[charge], label="charge")
    axes.bar(hours, -plan[discharge], label="discharge")
    axes.set(title=f"{title}: profit {plan.value:,.0f}", ylabel="MW")
bottom.set(xlabel="hour")
figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
