"""What linear algebra can prove in spite of its own rounding."""

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from ..arrays import EPS, Array, Sparse, rescaled
from .rounding import Size, rounding

# How often the weights of a test for diagonal dominance are improved, before a factorisation takes over.
WEIGHINGS = 50
# A factorisation cannot be interrupted, so none is begun where the mean row of a band ordering is longer than this.
WIDEST_BAND = 3000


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


def lies_above(matrix: Sparse, error: Sparse, floor: Array) -> bool:
    """Whether every symmetric matrix within `error` of this sparse one lies above the positive diagonal `floor`."""
    diagonal = matrix.diagonal()
    if not np.all((floor > 0) & (diagonal > floor) & np.isfinite(diagonal)):
        return False
    # Powers of two bring the diagonal near 1 without any rounding.
    unit = np.ldexp(1.0, -(np.frexp(diagonal)[1] // 2))
    matrix = rescaled(matrix, unit, unit)
    # Each row's errors are charged to its diagonal entry, with those of the sums here.
    charge = floor * unit**2 + rescaled(error, unit, unit).sum(axis=1) + rounding(abs(matrix).sum(axis=1))
    if _is_dominant(sp.csr_array(matrix - sp.diags_array(charge))):
        return True
    spare = floor * unit**2
    lowered = sp.csr_array(matrix - sp.diags_array(charge + spare))
    return _mean_band(lowered) <= WIDEST_BAND and bool(np.all(_factoring_error(lowered) <= spare))


def _is_dominant(matrix: Sparse) -> bool:
    """Whether, under some positive weights, each diagonal entry outweighs the rest of its row (Gershgorin)."""
    diagonal = matrix.diagonal()
    if not np.all(diagonal > 0):
        return False
    others = abs(matrix - sp.diags_array(diagonal))
    longest_row = int(np.diff(matrix.indptr).max())
    weights = np.ones(len(diagonal))
    for _ in range(WEIGHINGS):
        rest = others @ weights / diagonal
        if np.all(rest + accumulated(rest, longest_row + 2) < weights):
            return True
        weights = 1 + rest
    return False


def _mean_band(matrix: Sparse) -> float:
    """The mean length of a factor's rows in a band ordering. SuperLU's own ordering usually does better."""
    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    entries = matrix.tocoo()
    first = place.copy()
    np.minimum.at(first, entries.row, place[entries.col])
    return float(np.mean(place - first))


def _factoring_error(matrix: Sparse) -> Array | float:
    """A diagonal whose addition makes the symmetric matrix semidefinite. It is infinite if a pivot is not positive.

    Elimination gives LU = matrix + E, with |E| a few roundings of |L||U| (Higham, 2002, theorem 9.3).
    With the pivots D, the matrix is the semidefinite LDL' plus L(U - DL') - E, which is charged row by row.
    """
    try:
        lu = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # a pivot is zero
        return np.inf
    L = sp.csr_array(lu.L)
    U = sp.csr_array(lu.U)
    pivots = U.diagonal()
    if not (np.array_equal(lu.perm_r, lu.perm_c) and np.all(pivots > 0)):
        return np.inf
    longest_row = int(np.diff(L.indptr).max())
    slips = abs(U - sp.diags_array(pivots) @ L.T) + accumulated(abs(U), longest_row + 2)
    sizes = abs(L)
    by_row = sizes @ slips.sum(axis=1)
    by_column = sizes.sum(axis=0) @ slips
    return (by_row + by_column)[lu.perm_c]  # half would do; the rest covers the rounding of these sums


def least_tail(Y: Array, rank: int, error: float = 0.0) -> float:
    """At most the sum of the squared singular values past this rank, of any matrix within `error` of Y (Mirsky)."""
    tail = np.linalg.norm(sla.svdvals(Y)[rank:])
    return float(max(tail - error - spectral_error(Y), 0) ** 2)
