"""Rearranges constraints, as one would on paper, until they are convex.

Each rule turns a row into rows with the same sign wherever the old one is defined, so the rules
hold for equalities as they do for inequalities. A few are for inequalities alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

import cvxpy as cp
import numpy as np

from ..arrays import Array, narrowed
from ..certificates.rounding import rounded_down
from ..clock import check_clock
from ..forms.branches import split_maxima
from ..forms.ratio import MOST_DIVISORS, as_ratio, divisors, magnitudes, over_one_denominator
from ..graph.calls import Call
from ..graph.nodes import ONE, Kind, Nodes
from ..graph.normal import are_equal, simplify
from ..graph.quadratic import as_squares
from ..graph.ranges import Ranges
from .epigraph import is_convex

# A rule returns new rows, and for each the position of the old row that it replaces, never falling.
Rule = Callable[[Nodes, Ranges], tuple[Array, Nodes]]

ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Rearranged:
    """New rows, each with the position of its old one, and whether it now is convex (or affine, for an equality)."""

    rows: Nodes
    source: Array
    is_convex: Array

    def all_convex(self, count: int) -> Array:
        return np.bincount(self.source[~self.is_convex], minlength=count) == 0


@np.errstate(all="ignore")
def rearrange(rows: Nodes, equal: Array, ranges: Ranges) -> Rearranged:
    """Rows that are convex already stay as they are."""
    finished: list[Rearranged] = []
    rows = simplify(rows)
    source = np.arange(len(rows))
    for rules in [*repeat(RULES, ROUNDS), []]:  # the last round only tests
        check_clock()
        is_done = _is_in_convex_form(rows, equal[source], ranges)
        replaced, new_rows = _apply(rules, rows, ~is_done, equal[source], ranges)
        is_kept = np.ones(len(rows), bool)
        is_kept[replaced] = False
        finished.append(Rearranged(rows[is_kept], source[is_kept], is_done[is_kept]))
        if is_kept.all():
            break
        rows = simplify(new_rows)
        source = source[replaced]
    return _in_order(finished)


def _is_in_convex_form(rows: Nodes, equal: Array, ranges: Ranges) -> Array:
    fits = rows.is_affine()
    is_tested = ~fits & ~equal
    fits[is_tested] = is_convex(rows[is_tested], ranges)
    return fits


def _apply(rules: list[Rule], rows: Nodes, is_open: Array, equal: Array, ranges: Ranges) -> tuple[Array, Nodes]:
    """Each open row goes to the first rule that takes it. Returns what a rule does, but in the order of the rules."""
    is_open = is_open.copy()
    replaced = [np.zeros(0, int)]
    new_rows = []
    for rule in rules:
        eligible = np.flatnonzero(is_open & ~equal if rule in _FOR_INEQUALITIES else is_open)
        if len(eligible):
            which, replacements = rule(rows[eligible], ranges)
            is_open[eligible[which]] = False
            replaced.append(eligible[which])
            new_rows.append(replacements)
    return np.concatenate(replaced), rows.graph.concatenate(new_rows)


def _in_order(parts: list[Rearranged]) -> Rearranged:
    rows = parts[0].rows.graph.concatenate([part.rows for part in parts])
    source = np.concatenate([part.source for part in parts])
    are_convex = np.concatenate([part.is_convex for part in parts])
    order = np.argsort(source, kind="stable")
    return Rearranged(rows[order], source[order], are_convex[order])


def _one_term(rows: Nodes) -> tuple[Array, Nodes, Array, Array]:
    """The rows that are weight * atom + offset: their positions, the atoms, the weights and the offsets."""
    terms = rows.terms()
    varying = terms.varying()
    lone = varying[varying.spread(varying.counts == 1)]
    return lone.row, rows.at(lone.node), lone.weight, terms.offset()[lone.row]


def _split(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """max(a, b) <= c is a <= c and b <= c; so too for |a|."""
    return split_maxima(rows)


def _invert_function(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """f(a) against c is a against f⁻¹(c), for an increasing f: exp, log, a root or an odd power."""
    which, atoms, weight, offset = _one_term(rows)
    level = -offset / weight
    children = atoms.children()
    p = children.total(children.weight)
    is_power = (atoms.kind == Kind.PRODUCT) & (children.counts == 1) & (p > 0)
    is_odd = p % 2 == 1
    is_root_in_range = (p % 1 > 0) & (level >= 0)
    inverse = np.select(
        [atoms.kind == Kind.LOG, atoms.kind == Kind.EXP, is_power & (is_odd | is_root_in_range)],
        [np.exp(level), np.log(level), np.sign(level) * np.abs(level) ** (1 / p)],
        np.nan,
    )
    fits = np.isfinite(inverse)
    return which[fits], (atoms[fits].inner() - inverse[fits]) * np.sign(weight[fits])


def _unround(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """ceil(a) <= c is a <= floor(c), and floor(a) >= c is a >= ceil(c)."""
    which, atoms, weight, offset = _one_term(rows)
    is_map = atoms.kind == Kind.MAP
    functions = (rows.graph.functions[int(place)] for place in atoms[is_map].children().weight)
    wanted = (cp.ceil if w > 0 else cp.floor for w in weight[is_map])
    fits = narrowed(is_map, np.fromiter(map(isinstance, functions, wanted), bool))
    side = np.sign(weight[fits])
    limit = -offset[fits] / np.abs(weight[fits])
    return which[fits], atoms[fits].inner() * side - rounded_down(limit, 2 * np.abs(limit))


def _shift_pencil(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """gen_lambda_max(A, B) <= c is lambda_max(A - c B) <= 0."""
    graph = rows.graph
    which, atoms, weights, offsets = _one_term(rows)
    replaced = []
    new_rows = []
    for k in np.flatnonzero((atoms.kind == Kind.OUTPUT) & (weights > 0)):
        (node,) = graph.inputs(atoms.ids[k])
        call = graph.calls[node]
        if not isinstance(call.template, cp.gen_lambda_max) or any(arg.is_complex() for arg in call.template.args):
            continue
        arguments = call.arguments(graph.inputs(node))
        A, B = (rows.at(own) if given is None else given for given, own in zip(call.data, arguments))
        shifted = A + B * (offsets[k] / weights[k])
        template = cp.lambda_max(cp.Variable(shifted.ids.shape, symmetric=True))
        new_rows.append(graph.call(Call(template, (None,)), shifted.ids.ravel()))
        replaced.append(which[k])
    return np.array(replaced, dtype=int), graph.concatenate(new_rows)


def _exponentiate(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Σ w log a + c against 0 is eᶜ Π aʷ against 1."""
    terms = rows.terms()
    which = np.flatnonzero(terms.all((terms.node == ONE) | (rows.at(terms.node).kind == Kind.LOG)))
    if not len(which):
        return which, rows[:0]
    logs = terms.select(which).varying()
    unit = logs.most(np.abs(logs.weight))
    powers = logs.with_nodes(rows.at(logs.node).inner().ids, np.abs(logs.weight) / unit[logs.row])
    smaller = rows.graph.add(Kind.PRODUCT, powers[logs.weight > 0])
    larger = rows.graph.add(Kind.PRODUCT, powers[logs.weight < 0])
    factor = np.exp(rows[which].offset() / unit)
    fits = (factor > 0) & np.isfinite(factor)
    return which[fits], smaller[fits] * factor[fits] - larger[fits]


