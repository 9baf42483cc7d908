"""Eigenvalue and singular value problems."""

import itertools

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

import reformulate as rf

from .family import Family, covariance, on_grid, symmetric


class FisherDiscriminant(Family):
    transform = "rayleigh"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.M, self.W = rng.normal(size=(2, n)), covariance(rng, n)

    def optimum(self) -> float:
        return sla.eigvalsh(self.M.T @ self.M, self.W)[-1]

    def typed_as_a_quotient(self) -> cp.Problem:
        v = cp.Variable(len(self.W))
        return cp.Problem(cp.Maximize(cp.sum_squares(self.M @ v) / (v @ self.W @ v)))

    def typed_with_a_unit_norm(self) -> cp.Problem:
        v = cp.Variable(len(self.W))
        return cp.Problem(cp.Maximize(v @ self.M.T @ self.M @ v / cp.quad_form(v, self.W)), [cp.norm(v) == 3])

    def typed_with_a_budget(self) -> cp.Problem:
        v = cp.Variable(len(self.W))
        return cp.Problem(cp.Maximize(cp.sum_squares(self.M @ v) / (v @ self.W @ v)), [cp.sum(v) == 1])

    def typed_with_a_singular_denominator(self) -> cp.Problem:
        n = len(self.W)
        v = np.hstack([np.eye(n), np.ones((n, 2))]) @ cp.Variable(n + 2)
        return cp.Problem(cp.Maximize(cp.sum_squares(self.M @ v) / cp.quad_form(v, self.W)))

    def near_a_sign_constraint(self) -> tuple[cp.Problem, float]:
        v = cp.Variable(2, nonneg=True)
        return cp.Problem(cp.Maximize((v[0] - v[1]) ** 2 / cp.sum_squares(v))), 1


class BlindDenominator(Family):
    transform, status = "rayleigh", "unbounded"

    def optimum(self) -> float:
        return np.inf

    def typed_with_a_singular_form(self) -> cp.Problem:
        v = cp.Variable(3)
        return cp.Problem(cp.Maximize(cp.sum_squares(v) / cp.sum_squares(v[:2])))


class TotalLeastSquares(Family):
    transform = "rayleigh"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A, self.b = rng.normal(size=(3 * n, n)), rng.normal(size=3 * n)

    def optimum(self) -> float:
        return sla.svdvals(np.c_[self.A, self.b])[-1]

    def typed_with_norms(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.norm(self.A @ x - self.b) / cp.sqrt(1 + x @ x)))

    def typed_under_one_root(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(cp.sqrt(cp.sum((self.A @ x - self.b) ** 2 / (1 + cp.norm(x) ** 2)))))


class PrincipalDirections(Family):
    transform = "orthonormal"

    def __init__(self, rng: np.random.Generator, n: int = 4, k: int = 2) -> None:
        self.X, self.k = rng.normal(size=(3 * n, n)), k

    def optimum(self) -> float:
        return np.sum(sla.svdvals(self.X)[: self.k] ** 2)

    def typed_with_a_trace(self) -> cp.Problem:
        V = cp.Variable((self.X.shape[1], self.k))
        return cp.Problem(cp.Maximize(cp.trace(V.T @ (self.X.T @ self.X) @ V)), [np.eye(self.k) == V.T @ V])

    def typed_with_rows(self) -> cp.Problem:
        V = cp.Variable((self.k, self.X.shape[1]))
        return cp.Problem(cp.Maximize(cp.sum_squares(V @ self.X.T)), [np.eye(self.k) == V @ V.T])

    def typed_as_a_reconstruction(self) -> cp.Problem:
        V = cp.Variable((self.X.shape[1], self.k))
        return cp.Problem(
            cp.Maximize(np.sum(self.X**2) - cp.sum_squares(self.X - self.X @ V @ V.T)), [np.eye(self.k) == V.T @ V]
        )

    def typed_column_by_column(self) -> cp.Problem:
        V = cp.Variable((self.X.shape[1], 2))
        limits = [cp.norm(V[:, 0]) == 1, cp.norm(V[:, 1]) == 1, V[:, 0] @ V[:, 1] == 0]
        return cp.Problem(cp.Maximize(sum(cp.norm(self.X @ V[:, j]) ** 2 for j in range(2))), limits)

    def near_columns_that_may_be_parallel(self) -> tuple[cp.Problem, float]:
        V = cp.Variable((3, 2))
        return cp.Problem(cp.Maximize(cp.sum_squares(np.diag([3, 2, 1]) @ V)), [cp.norm(V, axis=0) == 1]), 18

    def near_weighted_columns(self) -> tuple[cp.Problem, float]:
        V = cp.Variable((3, 2))
        return cp.Problem(
            cp.Maximize(cp.sum_squares(np.diag([3, 2, 1]) @ V @ np.diag([1, 2]))), [np.eye(2) == V.T @ V]
        ), 40


