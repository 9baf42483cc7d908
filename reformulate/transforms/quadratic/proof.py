"""One quadratic under another, and the multiplier that bounds it."""

from dataclasses import dataclass, field

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import lies_above, safe_factor
from ...certificates.proof import Bound, Proof
from ...certificates.quadric import Directions, Quadric
from ...certificates.rounding import is_rounding, least_sum


@dataclass(frozen=True, eq=False)
class QuadraticPair:
    """Minimise `cost` subject to low <= `limited` <= high."""

    cost: Quadric
    limited: Quadric
    low: float
    high: float

    def limit(self, multiplier: float) -> float:
        """The limit that a multiplier of this sign presses on."""
        if multiplier == 0:
            return 0.0
        return self.high if multiplier > 0 else self.low

    def lagrangian(self, multiplier: float) -> Quadric:
        """Without the limit, which only shifts it."""
        return self.cost.plus(multiplier, self.limited)

    def about(self, origin: Array) -> "QuadraticPair":
        return QuadraticPair(self.cost.about(origin), self.limited.about(origin), self.low, self.high)

    def without_cost(self) -> "QuadraticPair":
        return QuadraticPair(self.cost.scaled(0.0), self.limited, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Multiplier(Proof):
    """The least value of the Lagrangian, cost + multiplier * (limited - limit): its value at x, less a descent.

    It must be constant in the `flat` directions, so their free variables can stay at x. In the others it must be
    definite, in spite of every error. A `basis` for those, if one is given, is then invertible too.
    """

    pair: QuadraticPair
    multiplier: float
    x: Array
    flat: Directions
    basis: Array | None = None

    recomputes = "the bound, as the minimum of the Lagrangian, which is a convex quadratic"

    def bound(self) -> Bound:
        v = self.multiplier
        limit = self.pair.limit(v)
        if not (np.isfinite(limit) and np.isfinite(v) and np.isfinite(self.x).all() and self._is_flat()):
            return Bound()
        cost = self.pair.cost.about(self.x)
        limited = self.pair.limited.about(self.x)
        # Doubled, so that far from the minimiser it cannot cancel the value and leave what looks like rounding.
        descent = 2 * self._descent(cost, limited)
        no_step = 0 * self.x
        costs = cost.terms(no_step)
        if v == 0:
            return Bound(least_sum(np.append(costs, -descent)))
        # The constraint is summed apart, or under a huge multiplier its rounding would swallow the cost.
        misses = np.sign(v) * np.append(limited.terms(no_step), -limit)
        excess = least_sum(np.append(misses, -descent / abs(v)))
        return Bound(least_sum(np.append(costs, abs(v) * excess)))

    def _is_flat(self) -> bool:
        directions = self.flat.basis
        if not np.array_equal(directions[self.flat.free], np.eye(directions.shape[1])):
            return False
        return not len(self.flat.free) or self.pair.lagrangian(self.multiplier).is_flat_along(directions)

    def _descent(self, cost: Quadric, limited: Quadric) -> float:
        """How far the Lagrangian can fall from the origin: at most b' A⁻¹ b, or without end unless A is definite."""
        function = self.flat.across(cost, self.basis).plus(self.multiplier, self.flat.across(limited, self.basis))
        if not len(function.b):
            return 0.0
        factor = safe_factor(function.A, function.A_error)
        if factor is None:
            return np.inf
        inverse, _ = sla.lapack.dtrtri(factor)
        slopes = np.abs(function.b @ inverse) + function.b_error @ np.abs(inverse)
        return float(np.sum(slopes**2))


@dataclass(frozen=True, eq=False)
class SparseMultiplier(Multiplier):
    """The same where the Lagrangian's matrix is sparse. That must lie above the positive diagonal `floor`."""

    floor: Array = field(kw_only=True)

    def _descent(self, cost: Quadric, limited: Quadric) -> float:
        function = cost.sparse_expansion().plus(self.multiplier, limited.sparse_expansion())
        if not lies_above(function.A, function.A_error, self.floor):
            return np.inf
        return float(np.sum((np.abs(function.b) + function.b_error) ** 2 / self.floor))


@dataclass(frozen=True, eq=False)
class Escape(Proof):
    """From x, the cost falls without end in a direction that never meets a finite limit."""

    pair: QuadraticPair
    x: Array
    direction: Array

    recomputes = "a ray along which the cost falls without end"

    def bound(self) -> Bound:
        trend = self._trend(self.pair.limited)
        is_free = trend == 0 or np.isinf(self.pair.limit(trend))
        return Bound(unreached=bool(is_free and self._trend(self.pair.cost) < 0))

    def _trend(self, function: Quadric) -> float:
        """The sign of the function's change far along the ray."""
        left_rate = function.left.rates(self.direction[:, None])[:, 0]
        right_rate = function.right.rates(self.direction[:, None])[:, 0]
        curvature = function.weight * left_rate * right_rate
        slope = function.weight * np.array([left_rate * function.right(self.x), right_rate * function.left(self.x)])
        for terms in (curvature, slope):
            if not is_rounding(terms.sum(), np.abs(terms).sum()):
                return float(np.sign(terms.sum()))
        return 0.0


@dataclass(frozen=True, eq=False)
class OutOfRange(Proof):
    """Even where there is no cost at all, the multiplier's bound is positive: so there is no feasible point."""

    witness: Multiplier

    recomputes = "that the quadratic's extreme value misses its limit"

    def bound(self) -> Bound:
        is_costless = not self.witness.pair.cost.weight.any()
        return Bound(np.inf) if is_costless and self.witness.bound().value > 0 else Bound()
