"""Least-norm and least-squares solutions of sparse linear equations that may be redundant."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import qdldl
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Array, Sparse, dense, entry_rows, rescaled

# Redundant equations leave a pivot of about this size, where they would leave none.
DAMPING = 1e-14
# A sparse factorisation does not choose its pivots by size, so it needs larger ones. Iterating makes up for that.
STABLE_DAMPING = 1e-11
# A matrix with up to this many entries, or with this share of them in use, is faster to treat as dense.
SMALL = 20_000
FULL = 0.1
# Steps of conjugate gradients. Those without a factorisation cost about a third of one.
MOST_PLAIN_STEPS = 30
MOST_FACTORED_STEPS = 8
ITERATED_ERROR = 1e-8

Solve = Callable[[Array], Array]


class LeastNorm:
    """Shortest solutions of matrix @ v == target, from at most one factorisation."""

    def __init__(self, matrix: Sparse) -> None:
        count, width = matrix.shape
        is_dense = 0 < count * width <= max(SMALL, matrix.nnz / FULL) and count <= 2 * width
        self._has_small_gram = is_dense or 0 < count**2 <= matrix.nnz / FULL
        self._matrix = matrix.toarray() if is_dense else matrix
        self._flipped = self._matrix.T
        self._lengths = np.bincount(entry_rows(matrix), matrix.data**2, count)  # squared
        self._damping = np.where(self._lengths > 0, DAMPING * self._lengths, 1)
        self._plain_steps_left = MOST_PLAIN_STEPS if matrix.nnz > SMALL else 0

    def __call__(self, target: Array) -> Array:
        return self._flipped @ self.weights(target)

    def unnoticed(self, vector: Array) -> Array:
        """The part of a vector that the matrix sends to zero."""
        return vector - self(self._matrix @ vector)

    def weights(self, target: Array) -> Array:
        """The combination of the rows that the solution is. Unless they form a long chain, a few steps find it."""
        if self._plain_steps_left:
            weights, has_failed = self._iterated(target, self._by_diagonal, self._plain_steps_left)
            if not has_failed:
                return weights
        if self._has_small_gram:
            return sla.lapack.dgetrs(*self._gram_factors, target)[0]
        weights, _ = self._iterated(target, self._by_augmenting, MOST_FACTORED_STEPS)
        return weights if np.isfinite(weights).all() else np.zeros_like(target)

    def _iterated(self, target: Array, rough_solve: Solve, steps: int) -> tuple[Array, int]:
        def gram(weights: Array) -> Array:
            return self._matrix @ (self._flipped @ weights) + self._damping * weights

        shape = (len(target), len(target))
        operator = LinearOperator(shape, gram, dtype=float)
        preconditioner = LinearOperator(shape, rough_solve, dtype=float)
        with np.errstate(all="ignore"):
            return cg(operator, target, rtol=ITERATED_ERROR, maxiter=steps, M=preconditioner)

    def _by_diagonal(self, target: Array) -> Array:
        self._plain_steps_left -= 1
        return target / (self._lengths + self._damping)

    @cached_property
    def _gram_factors(self) -> tuple[Array, Array]:
        gram = dense(self._matrix @ self._flipped)
        return sla.lapack.dgetrf(gram + np.diag(self._damping))[:2]

    @cached_property
    def _by_augmenting(self) -> Solve:
        """One full column would fill the Gram matrix, but not [I, M'; M, -damping]."""
        matrix = self._matrix
        count, width = matrix.shape
        if not matrix.nnz:
            return np.zeros_like
        diagonal = np.arange(width + count)
        values = np.concatenate([matrix.data, np.ones(width), -self._damping - STABLE_DAMPING * self._lengths])
        places = np.append(matrix.indices, diagonal), np.append(width + entry_rows(matrix), diagonal)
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
