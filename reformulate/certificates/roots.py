"""A polynomial in one variable, bounded at the roots where its least value can lie."""

import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from .isolation import Interval, Polynomial, derivative, enclosure, real_roots
from .proof import Bound, Proof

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
