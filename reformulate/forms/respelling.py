"""Identities that hold on the feasible set, and that put a term into a shape whose curvature is plain."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from .graph import Kind, Memo, Nodes
from .normal import factors, is_whole, simplify
from .ranges import Ranges

# A rule returns which of its atoms it rewrites, and what to.
Rule = Callable[[Nodes, Ranges], tuple[Array, Nodes]]

PASSES = 12


class Respelling:
    """Applies the rules to the outermost terms of expressions, until none applies."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.changes: list[tuple[Nodes, Nodes]] = []
        self._spelling = Memo()

    def __call__(self, nodes: Nodes) -> Nodes:
        nodes = simplify(nodes)
        for _ in range(PASSES):
            terms = nodes.terms()
            self._respell(nodes.at(nodes.graph.distinct(terms.node[self._spelling[terms.node] < 0])))
            if np.array_equal(self._spelling[terms.node], terms.node):
                break
            nodes = simplify(nodes.at(self._spelling[terms.node]).totals(terms.row, terms.size, terms.weight))
        return nodes

    def _respell(self, atoms: Nodes) -> None:
        self._spelling[atoms.ids] = atoms.ids
        for kind, rule in RULES:
            pending = atoms[(atoms.kind == kind) & (self._spelling[atoms.ids] == atoms.ids)]
            if len(pending):
                applies, rewritten = rule(pending, self.ranges)
                if applies.any():
                    self._spelling[pending.ids[applies]] = simplify(rewritten).ids
                    self.changes.append((pending[applies], rewritten))


def _inner(atoms: Nodes) -> Nodes:
    return atoms.at(atoms.children().node)


def _abs_of_known_sign(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """|a| = ±a."""
    sign = ranges.sign(inner := _inner(atoms))
    return sign != 0, inner[sign != 0] * sign[sign != 0]


def _magnitudes(products: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """For nonnegative products, each factor's magnitude, and the products for which that loses nothing."""
    parts = factors(products)
    bases = products.at(parts.node)
    sign = np.where(is_whole(parts.weight), ranges.sign(bases), 1)
    sizes = (bases * sign).updated(sign == 0, bases[sign == 0].apply(Kind.ABS))
    return parts.all((sign != 0) | (parts.weight % 2 == 0)), sizes


def _root_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """(aᵐ bⁿ)ᵖ = |a|ᵐᵖ |b|ⁿᵖ."""
    parts = factors(atoms)
    bases = atoms.at(parts.node)
    scale, core = _lone_term(bases)
    opens = core.kind == Kind.PRODUCT
    opens[opens] = _magnitudes(core[opens], ranges)[0]
    inner = factors(core[opens])
    sizes = _magnitudes(core[opens], ranges)[1]
    roots = atoms.graph.add(Kind.PRODUCT, inner.with_nodes(sizes.ids, inner.weight * parts.weight[opens][inner.row]))
    powers = (bases**parts.weight).updated(opens, roots * np.abs(scale[opens]) ** parts.weight[opens])
    applies = parts.any(opens)
    return applies, atoms.graph.add(Kind.PRODUCT, parts.with_nodes(powers.ids, np.ones(len(powers))).select(applies))


def _lone_term(nodes: Nodes) -> tuple[Array, Nodes]:
    """(weight, node) for expressions of one term; others are left as they are."""
    terms = nodes.terms()
    terms = terms[(terms.counts == 1)[terms.row]]
    scale = np.ones(len(nodes))
    scale[terms.row] = terms.weight
    return scale, nodes.updated(terms.row, nodes.at(terms.node))


def _log_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log(aᵐ bⁿ) = m log |a| + n log |b|."""
    core = _lone_term(_inner(atoms))[1]
    applies = core.kind == Kind.PRODUCT
    applies[applies] = _magnitudes(core[applies], ranges)[0]
    parts = factors(core[applies])
    return applies, _magnitudes(core[applies], ranges)[1].apply(Kind.LOG).totals(parts.row, parts.size, parts.weight)


def _log_of_exp(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log exp a = a."""
    applies = _inner(atoms).kind == Kind.EXP
    return applies, _inner(_inner(atoms[applies]))


def _power_of_exp(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """exp(a)ᵐ exp(b)ⁿ = exp(m a + n b)."""
    parts = factors(atoms)
    applies = parts.all(atoms.at(parts.node).kind == Kind.EXP)
    parts = parts.select(applies)
    return applies, _inner(atoms.at(parts.node)).totals(parts.row, parts.size, parts.weight).apply(Kind.EXP)


RULES: list[tuple[Kind, Rule]] = [
    (Kind.ABS, _abs_of_known_sign),
    (Kind.LOG, _log_of_exp),
    (Kind.LOG, _log_of_product),
    (Kind.PRODUCT, _power_of_exp),
    (Kind.PRODUCT, _root_of_product),
]
