"""Wide sparse regression, against the packages that do nothing else. Values are compared too."""

import statistics
import warnings
from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.signal import lfilter

import reformulate as rf

from .race import timed

Solve = Callable[[], float]
ROWS, COLUMNS, NONZEROS = 1000, 5000, 25


def regression(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns have a correlation of 0.6."""
    X, beta = lfilter([0.8], [1, -0.6], rng.normal(size=(ROWS, COLUMNS))), np.zeros(COLUMNS)
    beta[rng.choice(COLUMNS, NONZEROS, replace=False)] = rng.normal(size=NONZEROS)
    return X, X @ beta + rng.normal(size=ROWS)


def with_mcp(X: np.ndarray, y: np.ndarray) -> tuple[Solve, Solve]:
    from skglm import MCPRegression

    beta, lam = cp.Variable(COLUMNS), 0.05 * np.abs(y @ X).max() / ROWS
    cost = cp.sum_squares(y - X @ beta) / (2 * ROWS) + cp.sum(rf.mcp(beta, lam))

    def theirs() -> float:
        beta.value = MCPRegression(lam, gamma=3, fit_intercept=False).fit(X, y).coef_
        return cost.value

    return lambda: rf.reformulate(cp.Problem(cp.Minimize(cost))).solve().value, theirs


def with_limit(X: np.ndarray, y: np.ndarray) -> tuple[Solve, Solve]:
    from abess import LinearRegression

    beta = cp.Variable(COLUMNS)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ beta)), [rf.card(beta) <= NONZEROS])
    rival = LinearRegression(support_size=NONZEROS, fit_intercept=False)
    return lambda: rf.reformulate(problem).solve().value, lambda: np.sum((y - X @ rival.fit(X, y).coef_) ** 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rf.GapWarning)
    for model, rival in ((with_mcp, "skglm"), (with_limit, "abess")):
        laps = [list(map(timed, model(*regression(np.random.default_rng(seed))))) for seed in range(10)]
        ours, theirs = (statistics.median(lap[side][0] for lap in laps) for side in (0, 1))
        values = [own[1] / other[1] for own, other in laps]
        print(f"{rival}: {ours:.3g} s against {theirs:.3g} s, {ours / theirs:.2g}×;", end=" ")
        print(f"ratio of values: median {statistics.median(values):.4f}, worst {max(values):.4f}")