class GeneralisedDirections(Family):
    transform = "orthonormal"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.A, self.W = symmetric(rng, n), covariance(rng, n)

    def optimum(self) -> float:
        return sla.eigvalsh(self.A, self.W)[:2].sum()

    def typed_with_a_metric(self) -> cp.Problem:
        V = cp.Variable((len(self.A), 2))
        return cp.Problem(cp.Minimize(cp.trace(V.T @ self.A @ V)), [np.eye(2) == V.T @ self.W @ V])


class Procrustes(Family):
    transform = "orthonormal"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A, self.B = rng.normal(size=(2, 7, n))

    def optimum(self) -> float:
        return np.linalg.norm(self.A @ sla.orthogonal_procrustes(self.A, self.B)[0] - self.B)

    def typed_on_the_right(self) -> cp.Problem:
        Q = cp.Variable((self.A.shape[1],) * 2)
        return cp.Problem(cp.Minimize(cp.norm(self.A @ Q - self.B, "fro")), [np.eye(Q.shape[0]) == Q.T @ Q])

    def typed_on_the_left(self) -> cp.Problem:
        Q = cp.Variable((self.A.shape[1],) * 2)
        return cp.Problem(cp.Minimize(cp.norm(Q @ self.A.T - self.B.T, "fro")), [np.eye(Q.shape[0]) == Q @ Q.T])

    def near_an_unbalanced_problem(self) -> tuple[cp.Problem, float]:
        Q = cp.Variable((3, 2))
        miss = np.diag([1, 3, 1]) @ Q - np.array([[1, 0], [0, 1], [0, 0]])
        optimum = on_grid(lambda t: (3 * np.cos(t) - 1) ** 2 + np.sin(t) ** 2, 0, 3)
        return cp.Problem(cp.Minimize(cp.sum_squares(miss)), [np.eye(2) == Q.T @ Q]), optimum


class CanonicalCorrelation(Family):
    transform = "orthonormal"

    def __init__(self, rng: np.random.Generator) -> None:
        self.X, self.Y = rng.normal(size=(15, 3)), rng.normal(size=(15, 2))

    def optimum(self) -> float:
        return np.cos(sla.subspace_angles(self.X, self.Y).min())

    def _scores(self) -> tuple[cp.Expression, cp.Expression]:
        return self.X @ cp.Variable(3), self.Y @ cp.Variable(2)

    def typed_over_balls(self) -> cp.Problem:
        u, v = self._scores()
        return cp.Problem(cp.Maximize(u @ v), [cp.sum_squares(u) <= 1, cp.norm(v) <= 1])

    def typed_as_a_distance(self) -> cp.Problem:
        u, v = self._scores()
        return cp.Problem(cp.Maximize(1 - cp.sum_squares(u - v) / 2), [u @ u == 1, v @ v == 1])

    def typed_as_a_correlation(self) -> cp.Problem:
        u, v = self._scores()
        return cp.Problem(cp.Maximize(u @ v / cp.sqrt((u @ u) * (v @ v))))

    def near_a_distance_over_balls(self) -> tuple[cp.Problem, float]:
        u, v = cp.Variable(2), cp.Variable(2)
        return cp.Problem(cp.Minimize(u @ u + v @ v + u[0] * v[1] * 3), [u @ u <= 1, v @ v <= 4]), -1.25


class LowRank(Family):
    transform = "low_rank"

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int] = (4, 6), k: int = 2) -> None:
        self.Y, self.k = rng.normal(size=shape), k

    def optimum(self) -> float:
        return np.sum(sla.svdvals(self.Y)[self.k :] ** 2)

    def typed_with_rank(self) -> cp.Problem:
        X = cp.Variable(self.Y.shape)
        return cp.Problem(cp.Minimize(cp.sum_squares(self.Y - X)), [rf.rank(X) <= self.k])

    def typed_as_a_product(self) -> cp.Problem:
        U, V = (cp.Variable((n, self.k)) for n in self.Y.shape)
        return cp.Problem(cp.Minimize(cp.norm(U @ V.T - self.Y, "fro") ** 2))

    def typed_multiplied_out(self) -> cp.Problem:
        X = cp.Variable((len(self.Y), self.k)) @ cp.Variable((self.k, self.Y.shape[1]))
        return cp.Problem(cp.Minimize(cp.sum_squares(X) - 2 * cp.trace(self.Y.T @ X) + np.sum(self.Y**2)))

    def near_a_mask(self) -> tuple[cp.Problem, float]:
        X = cp.Variable((2, 2))
        return cp.Problem(
            cp.Minimize(1 + cp.sum_squares(cp.multiply(np.tri(2), X - np.array([[1, 9], [2, 3]])))), [rf.rank(X) <= 1]
        ), 1

    def near_a_side_constraint(self) -> tuple[cp.Problem, float]:
        X = cp.Variable((2, 2))
        return cp.Problem(cp.Minimize(cp.sum_squares(X - np.diag([3, 2]))), [rf.rank(X) <= 1, X[0] == 0]), 9

    def near_a_penalty_on_the_factors(self) -> tuple[cp.Problem, float]:
        U, V = cp.Variable((2, 1)), cp.Variable((2, 1))
        return cp.Problem(
            cp.Minimize(cp.sum_squares(U @ V.T - np.diag([3, 2])) + cp.sum_squares(U) + cp.sum_squares(V))
        ), 9


