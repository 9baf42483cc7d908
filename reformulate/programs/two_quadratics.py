"""One quadratic minimised under limits on another: the secular equation, or the dual semidefinite program."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, largest
from ..certificates.quadratic import Escape, Multiplier, OutOfRange, QuadraticPair, Quadric
from ..errors import NoReformulation
from .base import Context, Finding, Program

LARGEST_SDP = 400
# In normalised units, a multiplier this large stands for infinity.
HUGE = 1e14


@dataclass(eq=False)
class TwoQuadratics(Program):
    pair: QuadraticPair

    @cached_property
    def _normalised(self) -> tuple[QuadraticPair, Array, float]:
        """The pair with variables and both functions of size 1; the variables' units; the multiplier's."""
        pair = self.pair
        cost, limited = pair.cost, pair.limited
        lead, other = np.abs(limited.A.diagonal()), np.abs(cost.A.diagonal())
        if not lead.all():
            lead = lead / (largest(lead) or 1) + other / (largest(other) or 1)
        unit = 1 / np.sqrt(np.where(lead > 0, lead, largest(lead) or 1))
        room = max((abs(end - limited.c) for end in (pair.low, pair.high) if np.isfinite(end)), default=0.0)
        unit *= np.sqrt(room / (largest(limited.A.diagonal() * unit**2) or np.inf)) or 1.0
        A0, A1 = (A * unit * unit[:, None] for A in (cost.A, limited.A))
        s0, s1 = (max(largest(A), largest(b * unit)) or 1.0 for A, b in ((A0, cost.b), (A1, limited.b)))
        scaled = Quadric(A0 / s0, cost.b * unit / s0, 0.0), Quadric(A1 / s1, limited.b * unit / s1, 0.0)
        return QuadraticPair(*scaled, (pair.low - limited.c) / s1, (pair.high - limited.c) / s1), unit, s0 / s1

    def write(self) -> cp.Problem:
        pair = self._normalised[0]
        if len(pair.cost.b) > LARGEST_SDP:
            raise NoReformulation(f"The semidefinite dual is not built past {LARGEST_SDP} variables; name no solver.")
        multiplier, floor = cp.Variable(name="multiplier"), cp.Variable(name="floor")
        cost, limited = (np.block([[f.A, f.b[:, None]], [f.b, 0]]) for f in (pair.cost, pair.limited))
        corner = np.diag(np.append(np.zeros(len(pair.cost.b)), 1))
        limits = [cost + multiplier * limited - floor * corner >> 0]
        limits += [side * multiplier <= 0 for side, end in ((1, pair.high), (-1, pair.low)) if np.isinf(end)]
        prices = [multiplier * end for end in (pair.low, pair.high) if np.isfinite(end)]
        return cp.Problem(cp.Maximize(floor - cp.max(cp.hstack(prices or [0]))), limits)

    def recover(self, context: Context) -> Iterator[Finding]:
        """A solver's multiplier is too rough to certify, so it only starts the search."""
        multiplier = self.convex.var_dict["multiplier"].value
        return self._solve(0.0 if multiplier is None else float(multiplier))

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._solve(0.0)

    def _solve(self, guess: float) -> Iterator[Finding]:
        pair, unit, price = self._normalised
        basis, a, m = _diagonalise(pair.cost.A, pair.limited.A, guess)
        separable = _Separable(a, basis.T @ pair.cost.b, m, basis.T @ pair.limited.b, pair.low, pair.high)
        basis = unit[:, None] * basis
        v = separable.multiplier(guess)
        if v is not None:
            stationary, y = separable.stationary(v), separable.minimiser(v)
            x = basis @ (stationary if y is None else y)
            yield Finding(None if y is None else x, Multiplier(self.pair, v * price, x))
        for side in (1.0, -1.0):
            yield Finding(proof=OutOfRange(self.pair, side, basis @ separable.stationary(side * HUGE)))
        yield from self._escapes(basis @ np.nan_to_num(separable.reach(np.zeros(len(a)), np.ones(len(a)), 0.0)), basis)

    def _escapes(self, start: Array, basis: Array) -> Iterator[Finding]:
        """Look for an unbounded ray among the principal directions, and between the extreme ones."""
        yield Finding(start)
        curvatures = np.array([np.sum(basis * (f.A @ basis), axis=0) for f in (self.pair.cost, self.pair.limited)])
        rankings = np.argsort(np.vstack([curvatures, np.abs(curvatures).sum(axis=0)]))
        chosen = basis[:, np.union1d(rankings[:, :2], rankings[:, -1])]
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        for i, j in zip(*np.triu_indices(chosen.shape[1])):
            for mix in np.round([np.cos(angles), np.sin(angles)], 12).T:
                proof = Escape(self.pair, start, chosen[:, [i, j]] @ mix)
                if proof.bound().unreached:
                    yield Finding(proof=proof, path=tuple(start + steps * proof.direction for steps in (1e4, 1e5, 1e6)))
                    return


