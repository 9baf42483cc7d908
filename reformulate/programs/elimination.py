"""Ranks and null spaces that do not depend on the units of any row or column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ..arrays import EPS, Array, Sparse, largest, rescaled, sparse
from ..certificates.quadric import Directions, Quadric
from ..certificates.rounding import cancelled, is_rounding
from .least_norm import least_squares

# Powers of a timestamp are dependent to their last bits, but only by degrees: before a column that looks dependent
# comes one that is within this of it. So a dependence counts only where the other columns are clearer than this.
CLEAR = 1e-6
REFINEMENTS = 5
BALANCING_SWEEPS = 20

Residual = Callable[[Array], tuple[Array, Array]]  # the equations' values at some columns, and the sizes of those


@dataclass(frozen=True, eq=False)
class Elimination:
    """A pivoted QR factorisation in balanced units. The `pivots` columns are independent, and span the `free` ones.

    Solving for some variables, rather than rotating all of them, keeps each in its own units.
    """

    matrix: Array
    pivots: Array
    free: Array
    Q: Array
    R: Array
    row_unit: Array
    column_unit: Array

    @classmethod
    def of(cls, matrix: Array, cutoff: float | None = None) -> "Elimination":
        """A column is free if it is within `cutoff` of the span of the pivots; by default, within rounding."""
        row_unit, column_unit = balancing(matrix)
        Q, R, order = sla.qr(matrix * row_unit[:, None] * column_unit, mode="economic", pivoting=True)
        lengths = np.abs(R.diagonal())
        cutoff = cutoff or 8 * max(matrix.shape) * EPS
        rank = int(np.sum(lengths > cutoff * largest(lengths)))
        return cls(matrix, order[:rank], order[rank:], Q[:, :rank], R[:rank, :rank], row_unit, column_unit)

    def solution(self, target: Array) -> Array | None:
        """The x with matrix @ x == target whose free entries are zero."""

        def residual(x: Array) -> tuple[Array, Array]:
            values, sizes = self._applied(x)
            return values - target[:, None], sizes + np.abs(target[:, None])

        found = self._refined(np.zeros((self.matrix.shape[1], 1)), residual)
        return None if found is None else found[:, 0]

    def null_space(self, residual: Residual | None = None) -> Directions | None:
        """`residual` applies the matrix, where there is a more accurate way than by its entries."""
        start = np.zeros((self.matrix.shape[1], len(self.free)))
        start[self.free, np.arange(len(self.free))] = 1
        basis = self._refined(start, residual or self._applied)
        return None if basis is None else Directions(self.free, basis)

    def _applied(self, x: Array) -> tuple[Array, Array]:
        return self.matrix @ x, np.abs(self.matrix) @ np.abs(x)

    def _refined(self, x: Array, residual: Residual) -> Array | None:
        """The columns, with their pivots moved until every equation holds to the rounding of its own terms."""
        unit = self.column_unit[self.pivots, None]
        for _ in range(REFINEMENTS + 1):
            miss, size = residual(x)
            is_missed = ~is_rounding(miss, size).all(axis=0)
            if not is_missed.any():
                return x
            if not len(self.pivots) or not np.isfinite(miss).all():
                break
            step = sla.solve_triangular(self.R, self.Q.T @ (self.row_unit[:, None] * miss * is_missed))
            moved = x[self.pivots] / unit - step
            # An entry that should be zero has no terms to excuse its noise. One that should not be comes back.
            x[self.pivots] = np.where(np.abs(moved) > 1e-12 * np.abs(step).max(axis=0), moved, 0) * unit
        return None


def balancing(matrix: Array | Sparse) -> tuple[Array, Array]:
    """Powers of two for the rows and the columns that bring the nonzero entries near 1 (Curtis and Reid, 1972)."""
    sizes = abs(sparse(matrix))
    sizes.eliminate_zeros()
    pattern = sp.csr_array((np.sign(sizes.data), sizes.indices, sizes.indptr), sizes.shape)
    logs = sp.csr_array((np.log2(sizes.data), sizes.indices, sizes.indptr), sizes.shape)
    row_totals = logs.sum(axis=1)
    column_totals = logs.sum(axis=0)
    row_counts = np.maximum(pattern.sum(axis=1), 1)
    column_counts = np.maximum(pattern.sum(axis=0), 1)
    flipped = pattern.T
    columns = np.zeros(sizes.shape[1])
    for _ in range(BALANCING_SWEEPS):
        rows = -(row_totals + pattern @ columns) / row_counts
        columns = -(column_totals + flipped @ rows) / column_counts
    row_unit = _reciprocal(rescaled(sizes, 1.0, 2.0**columns).sum(axis=1))
    return row_unit, _reciprocal(sizes.T @ row_unit)


def balanced_solution(A: Sparse, target: Array) -> Array:
    """A solution of A x == target, where there is one, in whatever units the rows and columns are."""
    if not A.nnz:
        return np.zeros(A.shape[1])
    rows, columns = balancing(A)
    return columns * least_squares(rescaled(A, rows, columns), rows * target)


def _reciprocal(sizes: Array) -> Array:
    """Roughly, as a power of two."""
    return np.ldexp(1.0, -np.frexp(sizes)[1])


def flat_directions(*functions: Quadric) -> Directions:
    """The directions in which none of the functions has any curvature, or none at all where that is not clear."""

    def residual(directions: Array) -> tuple[Array, Array]:
        totals, sizes = zip(*(function.pull(directions) for function in functions))
        return np.vstack([total[:-1] for total in totals]), np.vstack([size[:-1] for size in sizes])

    matrices = np.vstack([cancelled(function.A, function.magnitudes.A) for function in functions])
    return Elimination.of(matrices, CLEAR**2).null_space(residual) or Directions.none(matrices.shape[1])
