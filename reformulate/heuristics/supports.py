"""Limits on nonzeros: threshold, solve on the support, and swap."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..arrays import Array
from ..forms.counts import Counts
from ..graph.model import Model
from ..programs.contract import Context
from .descent import Descent

# Each pass tries the weakest few groups against the most promising few.
NEIGHBOURS = 3
FEASIBLE = 1e-7  # violations up to this count as equal, so that the cost decides


@dataclass(frozen=True, eq=False)
class _Fit:
    """A local solution in which only the groups that are on may be nonzero."""

    is_on: Array
    is_free: Array
    x: Array
    violation: float
    cost: float

    def beats(self, other: "_Fit") -> bool:
        return (self.violation, self.cost) < (other.violation, other.cost - 1e-9 * abs(other.cost))


class SupportSearch:
    """Each limit counts groups of entries. A group is off when the variable of each entry is at its `_zero`."""

    def __init__(self, model: Model, counts: Counts, descent: Descent, context: Context) -> None:
        self._context = context
        self._descent = descent
        self._limits = counts.limits
        is_limited = counts.budgets >= 0
        entries = counts.zeros.select(is_limited)
        A, b = model.rows.at(entries.node).affine(model.variables)
        self.is_usable = bool(np.all(np.diff(A.indptr) == 1))
        self._budget = counts.budgets[is_limited]  # of each group
        self._group = entries.row  # of each entry
        self._variable = A.indices
        self._zero = -b / A.data + 0.0 if self.is_usable else b
        self._tried: set[bytes] = set()

    def __call__(self, start: Array, is_free: Array) -> Array:
        fit = self._fitted(self._largest_groups(start), start, is_free)
        while self._context.remaining > 0:
            better = self._first_better_swap(fit, is_free)
            if better is None:
                break
            fit = better
        return fit.x

    def dense_guess(self, start: Array, is_free: Array) -> Array:
        """Towards a solution without the limits, until its largest groups stay the same."""
        x = start
        is_on = None
        for x in self._descent.stages(start, is_free):
            was_on = is_on
            is_on = self._largest_groups(x)
            if was_on is not None and np.array_equal(is_on, was_on):
                break
        return x

    def _squares_by_group(self, entries: Array) -> Array:
        return np.bincount(self._group, entries**2, len(self._budget))

    def _group_sizes(self, x: Array) -> Array:
        return self._squares_by_group(x[self._variable] - self._zero)

    def _largest_groups(self, x: Array) -> Array:
        sizes = self._group_sizes(x)
        is_on = np.zeros(len(sizes), bool)
        for budget, limit in enumerate(self._limits.astype(int)):
            groups = np.flatnonzero(self._budget == budget)
            is_on[_least(groups, -sizes, limit)] = True
        return is_on

    def _fitted(self, is_on: Array, start: Array, is_free: Array, to_beat: float = np.inf) -> _Fit:
        is_off = ~is_on[self._group]
        held = self._variable[is_off]
        start = start.copy()
        start[held] = self._zero[is_off]
        is_free = is_free.copy()
        is_free[held] = False
        x = self._descent(start, is_free, to_beat)
        self._tried.add(is_on.tobytes())
        violation, cost = self._descent.violation_and_cost(x)
        return _Fit(is_on, is_free, x, max(violation, FEASIBLE), cost)

    def _first_better_swap(self, fit: _Fit, is_free: Array) -> _Fit | None:
        for is_on, start in self._swaps(fit):
            if is_on.tobytes() in self._tried:
                continue
            swapped = self._fitted(is_on, start, is_free, fit.cost if fit.violation <= FEASIBLE else np.inf)
            if swapped.beats(fit):
                return swapped
        return None

    def _swaps(self, fit: _Fit) -> Iterator[tuple[Array, Array]]:
        """Supports with one group exchanged. The new group starts downhill, by half the old one's length."""
        slope = self._descent.lagrangian_slope(fit.x, fit.is_free)[self._variable]
        sizes = self._group_sizes(fit.x)
        promise = self._promise(fit.x, slope)
        for old, new in self._exchanges(fit.is_on, sizes, promise):
            is_on = fit.is_on.copy()
            is_on[old] = False
            is_on[new] = True
            is_entering = self._group == new
            length = np.sqrt(sizes[old] / (promise[new] or np.inf))
            start = fit.x.copy()
            start[self._variable[is_entering]] -= slope[is_entering] * length / 2
            yield is_on, start

    def _promise(self, x: Array, slope: Array) -> Array:
        """Each group's squared slope, in the entries whose ranges let them go downhill."""
        can_rise = (x < self._descent.high)[self._variable]
        can_fall = (x > self._descent.low)[self._variable]
        can_gain = ((slope < 0) & can_rise) | ((slope > 0) & can_fall)
        return self._squares_by_group(slope * can_gain)

    def _exchanges(self, is_on: Array, sizes: Array, promise: Array) -> Iterator[tuple[int, int]]:
        """Pairs of a weak group that is on and a promising one that is off, under the same limit."""
        candidates = NEIGHBOURS if len(self._limits) > 1 else 2 * NEIGHBOURS
        for budget in range(len(self._limits)):
            is_counted = self._budget == budget
            weakest = _least(np.flatnonzero(is_counted & is_on), sizes, NEIGHBOURS)
            most_promising = _least(np.flatnonzero(is_counted & ~is_on), -promise, candidates)
            yield from product(weakest, most_promising)


def _least(groups: Array, scores: Array, count: int) -> Array:
    return groups[np.argsort(scores[groups])[:count]]
