"""Piecewise constant fits along a line, and the tables of the dynamic programs that find them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array
from .proof import Bound, Proof

# Checking every segment is quadratic, so a table is checked against about this many.
MOST_SEGMENTS = 500_000


@dataclass(frozen=True, eq=False)
class Series:
    """Minimise Σ weights (level - y)², plus prices[i] for a jump into point i, with at most `most` jumps if given."""

    y: Array
    weights: Array
    prices: Array  # the first is 0
    most: int | None


@dataclass(frozen=True, eq=False)
class SegmentTable(Proof):
    """table[k, j] is the least cost of the first j points, in at most k + 1 pieces; one row if there is no limit.

    It is a bound if no entry exceeds an earlier one, plus the jump, plus the segment between them.
    """

    series: Series
    table: Array
    rounding: float = 0.0

    @property
    def _lengths(self) -> range:
        return range(1, min(len(self.series.y), max(1, MOST_SEGMENTS // self.table.size)) + 1)

    @property
    def recomputes(self) -> str:  # type: ignore[override]
        extent = f"segments of up to {len(self._lengths):,} points" if self.trusts else "every segment"
        return f"the bound, from a dynamic program's table, checked against {extent}"

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        is_complete = len(self._lengths) == len(self.series.y)
        return () if is_complete else ("the dynamic program's pruning, for longer segments",)

    def bound(self) -> Bound:
        series, table, n = self.series, self.table, len(self.series.y)
        y, w = series.y, series.weights
        earlier = table if series.most is None else np.vstack([np.append(0, np.full(n, np.inf)), table[:-1]])
        entry, slack = earlier[:, :-1] + series.prices, 1e-9 * np.abs(table) + 2 * self.rounding
        mass, mean, error = w, y, np.zeros(n)
        for length in self._lengths:
            if length > 1:  # each segment takes in its next point
                added, step = w[length - 1 :], y[length - 1 :] - mean[:-1]
                share = added / np.maximum(mass := mass[:-1] + added, np.finfo(float).tiny)
                mean, error = mean[:-1] + share * step, error[:-1] + (mass - added) * share * step**2
            if not np.all(table[:, length:] <= entry[:, : n - length + 1] + error * (1 + 1e-6) + slack[:, length:]):
                return Bound()
        resolution = (16 * EPS) ** 2 * float(w @ y**2)
        return Bound(float(table[-1, -1] - abs(self.rounding)), resolution) if not table[:, 0].any() else Bound()


@dataclass(frozen=True, eq=False)
class Levels:
    """Minimise Σ costs[i, level of i], plus prices[i] for a jump into point i, with at most `most` jumps if given."""

    costs: Array
    prices: Array
    most: int | None


@dataclass(frozen=True, eq=False)
class LevelTable(Proof):
    """table[i, k, l] is the least cost up to point i at level l, with at most k jumps; one k if there is no limit."""

    levels: Levels
    table: Array

    recomputes = "the bound, from a dynamic program's table, every entry of which was checked"

    def bound(self) -> Bound:
        costs, table = self.levels.costs, self.table
        jumped = table[:-1].min(axis=2, keepdims=True) + self.levels.prices[1:, None, None]
        if self.levels.most is not None:
            jumped = np.concatenate([np.full_like(jumped[:, :1], np.inf), jumped[:, :-1]], axis=1)
        reachable = np.concatenate([np.zeros_like(table[:1]), np.minimum(table[:-1], jumped)]) + costs[:, None]
        size = np.abs(costs.min(axis=1))
        return (
            Bound(float(table[-1].min()), 64 * EPS * float(size[size < np.inf].sum()))
            if np.all(table <= reachable)
            else Bound()
        )
