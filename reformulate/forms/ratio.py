"""Expressions as one numerator over one denominator, and products as the magnitudes of their factors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, narrowed
from ..errors import NoReformulation
from ..graph.dependence import involves
from ..graph.nodes import ONE, Kind, Nodes, Terms
from ..graph.normal import factors, is_whole, simplify
from ..graph.ranges import Ranges

MOST_FACTORS = 2_000_000
MOST_DIVISORS = 6  # a longer sum of ratios only grows when it is cleared


def divisors(nodes: Nodes) -> Terms:
    """The factors of the least common denominator of each expression's outermost terms."""
    terms = simplify(nodes).terms()
    parts = factors(nodes.at(terms.node))
    below = parts[parts.weight < 0]
    owner = terms.row[below.row]
    order = np.lexsort((below.weight, below.node, owner))  # so that each base's deepest power comes first
    is_first = np.diff((owner * nodes.graph.size + below.node)[order], prepend=-1) != 0
    kept = order[is_first]
    return Terms(terms.size, owner[kept], below.node[kept], -below.weight[kept])


def as_ratio(nodes: Nodes) -> tuple[Nodes, Nodes]:
    """(numerator, denominator), with each expression's outermost terms over their least common denominator."""
    terms = simplify(nodes).terms()
    common = divisors(nodes)
    if common.counts @ terms.counts > MOST_FACTORS:
        raise NoReformulation("a sum has too many different denominators to be one ratio")
    denominator = simplify(nodes.graph.add(Kind.PRODUCT, common))
    numerator = (nodes.at(terms.node) * denominator[terms.row]).sums(terms)
    return simplify(numerator), denominator


def over_one_denominator(nodes: Nodes, ranges: Ranges) -> Nodes:
    """The expressions with each denominator of known sign drawn out of maxima, absolute values and powers.

    So for d >= 0, max(a / d, b / d) is max(a, b) / d, and ‖a / d - u‖ is ‖a - u d‖ / d.
    """
    parts = nodes.at(nodes.graph.below(simplify(nodes).ids))
    products = parts[parts.kind == Kind.PRODUCT]
    powers = products.children()
    return _drawn_out(nodes, products[powers.any(powers.weight < 0)], ranges)


def _drawn_out(nodes: Nodes, quotients: Nodes, ranges: Ranges) -> Nodes:
    nodes = simplify(nodes)
    if not len(quotients):
        return nodes
    terms = nodes.terms()
    atoms = nodes.at(terms.node)
    for kind in (Kind.MAX, Kind.ABS, Kind.PRODUCT):
        chosen = np.flatnonzero(nodes.at(terms.node).kind == kind)
        children = atoms[chosen].children()
        chosen = chosen[children.any(involves(nodes.at(children.node), quotients))]
        if len(chosen):
            children = atoms[chosen].children()
            children = children.with_nodes(_drawn_out(nodes.at(children.node), quotients, ranges).ids)
            inner = nodes.at(children.node)
            if kind == Kind.PRODUCT:
                fits, found = _out_of_powers(inner, children, ranges)
            else:
                fits, found = _out_of_kinks(inner, children, kind, ranges)
            atoms = atoms.updated(chosen[fits], found)
    return simplify(atoms.sums(terms))


def _out_of_kinks(options: Nodes, lists: Terms, kind: Kind, ranges: Ranges) -> tuple[Array, Nodes]:
    """Where all the options have the same denominator, or are constant."""
    is_short = lists.all(divisors(options).counts <= MOST_DIVISORS)
    options = options[lists.spread(is_short)]
    lists = lists.select(is_short)
    _, bottom = as_ratio(options)
    shared = options.at(lists.most(bottom.ids))
    is_constant = options.terms().varying().counts == 0
    is_shared = lists.all((bottom.ids == shared.ids[lists.row]) | is_constant) & (shared.ids != ONE)
    sign = np.zeros(lists.size)
    sign[is_shared] = ranges.sign(shared[is_shared])
    fits = sign != 0
    size = shared[fits] * sign[fits]
    lists = lists.select(fits)
    terms = options.at(lists.node).terms()
    tops = (options.at(terms.node) * size[lists.row[terms.row]]).sums(terms)
    return narrowed(is_short, fits), options.graph.add(kind, lists.with_nodes(tops.ids)) / size


def _out_of_powers(bases: Nodes, powers: Terms, ranges: Ranges) -> tuple[Array, Nodes]:
    """(a / dᵉ)ᵖ is aᵖ / dᵉᵖ, where a base has just one such d."""
    is_quotient = divisors(bases).counts == 1
    below = divisors(bases[is_quotient])
    sign = ranges.sign(bases.at(below.node))
    is_quotient = narrowed(is_quotient, sign != 0)
    below = below.select(sign != 0)
    size = bases.at(below.node) * sign[sign != 0]
    terms = bases[is_quotient].terms()
    tops = (bases.at(terms.node) * (size**below.weight)[terms.row]).sums(terms)
    p = powers.weight[is_quotient]
    raised = (bases**powers.weight).updated(is_quotient, tops**p * size ** (-below.weight * p))
    fits = powers.any(is_quotient)
    return fits, bases.graph.add(Kind.PRODUCT, powers.with_nodes(raised.ids, np.ones(len(raised))).select(fits))


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """Each product is `sign` times the product of the nonnegative `parts`, unless it has an `unsigned` factor."""

    parts: Terms
    sign: Array
    unsigned: Array  # that factor's node, or 0

    @property
    def is_known(self) -> Array:
        return self.unsigned == 0


def magnitudes(products: Nodes, ranges: Ranges) -> Magnitudes:
    parts = factors(products)
    bases = products.at(parts.node)
    is_root = ~is_whole(parts.weight)
    sign = np.ones(len(bases), int)  # the base of a root is nonnegative by its domain
    sign[~is_root] = ranges.sign(bases[~is_root])
    sizes = bases.updated(sign < 0, -bases[sign < 0])
    sizes = sizes.updated(sign == 0, bases[sign == 0].apply(Kind.ABS))
    is_odd = parts.weight % 2 == 1
    is_negative = parts.total(is_odd & (sign < 0)) % 2
    unsigned = parts.most(np.where(is_odd & (sign == 0), bases.ids, 0))
    return Magnitudes(parts.with_nodes(sizes.ids), 1 - 2 * is_negative, unsigned)


def logarithms(bases: Nodes) -> Nodes:
    """The logarithm of each, where that of exp(a) is a."""
    is_exp = bases.kind == Kind.EXP
    return bases.apply(Kind.LOG).updated(is_exp, bases[is_exp].inner())
