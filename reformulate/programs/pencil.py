"""Two quadratics in a basis that makes both diagonal, where one equation gives the multiplier."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, largest
from ..certificates.quadric import Expansion
from ..errors import NoReformulation

# A multiplier this large stands for infinity.
HUGE = 1e100
# At unit diagonal, a least eigenvalue this large is worth no further search.
WELL_DEFINITE = 1e-3


def halfway(low: float, high: float) -> float:
    """The middle one of the floats between two, so that 64 halvings find a number of any size."""
    middle = (_place_among_floats(low) + _place_among_floats(high)) // 2
    return float(np.sign(middle) * np.int64(abs(middle)).view(np.float64))


def _place_among_floats(value: float) -> int:
    return int(np.sign(value)) * int(np.float64(abs(value)).view(np.int64))


def is_clearly_definite(matrix: Array) -> bool:
    diagonal = matrix.diagonal()
    if not np.all(diagonal > 0):
        return False
    _, failure = sla.lapack.dpotrf(matrix - np.diag(1e-9 * diagonal))
    return not failure


@dataclass(frozen=True, eq=False)
class Diagonal:
    """A basis, and the curvature of the cost and of the limited function along each of its columns."""

    basis: Array
    cost: Array
    limited: Array
    is_exact: bool  # nothing is left off the diagonals

    @classmethod
    def of(cls, cost: Expansion, limited: Expansion, guess: float | None) -> "Diagonal":
        """It is most accurate for multipliers near the guess.

        Where no combination of the two is definite, the basis of the most nearly definite one serves to find
        points and to look again.
        """
        if not largest(cost.A) + largest(limited.A) < HUGE**2:
            raise NoReformulation("The quadratics' coefficients overflow.")
        if not len(limited.A) or (guess is None and _is_definite_diagonal(limited.A)):
            return cls._by_rotation(cost, limited)
        return cls._by_combination(cost, limited, _most_definite(cost, limited, guess))

    @classmethod
    def _by_rotation(cls, cost: Expansion, limited: Expansion) -> "Diagonal":
        """In units that make the limited function a sphere, the cost's eigenvectors serve."""
        diagonal = limited.A.diagonal()
        unit = 1 / np.sqrt(np.abs(diagonal))
        values, vectors = np.linalg.eigh(cost.A * unit * unit[:, None])
        basis = unit[:, None] * vectors
        return cls(basis, _beyond_error(values, cost, basis), np.sign(diagonal), is_exact=True)

    @classmethod
    def _by_combination(cls, cost: Expansion, limited: Expansion, v: float) -> "Diagonal":
        """Generalised eigenvectors, with cost + v * limited as the metric."""
        combination, unit = _balanced(cost, limited, v)
        # The two are diagonal together, but the one that weighs less in the combination is the one to be resolved.
        cost_share = np.abs(cost.A.diagonal()) @ unit**2 / len(unit)
        lighter = cost if abs(v) == HUGE or cost_share < 0.5 else limited
        is_exact = is_clearly_definite(combination)
        if not is_exact:
            combination[np.diag_indices(len(unit))] += 1e-8
        if is_exact or is_clearly_definite(combination):
            _, vectors = sla.eigh(lighter.A * unit * unit[:, None], combination)
        else:
            _, vectors = sla.eigh(combination)
        basis = unit[:, None] * vectors
        return cls(basis, _curvatures(cost, basis), _curvatures(limited, basis), is_exact)


def _is_definite_diagonal(matrix: Array) -> bool:
    signs = np.sign(matrix.diagonal())
    return bool(np.count_nonzero(matrix) == len(signs) == abs(signs.sum()))


def _curvatures(function: Expansion, basis: Array) -> Array:
    return _beyond_error(np.sum(basis * (function.A @ basis), axis=0), function, basis)


def _beyond_error(curvatures: Array, function: Expansion, basis: Array) -> Array:
    return np.where(np.abs(curvatures) > function.A_error.diagonal() @ basis**2, curvatures, 0.0)


def _balanced(cost: Expansion, limited: Expansion, v: float) -> tuple[Array, Array]:
    """The matrix of cost + v * limited in units where the terms of its diagonal have size 1; and those units."""
    cost_weight, limited_weight = (0.0, np.sign(v)) if abs(v) == HUGE else (1.0, v)
    matrix = cost_weight * cost.A + limited_weight * limited.A
    size = cost_weight * np.abs(cost.A.diagonal()) + abs(limited_weight) * np.abs(limited.A.diagonal())
    scale = max(largest(matrix), 1 / HUGE)
    unit = 1 / np.sqrt(np.where(size > scale / HUGE, size, scale))
    return matrix * unit * unit[:, None], unit


def _lowest(cost: Expansion, limited: Expansion, v: float) -> tuple[float, float]:
    """The least eigenvalue of the balanced combination, and the limited function's curvature along its vector."""
    matrix, unit = _balanced(cost, limited, v)
    (least,), vector = sla.eigh(matrix, subset_by_index=[0, 0])
    direction = unit * vector[:, 0]
    return float(least), float(direction @ limited.A @ direction)


