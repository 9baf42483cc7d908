"""Constraints on the sign of a product, as choices among the signs of its factors."""

import numpy as np

from ...arrays import Array
from ...forms.ratio import magnitudes
from ...graph.nodes import ZERO, Kind, Nodes, Terms
from ...graph.normal import factors, simplify
from ...graph.ranges import Ranges


def without_products(rows: Nodes, ranges: Ranges) -> Nodes:
    """Expressions that are at most zero exactly where these are.

    With a, b >= 0 and f, g of either sign:

        a b <= 0      is  min(a, b) <= 0, and a sum of such products is the maximum of those
        a f <= 0      is  min(a, f) <= 0
        f g <= 0      is  min(max(f, -g), max(-f, g)) <= 0
    """
    rows = simplify(rows)
    places = np.flatnonzero(has_only_products(rows))
    if not len(places):
        return rows
    terms = rows[places].terms()
    products = rows.at(terms.node)
    sign, unsigned = _signs_of_factors(products, ranges.without(products))
    sign = sign * np.sign(terms.weight)
    is_signed = unsigned.counts == 0

    always_holds = terms.all(is_signed & (sign < 0))
    is_lone = (terms.counts == 1) & terms.all(unsigned.counts <= 2)
    has_choices = ~always_holds & (is_lone | terms.all(is_signed & (sign > 0)))
    chosen = terms.spread(has_choices)
    choices = _choices(products[chosen], sign[chosen], unsigned.select(chosen))
    worst = rows.graph.add(Kind.MAX, terms.select(has_choices).with_nodes(choices.ids))

    return simplify(rows.updated(places[has_choices], worst).updated(places[always_holds], rows.at(ZERO)))


def zero_products(rows: Nodes) -> tuple[Array, Nodes]:
    """Which normal rows are one product; and for each the least size of a factor, which vanishes with it."""
    is_product = has_only_products(rows) & (rows.terms().counts == 1)
    parts = factors(rows.at(rows[is_product].terms().node))
    parts = parts[parts.weight > 0]
    return is_product, _least(parts, rows.at(parts.node).apply(Kind.ABS))


def has_only_products(rows: Nodes) -> Array:
    """Each term must have two factors that could vanish, or more."""
    terms = rows.terms()
    parts = factors(rows.at(terms.node))
    return (terms.counts > 0) & terms.all(parts.total(parts.weight > 0) > 1)


def _signs_of_factors(products: Nodes, ranges: Ranges) -> tuple[Array, Terms]:
    """For each product, the sign of its other factors together, and those whose unknown sign counts."""
    parts = factors(products)
    is_unsigned = (parts.weight % 2 == 1) & (ranges.sign(products.at(parts.node)) == 0)
    others = products.graph.add(Kind.PRODUCT, parts[~is_unsigned])
    return magnitudes(simplify(others), ranges).sign, parts[is_unsigned]


def _choices(products: Nodes, sign: Array, unsigned: Terms) -> Nodes:
    """A factor of known sign vanishes, or those of unknown sign make the product negative."""
    graph = products.graph
    signed = factors(simplify(products / graph.add(Kind.PRODUCT, unsigned)))
    signed = signed[signed.weight > 0]
    options = [signed.with_nodes(products.at(signed.node).apply(Kind.ABS).ids)]

    lone = np.flatnonzero(unsigned.counts == 1)
    f = products.at(unsigned.select(lone).node) * sign[lone]
    options.append(Terms(len(products), lone, f.ids, np.ones(len(lone))))

    paired = np.flatnonzero(unsigned.counts == 2)
    pairs = products.at(unsigned.select(paired).node)
    f = pairs[::2] * sign[paired]
    g = pairs[1::2]
    for option in (f.apply(Kind.MAX, -g), g.apply(Kind.MAX, -f)):
        options.append(Terms(len(products), paired, option.ids, np.ones(len(paired))))
    joined = Terms.join(options)
    return _least(joined, products.at(joined.node))


def _least(lists: Terms, entries: Nodes) -> Nodes:
    return -entries.graph.add(Kind.MAX, lists.with_nodes((-entries).ids, np.ones(len(entries))))
