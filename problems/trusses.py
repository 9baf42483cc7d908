"""Structures whose displacements a linear system determines."""

import cvxpy as cp
import numpy as np

from .family import Family, by_hand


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
