"""Variables that only stand for an expression."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...clock import check_clock
from ...forms.big_m import would_swallow
from ...graph.dependence import incidence, involves
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import Substitution, simplify
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import equality, nonlinear_equality
from .faults import faulty_expressions

# Definitions in terms of definitions. A longer recursion is quicker to relax than to unroll, and far easier to read.
SHORT = 8
DEEPEST = 30


@transform(Cost.REWRITE, needs=[nonlinear_equality], is_pointwise=True)
def substitute(model: Model) -> Step | Refusal:
    """A variable v with a nonlinear equality v == g(x) is replaced by g(x) everywhere. Always exact."""
    return _substitute(model.normal, linear=False, depth=SHORT)


@transform(Cost.RELAXATION, needs=[nonlinear_equality], is_pointwise=True)
def unroll(model: Model) -> Step | Refusal:
    """The same as `substitute`, for a longer recursion that no relaxation has settled."""
    step = _substitute(model.normal, linear=False, depth=DEEPEST)
    is_short = isinstance(step, Step) and len(_definitions(model.normal, linear=False, depth=SHORT)[0])
    return Refusal("no recursion is too long for substitute") if is_short else step


@transform(Cost.TRIALS, needs=[equality])
def eliminate(model: Model) -> Step | Refusal:
    """A variable v inside a nonlinear term, with a linear equality v == a'x + b, is replaced by that. Always exact."""
    model = model.normal
    if not _may_help(model):
        return Refusal("no linear equality defines a variable in a way that could cure what is not convex")
    return _substitute(model, linear=True, depth=DEEPEST)


def _may_help(model: Model) -> bool:
    """Putting affine expressions in keeps each atom's curvature. Otherwise the planner would start over for nothing.

    It helps where terms can then cancel, where an atom becomes a constant, or where a single variable is left.
    """
    if model.integer.any():  # a cut may be hidden behind definitions
        return True
    _, old, new = _definitions(model, linear=True, depth=DEEPEST)
    if not len(old):
        return False
    if len(model.variables) <= np.sum(model.equal & model.rows.is_affine()) + 1:
        return True
    is_faulty = faulty_expressions(model)
    low, high = model.ranges.of(new)
    is_fixed = low == high
    if is_fixed.all():  # a plan's initial state leaves most of its rows as they are
        faulty_rows = model.rows[is_faulty[1:]]
        return bool(2 * involves(faulty_rows, old).sum() >= len(faulty_rows))
    expressions = model.graph.concatenate([model.objective, model.rows])
    return bool(is_fixed.any()) or _has_terms_that_meet(expressions[is_faulty])


def _has_terms_that_meet(nodes: Nodes) -> bool:
    """Whether they hold a product of several factors, or a difference of nonlinear terms."""
    parts = nodes.at(nodes.graph.below(nodes.ids))
    has_product = np.any(parts[parts.kind == Kind.PRODUCT].children().counts > 1)
    terms = parts[parts.kind == Kind.SUM].terms()
    curved = terms[~nodes.at(terms.node).is_affine()]
    return bool(has_product or np.any(curved.any(curved.weight > 0) & curved.any(curved.weight < 0)))


def _substitute(original: Model, linear: bool, depth: int) -> Step | Refusal:
    model = original
    meaning = original.variables
    for _ in range(depth):
        check_clock()
        rows, old, new = _definitions(model, linear, depth)
        if not len(rows):
            break
        switches = old[involves(new, model.variables[model.integer])] if model.integer.any() else old[:0]
        if len(switches) and would_swallow(model, switches):
            return Refusal("a big-M would swallow the digits of a constant beside it")
        is_kept = ~np.isin(np.arange(len(model.rows)), rows)
        model, _ = model.keeping(is_kept).substituted(old, new, added=old[:0])
        meaning = Substitution(old, new)(meaning)
    if model is original:
        return Refusal("no variable is defined by an equality")
    return Step(
        model,
        f"{counted(len(original.variables) - len(model.variables), 'variable')} replaced by what an equality defines",
        conditions=(Condition("each is continuous, and occurs in its equality only as a term of its own"),),
        point_back=model.evaluator(meaning),
    )


def _definitions(model: Model, linear: bool, depth: int) -> tuple[Array, Nodes, Nodes]:
    """Rows that define variables, none in terms of another; those variables; their definitions."""
    equalities = np.flatnonzero(model.equal & (model.rows.is_affine() == linear))
    rows = model.rows[equalities]
    defining = _defining_terms(model, rows, linear)
    old = rows.at(defining.node)
    if not len(old):
        return equalities[:0], old, old
    new = simplify(old - rows[defining.row] / defining.weight)
    is_ready = ~involves(new, old)
    if not is_ready.all() and _is_long_recursion(old, new, depth):
        return equalities[:0], old[:0], old[:0]
    if not is_ready.any():  # in a cycle, one at a time
        is_ready[0] = True
    return equalities[defining.row[is_ready]], old[is_ready], new[is_ready]


def _is_long_recursion(old: Nodes, new: Nodes, depth: int) -> bool:
    """Whether the definitions still rest on each other after so many rounds."""
    rests_on = incidence(new, old)
    is_waiting = np.ones(len(old), bool)
    for _ in range(depth):
        still_waits = rests_on @ is_waiting > 0
        if not still_waits.any() or np.array_equal(still_waits, is_waiting):  # done, or in a cycle
            return False
        is_waiting = still_waits
    return True


def _defining_terms(model: Model, rows: Nodes, linear: bool) -> Terms:
    """For some of the rows, the term of the variable that the row is to define. No variable comes twice."""
    variables = model.variables
    terms = rows.terms()
    kinds = rows.at(terms.node).kind
    plain = terms[kinds == Kind.VARIABLE]
    column = np.searchsorted(variables.ids, plain.node)
    if not len(column):
        return plain
    within_atoms = incidence(model.graph.add(Kind.SUM, terms[kinds > Kind.VARIABLE]), variables)
    fits = ~model.integer[column] & (within_atoms[plain.row, column] == 0)
    positive_terms = terms.total((terms.weight > 0) & (terms.node != ONE))
    negative_terms = terms.total((terms.weight < 0) & (terms.node != ONE))
    is_alone = np.where(plain.weight > 0, positive_terms[plain.row], negative_terms[plain.row]) == 1
    uses = np.bincount(column, minlength=len(variables))[column]
    if linear:
        is_worthwhile = _is_within_an_atom(model, plain.node) | model.integer.any()
        fits &= is_worthwhile & (is_alone | (uses == 1))
    # Prefer the variable that fewest equalities share, then one that stands alone on its side, then the latest.
    order = np.lexsort((-column, ~is_alone, uses, plain.row))
    order = order[fits[order]]
    order = order[_first_of_each(plain.row[order])]
    order = order[_first_of_each(column[order])]
    return plain[np.isin(np.arange(len(column)), order)]


def _is_within_an_atom(model: Model, variables: Array) -> Array:
    terms = model.graph.concatenate([model.objective, model.rows]).terms().node
    atoms = terms[model.graph.kind[terms] > Kind.VARIABLE]
    return np.isin(variables, model.graph.below(atoms))


def _first_of_each(labels: Array) -> Array:
    return np.sort(np.unique(labels, return_index=True)[1])
