"""Witnesses for conic programs: a dual point, a Farkas vector, a ray."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array, entry_rows
from ..compensated import accurate_affine, accurate_dot, accurate_sum
from .conic import Conic
from .proof import Bound, Proof
from .rounding import charges, is_rounding, least_sum, rounding

CONIC_FORM = "the conic form of the convex atoms"
# The terms of a bound of zero may be this many times as large as those of a typical cost.
INFLATION = 8
# A slope above this share of its variable's own cost is not taken for rounding, if it is also material:
VISIBLE_COST = 1e-3
# over a typical unit of the variable, it moves the bound by this share.
MATERIAL = 1e-9


@dataclass(frozen=True, eq=False)
class DualPoint(Proof):
    """For z in the dual cone, no feasible point costs less than the least value of cost - z'(b - Ax).

    Its slope at x is charged by the rule, over the ranges that the constraints imply. Where the program was centred,
    its data were rounded while their terms still had their `former_size`, and that is charged too.
    """

    conic: Conic
    x: Array
    z: Array
    former_size: float = 0.0
    former_unit: float | None = None  # of the cost

    recomputes = "the bound, from the conic dual"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        conic = self.conic
        if not (np.isfinite(self.x).all() and np.isfinite(self.z).all()):
            return Bound()
        terms, size = self._terms(conic.cones.member(self.z, dual=True))
        value = self._least(np.append(terms, conic.c), size)
        if value != 0 and self._least(terms, size) == 0:  # the constant alone is as exact as a zero
            value = conic.c
        centring_error = EPS / 2 * abs(self.former_size)
        return Bound(value - centring_error, asymptotic=not conic.cones.is_polyhedral)

    def _terms(self, z: Array) -> tuple[Array, float]:
        """The terms of -b'z - x'Px/2 and the charges for the slope; and the size of what they were made from."""
        conic = self.conic
        x = self.x
        both = np.append(x, z)
        slope = accurate_affine(conic.q, (conic.stationarity, both))
        slope_size = np.abs(conic.q) + abs(conic.stationarity) @ np.abs(both)
        forgivable = np.where(self._is_swallowed(slope, z), 0, slope_size)
        needs_ranges = not is_rounding(slope, forgivable).all()
        low, high = conic.ranges if needs_ranges else (-np.inf, np.inf)
        charged = charges(slope, forgivable, x, low, high)
        P = conic.P
        curvature = -x[entry_rows(P)] * P.data * x[P.indices] / 2
        terms = np.concatenate([-conic.b * z, curvature, charged])
        size = (np.abs(conic.b) @ np.abs(z) + slope_size @ np.abs(x)) / 2
        return terms, size

    def _is_swallowed(self, slope: Array, z: Array) -> Array:
        """Where huge prices that cancel have rounded away a variable's own cost, although that cost matters."""
        conic = self.conic
        is_lost = (conic.q != 0) & (np.abs(slope) > VISIBLE_COST * np.abs(conic.q))
        if not is_lost.any():
            return is_lost
        value = abs(conic.b @ z + self.x @ (conic.P @ self.x) / 2)  # with signs, since the prices cancel here too
        effects = np.abs(slope) * conic.units.columns
        return is_lost & (effects > MATERIAL * value)

    def _least(self, terms: Array, size: float) -> float:
        """A sum that is only rounding is zero, unless a wild iterate or cancelling prices have made that large."""
        least = least_sum(terms, size)
        if least != 0:
            return least
        total = accurate_sum(terms)
        if total >= 0:
            return 0.0
        typical_size = len(self.x) * (self.former_unit or self.conic.units.cost)
        if is_rounding(total, INFLATION * typical_size):
            return 0.0
        return total - EPS * max(size, np.abs(terms).sum())


@dataclass(frozen=True, eq=False)
class Farkas(Proof):
    """z shows that a cost of zero has a positive bound, so the constraints contradict each other."""

    conic: Conic
    z: Array
    former_size: float = 0.0  # as for a dual point

    recomputes = "that the constraints contradict each other, from a Farkas vector"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        conic = self.conic
        nothing = np.zeros(len(conic.q))
        costless = Conic.linear(nothing, 0.0, conic.A, conic.b, conic.cones)
        least = DualPoint(costless, nothing, self.z, self.former_size).bound().value
        return Bound(np.inf) if least > 0 else Bound()


def recedes(conic: Conic, direction: Array) -> bool:
    """Whether feasible points stay feasible however far they move in this direction."""
    if not np.isfinite(direction).all():
        return False
    drift = accurate_affine(np.zeros(len(conic.b)), (conic.A, -direction))
    return conic.cones.holds(drift, abs(conic.A) @ np.abs(direction))


@dataclass(frozen=True, eq=False)
class Ray(Proof):
    """A direction in which the constraints allow any step and the cost falls in proportion."""

    conic: Conic
    direction: Array

    recomputes = "a ray along which the cost falls without end"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        P = self.conic.P
        q = self.conic.q
        d = self.direction
        bend = accurate_affine(np.zeros(len(d)), (P, d))
        is_flat = is_rounding(bend, abs(P) @ np.abs(d)).all()
        falls = accurate_dot(q, d) < -rounding(np.abs(q) @ np.abs(d))
        return Bound(unreached=bool(is_flat and falls and recedes(self.conic, d)))
