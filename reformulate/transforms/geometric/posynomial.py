"""Expressions as signed terms, and constraints as the two sides that a geometric program needs."""

import numpy as np

from ...arrays import Array
from ...graph.expanding import expand
from ...graph.nodes import Graph, Kind, Nodes, Terms
from ...graph.normal import factors, is_whole, simplify
from ...graph.text import show


class NotGeometric(Exception):
    """Says which expression is in the way."""


def signs(atoms: Nodes) -> Array:
    """-1 for a negated minimum, which is how a minimum is stored, and for a product of an odd number. Otherwise 1."""
    is_negative = np.zeros(len(atoms), bool)
    is_max = atoms.kind == Kind.MAX
    if is_max.any():
        options = atoms[is_max].children()
        terms = atoms.at(options.node).terms()
        is_option_negative = terms.all(terms.weight * signs(atoms.at(terms.node)) < 0)
        is_negative[is_max] = options.all(is_option_negative)
    is_product = atoms.kind == Kind.PRODUCT
    if is_product.any():
        parts = atoms[is_product].children()
        flips = (signs(atoms.at(parts.node)) < 0) & (parts.weight % 2 == 1)
        is_negative[is_product] = parts.total(flips) % 2 == 1
    return np.where(is_negative, -1.0, 1.0)


def signed_terms(nodes: Nodes) -> Terms:
    """Terms whose weights carry the whole sign, so that each node stands for its magnitude.

    A product with a difference among its factors has no one sign, so it is multiplied out.
    """
    terms = simplify(nodes).terms()
    parts = factors(nodes.at(terms.node))
    bases = nodes.at(parts.node).terms()
    is_difference = bases.any(bases.weight < 0) & bases.any(bases.weight > 0)
    can_expand = is_whole(parts.weight) & (parts.weight > 0)
    must_expand = terms.any(parts.any(is_difference & can_expand))
    if must_expand.any():
        terms = nodes.updated(must_expand, expand(nodes[must_expand])).terms()
    return terms.with_nodes(terms.node, terms.weight * signs(nodes.at(terms.node)))


def is_sum_of_monomials(nodes: Nodes) -> Array:
    """Which normal expressions have only powers of variables in their terms."""
    terms = nodes.terms()
    parts = factors(nodes.at(terms.node))
    return terms.all(parts.all(nodes.at(parts.node).kind == Kind.VARIABLE))


def inequality_sides(rows: Nodes) -> tuple[Terms, Terms]:
    """Each row <= 0 as posynomial <= monomial. A row without a positive term always holds, and is left out."""
    terms = signed_terms(rows)
    terms = terms.select(terms.any(terms.weight > 0))
    smaller = terms[terms.weight > 0]
    larger = terms[terms.weight < 0]
    require(larger.counts == 1, "the larger side, {}, is not a monomial", larger, rows.graph)
    return smaller, larger


def equality_sides(rows: Nodes) -> Terms:
    """Each row == 0 as two monomials of opposite signs. A row without terms is left out."""
    terms = signed_terms(rows)
    terms = terms.select(terms.counts > 0)
    if not terms.are_opposed_pairs().all():
        raise NotGeometric("an equality must have a monomial on each side")
    return terms


def require(holds: Array, message: str, shown: Terms, graph: Graph) -> None:
    """Unless it holds for every list of signed terms, raise the message with the first that fails in its braces."""
    if holds.all():
        return
    failing = shown.select(np.flatnonzero(~holds)[:1])
    weights = failing.weight * signs(Nodes(graph, failing.node))
    if np.all(failing.weight < 0):
        weights = -weights
    culprit = graph.add(Kind.SUM, failing.with_nodes(failing.node, weights))
    raise NotGeometric(message.format(show(culprit)))
