"""The bound on a quadratic over sparse unit vectors."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class EntrywiseShift(Proof):
    """A unit vector with k nonzeros has ‖v v'‖₁ <= k, so v'Cv >= the least eigenvalue of C + U, less k max |U|."""

    C: Array
    k: int
    U: Array
    is_ball: bool

    recomputes = "the bound, from one eigenvalue of the matrix with a small entrywise shift"

    def bound(self) -> Bound:
        least = (
            sla.eigvalsh(self.C + (self.U + self.U.T) / 2, subset_by_index=[0, 0])[0] - self.k * np.abs(self.U).max()
        )
        return Bound(float(min(least, 0) if self.is_ball else least), 1e-12 * float(np.abs(self.C).max()))
