"""Exact segmentation along a line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import TINY, Array, largest
from ...certificates.rounding import rounding
from ...programs.contract import Context, Finding, Program
from .proof import Levels, LevelTable, SegmentTable, Series


@dataclass(eq=False)
class Segmentation(Program):
    """The point is each point's level. `is_sorted` promises rising y, positive weights and no prices."""

    series: Series
    is_sorted: bool = False

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import pruned_sweep, sorted_sweep

        series = self.series
        y, w = series.y, series.weights
        if self.is_sorted:
            # Its running sums cancel where clusters are far apart, at each depth of each sweep. The gap then shows it.
            centred = y - np.average(y, weights=w)
            error = rounding(float(w.sum()) * largest(centred) ** 2) * len(y).bit_length() * (1 + (series.most or 0))
            yield from self._layered(lambda entry: sorted_sweep(centred, w, entry), error, context)
        if series.most is None:
            best, start = pruned_sweep(y, w, series.prices, True)
            yield Finding(self._levels(lambda _: start), SegmentTable(series, best[None]))
        else:
            yield from self._layered(lambda entry: pruned_sweep(y, w, entry, False), 0.0, context)

    def _layered(
        self, sweep: Callable[[Array], tuple[Array, Array]], error: float, context: Context
    ) -> Iterator[Finding]:
        series = self.series
        rows = [np.append(0, np.full(len(series.y), np.inf))]
        starts: list[Array] = []
        for _ in range((series.most or 0) + 1):
            if context.remaining <= 0:
                return
            best, start = sweep(rows[-1][:-1] + series.prices)
            rows, starts = [*rows, best], [*starts, start]
        yield Finding(self._levels(lambda piece: starts[-1 - piece]), SegmentTable(series, np.array(rows[1:]), error))

    def _levels(self, starts: Callable[[int], Array]) -> Array:
        """Follow the starts back from the end, and give each segment its mean."""
        y, w, cuts = self.series.y, self.series.weights, [len(self.series.y)]
        while cuts[-1] > 0:
            cuts.append(int(starts(len(cuts) - 1)[cuts[-1]]))
        first, lengths = np.array(cuts[:0:-1]), np.diff(cuts[::-1])
        mass = np.maximum(np.add.reduceat(w, first), TINY)
        levels = np.zeros(len(y))
        for _ in range(2):  # the second pass corrects the rounding of the first
            levels += (np.add.reduceat(w * (y - levels), first) / mass).repeat(lengths)
        return levels


@dataclass(eq=False)
class LevelChoice(Program):
    """The point is the position of each point's level."""

    levels: Levels

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import viterbi

        levels = self.levels
        table, path = viterbi(levels.extra_costs, levels.prices, (levels.most or 0) + 1, int(levels.most is not None))
        yield Finding(path, LevelTable(levels, table))
