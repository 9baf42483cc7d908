"""Splines as states: a function's value and derivatives at each input, carried on by Taylor's formula."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import factorial

from ..arrays import EPS, Array, largest
from .conic import REACH, DualPoint
from .proof import Bound, Proof


def taylor(gaps: Array, size: int) -> Array:
    """For each gap, the matrix that carries a polynomial's derivatives across it."""
    lag = np.arange(size) - np.arange(size)[:, None]
    return (np.vander(gaps, size, increasing=True) / factorial(np.arange(size)))[:, np.maximum(lag, 0)] * (lag >= 0)


def reach(gaps: Array, size: int) -> Array:
    """For each gap, Q such that the least roughness that changes the state by e is e'Q⁻¹e."""
    left = np.arange(size)[::-1]
    power = left + left[:, None] + 1
    return np.vander(gaps, 2 * size, increasing=True)[:, power] / (power * np.outer(factorial(left), factorial(left)))


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Minimise offset + Σ weights (f - y)² + price * the roughness of this order, at inputs these gaps apart."""

    gaps: Array
    y: Array
    weights: Array
    price: float
    order: int
    offset: float


@dataclass(frozen=True, eq=False)
class Costates(Proof):
    """The Lagrangian with these multipliers on the states' changes, less what its slope can gain."""

    problem: Smoothing
    states: Array
    costates: Array

    recomputes = "the bound over all functions, from the multipliers of the spline's states"
    trusts = DualPoint.trusts[1:]

    def bound(self) -> Bound:
        problem, s, mu = self.problem, self.states, self.costates
        carry, w, miss = taylor(problem.gaps, problem.order), problem.weights, s[:, 0] - problem.y
        change = s[1:] - np.einsum("ijk,ik->ij", carry, s[:-1])
        spent = np.einsum("ijk,ik->ij", reach(problem.gaps, problem.order), mu)
        lagrangian = w @ miss**2 + problem.price * np.sum(mu * (2 * change - spent))
        slope = np.zeros_like(s)
        slope[:, 0] = w * miss
        slope[1:] += problem.price * mu
        slope[:-1] -= problem.price * np.einsum("ikj,ik->ij", carry, mu)
        exact = np.sum(slope[w > 0, 0] ** 2 / w[w > 0])  # where the loss is curved, the gain is known
        slope[w > 0, 0] = 0
        typical = np.abs(s).max(axis=0) + np.ptp(problem.y) / (problem.gaps.sum() or 1) ** np.arange(problem.order)
        charge, resolution = exact + 2 * REACH * np.sum(np.abs(slope) * typical), 1e3 * EPS**2 * float(w @ problem.y**2)
        if not charge <= 1e-5 * abs(lagrangian) + resolution:
            return Bound(problem.offset, resolution)
        return Bound(float(problem.offset + lagrangian - charge), resolution)


@dataclass(frozen=True, eq=False)
class KnotPrices:
    """Where a conic dual says what a jump of the top derivative would gain, anywhere, and what it costs."""

    gaps: Array
    state_rows: Array
    price_row: int
    measure_column: int

    def peaks(self, z: Array) -> tuple[Array, Array, Array]:
        """(gap, distance before its end, gain) at every local extreme of the gain."""
        from scipy.interpolate import PPoly  # slow to import

        size, ends = self.state_rows.shape[1], np.append(0, np.cumsum(self.gaps))
        gain = PPoly((z[self.state_rows] / factorial(np.arange(size)[::-1])).T, ends)
        roots = gain.derivative().roots(discontinuity=False, extrapolate=False) if size > 2 else np.zeros(0)
        roots = roots[np.isfinite(roots)]
        inner = np.clip(np.searchsorted(ends, roots, "right") - 1, 0, len(self.gaps) - 1)
        gap = np.concatenate([inner, *[np.arange(len(self.gaps))] * 2])
        distance = np.concatenate([roots - ends[inner], 0 * self.gaps, self.gaps])
        return gap, distance, np.abs(np.polyval(gain.c[:, gap], distance))


@dataclass(frozen=True, eq=False)
class AllKnots(Proof):
    """A dual point for some knots. Any other gains at most its excess over the price, on each unit of variation."""

    inner: DualPoint
    knots: tuple[KnotPrices, ...]
    floor: float  # of the objective

    recomputes = "the bound over all knots, from a conic dual and its largest gain between the inputs"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        bound, (x, z) = self.inner.bound(), (self.inner.x, self.inner.conic.cones.member(self.inner.z, dual=True))
        value = bound.value
        for knots in self.knots if np.isfinite(value) else ():
            price, gain = z[knots.price_row], largest(knots.peaks(z)[2])
            # At an optimum, price * variation is at most what the objective has above its floor.
            budget = max(
                REACH * price * abs(x[knots.measure_column]), bound.value - self.floor if np.isfinite(self.floor) else 0
            )
            value -= (gain / price - 1) * budget if gain > price else 0
        return replace(bound, value=float(max(value, self.floor)), asymptotic=False)
