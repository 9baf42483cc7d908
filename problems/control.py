"""Gains and Riccati inequalities, which are convex in other matrices than the typed ones."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

import reformulate as rf

from .family import Family, by_hand, covariance, symmetric_variable


class Regulator:
    """A random plant with a quadratic cost. The answer comes from the algebraic Riccati equation."""

    def __init__(self, rng, n=3, m=2):
        self.A = rng.normal(size=(n, n)) / np.sqrt(n)
        self.B = rng.normal(size=(n, m))
        self.R = covariance(rng, m) + np.eye(m)
        self.I = np.eye(n)

    def optimum(self):
        return np.trace(sla.solve_continuous_are(self.A, self.B, self.I, self.R))


class StateFeedback(Regulator, Family):
    """The gain of least H2 cost."""

    transform = "matrix_product"

    def variables(self):
        return symmetric_variable(len(self.A), "P"), cp.Variable(self.B.T.shape, name="K")

    def typed_with_the_closed_loop(self):
        P, K = self.variables()
        closed = self.A + self.B @ K
        cost = cp.trace(P) + cp.trace(self.R @ K @ P @ K.T)
        return cp.Problem(cp.Minimize(cost), [closed @ P + P @ closed.T + self.I << 0, P >> 0])

    def typed_with_one_trace_and_an_equation(self):
        P, K = self.variables()
        drift = (self.A - self.B @ K) @ P
        cost = cp.trace((self.I + K.T @ self.R @ K) @ P)
        return cp.Problem(cp.Minimize(cost), [drift + drift.T == -self.I, P >> 0])

    def typed_with_a_stacked_output(self):
        P, K = self.variables()
        output = cp.vstack([self.I, np.linalg.cholesky(self.R).T @ K])
        lyapunov = self.A @ P + P @ self.A.T + self.B @ (K @ P) + P @ K.T @ self.B.T
        return cp.Problem(cp.Minimize(cp.trace(output @ P @ output.T)), [lyapunov << -self.I, P >> 0])

    def typed_as_the_dual_observer(self):
        P = cp.Variable(self.A.shape, PSD=True, name="P")
        L = cp.Variable(self.B.shape, name="L")
        error = self.A.T - L @ self.B.T
        cost = cp.trace(P) + cp.trace(L.T @ P @ L @ self.R)
        return cp.Problem(cp.Minimize(cost), [error.T @ P + P @ error + self.I << 0])

    def typed_with_the_cost_to_go(self):
        """P multiplies K from the wrong side, so it takes the inverse first."""
        P, K = self.variables()
        closed = self.A + self.B @ K
        lyapunov = closed.T @ P + P @ closed + self.I + K.T @ self.R @ K
        return cp.Problem(cp.Minimize(cp.trace(P)), [lyapunov << 0, P >> 0])

    def near_a_limit_on_the_gain(self):
        """With p = 1 / (2 (k - 1)), the cost (1 + k²) p falls until k = 1 + √2."""
        P, K = symmetric_variable(1, "P"), cp.Variable((1, 1), name="K")
        constraints = [2 * (1 - K) @ P + 1 << 0, P >> 0, K <= 2]
        return cp.Problem(cp.Minimize(cp.trace(P + K @ P @ K.T)), constraints), 2.5


class FeedbackByEigenvalues(StateFeedback, Family):
    transform = "eigenvalue_limit"

    def typed_with_extreme_eigenvalues(self):
        P, K = self.variables()
        drift = (self.A + self.B @ K) @ P
        cost = cp.trace(P) + cp.trace(self.R @ K @ P @ K.T)
        return cp.Problem(cp.Minimize(cost), [cp.lambda_max(drift + drift.T) <= -1, cp.lambda_min(P) >= 0])

    def near_a_floor_on_the_largest(self):
        """Only one of the two entries has to reach 1."""
        x = cp.Variable(2, bounds=[0, 2])
        return cp.Problem(cp.Minimize(cp.sum(x)), [cp.lambda_max(cp.diag(cp.multiply(x, x))) >= 1]), 1.0


class CovarianceSteering(Family):
    """Gains that bring a covariance under a limit. Only the dynamics say that the covariances are semidefinite."""

    transform = "matrix_product"

    def __init__(self, rng, steps=3):
        self.A = np.array([[1, 0.5], [0, 1]]) + 0.05 * rng.normal(size=(2, 2))
        self.B = np.array([[0.125], [0.5]])
        self.W = 0.01 * np.eye(2)
        self.start = covariance(rng, 2) + np.eye(2)
        self.steps = steps

    def optimum(self):
        return by_hand(*self.convex())

    def convex(self):
        A, B = self.A, self.B
        S = [self.start] + [symmetric_variable(2, "S") for _ in range(self.steps)]
        effort = cp.Variable((self.steps, 1))
        constraints = [S[-1] << 0.2 * np.eye(2)]
        for t in range(self.steps):
            U, Z = cp.Variable((1, 2)), effort[t : t + 1]
            constraints.append(S[t + 1] == A @ S[t] @ A.T + B @ U @ A.T + A @ U.T @ B.T + B @ Z @ B.T + self.W)
            constraints.append(cp.bmat([[Z, U], [U.T, S[t]]]) >> 0)
        return cp.Minimize(cp.sum(effort)), constraints

    def typed_with_equations(self):
        S = [self.start] + [symmetric_variable(2, f"S{t + 1}") for t in range(self.steps)]
        K = [cp.Variable((1, 2), name=f"K{t}") for t in range(self.steps)]
        closed = [self.A + self.B @ gain for gain in K]
        dynamics = [S[t + 1] == closed[t] @ S[t] @ closed[t].T + self.W for t in range(self.steps)]
        effort = sum(cp.trace(K[t] @ S[t] @ K[t].T) for t in range(self.steps))
        return cp.Problem(cp.Minimize(effort), [*dynamics, S[-1] << 0.2 * np.eye(2)])


class Riccati(Regulator, Family):
    """The largest solution of a Riccati inequality solves the equation."""

    transform = "schur"

    def with_the_square(self, square):
        P = symmetric_variable(len(self.A), "P")
        return cp.Problem(cp.Maximize(cp.trace(P)), [self.A.T @ P + P @ self.A + self.I - square(P) >> 0])

    def typed_with_its_factors(self):
        return self.with_the_square(lambda P: P @ self.B @ np.linalg.inv(self.R) @ self.B.T @ P)

    def typed_with_the_data_multiplied(self):
        half = self.B @ np.linalg.cholesky(np.linalg.inv(self.R))
        return self.with_the_square(lambda P: P @ (half @ half.T @ P))

    def typed_with_the_gain(self):
        return self.with_the_square(lambda P: (self.B.T @ P).T @ rf.inv(self.R) @ (self.B.T @ P))

    def near_the_other_sign(self):
        """p² >= 1 leaves out the middle of the interval."""
        P = symmetric_variable(1, "P")
        return cp.Problem(cp.Minimize(cp.trace(P)), [P @ P - 1 >> 0, P >> -0.5, P << 3]), 1.0


class HInfinityNorm(Family):
    """The peak gain of a stable system, by the bounded real lemma. The answer is that of its three-block form."""

    transform = "schur"

    def __init__(self, rng, n=3, m=2):
        self.A = rng.normal(size=(n, n)) / np.sqrt(n) - 2 * np.eye(n)
        self.B, self.C = rng.normal(size=(n, m)), rng.normal(size=(m, n))

    def optimum(self):
        P, gain = symmetric_variable(len(self.A), "P"), cp.Variable()
        A, B, C, E = self.A, self.B, self.C, np.eye(len(self.C))
        lemma = cp.bmat([[A.T @ P + P @ A, P @ B, C.T], [B.T @ P, -gain * E, 0 * E], [C, 0 * E, -gain * E]])
        return by_hand(cp.Minimize(gain), [lemma << 0, P >> 0])

    def typed_with_one_division(self):
        P, gain = symmetric_variable(len(self.A), "P"), cp.Variable(nonneg=True, name="gain")
        squares = self.C.T @ self.C + P @ self.B @ self.B.T @ P
        return cp.Problem(cp.Minimize(gain), [self.A.T @ P + P @ self.A + squares / gain << 0, P >> 0])

    def near_data_of_the_other_sign(self):
        """p² <= 1 + g, and 3 p - g is largest at p = 3 / 2. There the data help, so 1 / g is wanted large."""
        P, g = symmetric_variable(1, "P"), cp.Variable(bounds=[0.1, 4])
        return cp.Problem(cp.Maximize(3 * cp.trace(P) - g), [(P @ P - np.eye(1)) / g << np.eye(1)]), 3.25


class JumpingSystem(Family):
    """A gain for each mode of a Markov chain. The answer comes from iterating the coupled Riccati equations."""

    transform = "matrix_inverse"

    def __init__(self, rng, n=2):
        self.A = rng.normal(size=(2, n, n)) / np.sqrt(2 * n)
        self.B = rng.normal(size=(n, 1))
        self.chances = np.array([[0.8, 0.2], [0.3, 0.7]])
        self.I = np.eye(n)

    def optimum(self):
        P = np.array([self.I, self.I])
        for _ in range(500):
            expected = np.tensordot(self.chances, P, 1)
            P = self.I + self.A.mT @ np.linalg.inv(np.linalg.inv(expected) + self.B @ self.B.T) @ self.A
        return np.trace(P[0] + P[1])

    def typed_with_the_costs_to_go(self):
        P = [symmetric_variable(len(self.I), f"P{mode}") for mode in range(2)]
        constraints = []
        for mode, (first, second) in enumerate(self.chances):
            K = cp.Variable(self.B.T.shape, name=f"K{mode}")
            closed = self.A[mode] + self.B @ K
            constraints.append(P[mode] >> self.I + K.T @ K + closed.T @ (first * P[0] + second * P[1]) @ closed)
        return cp.Problem(cp.Minimize(cp.trace(P[0] + P[1])), [*constraints, P[0] >> 0, P[1] >> 0])


class FiniteHorizon(Riccati, Family):
    """A gain for each of three steps. The answer comes from the Riccati recursion."""

    transform = "matrix_inverse"

    def optimum(self):
        P = self.I
        for _ in range(3):
            P = self.I + self.A.T @ np.linalg.inv(np.linalg.inv(P) + self.B @ np.linalg.inv(self.R) @ self.B.T) @ self.A
        return np.trace(P)

    def typed_with_the_costs_to_go(self):
        P = [*(symmetric_variable(len(self.A), f"P{t}") for t in range(3)), self.I]
        constraints = []
        for t in range(3):
            K = cp.Variable(self.B.T.shape, name=f"K{t}")
            closed = self.A + self.B @ K
            constraints.append(P[t] >> self.I + K.T @ self.R @ K + closed.T @ P[t + 1] @ closed)
        return cp.Problem(cp.Minimize(cp.trace(P[0])), constraints)


class RiccatiEquation(Riccati, Family):
    """Loosened, it is the inequality."""

    transform = "relax_schur"

    def typed_as_an_equation(self):
        P = symmetric_variable(len(self.A), "P")
        square = P @ self.B @ np.linalg.inv(self.R) @ self.B.T @ P
        return cp.Problem(cp.Maximize(cp.trace(P)), [square == self.A.T @ P + P @ self.A + self.I])

    def near_a_loose_one(self):
        """Only p = -1 and p = 1 are feasible, and the relaxation has p = 0."""
        P = symmetric_variable(1, "P")
        return cp.Problem(cp.Minimize(cp.sum_squares(P)), [P @ P == 1, P << 3]), 1.0
