"""Rewrites that end in a conic solver, against the same rewrite done by hand."""

import cvxpy as cp
import numpy as np

import reformulate as rf
from problems.equalities import MaximumUtility
from problems.geometric import GateSizing
from problems.ratios import LinearFractional, MaximumSharpe

from .race import Race, certified, race


@race
def linear_fractional(rng: np.random.Generator) -> Race:
    data = LinearFractional(rng, 2000)

    def by_hand() -> float:
        y, s = cp.Variable(2000), cp.Variable()
        limits = [data.G @ y <= data.h * s, y >= 0, y <= 4 * s, s >= 0, data.e @ y + 2 * s == 1]
        return cp.Problem(cp.Minimize(data.c @ y + s), limits).solve(solver=cp.CLARABEL)

    return Race(
        "linear-fractional, 2,000 variables, 1,000 sparse rows",
        "the LP by hand, Clarabel",
        1.5,
        certified(data.problem),
        by_hand,
    )


@race
def sharpe(rng: np.random.Generator) -> Race:
    data = MaximumSharpe(rng, 500)

    def by_hand() -> float:
        y = cp.Variable(500)
        return (
            cp.Problem(cp.Minimize(cp.quad_form(y, data.S)), [data.mean @ y == 1, y >= 0]).solve(solver=cp.CLARABEL)
            ** -0.5
        )

    return Race(
        "maximum Sharpe, 500 assets, dense covariance", "the QP by hand, Clarabel", 2, certified(data.problem), by_hand
    )


@race
def utility(rng: np.random.Generator) -> Race:
    data = MaximumUtility(rng, 2000)

    def by_hand() -> float:
        return data.stated(lambda wealth, after: [wealth <= after]).solve(solver=cp.CLARABEL)

    return Race("maximum utility, 2,000 periods", "relaxed by hand, Clarabel", 2.5, certified(data.problem), by_hand)


@race
def gate_sizing(rng: np.random.Generator) -> Race:
    data = GateSizing(rng, 600)

    def stock() -> float:
        return data.problem().solve(gp=True, solver=cp.CLARABEL)

    return Race(
        "gate sizing, 1,200 variables, 1,800 loop-built constraints",
        "`solve(gp=True)`",
        0.2,
        certified(data.problem),
        stock,
        repeats=1,
    )


@race
def planning(rng: np.random.Generator) -> Race:
    weight, pairs = rng.uniform(1, 2, 10_000), rng.integers(0, 2500, (10_000, 2)).tolist()

    def build() -> cp.Problem:
        x, y = cp.Variable(2500), cp.Variable(2500)
        kinds = (
            lambda w, i, j: w * x[i] + y[j] <= 10,
            lambda w, i, j: x[i] * y[j] >= w,
            lambda w, i, j: x[i] / (y[j] + 1) <= 2 * w,
            lambda w, i, j: x[i] * x[i] + w * y[j] * y[j] <= 50,
        )
        limits = [kinds[k % 4](w, i, j) for k, (w, (i, j)) in enumerate(zip(weight, pairs))]
        return cp.Problem(cp.Minimize(cp.sum(x) + cp.sum(y)), [x >= 0, y >= 0, *limits])

    fresh = [build() for _ in range(3)]

    def plan() -> None:
        rf.reformulate(fresh.pop())

    return Race(
        "planning for 10,000 loop-built constraints", "building them", 3, plan, lambda: build() and None, repeats=3
    )
