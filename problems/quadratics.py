"""A quadratic under one quadratic constraint."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from scipy.optimize import brentq

from .family import Family, covariance, on_grid, symmetric


def on_sphere(A: np.ndarray, b: np.ndarray) -> float:
    """The least of x'Ax + 2b'x on the unit sphere, by the secular equation."""
    values, vectors = np.linalg.eigh(A)
    g = vectors.T @ b
    v = brentq(
        lambda v: np.sum((g / (values + v)) ** 2) - 1, 1e-12 - values[0], np.linalg.norm(b) + 1 - values[0], xtol=1e-14
    )
    return -np.sum(g**2 / (values + v)) - v


class TrustRegion(Family):
    transform = "s_lemma"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.A, self.b = symmetric(rng, n) - np.eye(n), rng.normal(size=n)

    def optimum(self) -> float:
        return on_sphere(self.A, self.b)

    def typed_with_a_norm(self) -> cp.Problem:
        x = cp.Variable(len(self.b))
        return cp.Problem(cp.Minimize(x @ self.A @ x + 2 * self.b @ x), [cp.norm(x) <= 1])

    def typed_on_the_sphere(self) -> cp.Problem:
        x = cp.Variable(len(self.b))
        return cp.Problem(cp.Minimize(x @ (self.A @ x + 2 * self.b)), [x @ x == 1])

    def typed_on_a_shell_far_away(self) -> cp.Problem:
        y = cp.Variable(len(self.b))
        x = y - 1e4
        return cp.Problem(
            cp.Minimize(cp.quad_form(x, self.A) + 2 * self.b @ x), [cp.norm(x) <= 1, cp.sum_squares(x) >= 0.25]
        )

    def typed_with_a_linear_equality(self) -> cp.Problem:
        x, y = cp.Variable(len(self.b)), cp.Variable(len(self.b))
        return cp.Problem(
            cp.Minimize(x @ y + 2 * self.b @ x), [y == self.A @ x, cp.abs(cp.sum_squares(x) - 0.5) <= 0.5]
        )

    def near_a_second_constraint(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize(x), [cp.square(x) >= 1, x >= -0.5]), 1


class HardCase(Family):
    """The linear term is orthogonal to the lowest eigenvector."""

    transform = "s_lemma"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.Q = np.linalg.qr(rng.normal(size=(n, n)))[0]
        self.values, self.g = np.append(-1, rng.uniform(1, 2, n - 1)), np.append(0, rng.uniform(-0.5, 0.5, n - 1))

    def optimum(self) -> float:
        return -1 - np.sum(self.g[1:] ** 2 / (self.values[1:] + 1))

    def typed_rotated(self) -> cp.Problem:
        x = cp.Variable(len(self.g))
        objective = self.values @ cp.square(self.Q @ x) + 2 * self.g @ self.Q @ x
        return cp.Problem(cp.Minimize(objective), [cp.sum_squares(x) <= 1])


class BothIndefinite(Family):
    transform = "s_lemma"

    def __init__(self, rng: np.random.Generator) -> None:
        self.A1 = np.diag([1.0, -1.0, 2.0, -0.5])
        self.A0, self.b = covariance(rng, 4) + np.eye(4) - 3 * self.A1, rng.normal(size=4)

    def optimum(self) -> float:
        ends = 3 - 1 / sla.eigvalsh(self.A1, self.A0 + 3 * self.A1)
        negative_dual = np.vectorize(lambda v: self.b @ np.linalg.solve(self.A0 + v * self.A1, self.b) + v)
        return -on_grid(negative_dual, max(0, ends[ends < 3].max()) + 1e-9, ends[ends > 3].min() - 1e-9)

    def typed_with_quadratic_forms(self) -> cp.Problem:
        x = cp.Variable(4)
        return cp.Problem(cp.Minimize(cp.quad_form(x, self.A0) + 2 * self.b @ x), [cp.quad_form(x, self.A1) <= 1])

    def near_no_strictly_feasible_point(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(2)
        return cp.Problem(cp.Minimize(x[0] * x[1]), [cp.square(x[0]) <= 0]), 0


class NearestOnSphere(Family):
    transform = "s_lemma"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A, self.b = rng.normal(size=(2 * n, n)), 0.3 * rng.normal(size=2 * n)

    def optimum(self) -> float:
        return np.sqrt(on_sphere(self.A.T @ self.A, -self.A.T @ self.b) + self.b @ self.b)

    def typed_with_norms(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.norm(self.A @ x - self.b)), [cp.norm(x) == 1])


class Saddle(Family):
    transform, status = "s_lemma", "unbounded"

    def __init__(self, rng: np.random.Generator) -> None:
        self.Q = rng.normal(size=(3, 3))

    def optimum(self) -> float:
        return -np.inf

    def typed_over_a_slab(self) -> cp.Problem:
        y = self.Q @ cp.Variable(3)
        return cp.Problem(cp.Minimize(y[2] ** 2 - y[0] ** 2 + y[1]), [y[1] ** 2 <= 1])


class EmptyEllipsoid(Family):
    transform, status = "s_lemma", "infeasible"

    def optimum(self) -> float:
        return np.inf

    def typed_with_a_plane_that_misses(self) -> cp.Problem:
        x = cp.Variable(3)
        return cp.Problem(cp.Minimize(x[0] * x[1]), [cp.sum_squares(x) == 1, cp.sum(x) == 2])


class SpoiledCovariance(Family):
    """One correlation is a little above 1. The best portfolio is one asset, where the secants are exact."""

    transform = "secants"

    def __init__(self, rng: np.random.Generator) -> None:
        correlation = np.full((4, 4), 0.5) + 0.5 * np.eye(4)
        correlation[2, 3] = correlation[3, 2] = 1.01
        volatility = rng.uniform(0.1, 0.2, 4)
        self.S = correlation * np.outer(volatility, volatility)
        self.mean = np.append(0.3, rng.uniform(0.05, 0.1, 3))

    def optimum(self) -> float:
        return self.mean[0] - self.S[0, 0]  # its lead in the mean outweighs any slope of the variance

    def _with(self, variance: Callable[[cp.Variable], cp.Expression]) -> cp.Problem:
        w = cp.Variable(4)
        return cp.Problem(cp.Maximize(self.mean @ w - variance(w)), [cp.sum(w) == 1, w >= 0])

    def typed_as_a_form(self) -> cp.Problem:
        return self._with(lambda w: cp.quad_form(w, self.S))

    def typed_in_a_loop(self) -> cp.Problem:
        return self._with(lambda w: sum(self.S[i, j] * w[i] * w[j] for i in range(4) for j in range(4)))
