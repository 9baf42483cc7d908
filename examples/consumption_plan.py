"""How much to consume each year, when what is saved grows with diminishing returns.

Next year's wealth equals a concave function of this year's savings, and a nonlinear equality is
not convex. Loosening it to "at most" (`relax_equality`) allows wealth to be thrown away, which is
convex. The best plan throws none away, so it also solves the problem as typed.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

years = np.arange(31)
discount = 0.95 ** years[:-1]

consumption = cp.Variable(len(years) - 1, nonneg=True, name="consumption")
wealth = cp.Variable(len(years), nonneg=True, name="wealth")
savings = wealth[:-1] - consumption
problem = cp.Problem(
    cp.Maximize(discount @ cp.log(consumption)),
    [wealth[0] == 1, wealth[1:] == 0.85 * savings + cp.sqrt(savings)],
)

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
axes.bar(years[:-1], consumption.value, color="C1", label="consumed")
axes.bar(years[:-1], savings.value, bottom=consumption.value, color="lightsteelblue", label="saved")
axes.plot(years, wealth.value, ".-", label="wealth")
axes.set(xlabel="year", ylabel="multiples of the initial wealth")
axes.set_title("The best plan: build wealth, then spend it all")
axes.legend(loc="upper left")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
