"""Spectral problems with a twist, each against the convex model that one would derive and hand to CVXPY."""

from collections.abc import Callable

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

from .race import RACES, Race, certified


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


def similarity(data: Similarity) -> float:
    X, Y = data.X - data.X.mean(axis=0), data.Y - data.Y.mean(axis=0)
    R = cp.Variable((X.shape[1],) * 2)
    solved(cp.Maximize(cp.vdot(X.T @ Y / len(X), R)), [cp.sigma_max(R) <= 1])
    U, _, Vt = np.linalg.svd(R.value)
    return np.sum(Y**2) - np.vdot(X @ U @ Vt, Y) ** 2 / np.sum(X**2)


def reduced_rank(data: ReducedRank) -> float:
    X, Y = data.X - data.X.mean(axis=0), data.Y - data.Y.mean(axis=0)
    explained = Y.T @ X @ np.linalg.solve(X.T @ X + 0.5 * np.eye(data.p), X.T @ Y)
    return np.sum(Y**2) - top_eigenvalues(explained, data.k)


def weighted_components(data: WeightedComponents) -> float:
    Y = np.sqrt(np.outer(data.rows, data.columns)) * (data.Y - np.average(data.Y, 0, data.rows))
    return np.sum(Y**2) - top_eigenvalues(Y.T @ Y, data.k)


def trace_ratio(data: TraceRatio) -> float:
    Z, limits = fantope(len(data.W), data.k, cp.Variable(nonneg=True))
    return solved(cp.Maximize(cp.vdot(data.B, Z)), [*limits, cp.vdot(data.W, Z) == 1])


def fair_components(data: FairComponents) -> float:
    Z, limits = fantope(data.n, data.k)
    return solved(cp.Maximize(cp.minimum(*(cp.vdot(X.T @ X, Z) for X in data.groups))), limits)


def brockett(data: Brockett) -> float:
    (first, a), (both, b), (last, c) = (fantope(len(data.A), rank) for rank in (1, 2, 1))
    return solved(cp.Minimize(cp.vdot(data.A, 2 * first + both - 2 * last)), a + b + c)


def completion(data: FactoredCompletion) -> float:
    X = cp.Variable(data.M.shape)
    return solved(cp.Minimize(cp.sum_squares((X - data.M)[data.seen]) + 2 * cp.normNuc(X)), [])


def least_rank(data: LeastRank) -> float:
    X = cp.Variable(data.M.shape)
    solved(cp.Minimize(cp.normNuc(X)), [X[data.seen] == data.M[data.seen]])
    return np.linalg.matrix_rank(X.value, rtol=1e-2)


def enter(by_hand: Callable[..., float], family: type, size: str, problem: str, *arguments: object) -> None:
    def build(rng: np.random.Generator) -> Race:
        data = family(rng, *arguments)
        return Race(problem, "hand-made CVXPY, SCS", 2, certified(data.problem), lambda: by_hand(data))

    RACES[f"{by_hand.__name__}_{size}"] = build


enter(similarity, Similarity, "small", "registration of 30 points", 30, 3)
enter(similarity, Similarity, "large", "registration of 2,000 points", 2000, 3)
enter(reduced_rank, ReducedRank, "small", "rank 2 regression, 50 × 8 → 6", 50, 8, 6, 2)
enter(reduced_rank, ReducedRank, "large", "rank 5 regression, 500 × 40 → 30", 500, 40, 30, 5)
enter(weighted_components, WeightedComponents, "small", "weighted PCA of 30 × 8", (30, 8), 2)
enter(weighted_components, WeightedComponents, "large", "weighted PCA of 1,000 × 60", (1000, 60), 5)
enter(trace_ratio, TraceRatio, "small", "trace ratio, 3 of 10 directions", 10, 3)
enter(trace_ratio, TraceRatio, "large", "trace ratio, 5 of 80 directions", 80, 5)
enter(fair_components, FairComponents, "small", "fair PCA, 3 of 10 directions", 10, 3)
enter(fair_components, FairComponents, "large", "fair PCA, 5 of 80 directions", 80, 5)
enter(brockett, Brockett, "small", "ordered weights, order 10", 10)
enter(brockett, Brockett, "large", "ordered weights, order 80", 80)
enter(completion, FactoredCompletion, "small", "factored completion of 15 × 12", (15, 12), 2)
enter(completion, FactoredCompletion, "large", "factored completion of 100 × 60", (100, 60), 5)
enter(least_rank, LeastRank, "small", "least rank of 10 × 10", 10, 2, 0.85)
enter(least_rank, LeastRank, "large", "least rank of 60 × 60", 60, 3, 0.5)
