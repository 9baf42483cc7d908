"""Arrays that only name an expression, as a truss's forces or a closed loop may."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...atoms import inv
from ...certificates.constraints import is_equality
from ...certificates.statement import Statement
from ...certificates.walking import replaced, subtrees, walk, with_arguments
from ...graph.dependence import incidence
from ...graph.model import Model
from ...graph.nodes import Kind
from ...writing.trees import Tree, attributes_of, constant, shaped, times, variables_in
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import equality, term
from .algebra import Algebra
from .blocks import blocks_of
from .definiteness import Definiteness
from .needs import not_dcp, real_trees
from .restating import Restatement, entries_of, inverse_of

Definition: TypeAlias = tuple[cp.Variable, list[int], Tree]  # an array, the positions of its equalities, its meaning

MOST_ARRAYS = 10
_AFTER = ("matrix_product", "schur", "matrix_inverse", "linear_system", "relax_schur")
_FOR_INVERSES = ("respell", "peel")


@transform(Cost.TRIALS, needs=[equality, term(Kind.PRODUCT), not_dcp, real_trees])
def matrix_definition(model: Model) -> Step | Refusal:
    """A free array X with X == E is replaced by E. Unlike `substitute`, it leaves whole matrices for the next step.

    Likewise M X == I defines X as inv(M), where M is symmetric and semidefinite. Always exact.
    """
    statement = model.statement
    free = [each for each in statement.variables if 1 < each.size <= model.equal.sum() and not attributes_of(each)]
    if len(statement.variables) < 2 or len(free) > MOST_ARRAYS:
        return Refusal(f"it takes several variables, of which up to {MOST_ARRAYS} are free arrays")
    meanings: dict[cp.Variable, Tree] = {}
    used: set[int] = set()
    by_rows = (_definition(model, X, used) for X in free)
    for X, origins, E in chain(_inverses(Algebra(statement)), filter(None, by_rows)):
        (E,) = replaced([E], {id(old): new for old, new in meanings.items()})
        if X not in meanings and used.isdisjoint(origins) and not _holds(E, X):
            meanings = dict(zip(meanings, replaced(list(meanings.values()), {id(X): E}))) | {X: E}
            used.update(origins)
    if not meanings:
        return Refusal("no equalities define a whole, free array")
    kept = [each for origin, each in enumerate(statement.constraints) if origin not in used]
    parts = replaced([statement.objective, *kept], {id(X): E for X, E in meanings.items()})
    summary = f"{counted(len(meanings), 'array')} replaced by what equalities define"
    step = Restatement(model, parts, [], {X: _in_plain_numpy(E) for X, E in meanings.items()}).step(summary, True)
    has_inverse = any(isinstance(E, inv) for E in meanings.values())
    return replace(step, then=_AFTER + _FOR_INVERSES if has_inverse else _AFTER)


def _in_plain_numpy(tree: Tree) -> Tree:
    """So that the written code does not need the atom."""
    plain: dict[int, Tree] = {}
    for node in walk([tree], plain):
        args = [plain[id(arg)] for arg in node.args]
        plain[id(node)] = inverse_of(*args) if isinstance(node, inv) else with_arguments(node, args)
    return plain[id(tree)]


def _inverses(algebra: Algebra) -> Iterator[Definition]:
    signs = Definiteness(algebra)
    for origin, constraint in enumerate(algebra.statement.constraints):
        factors = _factors_of_identity(algebra, constraint)
        for M, X in (factors, factors[::-1]) if len(factors) == 2 else ():
            is_free = isinstance(X, cp.Variable) and set(attributes_of(X)) <= {"symmetric", "PSD"}
            if is_free and algebra.variables(M) and signs.of(M):  # data for X might lie outside an atom's domain
                yield X, [origin], inv(M)


def _factors_of_identity(algebra: Algebra, constraint: cp.Constraint) -> list[Tree]:
    """The square matrices whose product it sets to the identity, if it does that."""
    if not is_equality(constraint) or len(blocks_of(constraint)) != 1:
        return []
    words = algebra.addends(constraint.expr)
    varying = [word for word in words if algebra.varying(word.letters)]
    if len(varying) != 1 or any(each.tree.shape != constraint.shape for each in varying[0].letters):
        return []
    data = algebra.total([word for word in words if word not in varying])
    is_identity = varying[0].weight and np.array_equal(data, -varying[0].weight * np.eye(constraint.shape[0]))
    return [each.tree for each in varying[0].letters] if is_identity else []


def _definition(model: Model, X: cp.Variable, used: Collection[int]) -> Definition | None:
    """By constraints that have one row for each entry."""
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
    equations = [model.statement.constraints[origin] for origin in origins]
    if _is_under_an_atom(X, equations, model.statement):
        return None
    return X, origins, _solved_for(X, equations, column[is_own], weight[is_own])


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


def _holds(tree: Tree, X: cp.Variable) -> bool:
    return any(each is X for each in variables_in([tree]))


def _is_under_an_atom(X: cp.Variable, equations: list[cp.Constraint], statement: Statement) -> bool:
    """The normal form may cancel it, as in sqrt(X) ** 2. But it has a domain, and perhaps no value at zero."""
    nonlinear = set(map(id, statement.nonlinear_atoms))
    atoms = [node for node in subtrees(equations) if id(node) in nonlinear]
    return any(each is X for each in variables_in(atoms))


def _solved_for(X: cp.Variable, equations: list[cp.Constraint], column: Array, weight: Array) -> Tree:
    first = equations[0]
    for side, other in (first.args, first.args[::-1]) if len(first.args) == 2 else ():
        if side is X and other.shape == X.shape and not _holds(other, X):
            return other
    rests = replaced([each.expr for each in equations], {id(X): cp.Constant(np.zeros(X.shape))})
    order = np.argsort(column)
    if len(rests) == 1 and np.all(np.diff(column) > 0):
        rest = rests[0]
    else:
        rest = cp.hstack([shaped(each, (each.size,)) for each in rests])[order]
    return times(constant(-1 / weight[order].reshape(X.shape)), shaped(rest, X.shape))
