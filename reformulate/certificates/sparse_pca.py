"""The bound on a quadratic over sparse unit vectors."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from .definite import spectral_error
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class EntrywiseShift(Proof):
    """A unit vector with k nonzeros has ‖v v'‖₁ <= k, so v'Cv >= the least eigenvalue of C + U, less k max |U|.

    `error` says how far C may be off, in norm; `distortion`, how far the squared length may be from 1.
    """

    C: Array
    k: int
    U: Array
    is_ball: bool
    error: float
    distortion: float

    recomputes = "the bound, from one eigenvalue of the matrix with a small entrywise shift"

    def bound(self) -> Bound:
        shifted = self.C + (self.U + self.U.T) / 2
        least = sla.eigvalsh(shifted, subset_by_index=[0, 0])[0] - self.k * np.abs(self.U).max()
        least -= abs(self.error) + spectral_error(np.abs(self.C) + self.k * np.abs(self.U))
        least -= abs(self.distortion * least)
        return Bound(float(min(least, 0) if self.is_ball else least))
