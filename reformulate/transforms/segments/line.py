"""Counts of differences that join the variables in a line."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, depth_first_order

from ...arrays import Array
from ...forms.counts import Counts
from ...graph.nodes import Nodes


@dataclass(frozen=True, eq=False)
class Line:
    """The variables in their order along the line, and the price of a jump into each place on it."""

    order: Array
    prices: Array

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
        i = i[firsts]
        j = j[firsts]
        if len(counts.limits) and (len(firsts) != n - 1 or np.any(budgets < 0)):
            return "the limit does not cover every jump"
        if np.all(j == i + 1):
            return cls(np.arange(n), np.bincount(j, prices, n))
        order = _along_paths(i, j, n)
        if order is None:
            return "the differences that are counted form a graph that is not a line"
        place = np.argsort(order)
        return cls(order, np.bincount(np.maximum(place[i], place[j]), prices, n))


def _counted_pairs(counts: Counts, variables: Nodes) -> tuple[Array, Array] | None:
    """(i, j), if each count is of x[i] != x[j]."""
    A, b = variables.at(counts.zeros.node).affine(variables)
    are_pairs = len(b) and np.all(counts.zeros.counts == 1) and np.all(np.diff(A.indptr) == 2)
    if not are_pairs or b.any() or np.any(A.data[::2] != -A.data[1::2]):
        return None
    return A.indices[::2].astype(int), A.indices[1::2].astype(int)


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
