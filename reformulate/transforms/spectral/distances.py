"""An objective as a weighted squared distance from some of its own subexpressions to given numbers."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, starts
from ...certificates.rounding import cancelled, least_sum
from ...graph.nodes import ONE, Graph, Kind, Nodes, Terms


@dataclass(frozen=True, eq=False)
class Distance:
    """The objective is least + Σ weights * (G - target)², with positive weights."""

    weights: Array
    target: Array
    least: float

    @classmethod
    def of(cls, objective: Nodes, G: Nodes) -> "Distance | None":
        """It is read term by term, so no entry hides beside another. Nothing is simplified, which would be slow."""
        graph = G.graph
        entry = np.full(graph.size, -1)  # for a node that stands in two places, either
        entry[G.ids.ravel()] = np.arange(G.ids.size)
        terms = _summands(graph, objective.ids, entry)
        products = _Products.of(graph, terms[(terms.node != ONE) & (entry[terms.node] < 0)], entry)
        if products is None:
            return None
        linear, count = terms[entry[terms.node] >= 0], G.ids.size
        left, right = products.left, products.right
        curvature = np.bincount(left.entry, products.weight * left.slope * right.slope, count)
        slope = np.bincount(
            left.entry, products.weight * (left.slope * right.offset + left.offset * right.slope), count
        )
        slope += np.bincount(entry[linear.node], linear.weight, count)
        own = entry[G.ids]
        if not np.all(curvature[own] > 0):
            return None
        best = -slope / np.where(curvature > 0, 2 * curvature, 1)
        values = products.weight * left(best) * right(best)
        rest = values[values != 0], linear.weight * best[entry[linear.node]], terms.weight[terms.node == ONE]
        return cls(curvature[own] / np.bincount(own.ravel())[own], best[own], least_sum(np.concatenate(rest)))


@dataclass(frozen=True, eq=False)
class _Lines:
    """Each is slope * G[entry] + offset."""

    entry: Array
    slope: Array
    offset: Array

    @classmethod
    def of(cls, graph: Graph, ids: Array, entry: Array) -> "_Lines | None":
        terms = _summands(graph, ids, entry)
        is_constant = terms.node == ONE
        varying = terms[~is_constant]
        if not np.array_equal(varying.row, np.arange(len(ids))) or np.any(entry[varying.node] < 0):
            return None
        return cls(entry[varying.node], varying.weight, terms.total(terms.weight * is_constant))

    def __call__(self, G: Array) -> Array:
        return cancelled(self.slope * G[self.entry] + self.offset, np.abs(self.offset))


@dataclass(frozen=True, eq=False)
class _Products:
    """Each is weight * left * right, where both are lines in the same entry."""

    weight: Array
    left: _Lines
    right: _Lines

    @classmethod
    def of(cls, graph: Graph, terms: Terms, entry: Array) -> "_Products | None":
        if not len(terms.node) or np.any(graph.kind[terms.node] != Kind.PRODUCT):
            return None
        parts = graph.children(terms.node)
        if np.any((parts.weight != 1) & (parts.weight != 2)) or np.any(parts.total(parts.weight) != 2):
            return None
        first = starts(parts.counts)
        left = _Lines.of(graph, parts.node[first], entry)
        is_squares = len(parts.node) == len(first)
        right = left if is_squares else _Lines.of(graph, parts.node[first + parts.counts - 1], entry)
        if left is None or right is None or not np.array_equal(left.entry, right.entry):
            return None
        return cls(terms.weight, left, right)


def _summands(graph: Graph, ids: Array, entry: Array) -> Terms:
    """Each expression as a weighted sum of the entries of G, which stay whole, and of nodes that are not sums."""
    terms = Terms.table(ids[:, None])
    while (opens := (graph.kind[terms.node] == Kind.SUM) & (entry[terms.node] < 0)).any():
        sums = terms[opens]
        inner = graph.children(sums.node)
        opened = Terms(terms.size, inner.spread(sums.row), inner.node, inner.spread(sums.weight) * inner.weight)
        terms = (opened if opens.all() else Terms.join([terms[~opens], opened])).merged()
    return terms
