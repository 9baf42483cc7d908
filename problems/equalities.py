"""Nonlinear equalities that can be loosened."""

import operator

import cvxpy as cp
import numpy as np

from .family import Family, by_hand


class MaximumUtility(Family):
    """Spend or invest, with a concave return on wealth."""

    transform = "relax_equality"

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.gain, self.discount = rng.uniform(0.2, 0.5), rng.uniform(0.85, 0.99) ** np.arange(n)

    def stated(self, link) -> cp.Problem:
        spend, wealth = cp.Variable(len(self.discount)), cp.Variable(len(self.discount) + 1)
        after = wealth[:-1] + self.gain * cp.sqrt(wealth[:-1]) - spend
        limits = [wealth[0] == 2, spend >= 0, spend <= wealth[:-1], *link(wealth[1:], after)]
        return cp.Problem(cp.Maximize(self.discount @ cp.sqrt(spend)), limits)

    def optimum(self) -> float:
        relaxed = self.stated(lambda wealth, after: [wealth <= after])
        return by_hand(relaxed.objective, relaxed.constraints)

    def typed_as_a_recursion(self) -> cp.Problem:
        return self.stated(lambda wealth, after: [wealth == after])

    def typed_backwards_in_a_loop(self) -> cp.Problem:
        return self.stated(lambda wealth, after: [after[t] - wealth[t] == 0 for t in range(wealth.size)])

    def near_a_loose_relaxation(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.norm1(x - [0.1, 0.2])), [cp.norm1(x) == 1]), 0.7


class EatingEverything(Family):
    """The last savings sit on the edge of the square root's domain, and the last capital is worth nothing."""

    transform = "substitute"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.n, self.kept = n, rng.uniform(0.7, 0.9)

    def _with(self, link) -> cp.Problem:
        eaten, capital = cp.Variable(self.n), cp.Variable(self.n + 1)
        saved = capital[:-1] - eaten
        limits = [capital[0] == 1, link(capital[1:], self.kept * saved + cp.sqrt(saved))]
        return cp.Problem(cp.Maximize(cp.sum(cp.log(eaten))), limits)

    def optimum(self) -> float:
        relaxed = self._with(operator.le)
        return by_hand(relaxed.objective, relaxed.constraints)

    def typed_with_a_free_last_state(self) -> cp.Problem:
        return self._with(operator.eq)


class RadialPowerFlow(Family):
    """One line feeding one load. Its squared current is the smaller root of a quadratic."""

    transform = "relax_equality"

    def __init__(self, rng: np.random.Generator) -> None:
        (self.r, self.x), (self.p, self.q) = rng.uniform(0.02, 0.08, 2), rng.uniform(0.3, 0.9, 2)

    def optimum(self) -> float:
        r, x, p, q = self.r, self.x, self.p, self.q
        return p + r * np.roots([r * r + x * x, 2 * (r * p + x * q) - 1.1, p * p + q * q]).min()

    def _with(self, physics) -> cp.Problem:
        P, Q, current, voltage = (cp.Variable() for _ in range(4))
        limits = [P - self.r * current == self.p, Q - self.x * current == self.q, voltage >= 0.9, voltage <= 1.1]
        return cp.Problem(cp.Minimize(P), [*limits, physics(P**2 + Q**2, current, voltage)])

    def typed_as_a_product(self) -> cp.Problem:
        return self._with(lambda power, current, voltage: current * voltage == power)

    def typed_as_a_quotient(self) -> cp.Problem:
        return self._with(lambda power, current, voltage: current == power / voltage)


class MinimumThrust(Family):
    """Reach a velocity with thrusts that cannot be turned down to zero."""

    transform = "relax_norm"

    def __init__(self, rng: np.random.Generator) -> None:
        self.gain, self.goal = (
            np.array([0.2, 1.0, 0.5]),
            4 * (direction := rng.normal(size=2)) / np.linalg.norm(direction),
        )

    def optimum(self) -> float:
        return 1 + 3 + (4 - 0.2 - 3) / 0.5  # the weakest engine idles and the best is at its limit

    def _with(self, limits) -> cp.Problem:
        u = cp.Variable((3, 2))
        return cp.Problem(cp.Minimize(cp.sum(cp.norm(u, axis=1))), [self.gain @ u == self.goal, *limits(u)])

    def typed_with_norms(self) -> cp.Problem:
        return self._with(lambda u: [cp.norm(u, axis=1) >= 1, cp.norm(u, axis=1) <= 3])

    def typed_with_squares(self) -> cp.Problem:
        return self._with(
            lambda u: [limit for k in range(3) for limit in (u[k] @ u[k] >= 1, cp.sum_squares(u[k]) <= 9)]
        )


class FlatOptimum(Family):
    """The relaxed optimum is a whole disc, and only its rim meets the equality."""

    transform = "relax_equality"

    def __init__(self, rng: np.random.Generator) -> None:
        self.target = rng.uniform(0.2, 0.8)

    def optimum(self) -> float:
        return 1.0

    def typed_with_a_three_norm(self) -> cp.Problem:
        x = cp.Variable(3)
        return cp.Problem(cp.Minimize(1 + cp.abs(x[0] - self.target)), [cp.pnorm(x, 3) == 1, x >= 0.1])
