"""The bounds on k-means."""

from dataclasses import dataclass

import numpy as np
import scipy
import scipy.linalg as sla

from ..arrays import Array
from .definite import accumulated, spectral_error
from .low_rank import least_tail
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class Scatter(Proof):
    """The k centres span k - 1 directions, so the points' scatter in all the others remains."""

    points: Array
    weights: Array
    k: int

    recomputes = "the bound, from the singular values of the centred points"

    def bound(self) -> Bound:
        near = self.points - np.median(self.points, axis=0)  # a common offset would spoil the mean
        roots = np.sqrt(self.weights)[:, None]
        centred = roots * (near - np.average(near, axis=0, weights=self.weights))
        error = accumulated(2 * float(np.linalg.norm(roots * near)), len(near))
        return Bound(least_tail(centred, self.k - 1, error))


def halved_distances(points: Array, weights: Array) -> Array:
    """The matrix D with which a clustering's projection Z costs trace(D Z)."""
    roots = np.sqrt(weights)
    return scipy.spatial.distance.cdist(points, points, "sqeuclidean") * np.outer(roots, roots) / 2


@dataclass(frozen=True, eq=False)
class ClusterDual(Proof):
    """Peng and Wei's bound on k-means: with s = sqrt(weights), a's + the k least eigenvalues of L - sym(a s').

    L is any matrix whose entries are at most those of the halved, weighted squared distances. So the distances of a
    far point, whose rounding would swamp the others, need not be in it.
    """

    points: Array
    weights: Array
    k: int
    a: Array
    L: Array

    recomputes = "the bound, from the eigenvalues of the points' shifted distances"

    def bound(self) -> Bound:
        roots = np.sqrt(self.weights)
        distances = halved_distances(self.points, self.weights)
        L = np.minimum(self.L, distances - accumulated(distances, self.points.shape[1] + 4))
        shift = np.outer(self.a, roots)
        M = L - shift
        if not np.isfinite(M).all():
            return Bound()
        least = sla.eigvalsh((M + M.T) / 2, subset_by_index=[0, self.k - 1]).sum()
        error = self.k * spectral_error(np.abs(L) + np.abs(shift)) + accumulated(np.abs(self.a) @ roots, len(roots))
        return Bound(float(self.a @ roots + least - error))
