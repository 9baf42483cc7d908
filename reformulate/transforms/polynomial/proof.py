"""Witnesses for polynomials: sums of squares, and roots."""

import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...certificates.cones import at_unit_diagonal, unfolding
from ...certificates.conic import Conic
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import is_rounding, is_semidefinite, rounding
from ...compensated import accurate_affine, accurate_dot
from .isolation import Interval, Polynomial, derivative, enclosure, real_roots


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


LARGEST = Fraction(sys.float_info.max)


@dataclass(frozen=True, eq=False)
class CriticalPoints(Proof):
    """A polynomial's least value where others are at most zero: at a root of its derivative or of one of them.

    The arithmetic is exact. The points in `admitted` count as feasible too, which can only lower the bound.
    """

    cost: Polynomial
    limits: tuple[Polynomial, ...]
    admitted: tuple[float, ...] = ()

    recomputes = "the bound, from the real roots of the derivative and of the constraints, in exact arithmetic"

    def roots(self) -> list[Interval]:
        """Zero is among them, in case the cost is constant and nothing has a root."""
        found = (root for each in (derivative(self.cost), *self.limits) for root in real_roots(each))
        return list(dict.fromkeys([_exactly(0.0), *found]))

    @cached_property
    def candidates(self) -> list[tuple[Fraction, Fraction]]:
        """The least cost and the place of each root that may be feasible, cheapest first."""
        kept = [root for root in self.roots() if all(enclosure(limit, root)[0] <= 0 for limit in self.limits)]
        return sorted((self._least_cost(root), root.low) for root in [*kept, *map(_exactly, self.admitted)])

    def _least_cost(self, root: Interval) -> Fraction:
        """Zero where the cost vanishes at the root, to twice the digits that a float has for it."""
        least, most = enclosure(self.cost, root)
        return Fraction(0) if least <= 0 <= most else least

    def escape(self) -> int:
        """A direction in which the cost falls without end and every limit holds, or 0."""

        def far_sign(polynomial: Polynomial, side: int) -> Fraction:
            return polynomial[-1] * side ** (len(polynomial) - 1) if polynomial else Fraction(0)

        open_sides = (side for side in (1, -1) if all(far_sign(limit, side) <= 0 for limit in self.limits))
        return next((side for side in open_sides if len(self.cost) > 1 and far_sign(self.cost, side) < 0), 0)

    def bound(self) -> Bound:
        if self.escape():
            return Bound(unreached=True)
        if not self.candidates:
            return Bound(float("inf"))
        least = self.candidates[0][0]
        return Bound(as_float(least)) if least >= -LARGEST else Bound()


def as_float(number: Fraction) -> float:
    """The nearest finite one."""
    return float(max(-LARGEST, min(number, LARGEST)))


def _exactly(x: float) -> Interval:
    return Interval(Fraction(x), Fraction(0))