def _divide_by_exp(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Σ exp(a) + c against exp(b) is Σ exp(a - b) + c exp(-b) against 1."""
    terms = rows.terms()
    is_exp = rows.at(terms.node).kind == Kind.EXP
    is_larger = terms.weight < 0
    applies = terms.all(is_exp | (terms.node == ONE)) & (terms.total(is_larger) == 1) & terms.any(is_exp & is_larger)
    which = np.flatnonzero(applies)
    if not len(which):
        return which, rows[:0]
    terms = terms.select(which)
    larger = rows.at(terms.node[terms.weight < 0])
    return which, (rows.at(terms.node) / larger[terms.row]).sums(terms)


def _clear_denominator(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """a / d against 0 is ±a against 0, where the sign of d is known without any quotient's help."""
    counts = divisors(rows).counts
    which = np.flatnonzero((counts > 0) & (counts <= MOST_DIVISORS))
    if not len(which):
        return which, rows[:0]
    top, bottom = as_ratio(rows[which])
    sign = ranges.without_quotients.sign(bottom)
    fits = sign != 0
    return which[fits], top[fits] * sign[fits]


def _draw_out_denominator(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """‖a / d - u‖ is ‖a - u d‖ / d, whose denominator can then be cleared."""
    drawn = over_one_denominator(rows, ranges.without_quotients)
    which = np.flatnonzero((drawn.ids != rows.ids) & (divisors(drawn).counts > 0))
    return which, drawn[which]


def _balance_degrees(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """0 <= a against a product of degree q is a^(1/q) against a geometric mean, as in x y >= 1 or ‖x‖² <= t²."""
    terms = rows.terms()
    products = terms[rows.at(terms.node).kind == Kind.PRODUCT]
    sizes = magnitudes(rows.at(products.node), ranges)
    degree = sizes.parts.total(sizes.parts.weight)
    is_larger = sizes.is_known & (sizes.sign * products.weight < 0) & sizes.parts.all(sizes.parts.weight > 0)
    is_only_one = products.spread(products.total(is_larger) == 1)
    chosen = is_larger & is_only_one & ~are_equal(degree, 1.0)
    if not chosen.any():
        return products.row[:0], rows[:0]

    larger = products[chosen]
    parts = sizes.parts.select(chosen)
    degree = degree[chosen]
    smaller = simplify(rows[larger.row] / np.abs(larger.weight) + rows.at(larger.node) * sizes.sign[chosen])
    fits = ranges.sign(smaller) > 0
    mean = rows.graph.add(Kind.PRODUCT, parts.with_weights(parts.weight / degree[parts.row]))
    return larger.row[fits], smaller[fits] ** (1 / degree[fits]) - mean[fits]


def _square_norms(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """‖a‖ against k ‖b‖ is ‖a‖² against k² ‖b‖²."""
    terms = rows.terms()
    which = np.flatnonzero(terms.are_opposed_pairs() & terms.all(terms.node != ONE))
    if not len(which):
        return which, rows[:0]
    pairs = terms.select(which)
    sides = rows.at(pairs.node)
    squares = simplify(sides**2)
    fits = pairs.all(~sides.is_affine() & as_squares(squares, whole=True).holds)
    return which[fits], squares.totals(pairs.row, pairs.size, pairs.weight * np.abs(pairs.weight))[fits]


RULES: list[Rule] = [
    _split,
    _unround,
    _shift_pencil,
    _invert_function,
    _exponentiate,
    _divide_by_exp,
    _clear_denominator,
    _square_norms,
    _balance_degrees,
    _draw_out_denominator,
]
_FOR_INEQUALITIES = (_split, _unround, _shift_pencil)


def trial_levels(least: float, most: float) -> list[float]:
    """Levels of both signs and several sizes within a range: a ratio's sublevel sets change shape with them."""
    if inside := [level for level in (0.5, -0.5, 1e-9, -1e-9, 1e9, -1e9) if least < level < most]:
        return inside
    ends = np.clip([least, most], -1e300, 1e300)
    if np.isfinite(most - least):
        return [float(ends.mean())]
    finite_end = ends[np.argmin(np.abs(ends))]
    return [2 * float(finite_end)]
