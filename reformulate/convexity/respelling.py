"""Identities that hold on the feasible set, and that put a term into a shape whose curvature is plain."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..forms.ratio import as_ratio, magnitudes
from ..graph.expanding import expand
from ..graph.nodes import ONE, Kind, Memo, Nodes
from ..graph.normal import factors, is_whole, proportional, simplify
from ..graph.quadratic import as_squares
from ..graph.ranges import Ranges
from ..reading.penalties import weakly_convex

# A rule returns which of its atoms it rewrites, and what to.
Rule = Callable[[Nodes, Ranges], tuple[Array, Nodes]]

PASSES = 12
MOST_SUMS, MOST_EXPANDED, LONGEST_NUMERATOR = 4, 200_000, 50


class Respelling:
    """Applies the rules to the outermost terms of expressions, until none applies."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.changes: list[tuple[Nodes, Nodes]] = []  # whole expressions, before and after
        self._spelling = Memo()

    def __call__(self, nodes: Nodes) -> Nodes:
        typed = nodes = simplify(nodes)
        for _ in range(PASSES if not nodes.is_affine().all() else 0):
            terms = nodes.terms()
            self._respell(nodes.at(nodes.graph.distinct(terms.node[self._spelling[terms.node] < 0])))
            if np.array_equal(self._spelling[terms.node], terms.node):
                break
            nodes = simplify(nodes.at(self._spelling[terms.node]).totals(terms.row, terms.size, terms.weight))
        if (changed := nodes.ids != typed.ids).any():
            self.changes.append((typed[changed], nodes[changed]))
        return nodes

    def _respell(self, atoms: Nodes) -> None:
        self._spelling[atoms.ids] = atoms.ids
        for kind, rule in RULES:
            pending = atoms[(atoms.kind == kind) & (self._spelling[atoms.ids] == atoms.ids)]
            if kind == Kind.PRODUCT and len(pending):
                pending = pending[~_is_plain(pending)]
            if len(pending):
                applies, rewritten = rule(pending, self.ranges)
                self._spelling[pending.ids[applies]] = simplify(rewritten).ids


def _is_plain(products: Nodes) -> Array:
    """Powers of one affine expression, and products of two: the bulk of large problems, and no rule's business."""
    parts = products.children()
    is_simple = (parts.counts == 1) | ((parts.counts == 2) & parts.all(parts.weight == 1))
    return is_simple & parts.all(products.at(parts.node).is_affine())


def _lone_term(nodes: Nodes) -> Nodes:
    """Each expression of one term without its weight, which in a normal base is ±1; others as they are."""
    terms = nodes.terms()
    terms = terms[(terms.counts == 1)[terms.row]]
    return nodes.updated(terms.row, nodes.at(terms.node))


