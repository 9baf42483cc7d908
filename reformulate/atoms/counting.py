"""Atoms that count."""

import cvxpy as cp
import numpy as np

from ..arrays import EPS, Array, dense
from .base import NonconvexAtom

SKETCH = 64


class nonzero(NonconvexAtom):
    """1 for each entry of `x` that is not exactly zero, and 0 for the others."""

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def numeric(self, values: list[Array]) -> Array:
        return (dense(values[0]) != 0).astype(float)


def card(x: cp.Expression) -> cp.Expression:
    """The number of entries of `x` that are not exactly zero."""
    return cp.sum(nonzero(x))


class rank(NonconvexAtom):
    """The rank of the matrix `X`, at NumPy's default tolerance."""

    def validate_arguments(self) -> None:
        if self.args[0].ndim != 2:
            raise ValueError(f"rank needs a matrix, not an expression of shape {self.args[0].shape}.")

    def numeric(self, values: list[Array]) -> float:
        matrix = dense(values[0])
        if min(matrix.shape) > 4 * SKETCH and (found := _rank_without_svd(matrix)) is not None:
            return float(found)
        return float(np.linalg.matrix_rank(matrix))

    def _grad(self, values: list[Array]) -> list[Array | None]:
        """It is flat on every side of its jumps."""
        return [np.zeros((self.args[0].size, 1))]


def _rank_without_svd(matrix: Array) -> int | None:
    """The rank of a large matrix, where it is clearly small or clearly full."""
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.conj().T
    basis = np.linalg.qr(tall @ np.random.default_rng(0).normal(size=(tall.shape[1], SKETCH)))[0]
    values = np.linalg.svd(small := basis.conj().T @ tall, compute_uv=False)
    tolerance = values[0] * len(tall) * EPS
    if values[-1] <= tolerance:
        is_caught = np.linalg.norm(tall - basis @ small) <= tolerance / 10
        return int(np.sum(values > tolerance)) if is_caught else None
    gram = tall.conj().T @ tall
    try:
        np.linalg.cholesky(gram - 1e-10 * np.trace(gram) * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return None
    return len(gram)
