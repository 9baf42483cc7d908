"""k-means in any dimension."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from ...arrays import Array, largest
from ...atoms import nearest_sq_dist
from ...certificates.proof import Condition, Increasing
from ...errors import NoReformulation
from ...graph.model import Model
from ...programs.contract import Context, Finding, Routine
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous, elementwise
from .clusters import Clusters
from .lloyd import lloyd
from .proof import ClusterDual, Scatter, halved_distances

MOST_DISTANCES, LARGEST_SDP = 2000, 120  # points
# Two points whose distance costs this many times the best clustering are as good as infinitely far apart.
FAR = 16


@transform(Cost.SEARCH, needs=[continuous, elementwise, atom(nearest_sq_dist)])
def k_means(model: Model) -> Step | Refusal:
    """Place k centres to minimise the weighted squared distances to the nearest. Lloyd's iteration finds a point.

    A clustering is a projection Z >= 0 of rank k that keeps the vector of ones. Without Z >= 0 that gives
    the spectral bound, and with it Peng and Wei's semidefinite one. Constraints on the centres are dropped.
    """
    if (clusters := Clusters.of(model)) is None:
        return Refusal("the objective is not a sum of nearest_sq_dist")
    return Step(
        Routine(
            lambda context: _findings(clusters, context),
            lambda: _peng_wei(clusters),
            False,
            is_last_word=not len(model.rows),
        ),
        "a clustering relaxes to a nonnegative semidefinite matrix",
        "relaxation",
        conditions=(Condition("the objective is a weighted sum of squared distances to the nearest centre"),),
        point_back=clusters.point,
        bound_back=(Increasing("shift", clusters.offset),),
    )


def _findings(clusters: Clusters, context: Context) -> Iterator[Finding]:
    points, weights, k = clusters.points, clusters.weights, len(clusters.places)
    rng, count = np.random.default_rng(0), len(points)
    centres, labels, cost = _best_run(clusters, context, rng, 50)
    yield Finding(centres, Scatter(points, weights, k))
    if not k < count <= MOST_DISTANCES or points.size * count > 20 * MOST_DISTANCES**2:
        return
    D = _distances(clusters, cost)
    if len(np.unique(labels)) == k > 1:
        yield Finding(proof=_dual_of(clusters, D, labels))
    if count <= LARGEST_SDP and context.remaining > 0:
        context.solve(problem := _peng_wei(clusters, cost), "CLARABEL" if count <= 40 else "SCS")
        if problem.constraints[0].dual_value is not None:
            a, N = (largest(D) * limit.dual_value for limit in problem.constraints[:2])
            yield Finding(proof=ClusterDual(points, weights, k, -a, D - N))
    if context.remaining > 0:  # the clusters are not well separated, so a better start may still be found
        yield Finding(_best_run(clusters, context, rng, 300)[0])


def _best_run(clusters: Clusters, context: Context, rng: np.random.Generator, most: int) -> tuple[Array, Array, float]:
    points, k = clusters.points, len(clusters.places)
    tries = int(np.clip(1e7 // (points.size * k), 3, most))
    runs = [lloyd(points, clusters.weights, k, rng) for run in range(tries) if run == 0 or context.remaining > 0]
    return min(runs, key=lambda run: run[2])


def _distances(clusters: Clusters, cost: float) -> Array:
    """The halved, weighted squared distances, cut off where no clustering as good as this cost could hold them."""
    weights = clusters.weights
    far = FAR * cost * np.sqrt(np.outer(weights, weights)) / np.minimum.outer(weights, weights)
    return np.minimum(halved_distances(clusters.points, weights), far)


def _peng_wei(clusters: Clusters, cost: float = np.inf) -> cp.Problem:
    if len(clusters.points) > LARGEST_SDP:
        raise NoReformulation(f"The semidefinite relaxation is not built past {LARGEST_SDP} points.")
    D = _distances(clusters, cost)
    Z, s = cp.Variable(D.shape, PSD=True, name="Z"), np.sqrt(clusters.weights)
    limits = [Z @ s == s, Z >= 0, cp.trace(Z) == len(clusters.places)]
    return cp.Problem(cp.Minimize(cp.vdot(D / (largest(D) or 1), Z)), limits)


def _dual_of(clusters: Clusters, D: Array, labels: Array) -> ClusterDual:
    """The dual that is tight if these clusters are well separated: their indicators share the least eigenvalue z."""
    s, k = np.sqrt(clusters.weights), len(clusters.places)
    members = (labels[:, None] == np.arange(k)) * s[:, None]
    mass, reach, is_own = s @ members, D @ members, members > 0

    def leftover(z: float) -> tuple[Array, Array]:
        """a, and what N = D - L must add up to from each point to each other cluster."""
        own = reach[is_own] - z * s
        a = (2 * own - s * (own @ members / mass)[labels]) / mass[labels]
        return a, reach - (np.outer(a, mass) + np.outer(s, a @ members)) / 2

    (_, base), (_, moved) = leftover(0), leftover(1)
    a, sums = leftover(np.max((-base / (moved - base))[~is_own]))  # the lowest z that keeps those sums nonnegative
    sums = np.maximum(sums, 0) * ~is_own
    spread = sums[:, labels]
    N = spread * spread.T / np.maximum((members.T @ sums)[np.ix_(labels, labels)], 1e-300)
    return ClusterDual(clusters.points, clusters.weights, k, a, D - N)
