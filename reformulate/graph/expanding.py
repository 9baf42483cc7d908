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
    graph = nodes.graph
    terms = simplify(nodes).terms()
    lost = np.zeros(len(terms.node))  # by rounding, from each weight
    while True:
        check_clock()
        atoms = nodes.at(terms.node)
        parts = factors(atoms)
        opening, sums = _sums_to_open(atoms, parts, most_from_one)
        addends = sums.children()
        is_wordy = addends.counts @ parts.counts[opening] > 2 * limit
        if is_wordy or not 0 < len(addends.node) <= limit - len(terms.node):
            return simplify(graph.add(Kind.SUM, terms))

        cofactors = simplify(atoms[opening] / sums)
        new = simplify(cofactors[addends.row] * nodes.at(addends.node)).terms()
        source = opening[addends.row][new.row]
        weight, error = _times(terms.weight[source], lost[source], addends.weight[new.row])
        weight, error = _times(weight, error, new.weight)

        row = np.append(np.delete(terms.row, opening), terms.row[source])
        node = np.append(np.delete(terms.node, opening), new.node)
        weight = np.append(np.delete(terms.weight, opening), weight)
        error = np.append(np.delete(lost, opening), error)
        terms, lost = _collected(Terms(terms.size, row, node, weight), error)


def _sums_to_open(atoms: Nodes, parts: Terms, most_from_one: float) -> tuple[Array, Nodes]:
    """The positions of the products that can be multiplied out, and in each the factor to begin with."""
    opens = (atoms.at(parts.node).kind == Kind.SUM) & is_whole(parts.weight) & (parts.weight >= 1)
    newest_sum = parts.most(np.where(opens, parts.node, 0))
    opening = np.flatnonzero(newest_sum)
    if len(opening) and most_from_one < np.inf:
        opening = opening[term_counts(atoms[opening]) <= most_from_one]
    return opening, atoms.at(newest_sum[opening])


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
    size = np.bincount(which, np.abs(terms.weight), len(keys))
    kept = ~is_rounding(weight, size) | np.isinf(weight)
    row, node = np.divmod(keys, width)
    return Terms(terms.size, row, node, weight)[kept], (coarse - weight + fine)[kept]


@np.errstate(all="ignore")
def term_counts(nodes: Nodes) -> Array:
    """At most how many terms each has when multiplied out. Shared subtrees can make that astronomical."""
    return fold(nodes, np.ones(nodes.graph.size), {Kind.SUM: _terms_of_sums, Kind.PRODUCT: _terms_of_products})


def _terms_of_sums(sums: Layer, counts: Array) -> Array:
    return sums.children.total(counts)


def _terms_of_products(products: Layer, counts: Array) -> Array:
    p = products.children.weight
    of_each_power = np.where(is_whole(p) & (p >= 1), binom(counts + p - 1, p), 1)
    return products.children.fold(np.multiply, of_each_power)
