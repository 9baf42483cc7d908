"""Which variables an expression depends on."""

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, product
from .nodes import ZERO, Kind, Nodes, Terms


def support(nodes: Nodes) -> tuple[Array, Array]:
    """The first and the last variable that each expression depends on; ZERO for a constant."""
    graph = nodes.graph
    last = np.where(graph.kind[: graph.size] == Kind.VARIABLE, np.arange(graph.size), ZERO)
    first = np.where(last > ZERO, last, graph.size)
    for _, ids in graph.layers(nodes.ids):
        children = graph.children(ids)
        first[ids], last[ids] = -children.most(-first[children.node], -graph.size), children.most(last[children.node])
    return np.minimum(first[nodes.ids], last[nodes.ids]), last[nodes.ids]


def involves(nodes: Nodes, others: Nodes) -> Array:
    """Which expressions have any of the other nodes in them."""
    found = np.zeros(nodes.graph.size, bool)
    found[others.ids] = True
    for _, ids in nodes.graph.layers(nodes.ids):
        children = nodes.graph.children(ids)
        found[ids] |= children.any(found[children.node])
    return found[nodes.ids]


def incidence(nodes: Nodes, variables: Nodes) -> Sparse:
    """A matrix with a 1 where an expression depends on a variable."""
    below = np.union1d(nodes.graph.below(nodes.ids), variables.ids)
    children = nodes.graph.children(below)
    step = children.with_nodes(children.node, np.ones(len(children.node), bool)).matrix(below)
    total = front = Terms.table(nodes.ids.reshape(-1, 1)).matrix(below).astype(bool)
    while (front := product(front, step)).nnz:
        total = total + front
    return sp.csr_array(total[:, np.searchsorted(below, variables.ids)] != 0, dtype=float)
