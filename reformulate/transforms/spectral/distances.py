"""An objective as a weighted squared distance from some of its own subexpressions to given numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...arrays import Array, starts
from ...certificates.proof import Increasing
from ...certificates.rounding import cancelled, least_sum
from ...forms.identities import RESEMBLANCE
from ...graph.nodes import ONE, Graph, Kind, Nodes, Terms

Order = Literal["C", "F"]


@dataclass(frozen=True, eq=False)
class Distance:
    """The objective is least + Σ weights * (G - target)², with positive weights."""

    weights: Array
    target: Array
    least: float

    @classmethod
    def of(cls, objective: Nodes, G: Nodes, may_differ: bool = False) -> "Distance | None":
        """It is read term by term, so no entry hides beside another. Nothing is simplified, which would be slow.

        Two places that hold the same node get the same target, unless those `may_differ`.
        """
        graph = G.graph
        count = G.ids.size
        entry_of = np.full(graph.size, -1)  # each node's place in G; for one that stands in two places, either
        entry_of[G.ids.ravel()] = np.arange(count)
        terms = summands(graph, objective.ids, entry_of)
        is_constant = terms.node == ONE
        is_entry = entry_of[terms.node] >= 0
        products = _Products.of(graph, terms[~is_constant & ~is_entry], entry_of)
        if products is None:
            return None
        linear = terms[is_entry]
        entries = entry_of[G.ids]
        are_apart = may_differ or np.array_equal(entries.ravel(), np.arange(count))
        if are_apart and not len(linear.node) and (order := products.order_of_squares(entries)):
            return cls._of_squares(products, G.ids.shape, order, least_sum(terms.weight[is_constant]))
        curvature = products.curvatures(count)
        slope = products.slopes(count) + np.bincount(entry_of[linear.node], linear.weight, count)
        if not np.all(curvature[entries] > 0):
            return None
        target = -slope / np.where(curvature > 0, 2 * curvature, 1)
        curved_values = products.at(target)
        linear_values = linear.weight * target[entry_of[linear.node]]
        least = least_sum(np.concatenate([curved_values[curved_values != 0], linear_values, terms.weight[is_constant]]))
        copies = np.bincount(entries.ravel())
        return cls(curvature[entries] / copies[entries], target[entries], least)

    @classmethod
    def _of_squares(cls, squares: "_Products", shape: tuple[int, ...], order: Order, least: float) -> "Distance | None":
        """With a square for each place in G, there is none to complete."""
        lines = squares.left
        weights = squares.weight * lines.slope**2
        if not np.all(weights > 0):
            return None
        target = -lines.offset / lines.slope
        return cls(weights.reshape(shape, order=order), target.reshape(shape, order=order), least)

    @property
    def is_unweighted(self) -> bool:
        return bool(np.ptp(self.weights) <= RESEMBLANCE * self.weights.min())

    @property
    def bound_back(self) -> tuple[Increasing, ...]:
        """From the plain squared distance. Where the weights differ in their last digits, the least gives a bound."""
        return Increasing("scale", float(self.weights.min())), Increasing("shift", self.least)


@dataclass(frozen=True, eq=False)
class _Lines:
    """Each is slope * G[entry] + offset."""

    entry: Array
    slope: Array
    offset: Array

    @classmethod
    def of(cls, graph: Graph, ids: Array, entry_of: Array) -> "_Lines | None":
        return cls._as_typed(graph, ids, entry_of) or cls._flattened(graph, ids, entry_of)

    @classmethod
    def _as_typed(cls, graph: Graph, ids: Array, entry_of: Array) -> "_Lines | None":
        """Where each is the sum of a constant and an entry, as in Y - G."""
        if np.any(graph.kind[ids] != Kind.SUM):
            return None
        terms = graph.children(ids)
        if terms.width != 2:
            return None
        constant, offset = terms.column(0)
        varying, slope = terms.column(1)
        entry = entry_of[varying]
        return cls(entry, slope, offset) if np.all(constant == ONE) and entry.min() >= 0 else None

    @classmethod
    def _flattened(cls, graph: Graph, ids: Array, entry_of: Array) -> "_Lines | None":
        terms = summands(graph, ids, entry_of)
        is_constant = terms.node == ONE
        varying = terms[~is_constant]
        has_one_each = np.array_equal(varying.row, np.arange(len(ids)))
        if not has_one_each or np.any(entry_of[varying.node] < 0):
            return None
        return cls(entry_of[varying.node], varying.weight, terms.total(terms.weight * is_constant))

    def at(self, G: Array) -> Array:
        return cancelled(self.slope * G[self.entry] + self.offset, np.abs(self.offset))


@dataclass(frozen=True, eq=False)
class _Products:
    """Each is weight * left * right, where both are lines in the same entry."""

    weight: Array
    left: _Lines
    right: _Lines

    @classmethod
    def of(cls, graph: Graph, terms: Terms, entry_of: Array) -> "_Products | None":
        if not len(terms.node) or np.any(graph.kind[terms.node] != Kind.PRODUCT):
            return None
        factors = graph.children(terms.node)
        if factors.width == 1:
            bases, exponents = factors.column(0)
            lines = _Lines.of(graph, bases, entry_of) if np.all(exponents == 2) else None
            return None if lines is None else cls(terms.weight, lines, lines)
        exponents = factors.weight
        if np.any((exponents != 1) & (exponents != 2)) or np.any(factors.total(exponents) != 2):
            return None
        first = starts(factors.counts)
        left = _Lines.of(graph, factors.node[first], entry_of)
        right = _Lines.of(graph, factors.node[first + factors.counts - 1], entry_of)
        if left is None or right is None or not np.array_equal(left.entry, right.entry):
            return None
        return cls(terms.weight, left, right)

    def order_of_squares(self, entries: Array) -> Order | None:
        """Whether they are one square for each of these entries, row by row or column by column."""
        orders: tuple[Order, ...] = ("C", "F") if self.left is self.right else ()
        return next((order for order in orders if np.array_equal(self.left.entry, entries.ravel(order))), None)

    def at(self, G: Array) -> Array:
        return self.weight * self.left.at(G) * self.right.at(G)

    def curvatures(self, count: int) -> Array:
        """The coefficient of each entry's square in their sum."""
        return np.bincount(self.left.entry, self.weight * self.left.slope * self.right.slope, count)

    def slopes(self, count: int) -> Array:
        """The coefficient of each entry itself."""
        crossed = self.left.slope * self.right.offset + self.left.offset * self.right.slope
        return np.bincount(self.left.entry, self.weight * crossed, count)


def summands(graph: Graph, ids: Array, entry_of: Array) -> Terms:
    """Each expression as a weighted sum of the entries of G, which stay whole, and of nodes that are not sums."""
    terms = Terms.table(ids[:, None])
    while True:
        opens = (graph.kind[terms.node] == Kind.SUM) & (entry_of[terms.node] < 0)
        if not opens.any():
            return terms
        sums = terms[opens]
        inner = graph.children(sums.node)
        opened = inner.with_weights(inner.spread(sums.weight) * inner.weight).grouped(sums)
        terms = Terms.join([terms[~opens], opened]).merged()
