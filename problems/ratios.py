"""One ratio as the objective."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog, nnls

from .family import Family, covariance, on_grid


class LinearFractional(Family):
    transform = "charnes_cooper"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        rows = n // 2
        self.G = sp.csr_array(sp.random_array((rows, n), density=min(1, 8 / n), rng=rng))
        self.h, self.c, self.e = rng.uniform(2, 3, rows), rng.normal(size=n), rng.uniform(0.2, 1, n)

    def optimum(self) -> float:
        ratio = 0.5
        for _ in range(20):
            x = linprog(self.c - ratio * self.e, self.G, self.h, bounds=(0, 4)).x
            ratio = (self.c @ x + 1) / (self.e @ x + 2)
        return ratio

    def _with(self, objective) -> cp.Problem:
        x = cp.Variable(len(self.c))
        return cp.Problem(
            cp.Minimize(objective(self.c @ x + 1, self.e @ x + 2)), [self.G @ x <= self.h, x >= 0, x <= 4]
        )

    def typed_as_a_quotient(self) -> cp.Problem:
        return self._with(lambda top, bottom: top / bottom)

    def typed_with_inv_pos(self) -> cp.Problem:
        return self._with(lambda top, bottom: 4 * top * cp.inv_pos(4 * bottom))

    def typed_over_a_negative_denominator(self) -> cp.Problem:
        return self._with(lambda top, bottom: -(top / -bottom))

    def typed_in_two_fractions(self) -> cp.Problem:
        return self._with(lambda top, bottom: (top - 3 * bottom - 5) / bottom + 3 + 10 / (2 * bottom))

    def near_a_pole(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize((x + 2) / x), [cp.abs(x) <= 1]), -np.inf

    def near_a_sum_of_ratios(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        problem = cp.Problem(cp.Minimize(x / (x + 1) + (3 - x) / (5 - x)), [x >= 0, x <= 3])
        return problem, on_grid(lambda x: x / (x + 1) + (3 - x) / (5 - x), 0, 3)


class DenominatorSignedBySolve(Family):
    """No single constraint shows that x + y > 0."""

    transform = "charnes_cooper"

    def __init__(self, rng: np.random.Generator) -> None:
        self.c = rng.normal(size=2)

    def optimum(self) -> float:
        return min((self.c @ v + 1) / sum(v) for v in ([3, -2], [-2, 3], [6, 6]))

    def typed_over_a_triangle(self) -> cp.Problem:
        x, y, w = cp.Variable(), cp.Variable(), cp.Variable(3)
        hull = [x == w @ [3, -2, 6], y == w @ [-2, 3, 6], w >= 0, cp.sum(w) == 1]
        return cp.Problem(cp.Minimize((self.c[0] * x + self.c[1] * y + 1) / (x + y)), hull)


class MaximumSharpe(Family):
    transform = "charnes_cooper"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.mean, self.S = rng.uniform(0.01, 0.1, n), 0.04 * covariance(rng, n)

    def optimum(self) -> float:
        root = np.linalg.cholesky(self.S)
        w = nnls(root.T, np.linalg.solve(root, self.mean))[0]
        return self.mean @ w / np.sqrt(w @ self.S @ w)

    def typed_with_quad_form(self) -> cp.Problem:
        w = cp.Variable(len(self.mean))
        return cp.Problem(cp.Maximize(self.mean @ w / cp.sqrt(cp.quad_form(w, self.S))), [cp.sum(w) == 1, w >= 0])

    def typed_with_a_norm_and_no_budget(self) -> cp.Problem:
        w = cp.Variable(len(self.mean), nonneg=True)
        return cp.Problem(cp.Maximize(self.mean @ w / cp.norm(np.linalg.cholesky(self.S).T @ w)))

    def typed_with_a_negative_power(self) -> cp.Problem:
        w = cp.Variable((len(self.mean), 1), nonneg=True)
        return cp.Problem(cp.Maximize(cp.sum(self.mean @ w) * cp.sum(w.T @ self.S @ w) ** -0.5), [cp.sum(w) == 1])

    def near_all_losses(self) -> tuple[cp.Problem, float]:
        w = cp.Variable(len(self.mean), nonneg=True)
        problem = cp.Problem(cp.Maximize(-self.mean @ w / cp.sqrt(cp.quad_form(w, self.S))), [cp.sum(w) == 1])
        return problem, np.max(-self.mean / np.sqrt(self.S.diagonal()))


class BitsPerJoule(Family):
    transform = "charnes_cooper"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.gain = rng.uniform(1, 20, n)

    def optimum(self) -> float:
        def loss(level: np.ndarray) -> np.ndarray:  # the best powers fill water to some level
            power = np.maximum(level[:, None] - 1 / self.gain, 0)
            return -np.log1p(self.gain * power).sum(axis=1) / (0.7 + power.sum(axis=1))

        return -on_grid(loss, 0, 5)

    def typed_as_an_efficiency(self) -> cp.Problem:
        p = cp.Variable(len(self.gain), nonneg=True)
        return cp.Problem(cp.Maximize(cp.sum(cp.log(1 + cp.multiply(self.gain, p))) / (0.7 + cp.sum(p))), [p <= 10])

    def typed_in_a_loop(self) -> cp.Problem:
        p = [cp.Variable() for _ in self.gain]
        total = 0.7 + sum(p)
        return cp.Problem(cp.Maximize(sum(cp.log1p(g * x) / total for g, x in zip(self.gain, p))), [x >= 0 for x in p])


class RatioOutOfReach(Family):
    transform, status = "charnes_cooper", "not_attained"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.c, self.e = rng.uniform(1, 2, (2, n))

    def optimum(self) -> float:
        return np.max(self.c / self.e)

    def typed_over_the_orthant(self) -> cp.Problem:
        x = cp.Variable(len(self.c))
        return cp.Problem(cp.Maximize(self.c @ x / (self.e @ x + 1)), [x >= 0])

    def near_a_distant_wall(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Maximize(x / (x + 1)), [x >= 0, x <= 1e7]), 1e7 / (1e7 + 1)


class TangencyAtInfinity(Family):
    """With short sales, the best direction may have a negative sum, and then no budget can be met."""

    transform, status = "charnes_cooper", "not_attained"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.mean = -rng.uniform(0.1, 1, n)

    def optimum(self) -> float:
        return np.linalg.norm(self.mean - self.mean.mean())

    def typed_with_a_norm(self) -> cp.Problem:
        w = cp.Variable(len(self.mean))
        return cp.Problem(cp.Maximize(self.mean @ w / cp.norm(w)), [cp.sum(w) == 1])
