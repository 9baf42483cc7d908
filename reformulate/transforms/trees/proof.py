"""The nearest leaf of a decision tree, under a separable loss."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...atoms.geometry import Splits
from ...certificates.pieces import Pieces
from ...certificates.proof import Bound, Increasing, Proof
from ...certificates.rounding import rounding


@dataclass(frozen=True, eq=False)
class TreeSearch:
    """Minimise outer(Σ losses(x)), plus `price` unless the tree accepts x.

    `entries` maps a feature to its variable. Each branch keeps its node's `margin` away from the limit.
    """

    splits: Splits
    entries: Array
    margin: Array
    losses: Pieces
    outer: tuple[Increasing, ...]
    price: float

    def cost(self, loss: float) -> float:
        for function in self.outer:
            loss = function(loss)
        return loss

    def nearest(self, ceiling: float = np.inf) -> tuple[Array | None, float]:
        """The best accepted point with a loss up to `ceiling`, pruning subtrees by label and by bounding box."""
        splits, is_useful = self.splits, self.splits.accepts.copy()
        for node in np.flatnonzero(splits.left >= 0)[::-1]:  # children come after their parents
            is_useful[node] = is_useful[splits.left[node]] | is_useful[splits.right[node]]
        x, least = self.losses.minimum()
        best, wide = None, np.full(len(x), np.inf)
        pending = [(0, x, least, -wide, wide)]
        while pending:
            node, x, least, low, high = pending.pop()
            if not is_useful[node] or not least.sum() <= ceiling or least.sum() == np.inf:
                continue
            if splits.accepts[node]:
                best, ceiling = x, float(least.sum())
                continue
            k, limit, branches = self.entries[splits.feature[node]], splits.limit[node], []
            for child, ends in (
                (splits.left[node], (-np.inf, limit - self.margin[node])),
                (splits.right[node], (np.nextafter(limit + self.margin[node], np.inf), np.inf)),
            ):
                own = [array.copy() for array in (x, least, low, high)]
                own[2][k], own[3][k] = max(low[k], ends[0]), min(high[k], ends[1])
                if not own[2][k] <= x[k] <= own[3][k]:
                    (own[0][k],), (own[1][k],) = self.losses[np.array([k])].within(own[2][k], own[3][k]).minimum()
                branches.append((child, own[0], own[1], own[2], own[3]))
            pending += sorted(branches, key=lambda branch: -branch[2].sum())
        return best, ceiling


@dataclass(frozen=True, eq=False)
class NoNearerLeaf(Proof):
    search: TreeSearch
    loss: float

    recomputes = "the bound, from the distance to every box of the tree that could be nearer"

    def bound(self) -> Bound:
        search = self.search
        least = search.losses.minimum()[1]
        error = rounding(float(np.abs(least[np.isfinite(least)]).sum()))
        accepted = search.cost(search.nearest(self.loss)[1] - error)
        free = search.cost(float(least.sum()) - error)
        return Bound(min(accepted, free + search.price))
