"""Orthogonal projections of a given rank."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

import reformulate as rf

from .family import Family, symmetric


class NearestProjection(Family):
    transform = "fantope"

    def __init__(self, rng: np.random.Generator, n: int = 5, k: int = 2) -> None:
        self.S, self.k = 0.3 * symmetric(rng, n), k

    def optimum(self) -> float:
        return np.sum(self.S**2) - 2 * np.linalg.eigvalsh(self.S)[-self.k :].sum() + self.k

    def typed_with_a_trace(self) -> cp.Problem:
        Z = cp.Variable(self.S.shape, symmetric=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(self.S - Z)), [Z @ Z == Z, cp.trace(Z) == self.k])

    def typed_with_rank(self) -> cp.Problem:
        Z = cp.Variable(self.S.shape)
        limits = [Z == Z.T, Z @ (np.eye(len(self.S)) - Z) == 0, rf.rank(Z) == self.k]
        return cp.Problem(cp.Minimize(cp.norm(Z - self.S, "fro") ** 2), limits)

    def typed_with_a_transpose(self) -> cp.Problem:
        Z = cp.Variable(self.S.shape)
        return cp.Problem(
            cp.Minimize(cp.trace((Z - self.S).T @ (Z - self.S))), [Z.T @ Z == Z, cp.sum_squares(Z) == self.k]
        )

    def near_oblique_projections(self) -> tuple[cp.Problem, float]:
        Z = cp.Variable((2, 2))
        return cp.Problem(cp.Maximize(cp.trace(np.diag([2.0, 1.0]) @ Z)), [Z @ Z == Z, cp.trace(Z) == 1]), np.inf

    def near_a_side_constraint(self) -> tuple[cp.Problem, float]:
        Z = cp.Variable((2, 2), symmetric=True)
        return cp.Problem(cp.Maximize(Z[0, 0]), [Z @ Z == Z, cp.trace(Z) == 1, Z[0, 1] == 0, Z[0, 0] <= 0.5]), 0

    def near_entrywise_weights(self) -> tuple[cp.Problem, float]:
        Z = cp.Variable((2, 2), symmetric=True)
        return cp.Problem(cp.Minimize(cp.square(Z[0, 0] - 0.3) + 1), [Z @ Z == Z, cp.trace(Z) == 1]), 1


class PrincipalSubspace(Family):
    transform = "fantope"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.X = rng.normal(size=(3 * n, n))

    def optimum(self) -> float:
        return np.linalg.norm(sla.svdvals(self.X)[2:])

    def typed_with_a_rank_limit(self) -> cp.Problem:
        P = cp.Variable((self.X.shape[1],) * 2, symmetric=True)
        return cp.Problem(cp.Minimize(cp.norm(self.X - self.X @ P, "fro")), [P @ P == P, rf.rank(P) <= 2])


class TiedEigenvalues(Family):
    transform = "fantope"

    def __init__(self, rng: np.random.Generator) -> None:
        Q = np.linalg.qr(rng.normal(size=(4, 4)))[0]
        self.S = Q @ np.diag([2.0, 1, 1, -1]) @ Q.T

    def optimum(self) -> float:
        return 3

    def typed_as_a_trace(self) -> cp.Problem:
        Z = cp.Variable((4, 4), symmetric=True)
        return cp.Problem(cp.Maximize(cp.trace(self.S @ Z)), [Z @ Z == Z, cp.trace(Z) == 2])
