"""Witnesses for ratios: a ray to the horizon, and a level that no point reaches."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, Sparse
from ...certificates.conic import Conic
from ...certificates.duals import CONIC_FORM, DualPoint, recedes
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import cancelled, least_sum, rounding
from ...compensated import accurate_dot


@dataclass(frozen=True, eq=False)
class EmptyLevelSet(Proof):
    """The dual point keeps some constraint of the set {objective <= level} violated at every feasible point."""

    level: float
    violation: DualPoint

    recomputes = "the bound, from a conic dual which shows that no point reaches that level"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        return Bound(self.level, asymptotic=True) if self.violation.bound().value > 0 else Bound()


@dataclass(frozen=True, eq=False)
class Ratio:
    """Minimise numerator / denominator over a conic set. Each is affine, with its constant last."""

    feasible: Conic
    numerator: Array
    denominator: Array

    def excess(self, level: float) -> Conic:
        """The program that minimises numerator - level * denominator."""
        scaled = level * self.denominator
        difference = cancelled(self.numerator - scaled, np.abs(self.numerator) + np.abs(scaled))
        return replace(self.feasible, q=difference[:-1], c=float(difference[-1]))

    def substituted(self, basis: Sparse, origin: Array) -> "Ratio":
        """The ratio over y, where its own points are basis @ y + origin."""

        def over_y(affine: Array) -> Array:
            slopes = affine[:-1]
            return np.append(slopes @ basis, affine[-1] + slopes @ origin)

        return Ratio(self.feasible.substituted(basis, origin), over_y(self.numerator), over_y(self.denominator))

    def limit(self, direction: Array) -> float:
        """What the ratio tends to, far along a ray."""
        return accurate_dot(self.numerator[:-1], direction) / accurate_dot(self.denominator[:-1], direction)


@dataclass(frozen=True, eq=False)
class LimitAlongRay(Proof):
    """The ratio tends to a limit along a ray, and by the dual point z exceeds it everywhere."""

    ratio: Ratio
    direction: Array
    z: Array

    recomputes = "a ray along which the ratio tends to the bound, and a dual that keeps every point above it"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        ratio = self.ratio
        denominator_grows = least_sum(ratio.denominator[:-1] * self.direction) > 0
        if not (denominator_grows and recedes(ratio.feasible, self.direction)):
            return Bound()
        level = ratio.limit(self.direction)
        origin = np.zeros(len(self.direction))
        least_excess = DualPoint(ratio.excess(level), origin, self.z).bound().value
        is_clear = least_excess > rounding(abs(ratio.numerator[-1]) + abs(level * ratio.denominator[-1]))
        return Bound(level, unreached=True) if is_clear else Bound()
