"""The bound on a quadratic over signs."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from .definite import spectral_error
from .proof import Bound, Proof
from .rounding import charged_sum


@dataclass(frozen=True, eq=False)
class DiagonalShift(Proof):
    """For signs s, s'Cs = Σ y + s'(C - diag y)s, and the second term is at least n times the least eigenvalue."""

    C: Array
    y: Array

    recomputes = "the bound, from one eigenvalue of the cost with a shifted diagonal"

    def bound(self) -> Bound:
        n, shifted = len(self.y), self.C - np.diag(self.y)
        least = sla.eigvalsh(shifted, subset_by_index=[0, 0])[0]
        least -= spectral_error(shifted)
        return Bound(charged_sum(np.append(self.y, n * least)))