def _most_definite(cost: Expansion, limited: Expansion, guess: float | None) -> float:
    """A multiplier near the guess whose combination is clearly definite, or as nearly so as there is."""
    least = {}
    for v in [HUGE, -HUGE, 0.0] if guess is None else [guess, 2 * guess, guess / 2]:
        least[v] = _lowest(cost, limited, v)[0]
        if least[v] > WELL_DEFINITE:
            return v
    low = -HUGE
    high = HUGE
    v = halfway(low, high)
    while low < v < high and max(least.values()) <= WELL_DEFINITE:
        least[v], curvature = _lowest(cost, limited, v)
        if curvature > 0:
            low = v
        else:
            high = v
        v = halfway(low, high)
    best = max(least, key=least.__getitem__)
    enough = min(WELL_DEFINITE, least[best] / 2)
    return _drawn_towards(cost, limited, best, guess or 0.0, enough) if enough > 0 else best


def _drawn_towards(cost: Expansion, limited: Expansion, v: float, goal: float, enough: float) -> float:
    """A multiplier between v and the goal, as near the goal as keeps the least eigenvalue above `enough`."""
    for _ in range(12):  # as many as there are bits in an exponent
        middle = halfway(goal, v)
        if _lowest(cost, limited, middle)[0] > enough:
            v = middle
        else:
            goal = middle
    return v


@dataclass(frozen=True, eq=False)
class Separable:
    """Minimise sum(a y² + 2 g y) subject to low <= sum(m y² + 2 h y) <= high."""

    a: Array
    g: Array
    m: Array
    h: Array
    low: float
    high: float

    def limited(self, y: Array) -> float:
        return float(y @ (self.m * y + 2 * self.h))

    def stationary(self, v: float) -> Array:
        curvature = self.a + v * self.m
        is_curved = curvature > 2 * EPS * self._curvature_sizes(v)
        return -(self.g + v * self.h) / np.where(is_curved, curvature, np.inf)

    def extreme(self, side: float) -> Array:
        """Where side * the limited function is least, if it has a least value."""
        return -self.h / np.where(side * self.m > 0, self.m, np.inf)

    def multiplier(self) -> float | None:
        """The multiplier that maximises the dual function, which is concave; None if that is nowhere finite."""
        first, last = self._convex_multipliers()
        if first > last + 1e-12 * abs(last) or np.any(self.a[self.m == 0] < 0):
            return None
        is_linear = (self.a == 0) & (self.m == 0)
        h = self.h[is_linear]
        if h.any():  # the Lagrangian must be flat where it is linear
            return float(-(self.g[is_linear] @ h) / (h @ h))
        if first <= 0 <= last and self._dual_slope(0.0) == 0 and not self._has_pole(0.0):
            return 0.0
        v = halfway(first, last)
        while first < v < last:
            if self._dual_slope(v) > 0:
                first = v
            else:
                last = v
            v = halfway(first, last)
        v = min((first, last), key=lambda end: (self._has_pole(end), abs(end)))
        return 0.0 if abs(v) < 1 / HUGE else float(v)

    def _convex_multipliers(self) -> tuple[float, float]:
        """The range in which a + v m >= 0 wherever m is not zero. Each sign of v needs its limit to be finite."""
        is_rising = self.m > 0
        is_falling = self.m < 0
        least = -HUGE if self.low > -np.inf else 0.0
        most = HUGE if self.high < np.inf else 0.0
        first = np.max(-self.a[is_rising] / self.m[is_rising], initial=least)
        last = np.min(-self.a[is_falling] / self.m[is_falling], initial=most)
        return float(first), float(last)

    def _dual_slope(self, v: float) -> float:
        return self._excess(v, self.stationary(v))

    def _excess(self, v: float, y: Array) -> float:
        """How far y is past the limit that v presses on. At v = 0, that is whichever it violates."""
        level = self.limited(y)
        if v > 0:
            return level - self.high
        if v < 0:
            return level - self.low
        return level - min(max(level, self.low), self.high)

    def _curvature_sizes(self, v: float) -> Array:
        return np.abs(self.a) + np.abs(v * self.m)

    def _has_pole(self, v: float) -> bool:
        return bool(np.any((self.stationary(v) == 0) & (self.g + v * self.h != 0)))

    def inward(self, v: float) -> float:
        """A change of the multiplier that lifts its flattest curvature by as much as the terms of that are."""
        size = self._curvature_sizes(v)
        clearance = np.where(self.m != 0, (self.a + v * self.m) / np.abs(self.m), np.inf)
        flattest = np.argmin(clearance)
        return float(size[flattest] / self.m[flattest]) if self.m[flattest] else 0.0

    def reach(self, y: Array, v: float) -> Array:
        """Move y onto the limit along the coordinate where that costs least. In the hard case it is free."""
        miss = self._excess(v, y)
        if miss == 0:
            return y
        slope = self.m * y + self.h
        curvature = np.maximum(self.a + v * self.m, 0) + EPS * self._curvature_sizes(v) + 1 / HUGE
        with np.errstate(all="ignore"):
            moves = -miss / (slope + np.copysign(np.sqrt(slope**2 - self.m * miss), slope))
            best = np.argmin(np.where(np.isfinite(moves), curvature * moves**2, np.inf))
        return np.where(np.arange(len(y)) == best, y + moves[best], y)
