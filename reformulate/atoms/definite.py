"""Atoms whose domain is the symmetric positive definite matrices."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ..arrays import Array, dense
from .base import NonconvexAtom

# A matrix that is further than this from its transpose, at unit diagonal, has no value. The checker is stricter.
_PLAINLY_ASYMMETRIC = 1e-6


class OfDefiniteMatrix(NonconvexAtom):
    """Its value is NaN outside its domain."""

    def validate_arguments(self) -> None:
        name = type(self).__name__
        shape = self.args[0].shape
        if len(shape) != 2 or not shape[0] == shape[1] >= 1:
            raise ValueError(f"{name} needs a square matrix, not an expression of shape {shape}.")
        if self.args[0].is_complex():
            raise ValueError(f"{name} needs a real matrix.")

    def _domain(self) -> list[cp.Constraint]:
        X = self.args[0]
        return [X >> 0, X == X.T]

    def numeric(self, values: list[Array]) -> Array:
        X = dense(values[0]).astype(float)
        factor, failure = sla.lapack.dpotrf((X + X.T) / 2, lower=True)
        unit = np.sqrt(np.abs(X.diagonal()))
        if failure or not np.all(np.abs(X - X.T) <= _PLAINLY_ASYMMETRIC * np.outer(unit, unit)):
            return np.full(self.shape, np.nan)
        return self._from_cholesky(factor)

    def _from_cholesky(self, factor: Array) -> Array:
        raise NotImplementedError


class inv(OfDefiniteMatrix):
    """The inverse of the symmetric positive definite matrix `X`."""

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def is_symmetric(self) -> bool:
        return True

    def is_hermitian(self) -> bool:
        return True

    def _from_cholesky(self, factor: Array) -> Array:
        inverse = sla.cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
        return (inverse + inverse.T) / 2


class det(OfDefiniteMatrix):
    """The determinant of the symmetric positive definite matrix `X`."""

    def _from_cholesky(self, factor: Array) -> Array:
        return np.prod(factor.diagonal().astype(np.longdouble) ** 2).astype(float)
