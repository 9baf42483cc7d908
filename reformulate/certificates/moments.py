"""The bound of a moment relaxation."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..compensated import accurate_affine, accurate_dot
from .cones import Conic, at_unit_diagonal, unfolding
from .proof import Bound, Proof
from .rounding import is_rounding, is_semidefinite, rounding


@dataclass(frozen=True, eq=False)
class SumOfSquares(Proof):
    """z writes the cost, less a constant, as squares times the constraints, but for a residual in each monomial.

    The coefficients come from multiplying out, which can hide a real term at the level of their rounding. So that
    rounding is charged with the residual: in full where the monomial `is_boxed` in [-1, 1], and otherwise to the
    first block's squares, which have to be definite by that much.
    """

    conic: Conic
    z: Array
    is_boxed: Array

    recomputes = "the bound, from a sum-of-squares dual of the moment relaxation"

    def bound(self) -> Bound:
        conic, is_open = self.conic, ~self.is_boxed
        if not np.isfinite(self.z).all():
            return Bound()
        z = conic.cones.member(self.z, dual=True)
        columns = conic.A.T.tocsr()
        residual = accurate_affine(conic.q, (columns, z))
        size = np.abs(conic.q) + abs(columns) @ np.abs(z)
        if not (is_rounding(residual, size)[is_open].all() and self._absorbs(z, 2 * rounding(size) * is_open)):
            return Bound()
        charge = np.sum((np.abs(residual) + rounding(size))[self.is_boxed])
        charge += rounding(abs(conic.c) + np.abs(conic.b) @ np.abs(z))
        return Bound(float(conic.c - accurate_dot(conic.b, z) - charge), asymptotic=bool(is_open.any()))

    def _absorbs(self, z: Array, errors: Array) -> bool:
        """Whether the squares stay squares when each monomial's coefficient is off by this much."""
        order, rows = self.conic.cones.blocks[0]
        fold = unfolding(order)
        squares, unit = at_unit_diagonal((fold @ z[rows]).reshape(order, order))
        spread = (fold @ (abs(self.conic.A[rows]) @ errors)).reshape(order, order)
        is_used = unit > 0
        if spread.diagonal()[~is_used].any():
            return False
        used = np.ix_(is_used, is_used)
        margins = (spread[used] / np.outer(unit[is_used], unit[is_used])).sum(axis=1)
        return not margins.any() or bool(is_semidefinite(squares[used] - np.diag(margins), np.zeros_like(spread[used])))


@dataclass(frozen=True, eq=False)
class NegativeSquares(Proof):
    """Squares times the constraints add up to a negative number, so the constraints contradict each other."""

    of_zero: SumOfSquares

    recomputes = "that the constraints contradict each other, from a sum-of-squares dual"

    def bound(self) -> Bound:
        return Bound(np.inf) if self.of_zero.bound().value > 0 else Bound()
