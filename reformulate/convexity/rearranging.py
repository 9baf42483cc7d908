"""Rearranges constraints, as one would on paper, until they are convex.

Each rule turns a row into rows with the same sign wherever the old one is defined, so the rules
hold for equalities as they do for inequalities. A few are for inequalities alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.rounding import rounded_down
from ..clock import check_clock
from ..forms.branches import split_maxima
from ..forms.ratio import as_ratio, divisors, magnitudes
from ..graph.nodes import ONE, Call, Kind, Nodes
from ..graph.normal import are_equal, simplify
from ..graph.quadratic import as_squares
from ..graph.ranges import Ranges
from .epigraph import is_convex

# A rule returns new rows, and for each the position of the old row that it replaces, never falling.
Rule = Callable[[Nodes, Ranges], tuple[Array, Nodes]]

ROUNDS = 6
MOST_DIVISORS = 6  # a longer sum of ratios only grows when it is cleared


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
    rows, source = simplify(rows), np.arange(len(rows))
    for remaining in range(ROUNDS, -1, -1):
        check_clock()
        is_done = rows.is_affine()
        tested = ~is_done & ~equal[source]
        is_done[tested] = is_convex(rows[tested], ranges)
        is_kept, new_rows, new_source = np.ones(len(rows), bool), [], [source[:0]]
        for rule in RULES if remaining else ():
            if len(eligible := np.flatnonzero(is_kept & ~is_done & ~(equal[source] & (rule in _FOR_INEQUALITIES)))):
                which, replacements = rule(rows[eligible], ranges)
                is_kept[eligible[which]] = False
                new_rows.append(replacements)
                new_source.append(source[eligible[which]])
        finished.append(Rearranged(rows[is_kept], source[is_kept], is_done[is_kept]))
        if is_kept.all():
            break
        rows, source = simplify(rows.graph.concatenate(new_rows)), np.concatenate(new_source)
    source = np.concatenate([part.source for part in finished])
    order, rows = np.argsort(source, kind="stable"), rows.graph.concatenate([part.rows for part in finished])
    return Rearranged(rows[order], source[order], np.concatenate([part.is_convex for part in finished])[order])


def _one_term(rows: Nodes) -> tuple[Array, Nodes, Array, Array]:
    """The rows that are weight * atom + offset: their positions, the atoms, the weights and the offsets."""
    terms = rows.terms()
    varying = terms[(terms.node != ONE) & (terms.total(terms.node != ONE) == 1)[terms.row]]
    return varying.row, rows.at(varying.node), varying.weight, rows.offset()[varying.row]


def _split(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """max(a, b) <= c is a <= c and b <= c; so too for |a|."""
    return split_maxima(rows)


def _invert_function(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """f(a) against c is a against f⁻¹(c), for an increasing f: exp, log, a root or an odd power."""
    which, atoms, weight, offset = _one_term(rows)
    children, level = atoms.children(), -offset / weight
    p = children.total(children.weight)
    is_power = (
        (atoms.kind == Kind.PRODUCT) & (children.counts == 1) & (p > 0) & ((p % 2 == 1) | (p % 1 > 0) & (level >= 0))
    )
    inverse = np.select(
        [atoms.kind == Kind.LOG, atoms.kind == Kind.EXP, is_power],
        [np.exp(level), np.log(level), np.sign(level) * np.abs(level) ** (1 / p)],
        np.nan,
    )
    fits = np.isfinite(inverse)
    return which[fits], (atoms[fits].inner() - inverse[fits]) * np.sign(weight[fits])


def _unround(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """ceil(a) <= c is a <= floor(c), and floor(a) >= c is a >= ceil(c)."""
    which, atoms, weight, offset = _one_term(rows)
    fits = atoms.kind == Kind.MAP
    functions = (rows.graph.functions[int(index)] for index in atoms[fits].children().weight)
    fits[fits] = [isinstance(function, cp.ceil if w > 0 else cp.floor) for function, w in zip(functions, weight[fits])]
    side = np.sign(weight[fits])
    limit = -offset[fits] / np.abs(weight[fits])
    return which[fits], atoms[fits].inner() * side - rounded_down(limit, 2 * np.abs(limit))


def _shift_pencil(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """gen_lambda_max(A, B) <= c is lambda_max(A - c B) <= 0."""
    graph, found, new = rows.graph, [], []
    which, atoms, weights, offsets = _one_term(rows)
    for k in np.flatnonzero((atoms.kind == Kind.OUTPUT) & (weights > 0)):
        node = atoms[[k]].children().node
        call, inputs = graph.calls[node[0]], graph.children(node).node
        if isinstance(call.template, cp.gen_lambda_max) and not any(arg.is_complex() for arg in call.template.args):
            A, B = (rows.at(own) if given is None else given for given, own in zip(call.data, call.arguments(inputs)))
            template = cp.lambda_max(cp.Variable(call.template.args[0].shape, symmetric=True))
            new.append(graph.call(Call(template, (None,)), (A + B * (offsets[k] / weights[k])).ids.ravel()))
            found.append(which[k])
    return np.array(found, dtype=int), graph.concatenate(new)


def _exponentiate(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Σ w log a + c against 0 is eᶜ Π aʷ against 1."""
    terms = rows.terms()
    applies = terms.all((terms.node == ONE) | (rows.at(terms.node).kind == Kind.LOG))
    logs = (terms := terms.select(applies))[terms.node != ONE]
    unit = logs.most(np.abs(logs.weight))
    bases = logs.with_nodes(rows.at(logs.node).children().node, np.abs(logs.weight) / unit[logs.row])
    small, large = (rows.graph.add(Kind.PRODUCT, bases[side * logs.weight > 0]) for side in (1, -1))
    factor = np.exp(rows[applies].offset() / unit)
    applies[applies] = fits = (factor > 0) & np.isfinite(factor)
    return np.flatnonzero(applies), small[fits] * factor[fits] - large[fits]


