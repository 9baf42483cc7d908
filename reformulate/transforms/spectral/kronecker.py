"""Residuals that are the entries of Y - A G C' - F T, for a matrix G of limited rank and a free matrix T."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, dense
from ...certificates.rounding import is_rounding

# Signatures this near to each other propose a group. That decides nothing: each entry is compared afterwards.
ALIKE = 1e-12


@dataclass(frozen=True, eq=False)
class TwoSidedFit:
    """With G.T in the place of G, if it `is_transposed`."""

    Y: Array
    A: Sparse
    C: Sparse
    F: Array
    is_transposed: bool

    @classmethod
    def of(cls, on_matrix: Sparse, on_free: Sparse, offset: Array, shape: tuple[int, int]) -> "TwoSidedFit | None":
        """Of the residuals on_matrix @ G.ravel() + on_free @ t + offset, where `on_free` has independent columns."""
        if found := cls._by_columns(on_matrix, on_free, offset, shape, is_transposed=False):
            return found
        entries = np.arange(on_matrix.shape[1]).reshape(shape)
        return cls._by_columns(on_matrix[:, entries.T.ravel()], on_free, offset, shape[::-1], is_transposed=True)

    @classmethod
    def _by_columns(
        cls, on_matrix: Sparse, on_free: Sparse, offset: Array, shape: tuple[int, ...], is_transposed: bool
    ) -> "TwoSidedFit | None":
        place = _layout(on_matrix, on_free, shape)
        if place is None:
            return None
        sides = _kronecker_factors(on_matrix[place.ravel()], place.shape[1], shape[1])
        F = None if sides is None else _shared_columns(on_free[place.ravel()], len(place))
        if sides is None or F is None or F.shape[1] * place.shape[1] != on_free.shape[1]:
            return None
        return cls(-offset[place], *sides, F, is_transposed)


def _layout(on_matrix: Sparse, on_free: Sparse, shape: tuple[int, ...]) -> Array | None:
    """The residuals as a matrix. Those that mix G's columns alike make a column, in the order in which they came."""
    rng = np.random.default_rng(0)
    probes = np.kron(rng.uniform(1, 2, (shape[0], 1)), rng.uniform(1, 2, (shape[1], 2)))
    first, second = (abs(on_matrix) @ probes).T
    signature = first / second
    is_blank = second == 0
    if is_blank.any():  # where every regressor is zero, the intercept shows the column
        links = abs(on_free)
        known = links[~is_blank]
        of_free = known.T @ signature[~is_blank] / known.sum(axis=0)
        signature[is_blank] = links[is_blank] @ of_free / links[is_blank].sum(axis=1)
    if not np.isfinite(signature).all():
        return None
    group = _groups(signature)
    counts = np.bincount(group)
    if np.ptp(counts):
        return None
    columns = np.argsort(group, kind="stable").reshape(len(counts), -1)
    return columns[np.argsort(columns[:, 0])].T


def _groups(signature: Array) -> Array:
    values, which = np.unique(signature, return_inverse=True)
    return np.cumsum(np.diff(values, prepend=values[0]) > ALIKE * values)[which]


def _kronecker_factors(matrix: Sparse, right_height: int, right_width: int) -> tuple[Sparse, Sparse] | None:
    """(A, C) with the matrix equal to kron(A, C), each entry to its rounding."""
    row = int(np.flatnonzero(np.diff(matrix.indptr))[0])
    column = int(matrix.indices[matrix.indptr[row]])
    block_row, inner_row = divmod(row, right_height)
    block_column, inner_column = divmod(column, right_width)
    A = matrix[inner_row::right_height][:, inner_column::right_width]
    band = matrix[block_row * right_height : (block_row + 1) * right_height]
    C = band[:, block_column * right_width : (block_column + 1) * right_width] / matrix[row, column]
    if A.nnz * C.nnz != matrix.nnz:
        return None
    # Each stored entry is looked up in both factors. With as many entries, none of the product's is then left over.
    left_row, right_row = (np.repeat(part, np.diff(matrix.indptr)) for part in _split(matrix.shape[0], right_height))
    left_column, right_column = (part[matrix.indices] for part in _split(matrix.shape[1], right_width))
    product = _entries(A, left_row, left_column) * _entries(C, right_row, right_column)
    return (A, C) if _agree(matrix.data, product) else None


def _split(count: int, period: int) -> tuple[Array, Array]:
    return np.divmod(np.arange(count, dtype=np.int32), period)


def _entries(matrix: Sparse, rows: Array, columns: Array) -> Array:
    is_small = matrix.shape[0] * matrix.shape[1] <= 4 * len(rows)
    return (dense(matrix) if is_small else matrix)[rows, columns]


def _shared_columns(on_free: Sparse, height: int) -> Array | None:
    """Few columns, such that what a free variable adds to a column of residuals is a multiple of one of them."""
    shared = distinct_columns(on_free.reshape(height, -1)) if on_free.nnz else on_free[:height]
    return None if shared is None else dense(shared)


def distinct_columns(matrix: Sparse) -> Sparse | None:
    """One of each set of columns that are multiples of each other, to the rounding of each entry. None is zero."""
    columns = sp.csc_array(matrix)
    columns = columns[:, np.diff(columns.indptr) > 0].sorted_indices()
    columns.data /= np.repeat(columns.data[columns.indptr[:-1]], np.diff(columns.indptr))
    group = _groups(np.random.default_rng(0).uniform(1, 2, columns.shape[0]) @ abs(columns))
    distinct = columns[:, np.unique(group, return_index=True)[1]]
    copies = distinct[:, group]
    has_same_pattern = np.array_equal(columns.indptr, copies.indptr) and np.array_equal(columns.indices, copies.indices)
    return sp.csr_array(distinct) if has_same_pattern and _agree(columns.data, copies.data) else None


def _agree(first: Array, second: Array) -> bool:
    return bool(is_rounding(first - second, np.abs(first) + np.abs(second)).all())
