"""Which variables an expression depends on."""

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, as_index, as_run, product, sparse, spelled_out
from .folding import Layer, fold, largest_child
from .nodes import Kind, Nodes, Terms

MOST_DENSE = 200_000  # Up to so many entries, one walk with a full table is far faster than sparse products.


def support(nodes: Nodes) -> tuple[Array, Array]:
    """The first and the last variable that each expression depends on, in 32 bits; ZERO for a constant."""
    graph = nodes.graph
    if not nodes.ids.size:
        return nodes.ids, nodes.ids
    variables = as_run(np.flatnonzero(graph.kind[: graph.size] == np.int8(Kind.VARIABLE)))
    labels = spelled_out(variables)
    table = np.zeros(graph.size, np.int32)  # which is ZERO

    def largest_label(labels: Array) -> Array:
        table[as_index(variables)] = labels
        return np.asarray(fold(nodes, table, otherwise=largest_child))

    last = largest_label(labels)
    first = largest_label(graph.size - labels)
    np.subtract(graph.size, first, out=first)
    return np.minimum(first, last, out=first), last


def involves(nodes: Nodes, others: Nodes) -> Array:
    """Which expressions have any of the other nodes in them."""
    found = np.zeros(nodes.graph.size, bool)
    found[others.ids] = True
    return _found_below(nodes, found)


def _found_below(nodes: Nodes, found: Array) -> Array:
    def itself_or_a_child(layer: Layer, inner: Array) -> Array:
        return found[..., layer.index] | largest_child(layer, inner)

    return fold(nodes, found, otherwise=itself_or_a_child)


def incidence(nodes: Nodes, variables: Nodes) -> Sparse:
    """A matrix with a 1 where an expression depends on a variable."""
    graph = nodes.graph
    if len(variables) * graph.size <= MOST_DENSE:
        table = np.zeros((len(variables), graph.size), bool)
        table[np.arange(len(variables)), variables.ids] = True
        return sparse(_found_below(nodes.reshape(-1), table).T.astype(float))
    below = graph.below(np.append(nodes.ids, variables.ids))
    children = graph.children(below)
    links = children.with_weights(np.ones(len(children.node), bool)).matrix(below)
    roots = Terms.table(nodes.ids.reshape(-1, 1)).matrix(below).astype(bool)
    reached = along_paths(roots, links)
    return sp.csr_array(reached[:, np.searchsorted(below, variables.ids)] != 0, dtype=float)


def along_paths(start: Sparse, links: Sparse) -> Sparse:
    """start @ (I + links + links² + ...), where the links form no cycle."""
    total = start
    front = product(start, links)
    while front.nnz:
        total = total + front
        front = product(front, links)
    return total
