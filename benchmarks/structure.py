"""Eigenvalue and graph problems, against the specialist's tool and against the convex problem typed by hand."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from problems.cuts import Segmentation
from problems.projections import NearestProjection
from problems.quadratics import TrustRegion

from .race import Race, certified, race


@race
def small_trust_region(rng: np.random.Generator) -> Race:
    data = TrustRegion(rng, 50)

    def by_hand() -> float:
        X = cp.Variable((51, 51), PSD=True)
        cost = cp.vdot(data.A, X[:50, :50]) + 2 * data.b @ X[:50, 50]
        return cp.Problem(cp.Minimize(cost), [cp.trace(X[:50, :50]) <= 1, X[50, 50] == 1]).solve(solver=cp.CLARABEL)

    return Race("trust region, n = 50", "the SDP by hand, Clarabel", 0.05, certified(data.typed_with_a_norm), by_hand)


@race
def trust_region(rng: np.random.Generator) -> Race:
    data = TrustRegion(rng, 1000)
    ours = certified(data.typed_with_a_norm)
    return Race("trust region, n = 1,000, dense", "`eigh` and the secular equation", 2, ours, data.optimum)


@race
def small_projection(rng: np.random.Generator) -> Race:
    data = NearestProjection(rng, 50, 5)

    def by_hand() -> float:
        Z = cp.Variable((50, 50), symmetric=True)
        fantope = [Z >> 0, np.eye(50) - Z >> 0, cp.trace(Z) == 5]
        return np.sum(data.S**2) + 5 - 2 * cp.Problem(cp.Maximize(cp.vdot(data.S, Z)), fantope).solve(cp.CLARABEL)

    ours = certified(data.typed_with_a_trace)
    return Race("nearest rank-5 projection, 50 × 50", "the SDP by hand, Clarabel", 0.05, ours, by_hand, repeats=3)


@race
def projection(rng: np.random.Generator) -> Race:
    data = NearestProjection(rng, 1000, 10)

    def top_ten() -> float:
        basis = sla.eigh(data.S, subset_by_index=[990, 999])[1]
        return np.sum((data.S - basis @ basis.T) ** 2)

    ours = certified(data.typed_with_a_trace)
    return Race("nearest rank-10 projection, 1,000 × 1,000", "`scipy.linalg.eigh`, top 10", 6, ours, top_ten)


def _segmentation(data: Segmentation) -> Race:
    """The race against PyMaxflow."""
    import maxflow  # GPL, so only ever a rival

    def theirs() -> float:
        graph = maxflow.Graph[float]()
        pixels = graph.add_grid_nodes(data.image.shape)
        graph.add_grid_edges(pixels, data.weight, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
        graph.add_grid_tedges(pixels, (1 - data.image) ** 2, data.image**2)
        value = graph.maxflow()
        graph.get_grid_segments(pixels)
        return value

    certified(Segmentation(np.random.default_rng(0)).typed_with_abs)()  # compiles the kernels
    side = f"{len(data.image):,}"
    return Race(f"segmentation, {side} × {side}", "PyMaxflow", 3, certified(data.typed_with_abs), theirs, repeats=3)


@race
def small_segmentation(rng: np.random.Generator) -> Race:
    data = Segmentation(rng, 128)

    def stock() -> float:
        X = cp.Variable(data.image.shape, boolean=True)
        jumps = cp.sum(cp.abs(X[1:] - X[:-1])) + cp.sum(cp.abs(X[:, 1:] - X[:, :-1]))
        misfit = cp.vdot(1 - 2 * data.image, X) + np.sum(data.image**2)  # HiGHS takes no squares of integers
        return cp.Problem(cp.Minimize(misfit + data.weight * jumps)).solve(solver=cp.HIGHS)

    return replace(_segmentation(data), rival="CVXPY with HiGHS", target=0.05, theirs=stock)


@race
def segmentation(rng: np.random.Generator) -> Race:
    return _segmentation(Segmentation(rng, 1024))
