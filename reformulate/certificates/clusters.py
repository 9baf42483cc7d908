"""The bounds on k-means."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class ClusterDual(Proof):
    """Peng and Wei's bound on k-means: with s = sqrt(weights), a's + the k least eigenvalues of D - sym(a s') - N.

    D holds the halved, weighted squared distances, and N is any nonnegative matrix. The spectral bound needs neither.
    """

    points: Array
    weights: Array
    k: int
    a: Array | None = None
    N: Array | None = None

    recomputes = "the bound, from the eigenvalues of the points' scatter or of their shifted distances"

    def distances(self) -> Array:
        s, squares = np.sqrt(self.weights), ((self.points[:, None] - self.points) ** 2).sum(axis=2)
        return squares * np.outer(s, s) / 2

    def bound(self) -> Bound:
        s = np.sqrt(self.weights)
        centred = s[:, None] * (self.points - np.average(self.points, axis=0, weights=self.weights))
        resolution = 1e-12 * float(np.sum(centred**2))
        if self.a is None or self.N is None:
            return Bound(float(np.sum(sla.svdvals(centred)[self.k - 1 :] ** 2)), resolution)
        M = self.distances() - np.outer(self.a, s) - np.maximum(self.N, 0)
        return Bound(float(self.a @ s + sla.eigvalsh((M + M.T) / 2, subset_by_index=[0, self.k - 1]).sum()), resolution)
