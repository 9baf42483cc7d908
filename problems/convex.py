"""Problems that are convex as typed."""

import cvxpy as cp
import numpy as np
from scipy.optimize import linear_sum_assignment

from .family import Family, symmetric


class Ridge(Family):
    transform = "convex"

    def __init__(self, rng: np.random.Generator, n: int = 9) -> None:
        self.A, self.b = rng.normal(size=(n - 3, n)), rng.normal(size=n - 3)

    def optimum(self) -> float:
        return 0.3 * self.b @ np.linalg.solve(self.A @ self.A.T + 0.3 * np.eye(len(self.b)), self.b)

    def typed_with_sums_of_squares(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.sum_squares(self.A @ x - self.b) + 0.3 * cp.sum_squares(x)))

    def typed_as_a_quadratic_form(self) -> cp.Problem:
        A, b, x = self.A, self.b, cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.quad_form(x, A.T @ A + 0.3 * np.eye(x.size)) - 2 * b @ A @ x + b @ b))

    def typed_with_an_epigraph(self) -> cp.Problem:
        x, t = cp.Variable(self.A.shape[1]), cp.Variable()
        return cp.Problem(cp.Minimize(t + 0.3 * cp.norm(x) ** 2), [cp.sum(cp.square(self.A @ x - self.b)) <= t])


class Transport(Family):
    transform = "convex"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.cost = rng.uniform(size=(n, n))

    def optimum(self) -> float:
        return self.cost[linear_sum_assignment(self.cost)].sum()

    def typed_with_a_trace(self) -> cp.Problem:
        plan = cp.Variable(self.cost.shape, nonneg=True)
        return cp.Problem(cp.Minimize(cp.trace(self.cost.T @ plan)), [plan.sum(axis=0) == 1, plan.sum(axis=1) == 1])


class LeastEigenvalue(Family):
    transform = "convex"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.S = symmetric(rng, n)

    def optimum(self) -> float:
        return np.linalg.eigvalsh(self.S)[0]

    def typed_over_densities(self) -> cp.Problem:
        X = cp.Variable(self.S.shape, PSD=True)
        return cp.Problem(cp.Minimize(cp.trace(self.S @ X)), [cp.trace(X) == 1])

    def typed_as_a_matrix_inequality(self) -> cp.Problem:
        t = cp.Variable()
        return cp.Problem(cp.Maximize(t), [self.S - t * np.eye(len(self.S)) >> 0])

    def typed_with_an_atom(self) -> cp.Problem:
        t = cp.Variable()
        return cp.Problem(cp.Maximize(t), [cp.lambda_max(t * np.eye(len(self.S)) - self.S) <= 0])


class MaximumEntropy(Family):
    transform = "convex"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.gain = rng.normal(size=n)

    def optimum(self) -> float:
        return np.logaddexp.reduce(self.gain)

    def typed_with_entr(self) -> cp.Problem:
        p = cp.Variable(len(self.gain))
        return cp.Problem(cp.Maximize(self.gain @ p + cp.sum(cp.entr(p))), [cp.sum(p) == 1])

    def typed_as_its_dual(self) -> cp.Problem:
        x = cp.Variable(len(self.gain))
        return cp.Problem(cp.Minimize(cp.log_sum_exp(x)), [x >= self.gain])


class EmptyPolytope(Family):
    transform, status = "convex", "infeasible"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.A = rng.uniform(0.5, 2, (n, n))

    def optimum(self) -> float:
        return np.inf

    def typed_with_inequalities(self) -> cp.Problem:
        x = cp.Variable(len(self.A))
        return cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0, self.A @ x <= 1, cp.sum(x) >= 3])

    def typed_with_a_ball(self) -> cp.Problem:
        x = cp.Variable(len(self.A))
        return cp.Problem(cp.Minimize(cp.sum_squares(x)), [cp.norm(x) <= 0.1, self.A[0] @ x == 3])


class EndlessDescent(Family):
    transform, status = "convex", "unbounded"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.A = rng.normal(size=(n - 2, n))

    def optimum(self) -> float:
        return -np.inf

    def typed_as_a_linear_program(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.sum(x)), [self.A[0] @ x == 1, self.A[1:] @ x <= 2])

    def typed_with_a_flat_quadratic(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.sum_squares(self.A @ x) + cp.sum(x)))
