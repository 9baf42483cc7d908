"""Covariances, ellipsoids and experiments, typed with inverses and determinants."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

import reformulate as rf

from .family import Family, by_hand, covariance, symmetric_variable


class EnclosingEllipsoid(Family):
    """The least ellipsoid about some points, typed with its centre."""

    transform = "matrix_product"

    def __init__(self, rng, count=8, n=2):
        self.points = rng.normal(size=(count, n)) * np.linspace(1, 3, n) + 3

    def optimum(self):
        return by_hand(*self.convex())

    def convex(self):
        n = self.points.shape[1]
        A, b = cp.Variable((n, n), PSD=True), cp.Variable((1, n))
        return cp.Maximize(cp.log_det(A)), [cp.norm(self.points @ A - b, axis=1) <= 1]

    def variables(self):
        n = self.points.shape[1]
        return cp.Variable((n, n), PSD=True, name="A"), cp.Variable(n, name="centre")

    def typed_point_by_point(self):
        A, centre = self.variables()
        return cp.Problem(cp.Maximize(cp.log_det(A)), [cp.norm(A @ (p - centre)) <= 1 for p in self.points])

    def typed_by_rows(self):
        A, centre = self.variables()
        offsets = self.points - centre[None, :]
        return cp.Problem(cp.Maximize(cp.log(rf.det(A))), [cp.norm(offsets @ A, axis=1) <= 1])

    def typed_as_quadratic_forms(self):
        A, centre = self.variables()
        constraints = [(p - centre) @ A @ (p - centre) <= 1 for p in self.points]
        return cp.Problem(cp.Maximize(cp.log_det(A) / 2), constraints)


class Filtering(Family):
    """The error of a steady Kalman filter after a measurement. The answer comes from the Riccati equation."""

    transform = "schur"

    def __init__(self, rng, n=3, m=2):
        self.A = rng.normal(size=(n, n)) / np.sqrt(n)
        self.C = rng.normal(size=(m, n))
        self.noise = np.diag(rng.uniform(0.5, 2, m))
        self.information = self.C.T @ np.linalg.inv(self.noise) @ self.C
        self.I = np.eye(n)

    def optimum(self):
        before = sla.solve_discrete_are(self.A.T, self.C.T, self.I, self.noise)
        return np.trace(np.linalg.inv(np.linalg.inv(before) + self.information))

    def predicted(self, P):
        return self.A @ P @ self.A.T + self.I

    def typed_in_information_form(self):
        P = symmetric_variable(len(self.A), "P")
        return cp.Problem(cp.Maximize(cp.trace(P)), [P << rf.inv(rf.inv(self.predicted(P)) + self.information)])

    def typed_in_joseph_form(self):
        P, L = symmetric_variable(len(self.A), "P"), cp.Variable(self.C.T.shape, name="L")
        kept = self.I - L @ self.C
        updated = kept @ self.predicted(P) @ kept.T + L @ self.noise @ L.T
        return cp.Problem(cp.Minimize(cp.trace(P)), [P >> updated, P >> 1e-3 * self.I])

    def near_a_concave_cost(self):
        """p / (1 + p) - p / 4 is least at an end."""
        P = symmetric_variable(1, "P")
        cost = cp.trace(rf.inv(rf.inv(P) + np.eye(1)) - P / 4)
        return cp.Problem(cp.Minimize(cost), [P >> 1, P << 4]), -0.2


class SensorSchedule(Filtering, Family):
    """At each step, the shares of the sensors that leave the least error in all."""

    transform = "matrix_inverse"
    steps = 3

    def measured(self, shares):
        return self.C.T @ cp.diag(shares) @ self.C

    def variables(self):
        matrices = [symmetric_variable(len(self.A), f"P{t + 1}") for t in range(self.steps)]
        return [self.I, *matrices], cp.Variable((self.steps, len(self.C)), nonneg=True, name="shares")

    def optimum(self):
        """In the information matrices, by Woodbury's identity."""
        J, shares = self.variables()
        constraints = [cp.sum(shares, axis=1) <= 1]
        for t in range(self.steps):
            spare = self.I + self.measured(shares[t]) - J[t + 1]
            constraints.append(cp.bmat([[spare, self.A], [self.A.T, J[t] + self.A.T @ self.A]]) >> 0)
        return by_hand(cp.Minimize(sum(cp.matrix_frac(self.I, each) for each in J[1:])), constraints)

    def typed_as_the_recursion(self):
        P, shares = self.variables()
        known = [np.linalg.inv(self.predicted(P[0])), *(rf.inv(self.predicted(each)) for each in P[1:-1])]
        updates = [P[t + 1] >> rf.inv(known[t] + self.measured(shares[t])) for t in range(self.steps)]
        return cp.Problem(cp.Minimize(sum(map(cp.trace, P[1:]))), [*updates, cp.sum(shares, axis=1) <= 1])

    def near_a_ceiling_instead(self):
        """Under a ceiling, p need not meet it."""
        P, x = symmetric_variable(1, "P"), symmetric_variable(1, "x")
        cost = cp.log_det(P) + cp.trace(x)
        return cp.Problem(cp.Minimize(cost), [P << rf.inv(x + 1), P >> 0.25, x >> 0]), np.log(0.25)


