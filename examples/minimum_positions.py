"""The portfolio of eight stocks with the best Sharpe ratio, where a stock is left out or held at a minimum weight.

Neither the ratio nor the rule is convex. `homogenise` divides the weights by the volatility, which leaves one
mixed-integer cone program for `search`. The prices are the monthly ones that matplotlib ships, from September 2016 to
June 2022.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import reformulate as rf

with get_sample_data("Stocks.csv") as file:
    table = np.genfromtxt(file, delimiter=",", skip_header=1, names=True, dtype=None, deletechars="")
tickers = [name for name in table.dtype.names[1:] if not name.startswith("^")]  # ^ marks an index
prices = np.column_stack([table[ticker] for ticker in tickers])
# Some rows fall within a month, and DELL has no price before September 2016.
prices = prices[np.char.endswith(table["Date"], "-01") & np.isfinite(prices).all(axis=1)]
returns = prices[1:] / prices[:-1] - 1
mean, covariance = 12 * returns.mean(axis=0), 12 * np.cov(returns.T)

w = cp.Variable(len(tickers), name="w")
held = cp.Variable(len(tickers), boolean=True, name="held")
sharpe = mean @ w / cp.sqrt(cp.quad_form(w, covariance))
portfolios = {}
for least in (0.02, 0.15, 0.3):
    problem = cp.Problem(cp.Maximize(sharpe), [cp.sum(w) == 1, w >= least * held, w <= 0.4 * held])
    result = rf.reformulate(problem).solve()
    print(f"at least {least:.0%}: {result.status}, Sharpe ratio {result.value:.3f}")
    portfolios[f"at least {least:.0%}\nSharpe ratio {result.value:.3f}"] = result[w] * result[held]

figure = Figure(figsize=(8, 3), layout="constrained")
axes = figure.subplots()
weights = 100 * np.array(list(portfolios.values()))
for ticker, weight, end in zip(tickers, weights.T, weights.cumsum(axis=1).T):
    if weight.any():
        bars = axes.barh(list(portfolios), weight, left=end - weight, edgecolor="white", alpha=0.6)
        labels = [f"{ticker}\n{share:.0f}%" if share else "" for share in weight]
        axes.bar_label(bars, labels, label_type="center", fontsize=8)
axes.invert_yaxis()
axes.set(title="The best Sharpe ratio with minimum positions, and at most 40% each", xlabel="weight, %", xlim=(0, 100))
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
