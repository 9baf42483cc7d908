"""Counts of differences that join the variables in a line."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, depth_first_order

from ...arrays import Array, as_index, as_run, positions
from ...forms.counts import Counts
from ...graph.nodes import ONE, Nodes


@dataclass(frozen=True, eq=False)
class Line:
    """The variables in their order along the line, and the price of a jump into each place on it."""

    order: Array | slice
    prices: Array

    def unsorted(self, values: Array) -> Array:
        """Values along the line, in the order of the variables."""
        own = np.empty_like(values)
        own[self.order] = values
        return own

    @classmethod
    def of(cls, counts: Counts, variables: Nodes) -> "Line | str":
        n = len(variables)
        pairs = _counted_pairs(counts, variables)
        if pairs is None:
            return "what is counted is not the difference of two entries"
        i, j = pairs
        merged = counts.merged(i * n + j)
        if merged is None:
            return "a jump is counted twice in its limit"
        firsts, prices, budgets = merged
        kept = as_index(as_run(firsts))
        i = i[kept]
        j = j[kept]
        if len(counts.limits) and (len(i) != n - 1 or np.any(budgets < 0)):
            return "the limit does not cover every jump"
        if np.all(j - i == 1):
            return cls(slice(None), np.bincount(j, prices, n))
        order = _along_paths(i, j, n)
        if order is None:
            return "the differences that are counted form a graph that is not a line"
        place = np.argsort(order)
        return cls(order, np.bincount(np.maximum(place[i], place[j]), prices, n))


def _counted_pairs(counts: Counts, variables: Nodes) -> tuple[Array, Array] | None:
    """(i, j), if each count is of x[i] != x[j]."""
    if counts.zeros.width != 1:
        return None
    terms = variables.at(counts.zeros.node).terms()
    if terms.width != 2:
        return None
    first, first_weight = terms.column(0)
    second, second_weight = terms.column(1)
    if np.any(first == ONE) or np.any(first_weight != -second_weight):
        return None
    return positions(variables.ids, first), positions(variables.ids, second)


def _along_paths(i: Array, j: Array, n: int) -> Array | None:
    """The nodes of one path after another, if these distinct links form nothing but paths."""
    degree = np.bincount(np.append(i, j), minlength=n)
    paths, path = connected_components(_graph(i, j, n), directed=False)
    has_cycle = len(i) != n - paths
    if degree.max() > 2 or has_cycle:
        return None
    ends = np.flatnonzero(degree < 2)
    _, one_for_each_path = np.unique(path[ends], return_index=True)
    # One more node, joined to an end of every path, lets a single search walk them all.
    root = n
    rooted = _graph(np.append(i, np.full(paths, root)), np.append(j, ends[one_for_each_path]), n + 1)
    return depth_first_order(rooted, root, directed=False, return_predecessors=False)[1:]


def _graph(i: Array, j: Array, n: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(i)), (i, j)), (n, n))
