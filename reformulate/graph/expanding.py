"""Multiplies out products of sums, within limits."""

import numpy as np
from scipy.special import binom

from ..arrays import Array
from ..certificates.rounding import is_rounding
from ..clock import check_clock
from ..compensated import exact_products, split_totals
from .folding import Layer, fold
from .nodes import Kind, Nodes, Terms
from .normal import factors, is_whole, simplify

# A product that would give more terms than this, before like ones are collected, is left as it is.
MOST_FROM_ONE = 100_000


def expand(nodes: Nodes, limit: int = 2_000_000, most_from_one: float = MOST_FROM_ONE) -> Nodes:
    """The expressions with their outermost products multiplied out, as far as `limit` terms of two factors."""
    graph, nodes = nodes.graph, simplify(nodes)
    terms = nodes.terms()
    lost = np.zeros(len(terms.node))  # by rounding, from each weight
    while True:
        check_clock()
        parts = factors(nodes.at(terms.node))
        opens = (graph.kind[parts.node] == Kind.SUM) & is_whole(parts.weight) & (parts.weight >= 1)
        chosen = parts.most(np.where(opens, parts.node, 0))
        if chosen.any() and most_from_one < np.inf:
            chosen[chosen > 0] *= _term_counts(nodes.at(terms.node[chosen > 0])) <= most_from_one
        inner = graph.children(chosen[chosen > 0])
        is_wordy = inner.counts @ parts.counts[chosen > 0] > 2 * limit
        if is_wordy or not 0 < len(inner.node) <= limit - len(terms.node):
            return simplify(graph.add(Kind.SUM, terms))
        rest = simplify(nodes.at(terms.node[chosen > 0]) / nodes.at(chosen[chosen > 0]))
        spread = simplify(rest[inner.row] * nodes.at(inner.node)).terms()
        source = np.flatnonzero(chosen > 0)[inner.row][spread.row]
        weight, error = _times(terms.weight[source], lost[source], inner.weight[spread.row])
        weight, error = _times(weight, error, spread.weight)
        stays = chosen == 0
        row, node = np.append(terms.row[stays], terms.row[source]), np.append(terms.node[stays], spread.node)
        every = Terms(terms.size, row, node, np.append(terms.weight[stays], weight))
        terms, lost = _collected(every, np.append(lost[stays], error))


def _times(weight: Array, lost: Array, factor: Array) -> tuple[Array, Array]:
    product, error = exact_products(weight, factor)
    return product, error + lost * factor


def _collected(terms: Terms, lost: Array) -> tuple[Terms, Array]:
    """Like terms added up, in twice the precision: those of (t - a)² - (t - b)² cancel."""
    width = int(terms.node.max(initial=0)) + 1
    keys, which = np.unique(terms.row * width + terms.node, return_inverse=True)
    coarse, fine = split_totals(which, terms.weight, len(keys))
    fine += np.bincount(which, lost, len(keys))
    weight = coarse + fine
    kept = ~is_rounding(weight, np.bincount(which, np.abs(terms.weight), len(keys))) | np.isinf(weight)
    return Terms(terms.size, *np.divmod(keys, width), weight)[kept], (coarse - weight + fine)[kept]


@np.errstate(all="ignore")
def _term_counts(nodes: Nodes) -> Array:
    """At most how many terms each has when multiplied out. Shared subtrees can make that astronomical."""
    return fold(nodes, np.ones(nodes.graph.size), {Kind.SUM: _terms_of_sums, Kind.PRODUCT: _terms_of_products})


def _terms_of_sums(sums: Layer, counts: Array) -> Array:
    return sums.children.total(counts)


def _terms_of_products(products: Layer, counts: Array) -> Array:
    p = products.children.weight
    of_each_power = np.where(is_whole(p) & (p >= 1), binom(counts + p - 1, p), 1)
    return products.children.fold(np.multiply, of_each_power)
