"""Witnesses for segmentations and clusterings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
import scipy.linalg as sla

from ...arrays import TINY, Array
from ...certificates.definite import accumulated, least_tail, spectral_error
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import least_sum, rounding

# Checking every segment is quadratic, so a table is checked against about this many.
MOST_SEGMENTS = 500_000


@dataclass(frozen=True, eq=False)
class Series:
    """Minimise Σ weights (level - y)², plus prices[i] for a jump into point i, with at most `most` jumps if given."""

    y: Array
    weights: Array
    prices: Array  # the first is 0
    most: int | None

    @property
    def layers(self) -> int:
        """The rows of its table: one for each number of jumps, or just one where there is no limit."""
        return 1 if self.most is None else self.most + 1

    def segment_costs(self, longest: int) -> Iterator[Array]:
        """For each length in turn, the least cost of the segment from every start.

        A mean is kept as a drift from one of the segment's own points, so that no offset rounds it.
        """
        mass = self.weights
        base = self.y
        drift = np.zeros(len(base))
        cost = np.zeros(len(base))
        yield cost
        for length in range(1, longest):
            # Each segment takes in the next point. The last has none to take.
            y = self.y[length:]
            weight = self.weights[length:]
            mass, base, drift, cost = (each[:-1] for each in (mass, base, drift, cost))
            step = (y - base) - drift
            total = np.maximum(mass + weight, TINY)
            cost = cost + mass * (weight / total) * step * step
            outweighs = weight > mass
            base = np.where(outweighs, y, base)
            drift = np.where(outweighs, -mass / total * step, drift + weight / total * step)
            mass = mass + weight
            yield cost


@dataclass(frozen=True, eq=False)
class SegmentTable(Proof):
    """table[k, j] is the least cost of the first j points, in at most k + 1 pieces; one row if there is no limit.

    No entry should exceed an earlier one, plus the jump, plus the segment between them. A fit ends a segment at each
    point at most once, so the bound pays for the largest excess at each. It also pays the sweep's own `error`.
    """

    series: Series
    table: Array
    error: float = 0.0

    @property
    def _longest(self) -> int:
        return min(len(self.series.y), max(1, MOST_SEGMENTS // self.table.size))

    @property
    def recomputes(self) -> str:
        extent = f"only the segments of length up to {self._longest:,}" if self.trusts else "every segment"
        return f"the bound, from a dynamic program's table, checked against {extent}"

    @property
    def trusts(self) -> tuple[str, ...]:
        is_complete = self._longest == len(self.series.y)
        return () if is_complete else ("the dynamic program's pruning, for longer segments",)

    def bound(self) -> Bound:
        least = float(self.table[-1, -1])
        table = np.minimum(self.table, least)  # no best fit passes through a higher entry
        if table[:, 0].any():
            return Bound()
        charge = self._excesses(table).sum() + len(self.series.y) * rounding(least) + abs(self.error)
        return Bound(float(np.maximum(least - charge, 0)))

    def _excesses(self, table: Array) -> Array:
        """At each point, the most by which an entry exceeds what some segment that ends there would give it."""
        series = self.series
        n = len(series.y)
        earlier = table
        if series.most is not None:
            with_no_piece = np.append(0, np.full(n, np.inf))
            earlier = np.vstack([with_no_piece, table[:-1]])
        opening = earlier[:, :-1] + series.prices
        excess = np.zeros(n + 1)
        for length, costs in enumerate(series.segment_costs(self._longest), 1):
            over = table[:, length:] - (opening[:, : len(costs)] + costs)
            excess[length:] = np.maximum(excess[length:], over.max(axis=0))
        return excess


@dataclass(frozen=True, eq=False)
class Levels:
    """Minimise Σ costs[i, level of i], plus prices[i] for a jump into point i, with at most `most` jumps if given."""

    costs: Array
    prices: Array
    most: int | None

    @property
    def floors(self) -> Array:
        """Each point's least cost, or 0 if it can take no level."""
        return np.nan_to_num(self.costs.min(axis=1), posinf=0)

    @property
    def extra_costs(self) -> Array:
        """The costs above the floors. None is negative, so their sums do not cancel."""
        return self.costs - self.floors[:, None]


@dataclass(frozen=True, eq=False)
class LevelTable(Proof):
    """table[i, k, l] is the least extra cost up to point i at level l, in at most k jumps; one k without a limit."""

    levels: Levels
    table: Array

    recomputes = "the bound, from a dynamic program's table, every entry of which was checked"

    def bound(self) -> Bound:
        table = self.table
        jumped = table[:-1].min(axis=2, keepdims=True) + self.levels.prices[1:, None, None]
        if self.levels.most is not None:  # a jump comes from the layer below
            jumped = np.concatenate([np.full_like(jumped[:, :1], np.inf), jumped[:, :-1]], axis=1)
        reachable = np.concatenate([np.zeros_like(table[:1]), np.minimum(table[:-1], jumped)])
        reachable += self.levels.extra_costs[:, None]
        if not np.all(table <= reachable):
            return Bound()
        extra = float(table[-1].min())
        least = least_sum(np.append(self.levels.floors, extra))
        return Bound(least if least in (0, np.inf) else least - len(table) * rounding(extra))


@dataclass(frozen=True, eq=False)
class Scatter(Proof):
    """The k centres span k - 1 directions, so the points' scatter in all the others remains."""

    points: Array
    weights: Array
    k: int

    recomputes = "the bound, from the singular values of the centred points"

    def bound(self) -> Bound:
        near = self.points - np.median(self.points, axis=0)  # a common offset would spoil the mean
        roots = np.sqrt(self.weights)[:, None]
        centred = roots * (near - np.average(near, axis=0, weights=self.weights))
        error = accumulated(2 * float(np.linalg.norm(roots * near)), len(near))
        return Bound(least_tail(centred, self.k - 1, error))


def halved_distances(points: Array, weights: Array) -> Array:
    """The matrix D with which a clustering's projection Z costs trace(D Z)."""
    roots = np.sqrt(weights)
    return scipy.spatial.distance.cdist(points, points, "sqeuclidean") * np.outer(roots, roots) / 2


@dataclass(frozen=True, eq=False)
class ClusterDual(Proof):
    """Peng and Wei's bound on k-means: with s = sqrt(weights), a's + the k least eigenvalues of L - sym(a s').

    L is any matrix whose entries are at most those of the halved, weighted squared distances. So the distances of a
    far point, whose rounding would swamp the others, need not be in it.
    """

    points: Array
    weights: Array
    k: int
    a: Array
    L: Array

    recomputes = "the bound, from the eigenvalues of the points' shifted distances"

    def bound(self) -> Bound:
        roots = np.sqrt(self.weights)
        distances = halved_distances(self.points, self.weights)
        L = np.minimum(self.L, distances - accumulated(distances, self.points.shape[1] + 4))
        shift = np.outer(self.a, roots)
        M = L - shift
        if not np.isfinite(M).all():
            return Bound()
        least = sla.eigvalsh((M + M.T) / 2, subset_by_index=[0, self.k - 1]).sum()
        error = self.k * spectral_error(np.abs(L) + np.abs(shift)) + accumulated(np.abs(self.a) @ roots, len(roots))
        return Bound(float(self.a @ roots + least - error))
