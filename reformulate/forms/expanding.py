"""Multiplies out products of sums, within limits."""

import numpy as np
from scipy.special import binom

from ..arrays import Array
from .graph import Kind, Nodes
from .normal import factors, is_whole, simplify

# A product that would give more terms than this, before like ones are collected, is left as it is.
MOST_FROM_ONE = 100_000


def expand(nodes: Nodes, limit: int = 2_000_000, most_from_one: float = MOST_FROM_ONE) -> Nodes:
    """The expressions with their outermost products multiplied out, as far as `limit` terms of two factors."""
    graph, nodes = nodes.graph, simplify(nodes)
    while True:
        terms = nodes.terms()
        parts = factors(nodes.at(terms.node))
        opens = (graph.kind[parts.node] == Kind.SUM) & is_whole(parts.weight) & (parts.weight >= 1)
        chosen = parts.most(np.where(opens, parts.node, 0))
        if chosen.any() and most_from_one < np.inf:
            chosen[chosen > 0] *= _term_counts(nodes.at(terms.node[chosen > 0])) <= most_from_one
        inner = graph.children(chosen[chosen > 0])
        is_wordy = inner.counts @ parts.counts[chosen > 0] > 2 * limit
        if is_wordy or not 0 < len(inner.node) <= limit - len(terms.node):
            return nodes
        rest = simplify(nodes.at(terms.node[chosen > 0]) / nodes.at(chosen[chosen > 0]))
        spread = (rest[inner.row] * nodes.at(inner.node)).totals(inner.row, inner.size, inner.weight)
        nodes = simplify(nodes.at(terms.node).updated(chosen > 0, spread).totals(terms.row, terms.size, terms.weight))


@np.errstate(all="ignore")
def _term_counts(nodes: Nodes) -> Array:
    """At most how many terms each has when multiplied out. Shared subtrees can make that astronomical."""
    counts = np.ones(nodes.graph.size)
    for kind, ids in nodes.graph.layers(nodes.ids):
        children = nodes.graph.children(ids)
        inner, p = counts[children.node], children.weight
        if kind == Kind.SUM:
            counts[ids] = children.total(inner)
        elif kind == Kind.PRODUCT:
            counts[ids] = children.fold(np.multiply, np.where(is_whole(p) & (p >= 1), binom(inner + p - 1, p), 1))
    return counts[nodes.ids]
