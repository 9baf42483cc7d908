"""Nonlinear equalities that can be loosened."""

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
