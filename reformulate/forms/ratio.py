"""Expressions as one numerator over one denominator."""

import numpy as np

from .graph import Kind, Nodes, Terms
from .normal import factors, simplify


def as_ratio(nodes: Nodes) -> tuple[Nodes, Nodes]:
    """(numerator, denominator), with each expression's outermost terms over their least common denominator."""
    terms = simplify(nodes).terms()
    parts = factors(nodes.at(terms.node))
    below = parts[parts.weight < 0]
    owner = terms.row[below.row]
    order = np.lexsort((below.weight, below.node, owner))  # so that each base's deepest power comes first
    is_first = np.diff((owner * nodes.graph.size + below.node)[order], prepend=-1) != 0
    kept = order[is_first]
    common = Terms(terms.size, owner[kept], below.node[kept], -below.weight[kept])
    denominator = simplify(nodes.graph.add(Kind.PRODUCT, common))
    numerator = (nodes.at(terms.node) * denominator[terms.row]).totals(terms.row, terms.size, terms.weight)
    return simplify(numerator), denominator
