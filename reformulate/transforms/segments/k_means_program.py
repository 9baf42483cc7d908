"""Lloyd's iteration from many starts, and three ever dearer bounds."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array, largest
from ...certificates.proof import Increasing
from ...errors import NoReformulation
from ...graph.nodes import Nodes
from ...programs.contract import Context, Finding, SelfSolving
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.replacing import in_place_of, inner, named
from .lloyd import Clustering, lloyd
from .proof import ClusterDual, Scatter, halved_distances

# The most points for a matrix of their distances, for the semidefinite relaxation, and for Clarabel to solve that.
MOST_POINTS = 2000
LARGEST_SDP = 120
LARGEST_FOR_CLARABEL = 40
# Differences of coordinates that may be taken: for that matrix, and for one step of all the runs of Lloyd's iteration.
DISTANCE_WORK = 20 * MOST_POINTS**2
LLOYD_WORK = 10_000_000
FIRST_RUNS = 50
LAST_RUNS = 300
# Two points whose distance costs this many times the best clustering are as good as infinitely far apart.
FAR = 16


@dataclass(eq=False)
class KMeans(SelfSolving):
    """Minimise Σ weights * each point's squared distance to the nearest of k centres. The centres are the rows."""

    points: Array
    weights: Array
    k: int
    is_last_word: bool

    narrows_gap = True
    needs_incumbent = False

    def written(self, draft: Draft, centres: Nodes, offset: float) -> Draft:
        if len(self.points) > LARGEST_SDP:
            raise NoReformulation(f"The semidefinite relaxation is not built past {LARGEST_SDP} points.")
        weights = named(self.weights, "weights")
        Z, constraints = self._peng_wei(cp.sqrt(weights))
        good = self._best_run(FIRST_RUNS, np.random.default_rng(0), Context())
        distances = named(draft.users_sign * self._distances(good.cost), "half_distances")
        point = [(Computed(cluster_means, centres.ids.shape, Z, named(self.points, "points"), weights), centres)]
        return in_place_of(draft, inner(distances, Z), constraints, point, (Increasing("shift", offset),))

    def direct(self, context: Context) -> Iterator[Finding]:
        rng = np.random.default_rng(0)
        best = self._best_run(FIRST_RUNS, rng, context)
        yield Finding(best.centres, Scatter(self.points, self.weights, self.k))
        count = len(self.points)
        is_affordable = count <= MOST_POINTS and self.points.size * count <= DISTANCE_WORK
        if count <= self.k or not is_affordable or context.remaining <= 0:
            return
        D = self._distances(best.cost)
        if self.k > 1 and len(np.unique(best.labels)) == self.k:
            yield Finding(proof=self._dual_of_clusters(D, best.labels))
        if count <= LARGEST_SDP and context.remaining > 0:
            yield Finding(proof=self._dual_of_relaxation(D, context))
        if context.remaining > 0:  # the clusters are not well separated, so a better start may still be found
            yield Finding(self._best_run(LAST_RUNS, rng, context).centres)

    def _best_run(self, most: int, rng: np.random.Generator, context: Context) -> Clustering:
        runs = []
        for _ in range(int(np.clip(LLOYD_WORK // (self.points.size * self.k), 3, most))):
            runs.append(lloyd(self.points, self.weights, self.k, rng, context))
            if context.remaining <= 0:
                break
        return min(runs, key=lambda run: run.cost)

    def _distances(self, cost: float) -> Array:
        """The halved, weighted squared distances, cut off where no clustering as good as this cost could hold them."""
        weights = self.weights
        far = FAR * cost * np.sqrt(np.outer(weights, weights)) / np.minimum.outer(weights, weights)
        return np.minimum(halved_distances(self.points, weights), far)

    def _peng_wei(self, roots: cp.Expression | Array) -> tuple[cp.Variable, list[cp.Constraint]]:
        """`roots` are those of the weights."""
        Z = cp.Variable((len(self.points),) * 2, PSD=True, name="together")
        return Z, [Z @ roots == roots, Z >= 0, cp.trace(Z) == self.k]

    def _dual_of_relaxation(self, D: Array, context: Context) -> ClusterDual | None:
        Z, constraints = self._peng_wei(np.sqrt(self.weights))
        problem = cp.Problem(cp.Minimize(cp.vdot(D / (largest(D) or 1), Z)), constraints)
        context.solve(problem, "CLARABEL" if len(D) <= LARGEST_FOR_CLARABEL else "SCS")
        row_sums, signs, _ = problem.constraints
        if row_sums.dual_value is None:
            return None
        a = -largest(D) * row_sums.dual_value
        N = largest(D) * signs.dual_value
        return ClusterDual(self.points, self.weights, self.k, a, D - N)

    def _dual_of_clusters(self, D: Array, labels: Array) -> ClusterDual:
        """The dual that is tight if these clusters are well separated: their indicators share an eigenvalue, the least.

        N = D - L is the multiplier of Z >= 0. It is zero within each cluster, and of rank one between any two.
        """
        roots = np.sqrt(self.weights)
        members = (labels[:, None] == np.arange(self.k)) * roots[:, None]
        is_own = members > 0
        mass = roots @ members
        reach = D @ members

        def at_eigenvalue(z: float) -> tuple[Array, Array]:
            """a, and what N must add up to from each point to each other cluster. Both are affine in z."""
            own = reach[is_own] - z * roots
            a = (2 * own - roots * (own @ members / mass)[labels]) / mass[labels]
            return a, reach - (np.outer(a, mass) + np.outer(roots, a @ members)) / 2

        _, at_zero = at_eigenvalue(0)
        _, at_one = at_eigenvalue(1)
        crossings = -at_zero / (at_one - at_zero)
        a, sums = at_eigenvalue(crossings[~is_own].max())  # the lowest that keeps those sums nonnegative
        sums = np.maximum(sums, 0) * ~is_own
        between_clusters = (members.T @ sums)[np.ix_(labels, labels)]
        spread = sums[:, labels]
        N = spread * spread.T / np.maximum(between_clusters, 1e-300)
        return ClusterDual(self.points, self.weights, self.k, a, D - N)


@standalone
def cluster_means(Z: Array, points: Array, weights: Array) -> Array:
    # Each cluster gathers round the point that has the least in common with the earlier ones.
    seeds = [0]
    while len(seeds) < round(np.trace(Z)):
        seeds.append(int(np.argmin(Z[seeds].sum(axis=0) / np.diag(Z))))
    members = (np.argmax(Z[seeds], axis=0) == np.arange(len(seeds))[:, None]) * weights
    return members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1e-300)
