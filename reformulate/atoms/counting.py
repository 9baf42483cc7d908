"""Atoms that count."""

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from .base import NonconvexAtom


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
        return float(np.linalg.matrix_rank(dense(values[0])))
