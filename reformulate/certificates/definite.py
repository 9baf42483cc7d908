"""What dense linear algebra can prove in spite of its own rounding."""

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array
from .rounding import Size, rounding


def accumulated(size: Size, count: int) -> Size:
    """The most that rounding can move a sum of so many products, whose magnitudes add up to `size`."""
    return (count / 2 + 1) * EPS * size


def spectral_error(matrix: Array) -> float:
    """How far LAPACK's eigenvalues or singular values of a matrix may be off, together.

    They are exact for a matrix within p(n) EPS of it, in norm, where p grows modestly (LAPACK Users' Guide, 4.7).
    """
    return rounding(float(np.linalg.norm(matrix))) * max(matrix.shape) ** 0.5


def safe_factor(matrix: Array, error: Array) -> Array | None:
    """A triangular F such that F'F lies below every symmetric matrix that is within `error` of this one.

    At unit diagonal, the errors of a row and those of Cholesky's method are charged to that row's diagonal entry
    (Rump, 2006). None unless what is left is definite.
    """
    diagonal = matrix.diagonal()
    if not np.all(diagonal > 0):
        return None
    unit = np.sqrt(diagonal)
    order = len(matrix)
    entries_error = unit * (error @ (1 / unit))
    cholesky_error = order * accumulated(diagonal, order)
    lowered = matrix.copy()
    lowered[np.diag_indices(order)] -= entries_error + cholesky_error
    factor, failure = sla.lapack.dpotrf(lowered.T, overwrite_a=True)
    is_definite = not failure and np.isfinite(factor.diagonal()).all()
    return factor if is_definite else None


def least_tail(Y: Array, rank: int, error: float = 0.0) -> float:
    """At most the sum of the squared singular values past this rank, of any matrix within `error` of Y (Mirsky)."""
    tail = np.linalg.norm(sla.svdvals(Y)[rank:])
    return float(max(tail - error - spectral_error(Y), 0) ** 2)
