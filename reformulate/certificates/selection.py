"""Separable problems in which groups of entries pay for leaving a reference value."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, starts
from .pieces import Pieces
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class Selection:
    """Minimise offset + Σ losses(x) + the prices of the groups that have an entry off its `reference`.

    `group` is -1 for an entry that never pays. At most `limits[b]` of the groups in budget b may pay.
    """

    losses: Pieces
    offset: float
    group: Array
    reference: Array
    prices: Array
    budgets: Array
    limits: Array

    def options(self) -> tuple[Array, float, Array, Array]:
        """Each entry's free minimiser, the cost outside the groups, and each group's cost when held and when let go."""
        x, least = self.losses.minimum()
        inside, count = self.group >= 0, len(self.prices)
        held, free = (
            np.bincount(self.group[inside], cost[inside], count) for cost in (self.losses(self.reference), least)
        )
        return x, self.offset + float(least[~inside].sum()), held, free + self.prices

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
        _, fixed, held, free = selection.options()
        savings, budget, size = (
            np.where(np.isinf(held), np.inf, held - free),
            selection.budgets + 1,
            len(selection.limits) + 1,
        )
        limits, worst = np.append(np.inf, selection.limits), np.full(size, np.inf)
        if fixed == np.inf or np.any(free == np.inf) or np.any(np.bincount(budget, np.isinf(held), size) > limits):
            return Bound(np.inf)
        np.minimum.at(worst, budget[chosen], savings[chosen])
        cut = np.where(np.bincount(budget, chosen, size) >= limits, worst, 0)
        if np.any(savings[chosen] < 0) or np.any(savings[~chosen] > cut[budget[~chosen]]):
            return Bound()
        return Bound(fixed + float(np.where(chosen, free, held).sum()), selection.losses.resolution())
