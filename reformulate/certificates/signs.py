"""The bound on a quadratic over signs."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class DiagonalShift(Proof):
    """For signs s, s'Cs = Σ y + s'(C - diag y)s, and the second term is at least n times the least eigenvalue."""

    C: Array
    y: Array
    finest: float  # a limit on the resolution

    recomputes = "the bound, from one eigenvalue of the cost with a shifted diagonal"

    def bound(self) -> Bound:
        n, shifted = len(self.y), self.C - np.diag(self.y)
        least, noise = sla.eigvalsh(shifted, subset_by_index=[0, 0])[0], 8 * n * EPS * np.linalg.norm(shifted)
        return Bound(float(self.y.sum() + n * least - noise), min(1e-11 * float(np.abs(self.C).sum()), self.finest))
