"""Limits on nonzeros: threshold, solve on the support, and swap."""

from itertools import product

import numpy as np

from ..arrays import Array
from ..forms.counts import Counts
from ..graph.model import Model
from ..programs.contract import Context
from .descent import Descent

# Each pass tries the weakest few groups against the most promising few.
NEIGHBOURS = 3


class SupportSearch:
    def __init__(self, model: Model, counts: Counts, context: Context) -> None:
        self.context, self.descent, self.limits = context, Descent(model, context, counts.rows), counts.limits
        limited = counts.zeros.select(counts.budgets >= 0)
        A, b = model.rows.at(limited.node).affine(model.variables)
        self.is_usable = bool(np.all(np.diff(A.indptr) == 1))
        self.budgets, self.group, self.entry = counts.budgets[counts.budgets >= 0], limited.row, A.indices
        self._tried: set[bytes] = set()
        self.reference = -b / A.data + 0.0 if self.is_usable else b

    def _sizes(self, vector: Array) -> Array:
        return np.bincount(self.group, vector**2, len(self.budgets))

    def _on(self, is_on: Array, start: Array, is_free: Array) -> tuple[tuple[float, float], Array]:
        off, x, is_free = ~is_on[self.group], start.copy(), is_free.copy()
        x[self.entry[off]], is_free[self.entry[off]] = self.reference[off], False
        x = self.descent(x, is_free)
        self._tried.add(is_on.tobytes())
        cost, miss = self.descent.measure(x)
        return (max(miss, 1e-7), cost), x

    def __call__(self, start: Array, is_free: Array) -> Array:
        is_on = np.zeros(len(self.budgets), bool)
        for budget, limit in enumerate(self.limits.astype(int)):
            own = np.flatnonzero(self.budgets == budget)
            is_on[own[np.argsort(-self._sizes(start[self.entry] - self.reference)[own])[:limit]]] = True
        merit, x = self._on(is_on, start, is_free)
        while self.context.remaining > 0:
            for swapped, nudged in self._swaps(is_on, x):
                if swapped.tobytes() in self._tried:
                    continue
                new_merit, new = self._on(swapped, nudged, is_free)
                if new_merit < (merit[0], merit[1] - 1e-9 * abs(merit[1])):
                    is_on, merit, x = swapped, new_merit, new
                    break
            else:
                break
        return x

    def _swaps(self, is_on: Array, x: Array) -> list[tuple[Array, Array]]:
        slope = self.descent.lagrangian_slope(x)[self.entry]
        size, swaps = self._sizes(x[self.entry] - self.reference), []
        promise = self._sizes(
            slope
            * ((slope < 0) & (x < self.descent.high)[self.entry] | (slope > 0) & (x > self.descent.low)[self.entry])
        )
        for budget in range(len(self.limits)):
            inside, outside = (np.flatnonzero((self.budgets == budget) & (is_on == state)) for state in (True, False))
            count = NEIGHBOURS if len(self.limits) > 1 else 2 * NEIGHBOURS
            for old, new in product(
                inside[np.argsort(size[inside])[:NEIGHBOURS]], outside[np.argsort(-promise[outside])[:count]]
            ):
                swapped, nudged, entering = is_on.copy(), x.copy(), self.group == new
                swapped[[old, new]] = False, True
                nudged[self.entry[entering]] -= slope[entering] * np.sqrt(size[old] / (promise[new] or np.inf)) / 2
                swaps.append((swapped, nudged))
        return swaps
