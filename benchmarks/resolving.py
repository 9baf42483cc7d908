"""One plan solved at 100 values of a Parameter, against the DPP model that an expert would derive."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

import reformulate as rf
from problems.ratios import MaximumSharpe

from .race import Race, race


def _against_dpp(
    name: str, typed: cp.Problem, parameter: cp.Parameter, values: np.ndarray, derived: Callable[[], float]
) -> Race:
    """`derived` solves the hand-made model at the Parameter's value. Both sides compile before they are timed."""
    parameter.value = values[0]
    reformulation = rf.reformulate(typed)

    def certified() -> float:
        result = reformulation.solve()
        if result.status != "optimal":
            raise AssertionError(f"{name}: not proved")
        return result.value

    def total(solve: Callable[[], float]) -> float:
        found = 0.0
        for parameter.value in values:
            found += solve()
        return found

    return Race(name, "the DPP model by hand", 3, lambda: total(certified), lambda: total(derived), repeats=3)


@race
def resolved_sharpe(rng: np.random.Generator) -> Race:
    data = MaximumSharpe(rng, 10)
    rate = cp.Parameter()
    w = cp.Variable(10)
    sharpe = (data.mean @ w - rate) / cp.sqrt(cp.quad_form(w, data.S))
    typed = cp.Problem(cp.Maximize(sharpe), [cp.sum(w) == 1, w >= 0])
    y = cp.Variable(10)
    derived = cp.Problem(cp.Minimize(cp.quad_form(y, data.S)), [data.mean @ y - rate * cp.sum(y) == 1, y >= 0])
    rates = np.linspace(0, data.mean.max() / 2, 100)
    return _against_dpp("Sharpe ratio, 10 assets", typed, rate, rates, lambda: derived.solve(cp.CLARABEL) ** -0.5)


@race
def resolved_fraction(rng: np.random.Generator) -> Race:
    costs = rng.random(10)
    uses = rng.random((5, 10))
    prices = cp.Parameter(10)
    x = cp.Variable(10, nonneg=True)
    typed = cp.Problem(cp.Maximize(prices @ x / (costs @ x + 1)), [uses @ x <= 3])
    y = cp.Variable(10, nonneg=True)
    scale = cp.Variable(nonneg=True)
    derived = cp.Problem(cp.Maximize(prices @ y), [uses @ y <= 3 * scale, costs @ y + scale == 1])
    values = rng.uniform(1, 2, (100, 10))
    return _against_dpp("linear-fractional, 10 prices", typed, prices, values, lambda: derived.solve(cp.CLARABEL))


@race
def resolved_box(rng: np.random.Generator) -> Race:
    h, w, d = (cp.Variable(pos=True) for _ in range(3))
    wall = cp.Parameter(pos=True)
    limits = [2 * (h * w + h * d) <= wall, w * d <= 10, h / w >= 0.5, h / w <= 2, d / w >= 0.5, d / w <= 2]
    typed = cp.Problem(cp.Maximize(h * w * d), limits)
    name = "the largest box, a geometric program"
    return _against_dpp(name, typed, wall, np.linspace(20, 200, 100), lambda: typed.solve(cp.CLARABEL, gp=True))
