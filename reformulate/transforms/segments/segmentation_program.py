"""Exact segmentation along a line."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np

from ...arrays import TINY, Array, largest
from ...certificates.rounding import rounding
from ...programs.contract import Context, Finding, Program
from .proof import Levels, LevelTable, SegmentTable, Series

# From what it costs to open a segment at each point, to the least cost of each prefix and where its last segment
# starts. None if the time ran out.
Sweep = Callable[[Array], tuple[Array, Array] | None]


@dataclass(eq=False)
class Segmentation(Program):
    """The point is each point's level. `is_sorted` promises rising y, positive weights and no prices."""

    series: Series
    is_sorted: bool = False

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import pruned_sweep

        series = self.series
        if self.is_sorted:
            yield from self._by_running_sums(context)
        sweep = partial(pruned_sweep, series.y, series.weights, deadline=context.deadline)
        if series.most is not None:
            yield from self._piece_by_piece(partial(sweep, is_recursive=False), 0.0, context)
        elif found := sweep(series.prices, is_recursive=True):
            best, start = found
            yield Finding(self._levels(repeat(start)), SegmentTable(series, best[None]))

    def _by_running_sums(self, context: Context) -> Iterator[Finding]:
        """The sums cancel where clusters are far apart, at each depth of each sweep. The gap then shows it."""
        from .line_kernels import sorted_sweep

        series = self.series
        centred = series.y - np.average(series.y, weights=series.weights)
        size = float(series.weights.sum()) * largest(centred) ** 2
        error = rounding(size) * len(centred).bit_length() * series.layers
        return self._piece_by_piece(partial(sorted_sweep, centred, series.weights), error, context)

    def _piece_by_piece(self, sweep: Sweep, error: float, context: Context) -> Iterator[Finding]:
        """Each sweep allows one more piece than the last."""
        series = self.series
        best = np.append(0, np.full(len(series.y), np.inf))
        table = []
        starts = []
        for _ in range(series.layers):
            found = sweep(best[:-1] + series.prices) if context.remaining > 0 else None
            if found is None:
                return
            best, start = found
            table.append(best)
            starts.append(start)
        yield Finding(self._levels(reversed(starts)), SegmentTable(series, np.array(table), error))

    def _levels(self, starts: Iterable[Array]) -> Array:
        """Follow the starts back from the end, with a table of them for each segment. Each segment gets its mean."""
        y = self.series.y
        weights = self.series.weights
        cuts = [len(y)]
        for start in starts:
            cuts.append(int(start[cuts[-1]]))
            if cuts[-1] == 0:
                break
        cuts.reverse()
        firsts = np.array(cuts[:-1])
        lengths = np.diff(cuts)
        mass = np.maximum(np.add.reduceat(weights, firsts), TINY)
        levels = np.zeros(len(y))
        for _ in range(2):  # the second pass corrects the rounding of the first
            levels += (np.add.reduceat(weights * (y - levels), firsts) / mass).repeat(lengths)
        return levels


@dataclass(eq=False)
class LevelChoice(Program):
    """The point is the position of each point's level."""

    levels: Levels

    def direct(self, context: Context) -> Iterator[Finding]:
        from .line_kernels import viterbi

        levels = self.levels
        layers = 1 if levels.most is None else levels.most + 1
        layers_per_jump = 0 if levels.most is None else 1
        table, path = viterbi(levels.extra_costs, levels.prices, layers, layers_per_jump)
        yield Finding(path, LevelTable(levels, table))