def _diagonalise(A0: Array, A1: Array, guess: float) -> tuple[Array, Array, Array]:
    """A basis in which both matrices are diagonal, and the two diagonals.

    Where no combination of them is definite there may be none; the basis of the most nearly
    definite one then serves to find points, and the checker rejects what does not hold.
    """
    n, lead = len(A0), A1.diagonal()
    if lead.all() and np.ptp(lead) <= 8 * EPS * abs(lead[0]) and np.count_nonzero(A1) == n:
        a, basis = np.linalg.eigh(A0)
        return basis, a, lead.copy()
    weights, common = np.linalg.eigh(sum(A @ A / (largest(A) or 1) ** 2 for A in (A0, A1)))
    null = weights < 1e-12  # directions in which both vanish; squaring cost half the digits, so look again
    for A in (A0, A1):
        null[null] = np.abs(A @ common[:, null]).max(axis=0) <= 8 * n * EPS * largest(A)
    live = common[:, ~null] if null.any() else np.eye(n)
    B0, B1 = (live.T @ A @ live / (largest(A) or 1) for A in (A0, A1))
    angle = _most_definite(B0, B1, guess)
    M = _combination(B0, B1, angle)
    try:
        vectors = sla.eigh(B0 if abs(angle) > np.pi / 4 else B1, M)[1]
    except np.linalg.LinAlgError:
        vectors = np.linalg.eigh(M)[1]
    basis = np.hstack([live @ (vectors / np.linalg.norm(vectors, axis=0)), common[:, null]])
    a, m = (np.sum(basis * (A @ basis), axis=0) for A in (A0, A1))
    a, m = (np.where(np.abs(d) > 8 * n * EPS * largest(A), d, 0) for d, A in ((a, A0), (m, A1)))
    return basis, a, m


def _combination(B0: Array, B1: Array, angle: float) -> Array:
    return np.round(np.cos(angle), 15) * B0 + np.sin(angle) * B1


def _most_definite(B0: Array, B1: Array, guess: float) -> float:
    """The angle of a combination with a clearly positive least eigenvalue, or as near to that as there is."""
    low, high, best, least = -np.pi / 2, np.pi / 2, 0.0, -np.inf
    for attempt in range(60 if len(B0) else 0):
        angle = (high, low, np.arctan(guess))[attempt] if attempt < 3 else (low + high) / 2
        (value,), vector = sla.eigh(_combination(B0, B1, angle), subset_by_index=[0, 0])
        if value > least:
            best, least = angle, value
        if least > 1e-3 or (least > 0 and attempt > 12):
            break
        if attempt >= 2:  # the least eigenvalue of B0 + v B1 is concave in v, with this slope
            low, high = (angle, high) if (vector.T @ B1 @ vector).item() > 0 else (low, angle)
    return best


@dataclass(frozen=True, eq=False)
class _Separable:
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

    def multiplier(self, guess: float) -> float | None:
        """The multiplier that maximises the dual function, which is concave; None if that is nowhere finite."""
        a, m, h = self.a, self.m, self.h
        first = float(np.max(-a[m > 0] / m[m > 0], initial=-HUGE if self.low > -np.inf else 0.0))
        last = float(np.min(-a[m < 0] / m[m < 0], initial=HUGE if self.high < np.inf else 0.0))
        if first > last + 1e-12 * abs(last) or np.any(a[m == 0] < 0):
            return None
        linear = (a == 0) & (m == 0)
        if largest(h[linear]) > 1e-13 * largest(h):  # the Lagrangian must be flat where it is linear
            return float(-(self.g[linear] @ h[linear]) / (h[linear] @ h[linear]))
        guesses = [0.0, guess]
        if first <= 0 <= last and self._excess(0.0) == 0 and not self._has_pole(0.0):
            return 0.0
        for _ in range(400):
            is_wide = last - first > 4  # then halve the exponent first
            middle = np.sinh((np.arcsinh(first) + np.arcsinh(last)) / 2) if is_wide else (first + last) / 2
            v = next((start for start in guesses if first < start < last), float(middle))
            if not first < v < last:
                break
            first, last = (v, last) if self._excess(v) > 0 else (first, v)
        v = min((first, last), key=lambda end: (self._has_pole(end), abs(end)))
        return 0.0 if abs(v) < 1e-100 else float(v)

    def _excess(self, v: float, y: Array | None = None) -> float:
        """How far y, by default the stationary point, is past the limit that v presses on: the dual's slope."""
        level = self.limited(self.stationary(v) if y is None else y)
        return level - (self.high if v > 0 else self.low if v < 0 else min(max(level, self.low), self.high))

    def _has_pole(self, v: float) -> bool:
        return bool(np.any((self.stationary(v) == 0) & (self.g + v * self.h != 0)))

    def minimiser(self, v: float) -> Array | None:
        y = self.reach(self.stationary(v), np.maximum(self.a + v * self.m, 0), v)
        return y if np.isfinite(y).all() else None

    def reach(self, y: Array, curvature: Array, v: float) -> Array:
        """Move y onto the limit along the coordinate where that costs least. In the hard case it is free."""
        miss = self._excess(v, y)
        if miss == 0:
            return y
        slope = self.m * y + self.h
        with np.errstate(all="ignore"):
            moves = -miss / (slope + np.copysign(np.sqrt(slope**2 - self.m * miss), slope))
            losses = np.where(np.isfinite(moves), (curvature + EPS * largest(curvature) + 1e-300) * moves**2, np.inf)
        best = np.argmin(losses)
        return np.where(np.arange(len(y)) == best, y + moves[best], y)
