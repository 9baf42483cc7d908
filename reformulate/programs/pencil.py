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
    places = [int(np.sign(end)) * int(np.float64(abs(end)).view(np.int64)) for end in (low, high)]
    middle = sum(places) // 2
    return float(np.sign(middle) * np.int64(abs(middle)).view(np.float64))


def is_clearly_definite(matrix: Array) -> bool:
    diagonal = matrix.diagonal()
    return bool(np.all(diagonal > 0)) and not sla.lapack.dpotrf(matrix - np.diag(1e-9 * diagonal))[1]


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
        lead = limited.A.diagonal()
        if not len(lead) or (guess is None and np.count_nonzero(limited.A) == len(lead) == abs(np.sign(lead).sum())):
            unit = 1 / np.sqrt(np.abs(lead))
            values, vectors = np.linalg.eigh(cost.A * unit * unit[:, None])
            basis = unit[:, None] * vectors
            return cls(basis, _beyond_error(values, cost, basis), np.sign(lead), True)
        v = _most_definite(cost, limited, guess)
        combination, unit = _balanced(cost, limited, v)
        # The two are diagonal together, but the one that weighs less in the combination is the one to be resolved.
        cost_share = np.abs(cost.A.diagonal()) @ unit**2 / len(unit)
        other = (cost.A if abs(v) == HUGE or cost_share < 0.5 else limited.A) * unit * unit[:, None]
        is_exact = is_clearly_definite(combination)
        if not is_exact:
            combination[np.diag_indices(len(unit))] += 1e-8
        vectors = sla.eigh(other, combination) if is_clearly_definite(combination) else sla.eigh(combination)
        basis = unit[:, None] * vectors[1]
        a, m = (_beyond_error(np.sum(basis * (f.A @ basis), axis=0), f, basis) for f in (cost, limited))
        return cls(basis, a, m, is_exact)


def _beyond_error(curvatures: Array, function: Expansion, basis: Array) -> Array:
    return np.where(np.abs(curvatures) > function.A_error.diagonal() @ basis**2, curvatures, 0.0)


def _balanced(cost: Expansion, limited: Expansion, v: float) -> tuple[Array, Array]:
    """The matrix of cost + v * limited in units where the terms of its diagonal have size 1; and those units."""
    weights = (0.0, np.sign(v)) if abs(v) == HUGE else (1.0, v)
    matrix = weights[0] * cost.A + weights[1] * limited.A
    size = weights[0] * np.abs(cost.A.diagonal()) + abs(weights[1]) * np.abs(limited.A.diagonal())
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
    low, high = -HUGE, HUGE
    while low < (v := halfway(low, high)) < high and max(least.values()) <= WELL_DEFINITE:
        least[v], curvature = _lowest(cost, limited, v)
        low, high = (v, high) if curvature > 0 else (low, v)
    best = max(least, key=least.__getitem__)
    enough = min(WELL_DEFINITE, least[best] / 2)
    near = guess or 0.0
    for _ in range(12 if enough > 0 else 0):  # as many as there are bits in an exponent
        v = halfway(near, best)
        near, best = (near, v) if _lowest(cost, limited, v)[0] > enough else (v, best)
    return best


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
        is_curved = curvature > 2 * EPS * (np.abs(self.a) + np.abs(v * self.m))
        return -(self.g + v * self.h) / np.where(is_curved, curvature, np.inf)

    def extreme(self, side: float) -> Array:
        """Where side * the limited function is least, if it has a least value."""
        return -self.h / np.where(side * self.m > 0, self.m, np.inf)

    def multiplier(self) -> float | None:
        """The multiplier that maximises the dual function, which is concave; None if that is nowhere finite."""
        a, m, h = self.a, self.m, self.h
        first = float(np.max(-a[m > 0] / m[m > 0], initial=-HUGE if self.low > -np.inf else 0.0))
        last = float(np.min(-a[m < 0] / m[m < 0], initial=HUGE if self.high < np.inf else 0.0))
        if first > last + 1e-12 * abs(last) or np.any(a[m == 0] < 0):
            return None
        linear = (a == 0) & (m == 0)
        if h[linear].any():  # the Lagrangian must be flat where it is linear
            return float(-(self.g[linear] @ h[linear]) / (h[linear] @ h[linear]))
        if first <= 0 <= last and self._excess(0.0) == 0 and not self._has_pole(0.0):
            return 0.0
        while first < (v := halfway(first, last)) < last:
            first, last = (v, last) if self._excess(v) > 0 else (first, v)
        v = min((first, last), key=lambda end: (self._has_pole(end), abs(end)))
        return 0.0 if abs(v) < 1 / HUGE else float(v)

    def _excess(self, v: float, y: Array | None = None) -> float:
        """How far y, by default the stationary point, is past the limit that v presses on: the dual's slope."""
        level = self.limited(self.stationary(v) if y is None else y)
        return level - (self.high if v > 0 else self.low if v < 0 else min(max(level, self.low), self.high))

    def _has_pole(self, v: float) -> bool:
        return bool(np.any((self.stationary(v) == 0) & (self.g + v * self.h != 0)))

    def inward(self, v: float) -> float:
        """A change of the multiplier that lifts its flattest curvature by as much as the terms of that are."""
        size = np.abs(self.a) + np.abs(v * self.m)
        clearance = np.where(self.m != 0, (self.a + v * self.m) / np.abs(self.m), np.inf)
        flattest = np.argmin(clearance)
        return float(size[flattest] / self.m[flattest]) if self.m[flattest] else 0.0

    def reach(self, y: Array, v: float) -> Array:
        """Move y onto the limit along the coordinate where that costs least. In the hard case it is free."""
        miss = self._excess(v, y)
        if miss == 0:
            return y
        slope = self.m * y + self.h
        curvature = np.maximum(self.a + v * self.m, 0) + EPS * (np.abs(self.a) + np.abs(v * self.m)) + 1 / HUGE
        with np.errstate(all="ignore"):
            moves = -miss / (slope + np.copysign(np.sqrt(slope**2 - self.m * miss), slope))
            best = np.argmin(np.where(np.isfinite(moves), curvature * moves**2, np.inf))
        return np.where(np.arange(len(y)) == best, y + moves[best], y)
