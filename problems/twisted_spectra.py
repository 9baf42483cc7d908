"""Eigenvalue and singular value problems behind a shift, a scale, weights, a ratio or a nuclear norm."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from scipy.optimize import brentq, minimize_scalar

import reformulate as rf

from .family import Family, by_hand, covariance, on_grid, symmetric


def orthonormal_columns(rows: int, columns: int) -> tuple[cp.Variable, list[cp.Constraint]]:
    V = cp.Variable((rows, columns))
    return V, [np.eye(columns) == V.T @ V]


def projection(order: int, rank: int) -> tuple[cp.Variable, list[cp.Constraint]]:
    Z = cp.Variable((order, order), symmetric=True)
    return Z, [Z @ Z == Z, cp.trace(Z) == rank]


def as_row(vector: cp.Expression) -> cp.Expression:
    return cp.reshape(vector, (1, vector.size), order="C")


def matched_points(rng: np.random.Generator, count: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(count, dimension)) + 2
    turn = np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
    return X, 1.5 * X @ turn + rng.normal(size=dimension) + 0.2 * rng.normal(size=X.shape)


class RigidMotion(Family):
    transform = "best_shift"

    def __init__(self, rng: np.random.Generator, count: int = 8, dimension: int = 3) -> None:
        self.X, self.Y = matched_points(rng, count, dimension)
        self.weights = rng.uniform(0.5, 2, count)

    def optimum(self) -> float:
        X, Y = (np.sqrt(self.weights)[:, None] * (A - np.average(A, 0, self.weights)) for A in (self.X, self.Y))
        return np.sum((X @ sla.orthogonal_procrustes(X, Y)[0] - Y) ** 2)

    def typed_with_rows(self) -> cp.Problem:
        R, limits = orthonormal_columns(self.X.shape[1], self.X.shape[1])
        misses = self.X @ R + cp.Variable((1, self.X.shape[1])) - self.Y
        return cp.Problem(cp.Minimize(self.weights @ cp.sum(misses**2, axis=1)), limits)

    def typed_point_by_point(self) -> cp.Problem:
        t = cp.Variable(self.X.shape[1])
        R, limits = orthonormal_columns(t.size, t.size)
        cost = sum(w * cp.norm(R @ x + t - y) ** 2 for w, x, y in zip(self.weights, self.X, self.Y))
        return cp.Problem(cp.Minimize(cost), limits)

    def near_a_limited_shift(self) -> tuple[cp.Problem, float]:
        R, limits = orthonormal_columns(2, 2)
        t = cp.Variable((1, 2), nonneg=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(np.zeros((3, 2)) @ R + t + 1)), limits), 6


class UnknownMean(Family):
    transform = "best_shift"

    def __init__(self, rng: np.random.Generator) -> None:
        self.X = rng.normal(size=(8, 4)) + 3

    def optimum(self) -> float:
        return np.sum(sla.svdvals(self.X - self.X.mean(axis=0))[2:] ** 2)

    def typed_with_a_basis(self) -> cp.Problem:
        V, limits = orthonormal_columns(4, 2)
        centred = self.X - cp.Variable((1, 4))
        return cp.Problem(cp.Minimize(cp.sum_squares(centred - centred @ V @ V.T)), limits)

    def typed_with_a_projection(self) -> cp.Problem:
        Z, limits = projection(4, 2)
        return cp.Problem(cp.Minimize(cp.sum_squares((self.X - as_row(cp.Variable(4))) @ (np.eye(4) - Z))), limits)


class Similarity(Family):
    transform = "best_scale"

    def __init__(self, rng: np.random.Generator, count: int = 8, dimension: int = 3) -> None:
        self.X, self.Y = matched_points(rng, count, dimension)

    def optimum(self) -> float:
        X, Y = self.X - self.X.mean(axis=0), self.Y - self.Y.mean(axis=0)
        return np.sum(Y**2) - sla.svdvals(X.T @ Y).sum() ** 2 / np.sum(X**2)

    def typed_with_a_positive_scale(self) -> cp.Problem:
        R, limits = orthonormal_columns(self.X.shape[1], self.X.shape[1])
        moved = cp.Variable(nonneg=True) * (self.X @ R) + cp.Variable((1, self.X.shape[1]))
        return cp.Problem(cp.Minimize(cp.sum_squares(moved - self.Y)), limits)

    def typed_with_a_free_scale_on_the_left(self) -> cp.Problem:
        R, limits = orthonormal_columns(self.X.shape[1], self.X.shape[1])
        moved = (cp.Variable() * R) @ self.X.T + cp.Variable((self.X.shape[1], 1))
        return cp.Problem(cp.Minimize(cp.norm(self.Y.T - moved, "fro") ** 2), limits)

    def typed_on_centred_points(self) -> cp.Problem:
        R, limits = orthonormal_columns(self.X.shape[1], self.X.shape[1])
        X, Y = self.X - self.X.mean(axis=0), self.Y - self.Y.mean(axis=0)
        s = cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(s * X @ R - Y)), [*limits, s >= 0])

    def near_a_capped_scale(self) -> tuple[cp.Problem, float]:
        R, limits = orthonormal_columns(2, 2)
        s = cp.Variable(nonneg=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(s * R - 3 * np.eye(2))), [*limits, s <= 1]), 8

    def near_a_negative_scale_that_a_limit_needs(self) -> tuple[cp.Problem, float]:
        R, limits = orthonormal_columns(2, 2)
        cost = cp.sum_squares(cp.Variable() * R + np.diag([3, 1]))
        return cp.Problem(cp.Minimize(cost), [*limits, R[0, 0] >= 0.5]), 2


class ReducedRank(Family):
    """With an intercept and a ridge."""

    transform = "whiten"

    def __init__(self, rng: np.random.Generator, n: int = 12, p: int = 4, q: int = 3, k: int = 2) -> None:
        self.X = rng.normal(size=(n, p)) + 1
        self.Y = self.X @ rng.normal(size=(p, k)) @ rng.normal(size=(k, q)) + rng.normal(size=(n, q)) + 3
        self.p, self.q, self.k = p, q, k

    def optimum(self) -> float:
        X, Y = self.X - self.X.mean(axis=0), self.Y - self.Y.mean(axis=0)
        explained = Y.T @ X @ np.linalg.solve(X.T @ X + 0.5 * np.eye(self.p), X.T @ Y)
        return np.sum(Y**2) - np.linalg.eigvalsh(explained)[-self.k :].sum()

    def typed_with_rank(self) -> cp.Problem:
        B = cp.Variable((self.p, self.q))
        cost = cp.sum_squares(self.Y - self.X @ B - cp.Variable((1, self.q))) + 0.5 * cp.sum_squares(B)
        return cp.Problem(cp.Minimize(cost), [rf.rank(B) <= self.k])

    def typed_transposed(self) -> cp.Problem:
        B = cp.Variable((self.q, self.p))
        misses = B @ self.X.T + cp.outer(cp.Variable(self.q), np.ones(len(self.X))) - self.Y.T
        return cp.Problem(cp.Minimize(cp.norm(misses, "fro") ** 2 + cp.sum(B**2) / 2), [rf.rank(B) <= self.k])

    def typed_with_factors(self) -> cp.Problem:
        U, V = cp.Variable((self.p, self.k)), cp.Variable((self.q, self.k))
        misses = self.X @ U @ V.T + as_row(cp.Variable(self.q)) - self.Y
        return cp.Problem(cp.Minimize(cp.sum_squares(misses) + 0.5 * cp.sum_squares(U @ V.T)))

    def near_a_ridge_on_one_column(self) -> tuple[cp.Problem, float]:
        B = cp.Variable((2, 2))
        cost = cp.sum_squares(B - np.diag([3, 2.5])) + cp.sum_squares(B[:, 0])
        return cp.Problem(cp.Minimize(cost), [rf.rank(B) <= 1]), 9


class WeightedComponents(Family):
    """Principal components about an unknown mean, with a weight for each row and each column."""

    transform = "whiten"

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int] = (7, 4), k: int = 2) -> None:
        self.Y, self.k = rng.normal(size=shape) + 5, k
        self.rows, self.columns = (rng.uniform(0.5, 2, n) for n in shape)

    def optimum(self) -> float:
        centred = self.Y - np.average(self.Y, 0, self.rows)
        return np.sum(sla.svdvals(np.sqrt(np.outer(self.rows, self.columns)) * centred)[self.k :] ** 2)

    def typed_with_a_table_of_weights(self) -> cp.Problem:
        L = cp.Variable(self.Y.shape)
        misses = self.Y - L - cp.Variable((1, self.Y.shape[1]))
        cost = cp.sum(cp.multiply(np.outer(self.rows, self.columns), misses**2))
        return cp.Problem(cp.Minimize(cost), [rf.rank(L) <= self.k])

    def typed_with_diagonal_matrices(self) -> cp.Problem:
        fitted = cp.Variable((len(self.Y), self.k)) @ cp.Variable((self.k, self.Y.shape[1]))
        misses = fitted + as_row(cp.Variable(self.Y.shape[1])) - self.Y
        return cp.Problem(cp.Minimize(cp.sum_squares(np.diag(self.rows**0.5) @ misses @ np.diag(self.columns**0.5))))

    def near_weights_of_rank_two(self) -> tuple[cp.Problem, float]:
        L = cp.Variable((2, 2))
        cost = cp.sum(cp.multiply(np.array([[4, 4], [4, 1]]), (L - np.diag([3, 2])) ** 2))
        return cp.Problem(cp.Minimize(cost), [rf.rank(L) <= 1]), 4


class TraceRatio(Family):
    transform = "trace_ratio"

    def __init__(self, rng: np.random.Generator, n: int = 5, k: int = 2) -> None:
        self.M, self.W, self.k = rng.normal(size=(k + 2, n)), covariance(rng, n), k
        self.B = self.M.T @ self.M

    def optimum(self) -> float:
        def excess(level: float) -> float:
            return np.linalg.eigvalsh(self.B - level * self.W)[-self.k :].sum()

        return brentq(excess, 0, 2 * sla.eigvalsh(self.B, self.W)[-1], xtol=1e-13)

    def typed_with_traces(self) -> cp.Problem:
        V, limits = orthonormal_columns(len(self.W), self.k)
        return cp.Problem(cp.Maximize(cp.trace(V.T @ self.B @ V) / cp.trace(V.T @ self.W @ V)), limits)

    def typed_with_squares(self) -> cp.Problem:
        V, limits = orthonormal_columns(len(self.W), self.k)
        return cp.Problem(cp.Maximize(cp.sum_squares(self.M @ V) / cp.sum_squares(sla.cholesky(self.W) @ V)), limits)

    def typed_with_a_projection(self) -> cp.Problem:
        Z, limits = projection(len(self.W), self.k)
        return cp.Problem(cp.Maximize(cp.trace((self.B + self.W) @ Z) / cp.trace(self.W @ Z) - 1), limits)

    def near_a_ratio_for_each_column(self) -> tuple[cp.Problem, float]:
        V, limits = orthonormal_columns(2, 2)
        return cp.Problem(cp.Maximize((V[:, 0] @ np.diag([3, 1]) @ V[:, 0]) / (V[:, 1] @ V[:, 1])), limits), 3


class FairComponents(Family):
    transform = "worst_trace"

    def __init__(self, rng: np.random.Generator, n: int = 5, k: int = 2) -> None:
        groups = rng.normal(size=(2, 3 * n, n)) * rng.uniform(0.5, 2, (2, 1, n))
        self.groups, self.n, self.k = [X / np.linalg.norm(X) for X in groups], n, k

    def optimum(self) -> float:
        first, second = (X.T @ X for X in self.groups)

        def captured(share: float) -> float:
            return np.linalg.eigvalsh(share * first + (1 - share) * second)[-self.k :].sum()

        inside = minimize_scalar(captured, bounds=(0, 1), options={"xatol": 1e-10}).fun
        return min(inside, captured(0), captured(1))

    def typed_as_the_least_variance(self) -> cp.Problem:
        V, limits = orthonormal_columns(self.n, self.k)
        return cp.Problem(cp.Maximize(cp.minimum(*(cp.sum_squares(X @ V) for X in self.groups))), limits)

    def typed_as_the_worst_reconstruction(self) -> cp.Problem:
        V, limits = orthonormal_columns(self.n, self.k)
        misses = cp.hstack([cp.sum_squares(X - X @ V @ V.T) for X in self.groups])
        return cp.Problem(cp.Maximize(1 - cp.max(misses)), limits)

    def typed_with_a_projection(self) -> cp.Problem:
        Z, limits = projection(self.n, self.k)
        return cp.Problem(cp.Maximize(cp.min(cp.hstack([cp.trace(X.T @ X @ Z) for X in self.groups]))), limits)

    def near_three_groups_that_no_plane_serves(self) -> tuple[cp.Problem, float]:
        V, limits = orthonormal_columns(3, 2)
        angles = np.arange(3) * np.pi / 3
        shares = [cp.sum_squares(np.array([np.cos(t), np.sin(t), 0]) @ V) + 9 * cp.sum_squares(V[2]) for t in angles]
        return cp.Problem(cp.Maximize(cp.minimum(*shares)), limits), 9.25


class Brockett(Family):
    transform = "ordered_traces"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.A, self.weights = symmetric(rng, n), np.array([1.0, -2.0, 3.0])

    def optimum(self) -> float:
        values = np.linalg.eigvalsh(self.A)
        return 3 * values[0] + values[1] - 2 * values[-1]

    def typed_with_a_trace(self) -> cp.Problem:
        V, limits = orthonormal_columns(len(self.A), 3)
        return cp.Problem(cp.Minimize(cp.trace(V.T @ self.A @ V @ np.diag(self.weights))), limits)

    def typed_column_by_column(self) -> cp.Problem:
        V, limits = orthonormal_columns(len(self.A), 3)
        return cp.Problem(
            cp.Minimize(sum(w * (V[:, j] @ self.A @ V[:, j]) for j, w in enumerate(self.weights))), limits
        )

    def near_a_matrix_for_each_column(self) -> tuple[cp.Problem, float]:
        V, limits = orthonormal_columns(2, 2)
        cost = V[:, 0] @ np.diag([1, 2]) @ V[:, 0] + V[:, 1] @ np.array([[1, 1], [1, 4]]) @ V[:, 1]
        optimum = on_grid(lambda t: 2 + np.sin(t) ** 2 + 3 * np.cos(t) ** 2 - np.sin(2 * t), 0, np.pi)
        return cp.Problem(cp.Minimize(cost), limits), optimum


class FactoredCompletion(Family):
    transform = "factored_ridge"

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int] = (7, 6), k: int = 2) -> None:
        self.M = rng.normal(size=(shape[0], k)) @ rng.normal(size=(k, shape[1])) + 0.05 * rng.normal(size=shape)
        self.seen, self.width = rng.random(shape) < 0.8, k + 2

    def optimum(self) -> float:
        X = cp.Variable(self.M.shape)
        return by_hand(cp.Minimize(cp.sum_squares((X - self.M)[self.seen]) + 2 * cp.normNuc(X)))

    def factors(self) -> list[cp.Variable]:
        return [cp.Variable((n, self.width)) for n in self.M.shape]

    def typed_with_a_mask(self) -> cp.Problem:
        U, V = self.factors()
        loss = cp.sum_squares(cp.multiply(self.seen, U @ V.T - self.M))
        return cp.Problem(cp.Minimize(loss + cp.sum_squares(U) + cp.sum_squares(V)))

    def typed_entry_by_entry(self) -> cp.Problem:
        U, V = self.factors()
        i, j = np.nonzero(self.seen)
        loss = cp.sum_squares(cp.sum(cp.multiply(U[i], V[j]), axis=1) - self.M[i, j])
        return cp.Problem(cp.Minimize(loss + 4 * cp.norm(U, "fro") ** 2 + cp.sum(V**2) / 4))

    def near_a_ridge_for_each_column(self) -> tuple[cp.Problem, float]:
        U, V = cp.Variable((2, 2)), cp.Variable((2, 2))
        ridge = cp.sum_squares(U @ np.diag([1, 2])) + cp.sum_squares(V)
        return cp.Problem(cp.Minimize(cp.sum_squares(U @ V.T - np.diag([4, 3])) + ridge)), 15

    def near_a_weight_between_the_factors(self) -> tuple[cp.Problem, float]:
        U, V = cp.Variable((2, 2)), cp.Variable((2, 2))
        loss = cp.sum_squares(U @ np.diag([1, 2]) @ V.T - np.diag([4, 3]))
        return cp.Problem(cp.Minimize(loss + cp.sum_squares(U) + cp.sum_squares(V))), 8.75


class RobustFactors(Family):
    """Another convex loss, and a mean beside the product."""

    transform = "factored_ridge"

    def __init__(self, rng: np.random.Generator) -> None:
        self.M = 3 * rng.normal(size=(5, 1)) @ rng.normal(size=(1, 4)) + 0.1 * rng.normal(size=(5, 4)) + 1

    def optimum(self) -> float:
        X = cp.Variable(self.M.shape)
        return by_hand(cp.Minimize(cp.sum(cp.huber(X + cp.Variable() - self.M)) + 2 * cp.normNuc(X)))

    def typed_with_a_wide_factor(self) -> cp.Problem:
        U, V = cp.Variable((5, 3)), cp.Variable((3, 4))
        loss = cp.sum(cp.huber(U @ V + cp.Variable() - self.M))
        return cp.Problem(cp.Minimize(loss + cp.sum_squares(U) + cp.sum_squares(V)))


class LeastRank(Family):
    transform = "least_rank"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 8, k: int = 2, share: float = 0.9) -> None:
        self.M, self.k = np.linalg.qr(rng.normal(size=(n, k)))[0] @ np.linalg.qr(rng.normal(size=(n, k)))[0].T, k
        self.seen = rng.random((n, n)) < share
        self.seen[:k, :k] = True

    def optimum(self) -> float:
        return self.k

    def typed_with_an_index(self) -> cp.Problem:
        X = cp.Variable(self.M.shape)
        return cp.Problem(cp.Minimize(rf.rank(X)), [X[self.seen] == self.M[self.seen]])

    def typed_with_a_mask(self) -> cp.Problem:
        X = cp.Variable(self.M.shape)
        return cp.Problem(cp.Minimize(rf.rank(X.T)), [cp.multiply(self.seen, X - self.M) == 0])

    def typed_within_a_ball(self) -> cp.Problem:
        X = cp.Variable(self.M.shape)
        return cp.Problem(cp.Minimize(rf.rank(X)), [cp.norm(X - self.M - 0.01 * self.seen, "fro") <= 0.3])

    def near_a_diagonal_that_fixes_no_minor(self) -> tuple[cp.Problem, float]:
        X = cp.Variable((3, 3))
        return cp.Problem(cp.Minimize(rf.rank(X)), [cp.diag(X) == np.array([1, 2, 3])]), 1
