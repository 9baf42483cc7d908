"""Witnesses for polynomials: sums of squares, and roots."""

import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...certificates.cones import at_unit_diagonal, unfolded
from ...certificates.conic import Conic
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import is_rounding, is_semidefinite, rounding
from ...compensated import accurate_affine, accurate_dot
from .isolation import Interval, Polynomial, derivative, enclosure, real_roots

LARGEST = Fraction(sys.float_info.max)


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
        conic = self.conic
        is_open = ~self.is_boxed
        if not np.isfinite(self.z).all():
            return Bound()
        z = conic.cones.member(self.z, dual=True)
        columns = conic.A.T.tocsr()
        residual = accurate_affine(conic.q, (columns, z))
        size = np.abs(conic.q) + abs(columns) @ np.abs(z)
        if not is_rounding(residual, size)[is_open].all():
            return Bound()
        # Once for the residual, and once for the coefficient's own rounding.
        open_errors = 2 * rounding(size) * is_open
        if not self._absorbs(z, open_errors):
            return Bound()
        charge = np.sum((np.abs(residual) + rounding(size))[self.is_boxed])
        charge += rounding(abs(conic.c) + np.abs(conic.b) @ np.abs(z))
        value = conic.c - accurate_dot(conic.b, z) - charge
        return Bound(float(value), asymptotic=bool(is_open.any()))

    def _absorbs(self, z: Array, errors: Array) -> bool:
        """Whether the squares stay squares when each monomial's coefficient is off by this much."""
        order, rows = self.conic.cones.blocks[0]
        squares, unit = at_unit_diagonal(unfolded(order, z[rows]))
        spread = unfolded(order, abs(self.conic.A[rows]) @ errors)
        is_used = unit > 0
        if spread.diagonal()[~is_used].any():
            return False
        used = np.ix_(is_used, is_used)
        scaled_spread = spread[used] / np.outer(unit[is_used], unit[is_used])
        margins = scaled_spread.sum(axis=1)
        if not margins.any():
            return True
        lowered = squares[used] - np.diag(margins)
        return bool(is_semidefinite(lowered, np.zeros_like(lowered)))


@dataclass(frozen=True, eq=False)
class NegativeSquares(Proof):
    """Squares times the constraints add up to a negative number, so the constraints contradict each other."""

    of_zero: SumOfSquares

    recomputes = "that the constraints contradict each other, from a sum-of-squares dual"

    def bound(self) -> Bound:
        return Bound(np.inf) if self.of_zero.bound().value > 0 else Bound()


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
        roots = [_exactly(0.0)]
        for polynomial in (derivative(self.cost), *self.limits):
            roots += real_roots(polynomial)
        return list(dict.fromkeys(roots))

    @cached_property
    def candidates(self) -> list[tuple[Fraction, Fraction]]:
        """The least cost and the place of each root that may be feasible, cheapest first."""
        places = [root for root in self.roots() if self._may_be_feasible(root)]
        places += map(_exactly, self.admitted)
        return sorted((self._least_cost(place), place.low) for place in places)

    def _may_be_feasible(self, root: Interval) -> bool:
        enclosures = (enclosure(limit, root) for limit in self.limits)
        return all(least <= 0 for least, _ in enclosures)

    def _least_cost(self, root: Interval) -> Fraction:
        """Zero where the cost vanishes at the root, to twice the digits that a float has for it."""
        least, most = enclosure(self.cost, root)
        return Fraction(0) if least <= 0 <= most else least

    def escape(self) -> int:
        """A direction in which the cost falls without end and every limit holds, or 0."""
        if len(self.cost) < 2:  # a constant
            return 0
        for side in (1, -1):
            is_open = all(_far_sign(limit, side) <= 0 for limit in self.limits)
            if is_open and _far_sign(self.cost, side) < 0:
                return side
        return 0

    def bound(self) -> Bound:
        if self.escape():
            return Bound(unreached=True)
        if not self.candidates:
            return Bound(float("inf"))
        least, _ = self.candidates[0]
        return Bound(as_float(least)) if least >= -LARGEST else Bound()


def as_float(number: Fraction) -> float:
    """The nearest finite one."""
    return float(max(-LARGEST, min(number, LARGEST)))


def _far_sign(polynomial: Polynomial, side: int) -> Fraction:
    """A number with the polynomial's sign far out on this side."""
    if not polynomial:
        return Fraction(0)
    degree = len(polynomial) - 1
    return polynomial[-1] * side**degree


def _exactly(x: float) -> Interval:
    return Interval(Fraction(x), Fraction(0))
