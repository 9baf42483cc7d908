"""Matrix inequalities and changes of variable, against the convex model that an engineer would derive."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from problems.control import CovarianceSteering, Riccati, RiccatiEquation, StateFeedback
from problems.estimation import BoundedCovariance, DeterminantRoot, EnclosingEllipsoid, ExperimentDesign
from problems.family import symmetric_variable
from problems.trusses import Truss

from .race import Race, at_both_sizes, certified

Parts = tuple[cp.Minimize | cp.Maximize, list[cp.Constraint]]


def _state_feedback(data: StateFeedback) -> Parts:
    n, m = data.B.shape
    P, Y, Z = symmetric_variable(n, "P"), cp.Variable((m, n)), symmetric_variable(m, "Z")
    drift = data.A @ P + data.B @ Y
    constraints = [drift + drift.T + data.I << 0, cp.bmat([[Z, Y], [Y.T, P]]) >> 0]
    return cp.Minimize(cp.trace(P) + cp.trace(data.R @ Z)), constraints


def _riccati(data: Riccati) -> Parts:
    P = symmetric_variable(len(data.A), "P")
    block = cp.bmat([[data.A.T @ P + P @ data.A + data.I, P @ data.B], [data.B.T @ P, data.R]])
    return cp.Maximize(cp.trace(P)), [block >> 0]


def _bounded_covariance(data: BoundedCovariance) -> Parts:
    T = symmetric_variable(len(data.I), "T")
    return cp.Minimize(cp.trace(data.sample @ T) - cp.log_det(T)), [T << 2 * data.I, T >> data.I / 4]


def _determinant_root(data: DeterminantRoot) -> Parts:
    X = symmetric_variable(data.n, "X")
    L = cp.vec_to_upper_tri(cp.Variable(data.n * (data.n + 1) // 2)).T
    cone = cp.bmat([[X, L], [L.T, cp.diag(cp.diag(L))]]) >> 0
    return cp.Maximize(cp.geo_mean(cp.diag(L)) - cp.trace(data.C @ X) ** 2), [cone]


def _against(by_hand: Callable[[Any], Parts], data: Any, text: str) -> Race:
    def theirs() -> float:
        return cp.Problem(*by_hand(data)).solve(solver=cp.CLARABEL)

    return Race(text, "the convex model, by hand", 2, certified(data.problem), theirs, repeats=3)


@at_both_sizes((4, 2), (20, 5))
def state_feedback(rng: np.random.Generator, n: int, m: int) -> Race:
    return _against(_state_feedback, StateFeedback(rng, n, m), f"H2 gain, {n} states and {m} inputs")


@at_both_sizes((4, 2), (20, 5))
def riccati(rng: np.random.Generator, n: int, m: int) -> Race:
    return _against(_riccati, Riccati(rng, n, m), f"Riccati inequality, {n} states and {m} inputs")


@at_both_sizes((4, 2), (20, 5))
def riccati_equation(rng: np.random.Generator, n: int, m: int) -> Race:
    return _against(_riccati, RiccatiEquation(rng, n, m), f"Riccati equation, {n} states and {m} inputs")


@at_both_sizes((5,), (50,))
def steering(rng: np.random.Generator, steps: int) -> Race:
    return _against(CovarianceSteering.convex, CovarianceSteering(rng, steps), f"covariance steering, {steps} steps")


@at_both_sizes((25, 3), (300, 8))
def ellipsoid(rng: np.random.Generator, count: int, n: int) -> Race:
    return _against(EnclosingEllipsoid.convex, EnclosingEllipsoid(rng, count, n), f"{count} points in {n} dimensions")


@at_both_sizes((20, 4), (200, 15))
def design(rng: np.random.Generator, count: int, n: int) -> Race:
    return _against(ExperimentDesign.convex, ExperimentDesign(rng, count, n), f"{count} experiments, {n} unknowns")


@at_both_sizes((4, 30), (20, 200))
def covariance(rng: np.random.Generator, n: int, count: int) -> Race:
    return _against(_bounded_covariance, BoundedCovariance(rng, n, count), f"order {n}, from {count} samples")


@at_both_sizes((4,), (15,))
def determinant_root(rng: np.random.Generator, n: int) -> Race:
    return _against(_determinant_root, DeterminantRoot(rng, n), f"root of a determinant of order {n}")


@at_both_sizes((4, 2), (25, 10))
def truss(rng: np.random.Generator, width: int, height: int) -> Race:
    return _against(Truss.convex, Truss(rng, width, height), f"truss on {width} × {height} nodes")
