"""The distance to the matrices of limited rank."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class SingularTail(Proof):
    """No matrix of this rank is nearer to Y, in squares, than the sum of its remaining squared singular values."""

    Y: Array
    rank: int

    recomputes = "the bound, from the singular values"

    def bound(self) -> Bound:
        values = sla.svdvals(self.Y)
        noise = max(self.Y.shape) * EPS * values[0]
        return Bound(float(np.sum(values[self.rank :] ** 2)), resolution=float(len(values) * noise**2))
