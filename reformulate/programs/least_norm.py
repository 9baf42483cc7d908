"""Least-norm and least-squares solutions of sparse linear equations that may be redundant."""

from collections.abc import Callable

import numpy as np
import qdldl
import scipy.linalg as sla
import scipy.sparse as sp

from ..arrays import Array, Sparse, rescaled

# Redundant equations leave a pivot of about this size, where they would leave none.
DAMPING = 1e-14
# A matrix with up to this many entries, or with this share of them in use, is faster to treat as dense.
SMALL = 20_000
FULL = 0.1


class LeastNorm:
    """Shortest solutions of matrix @ v == target, from one factorisation."""

    def __init__(self, matrix: Sparse) -> None:
        count, width = matrix.shape
        is_dense = 0 < count * width <= max(SMALL, matrix.nnz / FULL) and count <= 2 * width
        self._matrix = matrix.toarray() if is_dense else matrix
        self._solve = _by_gram(self._matrix) if is_dense else _by_augmenting(matrix)

    def __call__(self, target: Array) -> Array:
        return self._solve(target) @ self._matrix

    def unnoticed(self, vector: Array) -> Array:
        """The part of a vector that the matrix sends to zero."""
        return vector - self(self._matrix @ vector)

    def weights(self, target: Array) -> Array:
        """The combination of the rows that the solution is."""
        return self._solve(target)


def _damping(squared_lengths: Array) -> Array:
    return np.where(squared_lengths > 0, DAMPING * squared_lengths, 1)


def _by_gram(matrix: Array) -> Callable[[Array], Array]:
    gram = matrix @ matrix.T
    factors = sla.lapack.dgetrf(gram + np.diag(_damping(gram.diagonal())))[:2]
    return lambda target: sla.lu_solve(factors, target, check_finite=False)


def _by_augmenting(matrix: Sparse) -> Callable[[Array], Array]:
    """One full column would fill the Gram matrix, but not [I, M'; M, -damping]."""
    count, width = matrix.shape
    if not matrix.nnz:
        return np.zeros_like
    entries = matrix.tocoo()
    diagonal = np.arange(width + count)
    values = np.concatenate([entries.data, np.ones(width), -_damping(np.bincount(entries.row, entries.data**2, count))])
    places = np.append(entries.col, diagonal), np.append(width + entries.row, diagonal)
    try:
        factors = qdldl.Solver(sp.csc_array((values, places)), upper=True)
    except RuntimeError:  # rounding has emptied a pivot
        return np.zeros_like
    return lambda target: -factors.solve(np.append(np.zeros(width), target))[width:]


def least_squares(matrix: Sparse, target: Array) -> Array:
    """The x that brings matrix @ x nearest to the target; of several, one that is short in the columns' own units."""
    lengths = np.sqrt((matrix * matrix).sum(axis=0))
    unit = 1 / np.where(lengths > 0, lengths, np.inf)
    columns = rescaled(matrix, 1.0, unit).T.tocsr()
    solver = LeastNorm(columns)
    x = np.zeros(len(unit))
    for _ in range(3):
        x += solver.weights(columns @ (target - x @ columns))
    return unit * x
