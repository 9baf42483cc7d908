"""Pencils, risk measures and likelihoods, against the convex model made by hand."""

import cvxpy as cp
import numpy as np

from problems.measures import EntropyGain, OmegaRatio, Triangulation, WeibullLifetimes

from .race import Race, at_both_sizes, certified


def bisected(test: cp.Problem, level: cp.Parameter, reached: float, missed: float) -> float:
    """To the library's own tolerance. The test's value is negative at a level that can be reached."""
    while abs(reached - missed) > 1e-6 * abs(reached):
        level.value = (reached + missed) / 2
        if test.solve(solver=cp.CLARABEL) < 0:
            reached = float(level.value)
        else:
            missed = float(level.value)
    return reached


@at_both_sizes((4,), (15,))
def decay_rate(rng: np.random.Generator, n: int) -> Race:
    identity = np.eye(n)
    centre = rng.normal(size=(n, n)) / np.sqrt(n) - 1.5 * identity
    systems = centre + 0.2 * rng.normal(size=(3, n, n)) / np.sqrt(n)

    def stated(rate: cp.Expression, slack: cp.Expression | float) -> list[cp.Constraint]:
        P = cp.Variable((n, n), symmetric=True)
        return [
            *(A.T @ P + P @ A + 2 * rate * P << slack * identity for A in systems),
            P >> identity,
            P << 100 * identity,
        ]

    def typed() -> cp.Problem:
        rate = cp.Variable()
        return cp.Problem(cp.Maximize(rate), stated(rate, 0.0))

    def by_hand() -> float:
        rate, slack = cp.Parameter(), cp.Variable()
        return bisected(cp.Problem(cp.Minimize(slack), stated(rate, slack)), rate, 0.0, 2.0)

    return Race(f"a decay rate, order {n}", "bisection by hand", 2, certified(typed), by_hand, repeats=3)


@at_both_sizes((60,), (2000,))
def omega_ratio(rng: np.random.Generator, days: int) -> Race:
    data = OmegaRatio(rng, days, 5 + days // 40)

    def by_hand() -> float:
        excess = data.returns @ cp.Variable(data.returns.shape[1], nonneg=True)
        return 1 + cp.Problem(cp.Maximize(cp.sum(excess)), [cp.sum(cp.neg(excess)) <= 1]).solve(solver=cp.CLARABEL)

    return Race(f"the Omega ratio, {days:,} days", "the LP by hand", 2, certified(data.problem), by_hand)


@at_both_sizes((6,), (300,))
def triangulation(rng: np.random.Generator, count: int) -> Race:
    data = Triangulation(rng, count)

    def by_hand() -> float:
        across, up, depth = data.views()
        level, slack = cp.Parameter(), cp.Variable()
        errors = cp.norm(cp.vstack([across, up]) - cp.multiply(data.pixels.T, cp.vstack([depth, depth])), axis=0)
        return bisected(
            cp.Problem(cp.Minimize(slack), [errors <= level * depth + slack, depth >= 0.1, slack >= -1]),
            level,
            1.0,
            0.0,
        )

    return Race(f"triangulation, {count} views", "bisection by hand", 2, certified(data.problem), by_hand)


@at_both_sizes((4,), (60,))
def entropy_gain(rng: np.random.Generator, n: int) -> Race:
    data = EntropyGain(rng, n)

    def by_hand() -> float:
        p = cp.Variable((n, 1), nonneg=True)
        gain = cp.sum(
            cp.multiply(data.channel.T, cp.rel_entr(p @ np.ones((1, n + 1)), np.ones((n, 1)) @ (data.channel @ p).T))
        )
        return cp.Problem(cp.Minimize(gain), [cp.sum(p) == 1]).solve(solver=cp.CLARABEL)

    return Race(f"an entropy gain, {n} symbols", "relative entropies by hand", 2, certified(data.problem), by_hand)


@at_both_sizes((40,), (5000,))
def weibull(rng: np.random.Generator, n: int) -> Race:
    data = WeibullLifetimes(rng, n)

    def by_hand() -> float:
        shape, shift = cp.Variable(), cp.Variable()
        logs = np.log(data.hours)
        z = shape * (logs - logs.mean()) - shift
        return n * cp.Problem(cp.Maximize(cp.log(shape) + cp.mean(z - logs - cp.exp(z)))).solve(solver=cp.CLARABEL)

    return Race(
        f"a Weibull likelihood, {n:,} lifetimes", "the convex model by hand", 2, certified(data.problem), by_hand
    )
