"""Separable problems in which groups of entries pay for leaving a reference value."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, starts
from .pieces import Pieces
from .proof import Bound, Proof
from .rounding import least_sum


@dataclass(frozen=True, eq=False)
class Selection:
    """Minimise offset + Σ losses(x) + the prices of the groups that have an entry off its `reference`.

    `at_reference` holds each entry's loss there, which is infinite outside its limits.
    `group` is -1 for an entry that never pays. At most `limits[b]` of the groups in budget b may pay.
    """

    losses: Pieces
    offset: float
    group: Array
    reference: Array
    at_reference: Array
    prices: Array
    budgets: Array
    limits: Array

    def savings(self, least: Array) -> Array:
        """What letting go of each group saves, given each entry's least loss. Infinite where there is no choice."""
        inside = self.group >= 0
        gains = np.where(np.isinf(self.at_reference), np.inf, self.at_reference - least)
        return np.bincount(self.group[inside], gains[inside], len(self.prices)) - self.prices

    def is_free(self, chosen: Array) -> Array:
        """Which entries may move, once the chosen groups are let go."""
        return np.append(chosen, True)[self.group]

    def ranks(self, savings: Array) -> Array:
        """Each group's place in its budget, the largest saving first."""
        order, counts = np.lexsort((-savings, self.budgets)), np.bincount(self.budgets + 1)
        places = np.empty(len(order), int)
        places[order] = np.arange(len(order)) - starts(counts)[self.budgets[order] + 1]
        return places


@dataclass(frozen=True, eq=False)
class BestGroups(Proof):
    """Letting go of the `chosen` groups is best: no other in a budget saves more, and none is left that saves."""

    selection: Selection
    chosen: Array

    recomputes = "the bound, from each entry's own minimum and the ranking of the savings"

    def bound(self) -> Bound:
        selection, chosen = self.selection, np.asarray(self.chosen) == 1
        least = selection.losses.minimum()[1]
        is_held_out = np.isinf(selection.at_reference) & (selection.group >= 0)
        is_forced = np.isin(np.arange(len(chosen)), selection.group[is_held_out])
        savings = selection.savings(least)
        budget = selection.budgets + 1
        limits = np.append(np.inf, selection.limits)
        size = len(limits)
        if np.any(least == np.inf) or np.any(np.bincount(budget, is_forced, size) > limits):
            return Bound(np.inf)
        worst = np.full(size, np.inf)
        np.minimum.at(worst, budget[chosen], savings[chosen])
        cut = np.where(np.bincount(budget, chosen, size) >= limits, worst, 0)
        if np.any(savings[chosen] < 0) or np.any(savings[~chosen] > cut[budget[~chosen]]):
            return Bound()
        losses = np.where(selection.is_free(chosen), least, selection.at_reference)
        varying = np.append(losses, selection.prices[chosen])
        if least_sum(varying) == 0:
            return Bound(selection.offset)
        return Bound(least_sum(np.append(varying, selection.offset)))
