"""Identities that hold on the feasible set, and that put a term into a shape whose curvature is plain."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, narrowed
from ..atoms import interp
from ..certificates.rounding import cancelled
from ..forms.ratio import as_ratio, logarithms, magnitudes
from ..graph.expanding import expand, term_counts
from ..graph.memo import Memo
from ..graph.nodes import ONE, ZERO, Kind, Nodes
from ..graph.normal import factors, is_whole, proportional, simplify
from ..graph.quadratic import as_squares
from ..graph.ranges import Ranges
from ..reading.penalties import weakly_convex
from .regrouping import regrouped

# A rule returns which of its atoms it rewrites, and what to.
Rule = Callable[[Nodes, Ranges], tuple[Array, Nodes]]

PASSES = 12
# Limits on what is multiplied out.
MOST_SUMS = 4
MOST_EXPANDED = 200_000
TOO_MANY = 2 * MOST_EXPANDED  # before like terms are collected; it would only stop halfway
LONGEST_NUMERATOR = 50
_PIECEWISE_LINEAR = (Kind.ONE, Kind.VARIABLE, Kind.ABS, Kind.MAX)


class Respelling:
    """Applies the rules to the outermost terms of expressions, until none applies."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self._spelling = Memo()

    def __call__(self, nodes: Nodes) -> Nodes:
        after = simplify(nodes)
        if after.is_affine().all():
            return after
        for _ in range(PASSES):
            terms = after.terms()
            is_new = self._spelling[terms.node] < 0
            self._respell(nodes.at(nodes.graph.distinct(terms.node[is_new])))
            spellings = nodes.at(self._spelling[terms.node])
            if np.array_equal(spellings.ids, terms.node):
                break
            after = simplify(spellings.sums(terms))
        return regrouped(after, self.ranges)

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
    is_signed = ranges.sign(inner) != 0
    sign = ranges.without(atoms[is_signed]).sign(inner[is_signed])
    applies = narrowed(is_signed, sign != 0)
    return applies, inner[applies] * sign[sign != 0]


def is_interpolation(atoms: Nodes) -> Array:
    is_map = atoms.kind == Kind.MAP
    functions = (atoms.graph.functions[int(place)] for place in atoms[is_map].children().weight)
    return narrowed(is_map, np.array([isinstance(function, interp) for function in functions], bool))


