"""Arrays that only name an expression, as a truss's forces or a closed loop may."""

from collections.abc import Collection
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.walking import replaced
from ...graph.dependence import incidence
from ...graph.model import Model
from ...graph.nodes import Kind
from ...writing.trees import Tree, attributes_of, constant, shaped, times, variables_in
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import equality, term
from .needs import not_dcp, real_trees
from .restating import Restatement, entries_of

MOST_ARRAYS = 10
_AFTER = ("matrix_product", "schur", "matrix_inverse", "linear_system")


@transform(Cost.TRIALS, needs=[equality, term(Kind.PRODUCT), not_dcp, real_trees])
def matrix_definition(model: Model) -> Step | Refusal:
    """A free array X with X == E is replaced by E. Unlike `substitute`, it leaves whole matrices for the next step.

    Always exact.
    """
    statement = model.statement
    free = [each for each in statement.variables if 1 < each.size <= model.equal.sum() and not attributes_of(each)]
    if len(statement.variables) < 2 or len(free) > MOST_ARRAYS:
        return Refusal(f"it takes several variables, of which up to {MOST_ARRAYS} are free arrays")
    meanings: dict[cp.Variable, Tree] = {}
    used: set[int] = set()
    for X in free:
        if found := _definition(model, X, used):
            origins, E = found
            (E,) = replaced([E], {id(old): new for old, new in meanings.items()})
            if not any(each is X for each in variables_in([E])):
                meanings = dict(zip(meanings, replaced(list(meanings.values()), {id(X): E}))) | {X: E}
                used |= set(origins)
    if not meanings:
        return Refusal("no equalities define a whole, free array")
    kept = [each for origin, each in enumerate(statement.constraints) if origin not in used]
    parts = replaced([statement.objective, *kept], {id(X): E for X, E in meanings.items()})
    summary = f"{counted(len(meanings), 'array')} replaced by what equalities define"
    return replace(Restatement(model, parts, [], meanings).step(summary, True), then=_AFTER)


def _definition(model: Model, X: cp.Variable, used: Collection[int]) -> tuple[list[int], Tree] | None:
    """The positions of constraints that have one row for each entry, and what they make of the array."""
    column, weight = _defined_entries(model, X)
    origins = []
    is_defined = np.zeros(X.size, bool)
    for origin in np.setdiff1d(model.origin[column >= 0], model.origin[column < 0]).tolist():
        own = column[model.origin == origin]
        if origin not in used and len(np.unique(own)) == len(own) and not is_defined[own].any():
            origins.append(origin)
            is_defined[own] = True
    if not is_defined.all():
        return None
    is_own = np.isin(model.origin, origins)
    return origins, _solved_for(X, [model.statement.constraints[k] for k in origins], column[is_own], weight[is_own])


def _defined_entries(model: Model, X: cp.Variable) -> tuple[Array, Array]:
    """For each equation in one entry of X, as a term of its own, and other variables: its place, or -1; its weight."""
    entries = entries_of(model, X)
    terms = model.normal.rows.terms().varying()
    is_entry = np.isin(terms.node, entries.ids)
    holds_entries = incidence(entries.at(terms.node), entries).sum(axis=1) > 0
    fits = model.equal & (terms.total(holds_entries) == 1) & terms.any(is_entry) & (terms.counts > 1)
    own = terms[is_entry]
    places = own.total(np.searchsorted(entries.ids, own.node)).astype(int)
    return np.where(fits, places, -1), own.total(own.weight)


def _solved_for(X: cp.Variable, equations: list[cp.Constraint], column: Array, weight: Array) -> Tree:
    first = equations[0]
    for side, other in (first.args, first.args[::-1]) if len(first.args) == 2 else ():
        if side is X and other.shape == X.shape and not any(each is X for each in variables_in([other])):
            return other
    rests = replaced([each.expr for each in equations], {id(X): cp.Constant(np.zeros(X.shape))})
    order = np.argsort(column)
    if len(rests) == 1 and np.all(np.diff(column) > 0):
        rest = rests[0]
    else:
        rest = cp.hstack([shaped(each, (each.size,)) for each in rests])[order]
    return times(constant(-1 / weight[order].reshape(X.shape)), shaped(rest, X.shape))
