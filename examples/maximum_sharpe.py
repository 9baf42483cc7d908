"""The long-only portfolio of eight stocks with the highest Sharpe ratio.

Return divided by risk is not concave, so CVXPY refuses to maximise it. Rescaling the weights
(`charnes_cooper`) gives a convex problem with the same optimum. The prices are the monthly ones
that matplotlib ships, from September 2016 to June 2022, and the risk-free rate is taken as zero.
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
gain, risk = mean @ w, cp.sqrt(cp.quad_form(w, covariance))
problem = cp.Problem(cp.Maximize(gain / risk), [cp.sum(w) == 1, w >= 0])

reformulation = rf.reformulate(problem)
print(reformulation.explain(), end="\n\n")
result = reformulation.solve()
print(result, end="\n\n")
for ticker, weight in zip(tickers, w.value):
    print(f"{ticker:6}{weight:z7.1%}")
print(f"\n{result.certificate.verify()}")

figure = Figure(figsize=(7.5, 5), layout="constrained")
axes = figure.subplots()
mixes = np.random.default_rng(0).dirichlet(np.full(len(tickers), 0.4), 1500)
spread = np.sqrt(np.sum(mixes @ covariance * mixes, axis=1))
axes.plot(spread, mixes @ mean, ".", color="0.87", label="random portfolios")
axes.axline((0, 0), slope=result.bound, color="C3", label=f"no portfolio lies above: Sharpe ratio {result.bound:.2f}")
axes.plot(risk.value, gain.value, "*", color="C3", markersize=14, label="the optimum")
axes.plot(np.sqrt(covariance.diagonal()), mean, "o", label="one stock, and its weight in the optimum")
for ticker, weight, *place in zip(tickers, w.value, np.sqrt(covariance.diagonal()), mean):
    axes.annotate(f"{ticker} {weight:z.0%}", place, xytext=(6, -3), textcoords="offset points")
axes.set(xlabel="annual volatility", ylabel="mean annual return", xlim=(0.14, 0.48), ylim=(0, 0.4))
axes.set_title("The maximum-Sharpe portfolio, 2016 to 2022")
figure.legend(loc="outside lower center", ncols=2)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
