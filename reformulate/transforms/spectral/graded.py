"""Small singular values and eigenvalues beside large ones, where rows and columns are in very different units."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, largest
from ...programs.pencil import halfway

BISECTIONS = 12  # as many as there are bits in an exponent


def graded_svd(Y: Array) -> tuple[Array, Array]:
    """The singular values, largest first, and the right singular vectors as columns.

    Sorted rows and a pivoted QR factorisation let the small ones keep their digits (Drmač, 2017).
    """
    largest_first = np.argsort(-np.abs(Y).max(axis=1))
    R, pivots = sla.qr(Y[largest_first], mode="r", pivoting=True)
    vectors, values, _ = sla.svd(R[: Y.shape[1]].T, full_matrices=False, lapack_driver="gesvd")
    return values, vectors[np.argsort(pivots)]


def graded_eigh(C: Array) -> tuple[Array, Array]:
    """As `eigh`, from the Cholesky factor of C + shift * I, with a shift that is hardly larger than it must be."""
    shift = 2 * _least_shift(C)
    factor = _shifted_factor(C, shift)
    if factor is None:
        return np.linalg.eigh(C)
    values, vectors = graded_svd(factor)
    return values[::-1] ** 2 - shift, vectors[:, ::-1]


def _least_shift(C: Array) -> float:
    """That makes C definite, to within its order of magnitude."""
    too_small = 0.0
    enough = 2 * len(C) * largest(C) or 1.0
    for _ in range(BISECTIONS):
        middle = halfway(too_small, enough)
        if _shifted_factor(C, middle) is None:
            too_small = middle
        else:
            enough = middle
    return enough


def _shifted_factor(C: Array, shift: float) -> Array | None:
    factor, failure = sla.lapack.dpotrf(C + shift * np.eye(len(C)))
    return None if failure else factor
