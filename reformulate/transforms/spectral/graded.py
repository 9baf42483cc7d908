"""Small singular values and eigenvalues beside large ones, where rows and columns are in very different units."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, largest
from ...programs.pencil import halfway


def graded_svd(Y: Array) -> tuple[Array, Array]:
    """The singular values, largest first, and the right singular vectors as columns.

    Sorted rows and a pivoted QR factorisation let the small ones keep their digits (Drmač, 2017).
    """
    R, order = sla.qr(Y[np.argsort(-np.abs(Y).max(axis=1))], mode="r", pivoting=True)
    vectors, values, _ = sla.svd(R[: Y.shape[1]].T, full_matrices=False, lapack_driver="gesvd")
    return values, vectors[np.argsort(order)]


def graded_eigh(C: Array) -> tuple[Array, Array]:
    """As `eigh`, from the Cholesky factor of C + shift * I, with a shift that is hardly larger than it must be."""
    identity = np.eye(len(C))
    low, shift = 0.0, 2 * len(C) * largest(C) or 1.0
    for _ in range(12):  # as many as there are bits in an exponent
        middle = halfway(low, shift)
        is_definite = not sla.lapack.dpotrf(C + middle * identity)[1]
        low, shift = (low, middle) if is_definite else (middle, shift)
    shift *= 2
    factor, failure = sla.lapack.dpotrf(C + shift * identity)
    if failure:
        return np.linalg.eigh(C)
    values, vectors = graded_svd(factor)
    return values[::-1] ** 2 - shift, vectors[:, ::-1]
