"""Expressions as one numerator over one denominator, and products as the magnitudes of their factors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, starts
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
    terms, common = simplify(nodes).terms(), divisors(nodes)
    if common.counts @ terms.counts > MOST_FACTORS:
        raise NoReformulation("a sum has too many different denominators to be one ratio")
    denominator = simplify(nodes.graph.add(Kind.PRODUCT, common))
    numerator = (nodes.at(terms.node) * denominator[terms.row]).totals(terms.row, terms.size, terms.weight)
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
        fits = children.all(bottom.ids == shared.ids[children.row]) & (shared.ids != ONE)
        fits[fits] = ranges.sign(shared[fits]) > 0
        atoms = atoms.updated(
            chosen[fits], nodes.graph.add(kind, children.with_nodes(top.ids).select(fits)) / shared[fits]
        )
    return simplify(atoms.totals(terms.row, terms.size, terms.weight))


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
    bases, is_odd = products.at(parts.node), parts.weight % 2 == 1
    sign = np.ones(len(bases), int)  # the base of a root is nonnegative by its domain
    sign[is_whole(parts.weight)] = ranges.sign(bases[is_whole(parts.weight)])
    sizes = bases.updated(sign < 0, -bases[sign < 0]).updated(sign == 0, bases[sign == 0].apply(Kind.ABS))
    parity = parts.total(is_odd & (sign < 0)) % 2
    return Magnitudes(parts.with_nodes(sizes.ids), 1 - 2 * parity, parts.most(bases.ids * ((sign == 0) & is_odd)))
