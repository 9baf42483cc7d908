"""The distance to the matrices of limited rank."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from .definite import accumulated, spectral_error
from .proof import Bound, Proof


def least_tail(Y: Array, rank: int, error: float = 0.0) -> float:
    """At most the sum of the squared singular values past this rank, of any matrix within `error` of Y (Mirsky)."""
    tail = np.linalg.norm(sla.svdvals(Y)[rank:])
    return float(max(tail - error - spectral_error(Y), 0) ** 2)


@dataclass(frozen=True, eq=False)
class SingularTail(Proof):
    """No matrix of this rank is nearer to Y, in squares, than the sum of its remaining squared singular values."""

    Y: Array
    rank: int

    recomputes = "the bound, from the singular values"

    def bound(self) -> Bound:
        return Bound(least_tail(self.Y, self.rank))


@dataclass(frozen=True, eq=False)
class GradedTail(Proof):
    """The same for columns in very different units, where each singular value needs an error of its own.

    If Y V is U diag(lengths), then Y's singular values are at least those lengths times σ_min(U) / ‖V‖.
    """

    Y: Array
    rank: int
    V: Array

    recomputes = "the bound, from the lengths of the data's images of nearly singular vectors"

    def bound(self) -> Bound:
        images = self.Y @ self.V
        lengths = np.linalg.norm(images, axis=0)
        errors = accumulated(np.linalg.norm(np.abs(self.Y) @ np.abs(self.V), axis=0), len(self.V))
        kept = errors < 1e-7 * lengths  # any choice of columns gives a bound
        if not self.rank < kept.sum() <= len(images):
            return Bound(0.0)
        U = images[:, kept] / lengths[kept]
        least = sla.svdvals(U)[-1] - spectral_error(U) - np.linalg.norm(errors[kept] / lengths[kept])
        shrinkage = max(least, 0) / (sla.svdvals(self.V)[0] + spectral_error(self.V))
        return Bound(float(np.sum((shrinkage * np.sort(lengths[kept])[::-1][self.rank :]) ** 2)))
