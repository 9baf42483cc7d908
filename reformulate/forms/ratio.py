"""Expressions as one numerator over one denominator, and products as the magnitudes of their factors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, narrowed, starts
from ..errors import NoReformulation
from ..graph.nodes import ONE, Kind, Nodes, Terms
from ..graph.normal import factors, is_whole, simplify
from ..graph.ranges import Ranges

MOST_FACTORS = 2_000_000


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
    """The expressions with max(a / d, b / d) as max(a, b) / d and |a / d| as |a| / d, where d >= 0."""
    terms = simplify(nodes).terms()
    atoms = nodes.at(terms.node)
    for kind in (Kind.MAX, Kind.ABS):
        chosen = np.flatnonzero(atoms.kind == kind)
        children = atoms[chosen].children()
        top, bottom = as_ratio(nodes.at(children.node))
        shared = bottom[starts(children.counts)]
        is_shared = children.all(bottom.ids == shared.ids[children.row]) & (shared.ids != ONE)
        fits = narrowed(is_shared, ranges.sign(shared[is_shared]) > 0)
        numerators = nodes.graph.add(kind, children.with_nodes(top.ids).select(fits))
        atoms = atoms.updated(chosen[fits], numerators / shared[fits])
    return simplify(atoms.sums(terms))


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
