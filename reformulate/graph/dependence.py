"""Which variables an expression depends on."""

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, as_index, as_run, product, spelled_out
from .folding import Layer, fold, largest_child
from .nodes import Kind, Nodes, Terms


def support(nodes: Nodes) -> tuple[Array, Array]:
    """The first and the last variable that each expression depends on, in 32 bits; ZERO for a constant."""
    graph = nodes.graph
    variables = as_run(np.flatnonzero(graph.kind[: graph.size] == np.int8(Kind.VARIABLE)))
    # Two labels for each variable, one of which falls as the other rises. So the largest of both are all it takes.
    table = np.zeros((2, graph.size), np.int32)
    rising, falling = table
    own = as_index(variables)
    rising[own] = spelled_out(variables)
    falling[own] = graph.size - rising[own]
    labels = fold(nodes, table, otherwise=largest_child)
    last = labels[0, ...]
    first = labels[1, ...]
    np.subtract(graph.size, first, out=first)
    return np.minimum(first, last, out=first), last


def involves(nodes: Nodes, others: Nodes) -> Array:
    """Which expressions have any of the other nodes in them."""
    found = np.zeros(nodes.graph.size, bool)
    found[others.ids] = True

    def itself_or_a_child(layer: Layer, inner: Array) -> Array:
        return found[layer.index] | layer.children.any(inner)

    return fold(nodes, found, otherwise=itself_or_a_child)


def incidence(nodes: Nodes, variables: Nodes) -> Sparse:
    """A matrix with a 1 where an expression depends on a variable."""
    below = np.union1d(nodes.graph.below(nodes.ids), variables.ids)
    children = nodes.graph.children(below)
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
