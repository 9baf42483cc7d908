"""k-means in any dimension."""

from collections.abc import Iterator
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..arrays import Array, largest
from ..certificates.clusters import ClusterDual
from ..certificates.proof import Condition, Increasing
from ..errors import NoReformulation
from ..forms.clusters import Clusters
from ..forms.model import Model
from ..heuristics.lloyd import lloyd
from ..programs.base import Context, Finding, Routine
from .base import Refusal, Step, refuse_discrete

MOST_DISTANCES, LARGEST_SDP = 2000, 120  # points


def k_means(model: Model) -> Step | Refusal:
    """Place k centres to minimise the weighted squared distances to the nearest. Lloyd's iteration finds a point.

    A clustering is a projection Z >= 0 of rank k that keeps the vector of ones. Without Z >= 0 that gives
    the spectral bound, and with it Peng and Wei's semidefinite one. Constraints on the centres are dropped.
    """
    if refuse_discrete(model) or (clusters := Clusters.of(model)) is None:
        return Refusal("the objective is not a sum of nearest_sq_dist")
    centre = clusters.points.mean(axis=0)
    spectral = ClusterDual(clusters.points - centre, clusters.weights, len(clusters.places))
    return Step(
        Routine(
            lambda context: _findings(spectral, context),
            lambda: _peng_wei(spectral),
            False,
            is_last_word=not len(model.rows),
        ),
        "a clustering relaxes to a nonnegative semidefinite matrix",
        "relaxation",
        conditions=(Condition("the objective is a weighted sum of squared distances to the nearest centre"),),
        point_back=lambda centres: clusters.point(centres + centre),
        bound_back=(Increasing("shift", clusters.offset),),
    )


def _findings(spectral: ClusterDual, context: Context) -> Iterator[Finding]:
    points, k, rng = spectral.points, spectral.k, np.random.default_rng(0)
    tries = int(np.clip(1e7 // (points.size * k), 3, 50))
    runs = [lloyd(points, spectral.weights, k, rng) for run in range(tries) if run == 0 or context.remaining > 0]
    centres, labels, _ = min(runs, key=lambda run: run[2])
    yield Finding(centres, spectral)
    if (
        k < len(points)
        and points.size * len(points) <= 20 * MOST_DISTANCES**2
        and len(points) <= MOST_DISTANCES
        and len(np.unique(labels)) == k > 1
    ):
        yield Finding(proof=_dual_of(spectral, labels))
    if k < len(points) <= LARGEST_SDP and context.remaining > 0:
        context.solve(problem := _peng_wei(spectral), "CLARABEL" if len(points) <= 40 else "SCS")
        if problem.constraints[0].dual_value is not None:
            a, N = (largest(spectral.distances()) * limit.dual_value for limit in problem.constraints[:2])
            yield Finding(proof=replace(spectral, a=-a, N=N))


def _peng_wei(spectral: ClusterDual) -> cp.Problem:
    if len(spectral.points) > LARGEST_SDP:
        raise NoReformulation(f"The semidefinite relaxation is not built past {LARGEST_SDP} points.")
    D, s = spectral.distances(), np.sqrt(spectral.weights)
    Z = cp.Variable(D.shape, PSD=True, name="Z")
    return cp.Problem(cp.Minimize(cp.vdot(D / (largest(D) or 1), Z)), [Z @ s == s, Z >= 0, cp.trace(Z) == spectral.k])


def _dual_of(spectral: ClusterDual, labels: Array) -> ClusterDual:
    """The dual that is tight if these clusters are well separated: their indicators share the least eigenvalue z."""
    D, s = spectral.distances(), np.sqrt(spectral.weights)
    members = (labels[:, None] == np.arange(spectral.k)) * s[:, None]
    mass, reach, is_own = s @ members, D @ members, members > 0

    def leftover(z: float) -> tuple[Array, Array]:
        """a, and what N must add up to from each point to each other cluster."""
        own = reach[is_own] - z * s
        a = (2 * own - s * (own @ members / mass)[labels]) / mass[labels]
        return a, reach - (np.outer(a, mass) + np.outer(s, a @ members)) / 2

    (_, base), (_, moved) = leftover(0), leftover(1)
    a, sums = leftover(np.max((-base / (moved - base))[~is_own]))  # the lowest z that keeps those sums nonnegative
    sums = np.maximum(sums, 0) * ~is_own
    spread = sums[:, labels]
    return replace(spectral, a=a, N=spread * spread.T / np.maximum((members.T @ sums)[np.ix_(labels, labels)], 1e-300))
