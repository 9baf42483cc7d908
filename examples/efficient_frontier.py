"""Trace the efficient frontier by the best Sharpe ratio at each risk-free rate.

`rf.sweep` solves one problem at many values of a Parameter, and returns a `Result` for each. Here each
is a ratio, which `charnes_cooper` makes convex. Its optimum is where a line from the rate touches the
frontier, so a rising rate moves the portfolio towards the riskier assets. The five assets are synthetic.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure

import reformulate as rf

mean, volatility = np.array([3, 5, 7, 9, 12.0]), np.array([8, 10, 13, 17, 24.0])  # per cent a year
covariance = np.outer(volatility, volatility) * (0.1 + 0.9 * np.eye(5))

w, rate = cp.Variable(5, name="w"), cp.Parameter(name="rate")
sharpe = (mean @ w - rate) / cp.sqrt(cp.quad_form(w, covariance))
problem = cp.Problem(cp.Maximize(sharpe), [cp.sum(w) == 1, w >= 0])

rates = np.linspace(0, 9, 19)
results = rf.sweep(problem, {rate: rates})
for level, result in zip(rates, results):
    print(f"rate {level:.1f}%: Sharpe ratio {result.value:.3f}, {result.status}")

weights = np.array([result[w] for result in results])
risks, returns = np.sqrt(np.sum(weights @ covariance * weights, axis=1)), weights @ mean

figure = Figure(figsize=(9.5, 3.9), layout="constrained")
left, right = figure.subplots(1, 2)
for k in 0, 8, 14:
    left.axline((0, rates[k]), slope=results[k].value, color="0.75", linewidth=0.8)
left.plot(risks, returns, ".-", color="0.15", label="best portfolio at each rate")
left.scatter(volatility, mean, c=[f"C{k}" for k in range(5)], marker="s", zorder=3)
left.set(title="The frontier, and three of its tangents", xlabel="volatility (%)", ylabel="expected return (%)")
left.set(xlim=(0, 25), ylim=(0, 13))
left.legend(loc="lower right")
right.stackplot(rates, weights.T)
right.set(title="Holdings of the five assets", xlabel="risk-free rate (%)", ylabel="weight", xlim=(0, 9), ylim=(0, 1))
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
