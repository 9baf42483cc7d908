"""Exact segmentation along a line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array
from ..certificates.segments import Levels, LevelTable, SegmentTable, Series
from .base import Context, Finding, Program


@dataclass(eq=False)
class Segmentation(Program):
    """The point is each point's level. `is_sorted` promises rising y, positive weights and no prices."""

    series: Series
    is_sorted: bool = False

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import pruned_sweep, sorted_sweep

        series, w = self.series, self.series.weights
        centre = float(w @ series.y / w.sum()) if w.any() else 0.0
        y = np.where(w > 0, series.y - centre, 0)
        if self.is_sorted:  # its running sums cancel where clusters are far apart, and then the gap shows it
            rounding = 4 * EPS * float(w @ y**2) * (1 + (series.most or 0))
            yield from self._layered(lambda entry: sorted_sweep(y, w, entry), rounding, context)
        if series.most is None:
            best, start = pruned_sweep(y, w, series.prices, True)
            yield Finding(self._levels(lambda _: start), SegmentTable(series, best[None]))
        else:
            yield from self._layered(lambda entry: pruned_sweep(y, w, entry, False), 0.0, context)

    def _layered(
        self, sweep: Callable[[Array], tuple[Array, Array]], rounding: float, context: Context
    ) -> Iterator[Finding]:
        series = self.series
        rows = [np.append(0, np.full(len(series.y), np.inf))]
        starts: list[Array] = []
        for _ in range((series.most or 0) + 1):
            if context.remaining <= 0:
                return
            best, start = sweep(rows[-1][:-1] + series.prices)
            rows, starts = [*rows, best], [*starts, start]
        yield Finding(
            self._levels(lambda piece: starts[-1 - piece]), SegmentTable(series, np.array(rows[1:]), rounding)
        )

    def _levels(self, starts: Callable[[int], Array]) -> Array:
        """Follow the starts back from the end, and give each segment its mean, taken about its own top."""
        y, w, cuts = self.series.y, self.series.weights, [len(self.series.y)]
        while cuts[-1] > 0:
            cuts.append(int(starts(len(cuts) - 1)[cuts[-1]]))
        first, lengths = np.array(cuts[:0:-1]), np.diff(cuts[::-1])
        base = np.maximum.reduceat(np.where(w > 0, y, -np.inf), first)
        base, mass = np.where(np.isfinite(base), base, 0), np.add.reduceat(w, first)
        return (base + np.add.reduceat(w * (y - base.repeat(lengths)), first) / np.where(mass > 0, mass, 1)).repeat(
            lengths
        )


@dataclass(eq=False)
class LevelChoice(Program):
    """The point is the position of each point's level."""

    levels: Levels

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import viterbi

        levels = self.levels
        table, path = viterbi(levels.costs, levels.prices, (levels.most or 0) + 1, int(levels.most is not None))
        yield Finding(path, LevelTable(levels, table))
