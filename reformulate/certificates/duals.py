"""Witnesses for conic programs: a dual point, a Farkas vector, a ray."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array
from ..compensated import accurate_affine, accurate_dot
from .conic import Conic
from .proof import Bound, Proof
from .rounding import charges, is_rounding, least_sum, rounding

CONIC_FORM = "the conic form of the convex atoms"
# The terms of a bound of zero may be this many times as large as those of a typical cost.
INFLATION = 8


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
        conic, x = self.conic, self.x
        if not (np.isfinite(x).all() and np.isfinite(self.z).all()):
            return Bound()
        z = conic.cones.member(self.z, dual=True)
        both = np.append(x, z)
        slope = accurate_affine(conic.q, (conic.stationarity, both))
        size = np.abs(conic.q) + abs(conic.stationarity) @ np.abs(both)
        charged = charges(slope, size, x, *(() if is_rounding(slope, size).all() else conic.ranges))
        curvature = conic.P.tocoo()
        terms = np.concatenate([-conic.b * z, -x[curvature.row] * curvature.data * x[curvature.col] / 2, charged])
        own_size = (np.abs(conic.b) @ np.abs(z) + size @ np.abs(x)) / 2
        value = self._least(np.append(terms, conic.c), own_size)
        if value and not self._least(terms, own_size):  # the constant alone is as exact as a zero
            value = conic.c
        return Bound(value - EPS / 2 * abs(self.former_size), asymptotic=not conic.cones.is_polyhedral)

    def _least(self, terms: Array, size: float) -> float:
        """A sum that is only rounding is zero, unless a wild iterate or cancelling prices have made that large."""
        if least := least_sum(terms, size):
            return least
        total = accurate_dot(terms, np.ones(len(terms)))
        if total >= 0:
            return 0.0
        typical_size = len(self.x) * (self.former_unit or self.conic.units.cost)
        return 0.0 if is_rounding(total, INFLATION * typical_size) else total - EPS * max(size, np.abs(terms).sum())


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
        P, q, d = self.conic.P, self.conic.q, self.direction
        is_flat = is_rounding(accurate_affine(np.zeros(len(d)), (P, d)), abs(P) @ np.abs(d)).all()
        falls = accurate_dot(q, d) < -rounding(np.abs(q) @ np.abs(d))
        return Bound(unreached=bool(is_flat and falls and recedes(self.conic, d)))
