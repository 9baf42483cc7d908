"""One quadratic under another, and the multiplier that bounds it."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class Quadric:
    """The function x'Ax + 2b'x + c, with A symmetric and dense."""

    A: Array
    b: Array
    c: float

    def __call__(self, x: Array) -> float:
        return float(x @ (self.A @ x + 2 * self.b) + self.c)

    def plus(self, weight: float, other: "Quadric") -> "Quadric":
        return Quadric(self.A + weight * other.A, self.b + weight * other.b, self.c + weight * other.c)

    def size(self, x: Array) -> float:
        """The sum of the magnitudes of the terms at x."""
        return Quadric(np.abs(self.A), np.abs(self.b), abs(self.c))(np.abs(x))


@dataclass(frozen=True, eq=False)
class QuadraticPair:
    """Minimise `cost` subject to low <= `limited` <= high."""

    cost: Quadric
    limited: Quadric
    low: float
    high: float

    def limit(self, multiplier: float) -> float:
        """The limit that a multiplier of this sign presses on."""
        return 0.0 if multiplier == 0 else self.high if multiplier > 0 else self.low


@dataclass(frozen=True, eq=False)
class Multiplier(Proof):
    """The least value of cost + multiplier * (limited - limit), expanded about x for accuracy."""

    pair: QuadraticPair
    multiplier: float
    x: Array

    recomputes = "the bound, as the minimum of the Lagrangian, which is a convex quadratic"

    def bound(self) -> Bound:
        pair, v, x = self.pair, self.multiplier, self.x
        limit, lagrangian = pair.limit(v), pair.cost.plus(v, pair.limited)
        if not (np.isfinite(limit) and np.isfinite(v) and np.isfinite(x).all()):
            return Bound()
        terms = np.abs(pair.cost.A) + abs(v) * np.abs(pair.limited.A)
        slope_terms = terms @ np.abs(x) + np.abs(pair.cost.b) + abs(v) * np.abs(pair.limited.b)
        drop = _descent(lagrangian.A, lagrangian.A @ x + lagrangian.b, terms, slope_terms)
        # A huge multiplier, as where no point is strictly feasible, blurs the bound without excusing a gap.
        size, weighted = pair.cost.size(x), abs(v) * (pair.limited.size(x) + abs(limit))
        return Bound(lagrangian(x) - v * limit - drop - 2 * EPS * weighted, resolution=1e-13 * size)


def _descent(A: Array, slope: Array, terms: Array, slope_terms: Array) -> float:
    """slope' A⁺ slope, or infinity unless A is semidefinite with the slope in its range, to rounding."""
    try:
        return float(slope @ sla.cho_solve(sla.cho_factor(A), slope))
    except np.linalg.LinAlgError:
        unit = np.sqrt(np.where(np.diag(terms) > 0, np.diag(terms), terms.max(axis=0) + ~terms.any(axis=0)))
        values, vectors = np.linalg.eigh(A / np.outer(unit, unit))
        along, rounding = vectors.T @ (slope / unit), 8 * len(A) * EPS
        flat = np.abs(values) <= rounding * np.linalg.norm(terms / np.outer(unit, unit), np.inf)
        if np.any(values[~flat] < 0) or np.linalg.norm(along[flat]) > 8 * rounding * np.linalg.norm(slope_terms / unit):
            return np.inf
        return float(np.sum(along[~flat] ** 2 / values[~flat]))


@dataclass(frozen=True, eq=False)
class Escape(Proof):
    """From x, the cost falls without end in a direction that never meets a finite limit."""

    pair: QuadraticPair
    x: Array
    direction: Array

    recomputes = "a ray along which the cost falls without end"

    def bound(self) -> Bound:
        pair, trend = self.pair, self._trend(self.pair.limited)
        is_free = trend == 0 or np.isinf(pair.limit(trend))
        return Bound(unreached=bool(self._trend(pair.cost) < 0 and is_free))

    def _trend(self, function: Quadric) -> float:
        """The sign of the function's change far along the ray."""
        d, x, A, b = self.direction, self.x, function.A, function.b
        reach = np.abs(A) @ np.abs(d)
        curvature = d @ A @ d, reach @ np.abs(d)
        slope = d @ (A @ x + b), reach @ np.abs(x) + np.abs(b) @ np.abs(d)
        return next((float(np.sign(value)) for value, size in (curvature, slope) if abs(value) > 1e-14 * size), 0.0)


@dataclass(frozen=True, eq=False)
class OutOfRange(Proof):
    """The limited quadratic never comes down to `high` (side 1), or up to `low` (side -1)."""

    pair: QuadraticPair
    side: float
    x: Array

    recomputes = "that the quadratic's extreme value misses its limit"

    def bound(self) -> Bound:
        limited = self.pair.limited
        nothing = Quadric(np.zeros_like(limited.A), np.zeros_like(limited.b), 0.0)
        miss = Multiplier(QuadraticPair(nothing, limited, self.pair.low, self.pair.high), self.side, self.x).bound()
        return Bound(np.inf) if miss.value > 1e-10 * limited.size(self.x) else Bound()
