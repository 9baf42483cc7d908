"""One plan solved at 100 values of a Parameter, against a new plan for each."""

import cvxpy as cp
import numpy as np

import reformulate as rf
from problems.ratios import MaximumSharpe

from .race import Race, race


def _against_fresh_plans(name: str, problem: cp.Problem, parameter: cp.Parameter, values: np.ndarray) -> Race:
    def total(reuses: bool) -> float:
        parameter.value, results = values[0], []
        reformulation = rf.reformulate(problem)
        for parameter.value in values:
            results.append((reformulation if reuses else rf.reformulate(problem)).solve())
        if any(result.status != "optimal" for result in results):
            raise AssertionError(f"{name}: not proved")
        return sum(result.value for result in results)

    return Race(name, "planning each afresh", 1 / 3, lambda: total(True), lambda: total(False), repeats=3)


@race
def resolved_sharpe(rng: np.random.Generator) -> Race:
    data, w, rate = MaximumSharpe(rng, 10), cp.Variable(10), cp.Parameter()
    sharpe = (data.mean @ w - rate) / cp.sqrt(cp.quad_form(w, data.S))
    problem = cp.Problem(cp.Maximize(sharpe), [cp.sum(w) == 1, w >= 0])
    return _against_fresh_plans("Sharpe ratio, 10 assets", problem, rate, np.linspace(0, data.mean.max() / 2, 100))


@race
def resolved_fraction(rng: np.random.Generator) -> Race:
    x, prices = cp.Variable(10, nonneg=True), cp.Parameter(10)
    problem = cp.Problem(cp.Maximize(prices @ x / (rng.random(10) @ x + 1)), [rng.random((5, 10)) @ x <= 3])
    return _against_fresh_plans("linear-fractional, 10 prices", problem, prices, rng.uniform(1, 2, (100, 10)))


@race
def resolved_box(rng: np.random.Generator) -> Race:
    (h, w, d), wall = (cp.Variable(pos=True) for _ in range(3)), cp.Parameter(pos=True)
    limits = [2 * (h * w + h * d) <= wall, w * d <= 10, h / w >= 0.5, h / w <= 2, d / w >= 0.5, d / w <= 2]
    problem = cp.Problem(cp.Maximize(h * w * d), limits)
    return _against_fresh_plans("the largest box, a geometric program", problem, wall, np.linspace(20, 200, 100))