def _divide_by_exp(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Σ exp(a) + c against exp(b) is Σ exp(a - b) + c exp(-b) against 1."""
    terms = rows.terms()
    is_exp = rows.at(terms.node).kind == Kind.EXP
    applies = (
        terms.all(is_exp | (terms.node == ONE))
        & (terms.total(terms.weight < 0) == 1)
        & terms.any(is_exp & (terms.weight < 0))
    )
    terms = terms.select(applies)
    divided = rows.at(terms.node) / rows.at(terms.node[terms.weight < 0])[terms.row]
    return np.flatnonzero(applies), divided.totals(terms.row, terms.size, terms.weight)


def _clear_denominator(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """a / d against 0 is ±a against 0, where the sign of d is known without any quotient's help."""
    which = np.flatnonzero(np.isin(divisors(rows).counts, range(1, MOST_DIVISORS + 1)))
    top, bottom = as_ratio(rows[which])
    sign = ranges.without_quotients.sign(bottom) if len(which) else which
    return which[sign != 0], top[sign != 0] * sign[sign != 0]


def _balance_degrees(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """0 <= a against a product of degree q is a^(1/q) against a geometric mean, as in x y >= 1 or ‖x‖² <= t²."""
    terms = rows.terms()
    is_product = rows.at(terms.node).kind == Kind.PRODUCT
    products = terms[is_product]
    sizes = magnitudes(rows.at(products.node), ranges)
    is_larger = sizes.is_known & (sizes.sign * products.weight < 0) & sizes.parts.all(sizes.parts.weight > 0)
    degree = sizes.parts.total(sizes.parts.weight)
    is_larger &= (products.total(is_larger) == 1)[products.row] & ~are_equal(degree, 1.0)
    larger, parts, degree = products[is_larger], sizes.parts.select(is_larger), degree[is_larger]
    smaller = simplify(rows[larger.row] / np.abs(larger.weight) + rows.at(larger.node) * sizes.sign[is_larger])
    fits = ranges.sign(smaller) > 0
    mean = rows.graph.add(Kind.PRODUCT, parts.with_nodes(parts.node, parts.weight / degree[parts.row]))
    return larger.row[fits], smaller[fits] ** (1 / degree[fits]) - mean[fits]


def _square_norms(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """‖a‖ against k ‖b‖ is ‖a‖² against k² ‖b‖²."""
    terms = rows.terms()
    applies = (terms.counts == 2) & (terms.total(np.sign(terms.weight)) == 0) & terms.all(terms.node != ONE)
    pairs = terms.select(applies)
    squares = simplify(rows.at(pairs.node) ** 2)
    is_norm = ~rows.at(pairs.node).is_affine() & as_squares(squares, whole=True).holds
    applies[applies] = fits = pairs.all(is_norm)
    return np.flatnonzero(applies), squares.totals(pairs.row, pairs.size, pairs.weight * np.abs(pairs.weight))[fits]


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
]
_FOR_INEQUALITIES = (_split, _unround, _shift_pencil)


def trial_levels(least: float, most: float) -> list[float]:
    """Levels of both signs and several sizes within a range: a ratio's sublevel sets change shape with them."""
    inside = [level for level in (0.5, -0.5, 1e-9, -1e-9, 1e9, -1e9) if least < level < most]
    ends = np.clip([least, most], -1e300, 1e300)
    return inside or [float(ends.mean()) if np.isfinite(most - least) else 2 * float(ends[np.argmin(np.abs(ends))])]
