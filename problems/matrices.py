"""Control, estimation and structures: problems that are convex in other matrices than the typed ones."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

import reformulate as rf

from .family import Family, by_hand, covariance


def symmetric_variable(n, name):
    return cp.Variable((n, n), symmetric=True, name=name)


class StateFeedback(Family):
    """The gain of least H2 cost. The answer comes from the algebraic Riccati equation."""

    transform = "matrix_product"

    def __init__(self, rng, n=3, m=2):
        self.A = rng.normal(size=(n, n)) / np.sqrt(n)
        self.B = rng.normal(size=(n, m))
        self.R = covariance(rng, m) + np.eye(m)
        self.I = np.eye(n)

    def optimum(self):
        return np.trace(sla.solve_continuous_are(self.A, self.B, self.I, self.R))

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


class Riccati(Family):
    """The largest solution of a Riccati inequality solves the equation."""

    transform = "schur"

    def __init__(self, rng, n=3, m=2):
        self.A = rng.normal(size=(n, n)) / np.sqrt(n)
        self.B = rng.normal(size=(n, m))
        self.R = covariance(rng, m) + np.eye(m)
        self.I = np.eye(n)

    def optimum(self):
        return np.trace(sla.solve_continuous_are(self.A, self.B, self.I, self.R))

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


class Truss(Family):
    """The stiffest cantilever of a given volume, on a grid whose left side is fixed."""

    transform = "linear_system"

    def __init__(self, rng, columns=3, rows=2):
        nodes = np.array([(x, y) for x in range(columns) for y in range(rows)], float)
        pairs = [(i, j) for j in range(rows, len(nodes)) for i in range(j)]
        bars = [(i, j) for i, j in pairs if np.linalg.norm(nodes[i] - nodes[j]) < 1.5]
        self.length = np.array([np.linalg.norm(nodes[j] - nodes[i]) for i, j in bars])
        ends = np.eye(len(nodes))
        directions = np.array([np.kron(ends[j] - ends[i], nodes[j] - nodes[i]) for i, j in bars])
        self.B = directions.T[2 * rows :] / self.length
        self.f = np.zeros(len(self.B))
        self.f[-2:] = rng.uniform(0.2, 0.5), -1
        self.volume = 0.5 * self.length.sum()

    def optimum(self):
        return by_hand(*self.convex())

    def convex(self):
        a, q, t = (cp.Variable(len(self.length)) for _ in range(3))
        cones = cp.SOC(t + a, cp.vstack([2 * q, t - a]), axis=0)
        return cp.Minimize(self.length @ t), [cones, self.B @ q == self.f, *self.limits(a)]

    def limits(self, a):
        return [self.length @ a <= self.volume, a >= 0.05, a <= 1.5]

    def variables(self):
        return cp.Variable(len(self.length), name="area"), cp.Variable(len(self.f), name="u")

    def typed_with_the_stiffness_matrix(self):
        a, u = self.variables()
        K = self.B @ cp.diag(a / self.length) @ self.B.T
        return cp.Problem(cp.Minimize(self.f @ u), [K @ u == self.f, *self.limits(a)])

    def typed_with_the_forces(self):
        a, u = self.variables()
        forces = cp.multiply(a / self.length, self.B.T @ u)
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(self.f, u))), [self.f == self.B @ forces, *self.limits(a)])

    def typed_bar_by_bar_for_two_loads(self):
        """The second load is half of the first, so it is never the worse."""
        a, _ = self.variables()
        U = cp.Variable((len(self.f), 2), name="U")
        F = np.column_stack([self.f, -self.f / 2])
        K = sum(a[i] * np.outer(b, b) / self.length[i] for i, b in enumerate(self.B.T))
        return cp.Problem(cp.Minimize(cp.max(cp.sum(cp.multiply(F, U), axis=0))), [K @ U == F, *self.limits(a)])

    def near_a_limit_on_one_displacement(self):
        """Two springs in series. The first may stretch by 1/2, so it takes 2 of the 3."""
        a, u = cp.Variable(2, name="area"), cp.Variable(2, name="u")
        B = np.array([[1.0, -1], [0, 1]])
        constraints = [B @ cp.diag(a) @ B.T @ u == np.array([0, 1.0]), cp.sum(a) <= 3, a >= 0.1, u[0] <= 0.5]
        return cp.Problem(cp.Minimize(u[1]), constraints), 1.5


class TrussInThreeLaws(Truss, Family):
    """Compatibility, Hooke's law and equilibrium, each with variables of its own."""

    transform = "matrix_definition"

    def typed_with_strains_and_forces(self):
        a, u = self.variables()
        strain, force = cp.Variable(a.size, name="strain"), cp.Variable(a.size, name="force")
        laws = [strain == self.B.T @ u / self.length, force == cp.multiply(a, strain), self.B @ force == self.f]
        return cp.Problem(cp.Minimize(self.f @ u), [*laws, *self.limits(a)])
