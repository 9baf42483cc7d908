"""Spectral problems with a twist, each against the convex model that one would derive and hand to CVXPY."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from problems.twisted_spectra import (
    Brockett,
    FactoredCompletion,
    FairComponents,
    LeastRank,
    ReducedRank,
    Similarity,
    TraceRatio,
    WeightedComponents,
)

from .race import Race, at_both_sizes, certified


def solved(objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint]) -> float:
    return cp.Problem(objective, constraints).solve(solver=cp.SCS)


def fantope(order: int, rank: int, scale: cp.Expression | float = 1.0) -> tuple[cp.Variable, list[cp.Constraint]]:
    Z = cp.Variable((order, order), PSD=True)
    return Z, [Z << scale * np.eye(order), cp.trace(Z) == scale * rank]


def top_eigenvalues(S: np.ndarray, rank: int) -> float:
    """Their sum, at the rounded solution. SCS's own value is too rough to subtract from a total."""
    Z, limits = fantope(len(S), rank)
    solved(cp.Maximize(cp.vdot(S / np.trace(S), Z)), limits)
    V = np.linalg.eigh(Z.value)[1][:, -rank:]
    return np.vdot(V, S @ V)


def _against(by_hand: Callable[[], float], data: Any, text: str) -> Race:
    return Race(text, "hand-made CVXPY, SCS", 2, certified(data.problem), by_hand)


@at_both_sizes((30, 3), (2000, 3))
def similarity(rng: np.random.Generator, count: int, n: int) -> Race:
    data = Similarity(rng, count, n)

    def by_hand() -> float:
        X, Y = data.X - data.X.mean(axis=0), data.Y - data.Y.mean(axis=0)
        R = cp.Variable((X.shape[1],) * 2)
        solved(cp.Maximize(cp.vdot(X.T @ Y / len(X), R)), [cp.sigma_max(R) <= 1])
        U, _, Vt = np.linalg.svd(R.value)
        return np.sum(Y**2) - np.vdot(X @ U @ Vt, Y) ** 2 / np.sum(X**2)

    return _against(by_hand, data, f"registration of {count:,} points")


@at_both_sizes((50, 8, 6, 2), (500, 40, 30, 5))
def reduced_rank(rng: np.random.Generator, count: int, p: int, q: int, k: int) -> Race:
    data = ReducedRank(rng, count, p, q, k)

    def by_hand() -> float:
        X, Y = data.X - data.X.mean(axis=0), data.Y - data.Y.mean(axis=0)
        explained = Y.T @ X @ np.linalg.solve(X.T @ X + 0.5 * np.eye(data.p), X.T @ Y)
        return np.sum(Y**2) - top_eigenvalues(explained, data.k)

    return _against(by_hand, data, f"rank {k} regression, {count} × {p} → {q}")


@at_both_sizes(((30, 8), 2), ((1000, 60), 5))
def weighted_components(rng: np.random.Generator, shape: tuple[int, int], k: int) -> Race:
    data = WeightedComponents(rng, shape, k)

    def by_hand() -> float:
        Y = np.sqrt(np.outer(data.rows, data.columns)) * (data.Y - np.average(data.Y, 0, data.rows))
        return np.sum(Y**2) - top_eigenvalues(Y.T @ Y, data.k)

    return _against(by_hand, data, f"weighted PCA of {shape[0]:,} × {shape[1]}")


@at_both_sizes((10, 3), (80, 5))
def trace_ratio(rng: np.random.Generator, n: int, k: int) -> Race:
    data = TraceRatio(rng, n, k)

    def by_hand() -> float:
        Z, limits = fantope(len(data.W), data.k, cp.Variable(nonneg=True))
        return solved(cp.Maximize(cp.vdot(data.B, Z)), [*limits, cp.vdot(data.W, Z) == 1])

    return _against(by_hand, data, f"trace ratio, {k} of {n} directions")


@at_both_sizes((10, 3), (80, 5))
def fair_components(rng: np.random.Generator, n: int, k: int) -> Race:
    data = FairComponents(rng, n, k)

    def by_hand() -> float:
        Z, limits = fantope(data.n, data.k)
        return solved(cp.Maximize(cp.minimum(*(cp.vdot(X.T @ X, Z) for X in data.groups))), limits)

    return _against(by_hand, data, f"fair PCA, {k} of {n} directions")


@at_both_sizes((10,), (80,))
def brockett(rng: np.random.Generator, n: int) -> Race:
    data = Brockett(rng, n)

    def by_hand() -> float:
        (first, a), (both, b), (last, c) = (fantope(len(data.A), rank) for rank in (1, 2, 1))
        return solved(cp.Minimize(cp.vdot(data.A, 2 * first + both - 2 * last)), a + b + c)

    return _against(by_hand, data, f"ordered weights, order {n}")


@at_both_sizes(((15, 12), 2), ((100, 60), 5))
def completion(rng: np.random.Generator, shape: tuple[int, int], k: int) -> Race:
    data = FactoredCompletion(rng, shape, k)

    def by_hand() -> float:
        X = cp.Variable(data.M.shape)
        return solved(cp.Minimize(cp.sum_squares((X - data.M)[data.seen]) + 2 * cp.normNuc(X)), [])

    return _against(by_hand, data, f"factored completion of {shape[0]} × {shape[1]}")


@at_both_sizes((10, 2, 0.85), (60, 3, 0.5))
def least_rank(rng: np.random.Generator, n: int, k: int, seen: float) -> Race:
    data = LeastRank(rng, n, k, seen)

    def by_hand() -> float:
        X = cp.Variable(data.M.shape)
        solved(cp.Minimize(cp.normNuc(X)), [X[data.seen] == data.M[data.seen]])
        return np.linalg.matrix_rank(X.value, rtol=1e-2)

    return _against(by_hand, data, f"least rank of {n} × {n}")