class NearlyLowRank(Family):
    transform = "low_rank"

    def __init__(self, rng: np.random.Generator) -> None:
        self.Y = rng.normal(size=(6, 2)) @ rng.normal(size=(2, 5)) + 1e-7 * rng.normal(size=(6, 5))

    def optimum(self) -> float:
        return np.linalg.norm(sla.svdvals(self.Y)[2:])

    def typed_with_an_exact_rank(self) -> cp.Problem:
        X = cp.Variable(self.Y.shape)
        return cp.Problem(cp.Minimize(cp.norm(X - self.Y, "fro")), [rf.rank(X) == 2])


class ClassicalScaling(Family):
    """Dissimilarities that no configuration has, so that some eigenvalues are negative."""

    transform = "low_rank"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.centring = np.eye(n) - 1 / n
        self.S = self.centring @ (symmetric(rng, n) - 0.5 * np.eye(n)) @ self.centring

    def optimum(self) -> float:
        return np.sum(self.S**2) - np.sum(np.maximum(np.linalg.eigvalsh(self.S)[-2:], 0) ** 2)

    def typed_with_coordinates(self) -> cp.Problem:
        Z = self.centring @ cp.Variable((len(self.S), 2))
        return cp.Problem(cp.Minimize(cp.sum_squares(self.S - Z @ Z.T)))

    def typed_with_a_gram_matrix(self) -> cp.Problem:
        G = cp.Variable(self.S.shape, PSD=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(self.S - G)), [rf.rank(G) <= 2])


class CentredEmbedding(Family):
    transform = "orthonormal"

    def __init__(self, rng: np.random.Generator, n: int = 7) -> None:
        weights = np.triu(rng.random((n, n)), 1)
        self.n, self.L = n, np.diag((weights + weights.T).sum(axis=0)) - weights - weights.T

    def optimum(self) -> float:
        return np.linalg.eigvalsh(self.L)[1:3].sum()

    def typed_with_column_sums(self) -> cp.Problem:
        Z = cp.Variable((self.n, 2))
        return cp.Problem(cp.Minimize(cp.trace(Z.T @ self.L @ Z)), [np.eye(2) == Z.T @ Z, cp.sum(Z, axis=0) == 0])

    def near_one_column_centred(self) -> tuple[cp.Problem, float]:
        Z = cp.Variable((self.n, 2))
        limits = [np.eye(2) == Z.T @ Z, cp.sum(Z[:, 0]) == 0]
        return cp.Problem(cp.Minimize(cp.trace(Z.T @ self.L @ Z)), limits), np.linalg.eigvalsh(self.L)[1]


class SparseComponent(Family):
    """One strong factor on a few of the features, which leaves the relaxation tight."""

    transform = "sparse_pca"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 7, k: int = 3) -> None:
        factor = np.append(rng.choice([-1.0, 1.0], k), np.zeros(n - k))
        noise = symmetric(rng, n)
        noise[:k, :k] = 0
        self.S, self.k = 4 * np.outer(factor, factor) + np.eye(n) + 0.1 * noise, k

    def optimum(self) -> float:
        supports = itertools.combinations(range(len(self.S)), self.k)
        return max(np.linalg.eigvalsh(self.S[np.ix_(each, each)])[-1] for each in supports)

    def typed_on_the_sphere(self) -> cp.Problem:
        v = cp.Variable(len(self.S))
        return cp.Problem(cp.Maximize(v @ self.S @ v), [v @ v == 1, cp.sum(rf.nonzero(v)) <= self.k])

    def typed_in_the_ball(self) -> cp.Problem:
        v = cp.Variable(len(self.S))
        return cp.Problem(cp.Maximize(cp.quad_form(v, self.S)), [cp.norm(v) <= 1, cp.sum(rf.nonzero(v)) <= self.k])

    def near_unequal_loadings(self) -> tuple[cp.Problem, float]:
        v = cp.Variable(3)
        return cp.Problem(cp.Maximize((np.array([3, 2, 1]) @ v) ** 2), [v @ v == 1, cp.sum(rf.nonzero(v)) <= 2]), 13
