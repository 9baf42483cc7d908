"""The least volatile portfolio of eight stocks that holds at most k of them.

A limit on nonzeros is not convex. `search` gives each stock a binary switch, and SCIP proves the best
choice. The prices are the monthly ones that matplotlib ships, from September 2016 to June 2022.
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
covariance = 12 * np.cov((prices[1:] / prices[:-1] - 1).T)

w = cp.Variable(len(tickers), name="w")
portfolios = {}
for k in (1, 2, 3):
    problem = cp.Problem(cp.Minimize(cp.quad_form(w, covariance)), [cp.sum(w) == 1, w >= 0, rf.card(w) <= k])
    result = rf.reformulate(problem, ["search"]).solve()
    print(f"at most {k}: {result.status}, volatility {np.sqrt(result.value):.2%}")
    portfolios[f"at most {k}\nvolatility {np.sqrt(result.value):.1%}"] = result[w]

figure = Figure(figsize=(8, 3), layout="constrained")
axes = figure.subplots()
weights = 100 * np.array(list(portfolios.values()))
for ticker, weight, end in zip(tickers, weights.T, weights.cumsum(axis=1).T):
    if weight.any():
        bars = axes.barh(list(portfolios), weight, left=end - weight, edgecolor="white", alpha=0.6)
        axes.bar_label(bars, [f"{ticker}\n{share:.0f}%" if share else "" for share in weight], label_type="center")
axes.invert_yaxis()
axes.set(title="The least volatile portfolio with few holdings", xlabel="weight, %", xlim=(0, 100))
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