def _as_hinges(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """interp(a) is a line plus a multiple of max(a - knot, 0) for each knot inside the range of a."""
    applies = is_interpolation(atoms)
    maps = atoms[applies]
    places = maps.children().weight.astype(int)
    spellings = maps
    for place in np.unique(places):
        own = places == place
        spellings = spellings.updated(own, _hinges(atoms.graph.functions[place], maps[own].inner(), ranges))
    return applies, spellings


def _hinges(function: interp, a: Nodes, ranges: Ranges) -> Nodes:
    xp = function.xp
    slopes = np.r_[0, np.diff(function.fp) / np.diff(xp), 0]
    bends = cancelled(np.diff(slopes), np.abs(slopes[1:]) + np.abs(slopes[:-1]))
    low, high = ranges.of(a)
    passed = np.searchsorted(xp, low, side="right")
    anchor = np.maximum(passed - 1, 0)
    line = (a - xp[anchor]) * slopes[passed] + function.fp[anchor]
    row, knot = np.nonzero((low[:, None] < xp) & (xp < high[:, None]))
    return line + (a[row] - xp[knot]).apply(Kind.MAX, a.at(ZERO)).totals(row, len(a), bends[knot])


def _log_of_exp(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log exp a = a."""
    applies = atoms.inner().kind == Kind.EXP
    return applies, atoms[applies].inner().inner()


def _is_signed_product(nodes: Nodes, ranges: Ranges) -> Array:
    """Which nodes are products with no factor whose unknown sign would matter."""
    is_product = nodes.kind == Kind.PRODUCT
    if not is_product.any():
        return is_product
    return narrowed(is_product, magnitudes(nodes[is_product], ranges).is_known)


def _log_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log(aᵐ bⁿ) = m log |a| + n log |b|. But log(x / (x + 1)) is concave only as a whole."""
    core = _lone_term(atoms.inner())
    applies = _is_signed_product(core, ranges)
    bare = factors(core[applies])
    is_parallel, _ = _parallel_quotient(core[applies], ranges)
    stays_whole = is_parallel & bare.all(core.at(bare.node).is_affine())
    applies = narrowed(applies, ~stays_whole)
    parts = magnitudes(core[applies], ranges).parts
    return applies, atoms.at(parts.node).apply(Kind.LOG).sums(parts)


def _log_of_fraction(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """log(1 - 1 / (1 + a)) = log(a / (1 + a)), where the numerator comes out as one term."""
    inner = atoms.inner()
    applies = (inner.terms().counts == 2) & ~inner.is_affine()
    top, bottom = as_ratio(inner[applies])
    fits = (top.terms().counts == 1) & ~bottom.is_affine()
    return narrowed(applies, fits), (top[fits] / bottom[fits]).apply(Kind.LOG)


def _root_of_product(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """(aᵐ bⁿ)ᵖ = |a|ᵐᵖ |b|ⁿᵖ."""
    graph = atoms.graph
    parts = factors(atoms)
    bases = atoms.at(parts.node)
    core = _lone_term(bases)
    opens = _is_signed_product(core, ranges)
    applies = parts.any(opens)
    if not applies.any():
        return applies, atoms[:0]
    inner = magnitudes(core[opens], ranges).parts
    roots = graph.add(Kind.PRODUCT, inner.with_weights(inner.weight * parts.weight[opens][inner.row]))
    powers = (bases**parts.weight).updated(opens, roots)
    return applies, graph.add(Kind.PRODUCT, parts.with_nodes(powers.ids, np.ones(len(powers))).select(applies))


def _exp_over_powers(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """exp(a)ᵐ exp(b)ⁿ / yᵉ = exp(m a + n b - e log y)."""
    parts = factors(atoms)
    is_exp = atoms.at(parts.node).kind == Kind.EXP
    applies = parts.any(is_exp) & parts.all(is_exp | (parts.weight < 0))
    if not applies.any():
        return applies, atoms[:0]
    candidates = parts[applies[parts.row]]
    applies &= candidates.all(ranges.sign(atoms.at(candidates.node)) > 0)
    parts = parts.select(applies)
    return applies, logarithms(atoms.at(parts.node)).sums(parts).apply(Kind.EXP)


def _parallel_quotient(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """(a y + b) / (c y + d) = a / c + (b - d a / c) / (c y + d)."""
    parts = factors(atoms)
    applies = (parts.counts == 2) & (parts.total(parts.weight) == 0) & parts.all(np.abs(parts.weight) == 1)
    if not applies.any():
        return applies, atoms[:0]
    parts = parts.select(applies)
    top = atoms.at(parts.node[parts.weight > 0])
    bottom = atoms.at(parts.node[parts.weight < 0])
    a, top_core, b = proportional(top)
    c, bottom_core, d = proportional(bottom)
    fits = top_core.ids == bottom_core.ids
    return narrowed(applies, fits), (b - a / c * d)[fits] / bottom[fits] + (a / c)[fits]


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
    if not applies.any():
        return applies, atoms[:0]
    top, bottom = as_ratio(argument)
    turn = ranges.sign(bottom)  # the argument is positive, so the top has the bottom's sign
    sign = ranges.sign(m)
    is_signed = turn != 0
    logs = (top * turn)[is_signed].apply(Kind.LOG) - (bottom * turn)[is_signed].apply(Kind.LOG)
    terms = Respelling(ranges)(logs).terms()

    sign = sign[is_signed]
    addends = atoms.at(terms.node)
    is_log = addends.kind == Kind.LOG
    bases = addends[is_log].inner()
    size = (m[is_signed] * sign)[terms.row]
    products = size * addends
    entropies = size[is_log].apply(Kind.ENTROPY, size.at(ONE)) - size[is_log].apply(Kind.ENTROPY, bases)
    totals = products.updated(is_log, entropies).sums(terms) * sign
    fits = (sign != 0) & terms[is_log].all(bases.is_affine())
    return narrowed(applies, narrowed(is_signed, fits)), totals[fits]


def _common_factor(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """a log(a / (a b)) = a log(a / b) - a log a, for an affine b >= 0."""
    inner = atoms.inner()
    applies = inner[1::2].kind == Kind.PRODUCT
    a = inner[::2][applies]
    if not len(a):
        return applies, a
    b = simplify(inner[1::2][applies] / a)
    fits = b.is_affine() & (ranges.sign(b) > 0)
    return narrowed(applies, fits), (a.apply(Kind.ENTROPY, b) - a.apply(Kind.ENTROPY, a.at(ONE)))[fits]


def _multiplied_out(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """a (b + c) = a b + a c, unless the product is a convex quotient as it stands."""
    parts = factors(atoms)
    bases = atoms.at(parts.node)
    is_top = parts.weight > 0
    opens = (bases.kind == Kind.SUM) & is_top & is_whole(parts.weight)
    is_quotient = parts.total(is_top) == 1
    stands = is_quotient & (parts.total(parts.weight) >= 1)
    numerators = opens & (is_quotient & ~stands)[parts.row]
    numerators &= ~bases.is_affine()
    if numerators.any():
        stands[parts.row[numerators]] = as_squares(bases[numerators], whole=True).holds
    addends = bases.children()
    is_piecewise_linear = addends.all(np.isin(atoms.at(addends.node).kind, _PIECEWISE_LINEAR))
    is_long = opens & is_piecewise_linear & (addends.counts > LONGEST_NUMERATOR)
    stands |= is_quotient & parts.any(is_long)  # no term of it would be convex
    applies = parts.any(opens) & ~stands & (parts.total(opens * parts.weight) <= MOST_SUMS)
    if not applies.any() or term_counts(atoms[applies]).sum() > TOO_MANY:
        return np.zeros_like(applies), atoms[:0]
    return applies, expand(atoms[applies], MOST_EXPANDED)


RULES: list[tuple[Kind, Rule]] = [
    (Kind.ABS, _abs_of_known_sign),
    (Kind.MAX, weakly_convex),
    (Kind.MAP, _as_hinges),
    (Kind.LOG, _log_of_exp),
    (Kind.LOG, _log_of_product),
    (Kind.LOG, _log_of_fraction),
    (Kind.ENTROPY, _common_factor),
    (Kind.PRODUCT, _exp_over_powers),
    (Kind.PRODUCT, _root_of_product),
    (Kind.PRODUCT, _parallel_quotient),
    (Kind.PRODUCT, _entropy),
    (Kind.PRODUCT, _multiplied_out),
]
