"""Problems that are hard in general, at sizes where the gap closes."""

from itertools import combinations, product

import cvxpy as cp
import numpy as np

import reformulate as rf

from .family import Family, corners, on_grid, symmetric


class BooleanQuadratic(Family):
    transform, has_convex_form = "search", False

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n, self.Q, self.weight = n, symmetric(rng, n), rng.uniform(1, 2, n)

    def optimum(self) -> float:
        return min(x @ self.Q @ x for x in corners(self.n) if 1 <= self.weight @ x <= 5)

    def _with(self, cost) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        return cp.Problem(cp.Minimize(cost(x)), [self.weight @ x >= 1, self.weight @ x <= 5])

    def typed_as_a_form(self) -> cp.Problem:
        return self._with(lambda x: cp.quad_form(x, self.Q))

    def typed_with_products(self) -> cp.Problem:
        return self._with(lambda x: cp.sum(cp.multiply(x, self.Q @ x)))


class BestSubset(Family):
    transform, has_convex_form = "search", False

    def __init__(self, rng: np.random.Generator) -> None:
        self.X, self.y = rng.normal(size=(12, 5)), rng.normal(size=12)

    def optimum(self) -> float:
        return min(np.linalg.lstsq(self.X[:, support], self.y)[1][0] for support in combinations(range(5), 2))

    def typed_with_card(self) -> cp.Problem:
        beta = cp.Variable(5)
        return cp.Problem(cp.Minimize(cp.sum_squares(self.y - self.X @ beta)), [rf.card(beta) <= 2])


class IntegerRatio(Family):
    transform, has_convex_form = "integer_ratio", False

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n, (self.gain, self.cost) = n, rng.uniform(1, 3, (2, n))

    def optimum(self) -> float:
        return max(self.gain @ x / (1 + self.cost @ x) for x in corners(self.n) if x.sum() <= 3)

    def typed_as_a_quotient(self) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        return cp.Problem(cp.Maximize(self.gain @ x / (1 + self.cost @ x)), [cp.sum(x) <= 3])


class FarthestCorner(Family):
    transform = "moments"

    def __init__(self, rng: np.random.Generator) -> None:
        self.A, self.b = rng.normal(size=(4, 3)), rng.normal(size=4)

    def optimum(self) -> float:
        return max(np.sum((self.A @ x - self.b) ** 2) for x in product([-1, 2], repeat=3))

    def typed_with_squares(self) -> cp.Problem:
        x = cp.Variable(3)
        return cp.Problem(cp.Maximize(cp.sum_squares(self.A @ x - self.b)), [x >= -1, x <= 2])


class DoubleWell(Family):
    transform = "univariate"

    def __init__(self, rng: np.random.Generator) -> None:
        self.tilt = rng.uniform(0.2, 1)

    def _height(self, x):
        return x**4 - 3 * x**2 + self.tilt * x

    def optimum(self) -> float:
        return on_grid(self._height, -3, 3)

    def typed_with_powers(self) -> cp.Problem:
        return cp.Problem(cp.Minimize(self._height(cp.Variable())))
