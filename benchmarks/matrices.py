"""Matrix inequalities and changes of variable, against the convex model that an engineer would derive."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from problems.matrices import (
    BoundedCovariance,
    CovarianceSteering,
    DeterminantRoot,
    EnclosingEllipsoid,
    ExperimentDesign,
    Riccati,
    RiccatiEquation,
    StateFeedback,
    Truss,
    symmetric_variable,
)

from .race import RACES, Race, certified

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


def _register(name: str, text: str, family: type, by_hand: Callable[..., Parts], *sizes: tuple[int, ...]) -> None:
    """A race at a small size, and one at a realistic size."""
    for suffix, size in zip(("_small", ""), sizes):

        def build(rng: np.random.Generator, size: tuple[int, ...] = size) -> Race:
            data = family(rng, *size)

            def theirs() -> float:
                return cp.Problem(*by_hand(data)).solve(solver=cp.CLARABEL)

            return Race(text.format(*size), "the convex model, by hand", 2, certified(data.problem), theirs, 3)

        RACES[name + suffix] = build


_register("state_feedback", "H2 gain, {} states and {} inputs", StateFeedback, _state_feedback, (4, 2), (20, 5))
_register("riccati", "Riccati inequality, {} states and {} inputs", Riccati, _riccati, (4, 2), (20, 5))
_register("riccati_equation", "Riccati equation, {} states and {} inputs", RiccatiEquation, _riccati, (4, 2), (20, 5))
_register("steering", "covariance steering, {} steps", CovarianceSteering, CovarianceSteering.convex, (5,), (50,))
_register("ellipsoid", "{} points in {} dimensions", EnclosingEllipsoid, EnclosingEllipsoid.convex, (25, 3), (300, 8))
_register("design", "{} experiments, {} unknowns", ExperimentDesign, ExperimentDesign.convex, (20, 4), (200, 15))
_register("covariance", "order {}, from {} samples", BoundedCovariance, _bounded_covariance, (4, 30), (20, 200))
_register("determinant_root", "root of a determinant of order {}", DeterminantRoot, _determinant_root, (4,), (15,))
_register("truss", "truss on {} × {} nodes", Truss, Truss.convex, (4, 2), (25, 10))
