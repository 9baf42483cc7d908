"""Variables that only stand for an expression."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...graph.dependence import incidence, involves
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import equality, nonlinear_equality

DEEPEST = 30  # definitions in terms of definitions


@transform(Cost.TRIALS, needs=[nonlinear_equality], is_pointwise=True)
def substitute(model: Model) -> Step | Refusal:
    """A variable v with a nonlinear equality v == g(x) is replaced by g(x) everywhere. Always exact."""
    return _substitute(model.normal, linear=False)


@transform(Cost.TRIALS, needs=[equality])
def eliminate(model: Model) -> Step | Refusal:
    """A variable v inside a nonlinear term, with a linear equality v == a'x + b, is replaced by that. Always exact."""
    return _substitute(model.normal, linear=True)


def _substitute(original: Model, linear: bool) -> Step | Refusal:
    model, meaning, changes = original, original.variables, []
    for _ in range(DEEPEST):
        rows, old, new = _definitions(model, linear)
        if not len(rows):
            break
        changes.append((model.typed(rows[0]), f"{show(new[0])} in place of {show(old[0])}"))
        model = model.keeping(~np.isin(np.arange(len(model.rows)), rows)).substituted(old, new, old[:0])[0]
        meaning = Substitution(old, new)(meaning)
    if not changes:
        return Refusal("no variable is defined by an equality")
    return Step(
        model,
        f"{counted(len(original.variables) - len(model.variables), 'variable')} replaced by what an equality defines",
        conditions=(Condition("each is continuous, and occurs in its equality only as a term of its own"),),
        point_back=model.evaluator(meaning),
        changes=tuple(changes[:3]),
    )


def _definitions(model: Model, linear: bool) -> tuple[Array, Nodes, Nodes]:
    """Rows that define variables, none in terms of another; those variables; their definitions."""
    chosen = np.flatnonzero(model.equal & (model.rows.is_affine() == linear))
    rows, variables = model.rows[chosen], model.variables
    terms = rows.terms()
    own = terms[rows.at(terms.node).kind == Kind.VARIABLE]
    column = np.searchsorted(variables.ids, own.node)
    if not len(column):
        return chosen[:0], variables[:0], variables[:0]
    inside = incidence(model.graph.add(Kind.SUM, terms[rows.at(terms.node).kind > Kind.VARIABLE]), variables)
    fits = ~model.integer[column] & (inside[own.row, column] == 0)
    above, below = (terms.total((side * terms.weight > 0) & (terms.node != ONE))[own.row] for side in (1, -1))
    is_alone = np.where(own.weight > 0, above, below) == 1
    uses = np.bincount(column, minlength=len(variables))[column]
    if linear:
        everything = model.graph.concatenate([model.objective, model.rows]).terms().node
        is_curved = np.isin(own.node, model.graph.below(everything[model.graph.kind[everything] > Kind.VARIABLE]))
        fits &= (is_curved | model.integer.any()) & (is_alone | (uses == 1))
    # Prefer the variable that fewest equalities share, then one that stands alone on its side, then the latest.
    order = np.lexsort((-column, ~is_alone, uses, own.row))
    order = order[fits[order]]
    order = order[np.unique(own.row[order], return_index=True)[1]]
    order = order[np.sort(np.unique(column[order], return_index=True)[1])]
    old = rows.at(own.node[order])
    new = simplify(old - rows[own.row[order]] / own.weight[order])
    is_ready = ~involves(new, old)
    is_ready[:1] |= ~is_ready.any()  # in a cycle, one at a time
    return chosen[own.row[order][is_ready]], old[is_ready], new[is_ready]
