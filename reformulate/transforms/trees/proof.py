"""The nearest leaf of a decision tree, under a separable loss."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...atoms.geometry import Splits
from ...certificates.pieces import Pieces
from ...certificates.proof import Bound, Increasing, Proof
from ...certificates.rounding import rounding


@dataclass(frozen=True, eq=False)
class _Box:
    """The points that reach a node of the tree, the best of them, and each entry's loss there."""

    node: int
    low: Array
    high: Array
    x: Array
    losses: Array

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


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
        leads_to_acceptance = self._leads_to_acceptance()
        x, losses = self.losses.minimum()
        wide = np.full(len(x), np.inf)
        pending = [_Box(0, -wide, wide, x, losses)]
        best = None
        while pending:
            box = pending.pop()
            loss = box.loss
            if not leads_to_acceptance[box.node] or not loss <= ceiling or loss == np.inf:
                continue
            if self.splits.accepts[box.node]:
                best = box.x
                ceiling = loss
            else:
                pending += sorted(self._halves(box), key=lambda half: -half.loss)  # so the nearer is taken first
        return best, ceiling

    def _leads_to_acceptance(self) -> Array:
        splits = self.splits
        leads = splits.accepts.copy()
        for node in np.flatnonzero(splits.left >= 0)[::-1]:  # children come after their parents
            leads[node] = leads[splits.left[node]] | leads[splits.right[node]]
        return leads

    def _halves(self, box: _Box) -> list[_Box]:
        splits = self.splits
        node = box.node
        k = self.entries[splits.feature[node]]
        left_end = splits.limit[node] - self.margin[node]
        right_start = np.nextafter(splits.limit[node] + self.margin[node], np.inf)
        return [
            self._narrowed(box, splits.left[node], k, box.low[k], min(box.high[k], left_end)),
            self._narrowed(box, splits.right[node], k, max(box.low[k], right_start), box.high[k]),
        ]

    def _narrowed(self, box: _Box, child: int, k: int, low: Array, high: Array) -> _Box:
        """The child's box, in which entry k has these limits."""
        inner = _Box(child, box.low.copy(), box.high.copy(), box.x.copy(), box.losses.copy())
        inner.low[k] = low
        inner.high[k] = high
        if not low <= box.x[k] <= high:
            own = np.array([k])
            inner.x[own], inner.losses[own] = self.losses[own].within(low, high).minimum()
        return inner


@dataclass(frozen=True, eq=False)
class NoNearerLeaf(Proof):
    """No accepted point has a lower loss than this. It only prunes the search, which is made again."""

    search: TreeSearch
    loss: float

    recomputes = "the bound, from the distance to every box of the tree that could be nearer"

    def bound(self) -> Bound:
        search = self.search
        _, least = search.losses.minimum()
        error = rounding(float(np.abs(least[np.isfinite(least)]).sum()))
        _, accepted_loss = search.nearest(self.loss)
        accepted = search.cost(accepted_loss - error)
        free = search.cost(float(least.sum()) - error)
        return Bound(min(accepted, free + search.price))