class ExperimentDesign(Family):
    """The shares of some experiments that give the least weighted variance."""

    transform = "schur"

    def __init__(self, rng, count=8, n=3):
        self.V = rng.normal(size=(count, n))
        self.C = rng.normal(size=(n, n))

    def optimum(self):
        return by_hand(*self.convex())

    def convex(self):
        problem = self.with_the_cost(lambda M: cp.matrix_frac(self.C, M))
        return problem.objective, problem.constraints

    def with_the_cost(self, cost):
        w = cp.Variable(len(self.V), nonneg=True, name="w")
        return cp.Problem(cp.Minimize(cost(self.V.T @ cp.diag(w) @ self.V)), [cp.sum(w) == 1])

    def typed_with_a_trace(self):
        return self.with_the_cost(lambda M: cp.trace(self.C @ self.C.T @ rf.inv(M)))

    def typed_column_by_column(self):
        return self.with_the_cost(lambda M: sum(c @ rf.inv(M) @ c for c in self.C.T))

    def typed_with_a_matrix_above(self):
        w = cp.Variable(len(self.V), nonneg=True, name="w")
        Z = symmetric_variable(len(self.C), "Z")
        M = sum(w[i] * np.outer(v, v) for i, v in enumerate(self.V))
        return cp.Problem(cp.Minimize(cp.trace(Z)), [self.C.T @ rf.inv(M) @ self.C << Z, cp.sum(w) == 1])


class BoundedCovariance(Family):
    """The likeliest covariance between two multiples of the identity has the sample's eigenvalues, clipped."""

    transform = "matrix_inverse"

    def __init__(self, rng, n=3, count=30):
        X = rng.normal(size=(count, n)) * np.geomspace(0.4, 3, n)
        self.X = X - X.mean(axis=0)
        self.sample = self.X.T @ self.X / count
        self.I = np.eye(n)

    def optimum(self):
        values = np.linalg.eigvalsh(self.sample)
        clipped = values.clip(0.5, 4)
        return np.sum(np.log(clipped) + values / clipped)

    def with_the_loss(self, loss):
        S = symmetric_variable(len(self.I), "S")
        return cp.Problem(cp.Minimize(loss(S)), [S >> 0.5 * self.I, S << 4 * self.I])

    def typed_with_matrix_frac(self):
        return self.with_the_loss(lambda S: cp.log_det(S) + cp.matrix_frac(self.X.T, S) / len(self.X))

    def typed_with_the_atoms(self):
        return self.with_the_loss(lambda S: cp.log(rf.det(S)) + cp.trace(rf.inv(S) @ self.sample))

    def typed_with_an_unknown_mean(self):
        mean = cp.Variable((len(self.I), 1), name="mean")
        residuals = self.X.T + 1 - mean @ np.ones((1, len(self.X)))
        return self.with_the_loss(lambda S: cp.log_det(S) + cp.matrix_frac(residuals, S) / len(self.X))

    def near_a_floor_on_the_trace(self):
        """log a + log b is concave, so it is least at an end of a + b = 3."""
        S = symmetric_variable(2, "S")
        return cp.Problem(cp.Minimize(cp.log_det(S)), [S >> np.eye(2), cp.trace(S) >= 3]), np.log(2)


class DeterminantRoot(Family):
    """The n-th root of the determinant, less a cost. Its best X is a multiple of inv(C)."""

    transform = "determinant_root"

    def __init__(self, rng, n=3):
        self.C = covariance(rng, n) + np.eye(n)
        self.n = n

    def optimum(self):
        """Where trace(C X) = t, the root is at most slope * t."""
        slope = np.linalg.det(self.C) ** (-1 / self.n) / self.n
        return slope**2 / 4

    def typed_with_a_power(self):
        X = symmetric_variable(self.n, "X")
        return cp.Problem(cp.Maximize(rf.det(X) ** (1 / self.n) - cp.trace(self.C @ X) ** 2))
