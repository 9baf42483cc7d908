"""What an entry of the catalogue is, and the small tools that the entries share."""

import itertools
from collections.abc import Callable
from typing import ClassVar

import cvxpy as cp
import numpy as np


class Family:
    """One instance of a family, drawn from `rng`.

    Methods named `typed_*` return the same problem in different spellings. Methods named `near_*`
    return a problem that only looks like it, with that problem's own optimum.
    """

    transform: ClassVar[str]  # expected among the steps of the first spelling
    status: ClassVar[str] = "optimal"
    has_convex_form: ClassVar[bool] = True
    ends_at_jumps: ClassVar[bool] = False  # so a solver's own point may lie just on their wrong side
    needs_plain_variables: ClassVar[bool] = False  # an atom must meet exact values, which a multiple of one cannot

    def __init__(self, rng: np.random.Generator) -> None:
        pass

    def optimum(self) -> float:
        raise NotImplementedError

    @classmethod
    def methods(cls, prefix: str) -> list[str]:
        return [name for name in vars(cls) if name.startswith(prefix)]

    def problem(self) -> cp.Problem:
        return getattr(self, self.methods("typed_")[0])()


def by_hand(objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint] | None = None) -> float:
    """The value of a convex problem that was derived on paper, from CVXPY alone."""
    return cp.Problem(objective, constraints).solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)


def corners(n: int) -> np.ndarray:
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def on_grid(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> float:
    """The least value of a function of one variable, on a grid that is refined around the best point."""
    for _ in range(4):
        grid = np.linspace(low, high, 2001)
        best = int(np.nanargmin(values := function(grid)))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 2000)]
    return float(values[best])


def symmetric(rng: np.random.Generator, n: int) -> np.ndarray:
    A = rng.normal(size=(n, n))
    return (A + A.T) / 2


def symmetric_variable(n: int, name: str) -> cp.Variable:
    return cp.Variable((n, n), symmetric=True, name=name)


def covariance(rng: np.random.Generator, n: int) -> np.ndarray:
    X = rng.normal(size=(3 * n, n))
    return X.T @ X / len(X)