def _abs_of_known_sign(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """|a| = ±a, where the sign does not come from a constraint that this would change."""
    inner = atoms.inner()
    sign = ranges.sign(inner)
    sign[sign != 0] = ranges.without(atoms[sign != 0]).sign(inner[sign != 0])
    return sign != 0, inner[sign != 0] * sign[sign != 0]


def _log_of_exp(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log exp a = a."""
    applies = atoms.inner().kind == Kind.EXP
    return applies, atoms[applies].inner().inner()


def _log_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log(aᵐ bⁿ) = m log |a| + n log |b|."""
    core = _lone_term(atoms.inner())
    applies = core.kind == Kind.PRODUCT
    applies[applies] = magnitudes(core[applies], ranges).is_known
    is_linear = (parts := factors(core[applies])).all(core.at(parts.node).is_affine())
    applies[applies] = ~(is_linear & _parallel_quotient(core[applies], ranges)[0])  # log(x / (x + 1)) is concave whole
    parts = magnitudes(core[applies], ranges).parts
    return applies, atoms.at(parts.node).apply(Kind.LOG).totals(parts.row, parts.size, parts.weight)


def _log_of_fraction(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log(1 - 1 / (1 + a)) = log(a / (1 + a)), where the numerator comes out as one term."""
    inner = atoms.inner()
    applies = (inner.terms().counts == 2) & ~inner.is_affine()
    top, bottom = as_ratio(inner[applies])
    applies[applies] = fits = (top.terms().counts == 1) & ~bottom.is_affine()
    return applies, (top[fits] / bottom[fits]).apply(Kind.LOG)


def _root_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """(aᵐ bⁿ)ᵖ = |a|ᵐᵖ |b|ⁿᵖ."""
    parts = factors(atoms)
    core = _lone_term(bases := atoms.at(parts.node))
    opens = core.kind == Kind.PRODUCT
    opens[opens] = magnitudes(core[opens], ranges).is_known
    inner = magnitudes(core[opens], ranges).parts
    roots = atoms.graph.add(Kind.PRODUCT, inner.with_nodes(inner.node, inner.weight * parts.weight[opens][inner.row]))
    powers, applies = (bases**parts.weight).updated(opens, roots), parts.any(opens)
    return applies, atoms.graph.add(Kind.PRODUCT, parts.with_nodes(powers.ids, np.ones(len(powers))).select(applies))


def _exp_over_powers(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """exp(a)ᵐ exp(b)ⁿ / yᵉ = exp(m a + n b - e log y)."""
    parts = factors(atoms)
    is_exp = atoms.at(parts.node).kind == Kind.EXP
    applies = parts.any(is_exp) & parts.all(is_exp | (parts.weight < 0))
    kept = applies[parts.row]
    applies &= parts[kept].all(ranges.sign(atoms.at(parts.node[kept])) > 0)
    parts = parts.select(applies)
    bases = atoms.at(parts.node)
    logs = bases.apply(Kind.LOG).updated(bases.kind == Kind.EXP, bases[bases.kind == Kind.EXP].inner())
    return applies, logs.totals(parts.row, parts.size, parts.weight).apply(Kind.EXP)


def _parallel_quotient(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """(k b + c) / b = k + c / b."""
    parts = factors(atoms)
    applies = (parts.counts == 2) & (parts.total(parts.weight) == 0) & parts.all(np.abs(parts.weight) == 1)
    parts = parts.select(applies)
    top, bottom = atoms.at(parts.node[parts.weight > 0]), atoms.at(parts.node[parts.weight < 0])
    (a, top_core, b), (c, bottom_core, d) = proportional(top), proportional(bottom)
    applies[applies] = fits = top_core.ids == bottom_core.ids
    return applies, (b - a / c * d)[fits] / bottom[fits] + (a / c)[fits]


def _times_log(atoms: Nodes) -> tuple[Array, Nodes, Nodes]:
    """Which products are an affine expression times a logarithm; that expression; the logarithm's argument."""
    parts = factors(atoms)
    bases = atoms.at(parts.node)
    applies = (parts.counts == 2) & parts.all(parts.weight == 1)
    applies &= parts.any(bases.kind == Kind.LOG) & parts.any(bases.is_affine())
    bases = bases[applies[parts.row]]
    return applies, bases[bases.kind != Kind.LOG], bases[bases.kind == Kind.LOG].inner()


def _entropy(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """m log(Π bᵉ) = Σ e (m log m - m log(m / b)), for affine b. The terms m log m then add up or cancel."""
    applies, m, argument = _times_log(atoms)
    top, bottom = as_ratio(argument)
    turn, sign = ranges.sign(bottom), ranges.sign(m)  # the argument is positive, so the top has the bottom's sign
    logs = Respelling(ranges)((top * turn)[turn != 0].apply(Kind.LOG) - (bottom * turn)[turn != 0].apply(Kind.LOG))
    applies[applies], m, sign = turn != 0, m[turn != 0], sign[turn != 0]
    terms = logs.terms()
    is_log = atoms.at(terms.node).kind == Kind.LOG
    bases, size = atoms.at(terms.node[is_log]).inner(), (m * sign)[terms.row]
    each = (size * atoms.at(terms.node)).updated(
        is_log, size[is_log].apply(Kind.ENTROPY, size.at(ONE)) - size[is_log].apply(Kind.ENTROPY, bases)
    )
    applies[applies] = fits = (sign != 0) & terms[is_log].all(bases.is_affine())
    return applies, (each.totals(terms.row, terms.size, terms.weight) * sign)[fits]


def _multiplied_out(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """a (b + c) = a b + a c, unless the product is a convex quotient as it stands."""
    parts = factors(atoms)
    bases, is_top = atoms.at(parts.node), parts.weight > 0
    opens = (bases.kind == Kind.SUM) & is_top & is_whole(parts.weight)
    is_quotient = parts.total(is_top) == 1
    stands = is_quotient & (parts.total(parts.weight) >= 1)
    numerators = opens & (is_quotient & ~stands)[parts.row]
    stands[parts.row[numerators]] = as_squares(bases[numerators], whole=True).holds
    is_long = opens & bases.is_affine() & (bases.children().counts > LONGEST_NUMERATOR)
    stands |= is_quotient & parts.any(is_long)  # no term of it would be convex
    applies = parts.any(opens) & ~stands & (parts.total(opens * parts.weight) <= MOST_SUMS)
    return applies, expand(atoms[applies], MOST_EXPANDED)


RULES: list[tuple[Kind, Rule]] = [
    (Kind.ABS, _abs_of_known_sign),
    (Kind.MAX, weakly_convex),
    (Kind.LOG, _log_of_exp),
    (Kind.LOG, _log_of_product),
    (Kind.LOG, _log_of_fraction),
    (Kind.PRODUCT, _exp_over_powers),
    (Kind.PRODUCT, _root_of_product),
    (Kind.PRODUCT, _parallel_quotient),
    (Kind.PRODUCT, _entropy),
    (Kind.PRODUCT, _multiplied_out),
]
