"""Splines as states: a function's value and derivatives at each input, carried on by Taylor's formula."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import factorial

from ...arrays import Array, largest
from ...certificates.duals import DualPoint
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import charges, is_rounding, least_sum, rounding


def taylor(gaps: Array, size: int) -> Array:
    """For each gap, the matrix that carries a polynomial's derivatives across it."""
    terms = np.vander(gaps, size, increasing=True) / factorial(np.arange(size))
    lag = np.arange(size) - np.arange(size)[:, None]
    return terms[:, np.maximum(lag, 0)] * (lag >= 0)


def reach(gaps: Array, size: int) -> Array:
    """For each gap, Q such that the least roughness that changes the state by e is e'Q⁻¹e."""
    below_top = np.arange(size)[::-1]
    power = below_top + below_top[:, None] + 1
    divisors = power * np.outer(factorial(below_top), factorial(below_top))
    return np.vander(gaps, 2 * size, increasing=True)[:, power] / divisors


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Minimise offset + Σ weights (f - y)² + price * the roughness of this order, at inputs these gaps apart."""

    gaps: Array
    y: Array
    weights: Array
    price: float
    order: int
    offset: float

    @property
    def has_loss(self) -> bool:
        return bool(self.weights.any())

    @property
    def is_determined(self) -> bool:
        """Whether the loss holds more values than a polynomial of no roughness can fit."""
        return int(np.count_nonzero(self.weights)) > self.order

    def plus(self, multiple: float, other: "Smoothing") -> "Smoothing":
        """Only one of the two may have a loss."""
        return replace(
            self,
            y=self.y if self.has_loss else other.y,
            weights=self.weights + multiple * other.weights,
            price=self.price + multiple * other.price,
            offset=self.offset + multiple * other.offset,
        )

    def roughness(self, costates: Array) -> Array:
        """On each gap."""
        return np.einsum("ij,ijk,ik->i", costates, reach(self.gaps, self.order), costates)

    def slopes(self, costates: Array) -> tuple[Array, Array]:
        """Half the slope that the multipliers give each state, and the size of its terms."""
        carry = taylor(self.gaps, self.order)
        slope = np.zeros((len(self.y), self.order))
        slope[1:] = costates
        slope[:-1] -= np.einsum("ikj,ik->ij", carry, costates)
        size = np.zeros_like(slope)
        size[1:] = np.abs(costates)
        size[:-1] += np.einsum("ikj,ik->ij", carry, np.abs(costates))
        return self.price * slope, self.price * size


@dataclass(frozen=True, eq=False)
class Costates(Proof):
    """The least value of the Lagrangian with these multipliers on the states' changes."""

    problem: Smoothing
    states: Array
    costates: Array

    recomputes = "the bound over all functions, from the multipliers of the spline's states"

    def bound(self) -> Bound:
        problem = self.problem
        costates = self.costates
        slope, size = problem.slopes(costates)
        # The slopes in the values add up to zero, so the values can be centred.
        centre = np.average(problem.y, weights=problem.weights)
        is_observed = problem.weights > 0
        y = (problem.y - centre)[is_observed]
        states = self.states - centre * (np.arange(problem.order) == 0)
        # Where the loss is curved, it takes up the slope. Any other slope should be zero.
        is_curved = np.zeros(slope.shape, bool)
        is_curved[:, 0] = is_observed
        pull = slope[is_curved]
        charged = 2 * charges(slope, size, states)[~is_curved]
        spent = problem.price * problem.roughness(costates)
        terms = np.concatenate([2 * pull * y, -(pull**2) / problem.weights[is_observed], -spent, charged])
        return Bound(problem.offset + max(least_sum(terms), 0.0))


@dataclass(frozen=True, eq=False)
class PricedLimit(Proof):
    """Where `limit` is at most zero, the cost is at least the least value of cost + multiplier * limit."""

    cost: Smoothing
    limit: Smoothing
    multiplier: float
    states: Array
    costates: Array

    recomputes = "the bound over all functions, from the multipliers of the limit and of the spline's states"

    def bound(self) -> Bound:
        if not 0 < self.multiplier < np.inf or self.cost.has_loss == self.limit.has_loss:
            return Bound()
        lagrangian = self.cost.plus(self.multiplier, self.limit)
        least = Costates(lagrangian, self.states, self.costates).bound().value
        return Bound(least - rounding(self.multiplier * abs(self.limit.offset)))


@dataclass(frozen=True, eq=False)
class Knots:
    """Places where the top derivative may jump: each in a gap between two inputs, some distance before its end."""

    gap: Array
    distance: Array

    def __len__(self) -> int:
        return len(self.gap)

    def __getitem__(self, which: Array) -> "Knots":
        return Knots(self.gap[which], self.distance[which])

    def joined(self, others: "Knots") -> "Knots":
        return Knots(np.append(self.gap, others.gap), np.append(self.distance, others.distance))


@dataclass(frozen=True, eq=False)
class KnotPrices:
    """Where a conic dual says what a jump of the top derivative would gain, anywhere, and what it costs."""

    gaps: Array
    state_rows: Array
    price_row: int

    def peaks(self, z: Array) -> tuple[Knots, Array]:
        """Every local extreme of the gain, which is a polynomial on each gap; and the gain there."""
        from scipy.interpolate import PPoly  # slow to import

        size = self.state_rows.shape[1]
        ends = np.append(0, np.cumsum(self.gaps))
        gain = PPoly((z[self.state_rows] / factorial(np.arange(size)[::-1])).T, ends)
        roots = gain.derivative().roots(discontinuity=False, extrapolate=False) if size > 2 else np.zeros(0)
        roots = roots[np.isfinite(roots)]
        gap = np.clip(np.searchsorted(ends, roots, "right") - 1, 0, len(self.gaps) - 1)
        turning_points = Knots(gap, roots - ends[gap])
        every_gap = np.arange(len(self.gaps))
        both_ends = Knots(np.tile(every_gap, 2), np.append(np.zeros(len(self.gaps)), self.gaps))
        peaks = turning_points.joined(both_ends)
        return peaks, np.abs(np.polyval(gain.c[:, peaks.gap], peaks.distance))


@dataclass(frozen=True, eq=False)
class AllKnots(Proof):
    """A dual point for some knots. Any other gains at most its excess over the price, on each unit of variation."""

    inner: DualPoint
    prices: tuple[KnotPrices, ...]
    floor: float  # of the objective
    ceiling: float
    variations: Array  # the most that each function has, at any point that costs no more than the ceiling

    recomputes = "the bound over all knots, from a conic dual and its largest gain between the inputs"
    trusts = (*DualPoint.trusts, "ranges from interval arithmetic")

    def bound(self) -> Bound:
        value = self.inner.bound().value
        if not np.isfinite(value):
            return Bound(self.floor)
        z = self.inner.conic.cones.member(self.inner.z, dual=True)
        for prices, variation in zip(self.prices, self.variations):
            price = z[prices.price_row]
            _, gains = prices.peaks(z)
            gain = largest(gains)
            if gain > price and not is_rounding(gain - price, gain + price):
                value -= (gain - price) * variation
        return Bound(float(max(min(value, self.ceiling), self.floor)))
