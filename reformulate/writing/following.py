"""The draft of the model that a step has led to.

A typed tree stays if the new model still has it, perhaps loosened or with its denominator cleared. So its Parameters
stay too. All else is written from the graph. This needs nothing from the step, so it serves any transform.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.elementwise.power import Power

from ..arrays import Array
from ..certificates.attributes import limits
from ..certificates.constraints import is_equality, sides
from ..certificates.proof import Increasing
from ..certificates.walking import held_parameters, rebuilt
from ..convexity.rearranging import rearrange
from ..graph.model import Evaluator, Membership, Model
from ..graph.nodes import ZERO, Kind, Nodes
from ..graph.normal import proportional, simplify, unit_multiples
from .derived import Computed
from .draft import OPTIMUM, Draft, bounds_as_constraints, require_numbers
from .scope import Scope
from .standins import openings
from .trees import Part, Tree, factors_of, parameters_in, shaped, times, top_and_bottom, variables_in
from .writer import Writer, as_entries

MOST_KEPT_APART = 8  # rewritten constraints; more are written as one


def following(
    draft: Draft,
    model: Model,
    point_back: Callable[[Array], Array] = np.asarray,
    bound_back: tuple[Increasing, ...] = (),
) -> Draft:
    model = model.normal
    draft = _in_the_variables_of(model, draft, point_back)
    draft = replace(draft, model=model, bound_back=(*bound_back, *draft.bound_back))
    return replace(_with_its_objective(draft), constraints=_constraints(draft))


def _is_in(part: Part, variables: set[cp.Variable]) -> bool:
    """An entry may outlive its array, and then a tree reads the same although its variable has gone."""
    return variables.issuperset(variables_in([part]))


# Variables.


def _in_the_variables_of(model: Model, draft: Draft, point_back: Callable[[Array], Array]) -> Draft:
    scope = draft.scope
    old = draft.model.variables
    meaning = None
    if isinstance(point_back, Evaluator):
        meaning = point_back.nodes
    elif _keeps(point_back, old, model):
        meaning = old
    if meaning is None:  # only the step's own function knows the way back
        draft.require_numbers()
        new = _declared(scope, model, model.variables)
        back = Computed(
            point_back, (len(old),), shaped(Writer(scope).expression(model.variables), (len(model.variables),))
        )
        draft = draft.at(back)
        for variable in new:
            scope.bind(variable, scope.read(variable))
        return replace(draft, variables=tuple(new), objective=cp.Constant(0.0), constraints=())

    nodes = {variable: scope.read(variable) for variable in draft.variables}
    kept = [variable for variable in draft.variables if _is_kept(variable, nodes[variable], draft.model, model)]
    gone = [variable for variable in draft.variables if all(variable is not each for each in kept)]
    require_numbers(bound for variable in gone for bound in variable.parameters())
    named = model.graph.concatenate([_variables_among(nodes[variable]) for variable in kept])
    new = _declared(scope, model, model.variables.without(named))
    meanings = {variable: _meaning_of(nodes[variable], old, meaning) for variable in gone}
    draft = _with_definitions(draft, meanings, model)
    written = {
        variable: as_entries(meanings[variable], variable.shape, Writer(scope).expression)
        for variable in draft.variables
        if variable in meanings
    }
    same = {variable: tree for variable, tree in written.items() if isinstance(tree, cp.Variable)}
    return replace(draft.substituted(same).with_meanings(written), variables=(*kept, *new))


def _keeps(point_back: Callable[[Array], Array], old: Nodes, model: Model) -> bool:
    """Whether the way back only leaves out the new variables."""
    if len(old.without(model.variables)):
        return False
    point = np.random.default_rng(0).random(len(model.variables))
    return np.array_equal(point_back(point), point[np.searchsorted(model.variables.ids, old.ids)])


def _variables_among(nodes: Nodes) -> Nodes:
    return nodes[nodes.kind == Kind.VARIABLE].distinct()


def _is_kept(variable: cp.Variable, nodes: Nodes, before: Model, after: Model) -> bool:
    """Whether all of its entries are still variables, with the same limits."""
    own = _variables_among(nodes)
    if len(own.without(after.variables)):
        return False
    old = np.searchsorted(before.variables.ids, own.ids)
    new = np.searchsorted(after.variables.ids, own.ids)
    traits = zip((before.lower, before.upper, before.integer), (after.lower, after.upper, after.integer))
    return all(np.array_equal(was[old], now[new]) for was, now in traits)


def _declared(scope: Scope, model: Model, unnamed: Nodes) -> list[cp.Variable]:
    """Variables for these nodes, in the arrays and under the names that the graph has for them."""
    declared = []
    for name, ids in [*model.graph.names, ("new", unnamed.ids)]:
        own = unnamed[np.isin(unnamed.ids, ids)]
        if not len(own):
            continue
        is_whole = len(own) == np.size(ids)
        nodes = own.at(ids) if is_whole else own
        shape = nodes.ids.shape if len(own) > 1 or is_whole else ()
        attributes = _attributes(model, np.searchsorted(model.variables.ids, nodes.ids).reshape(shape))
        variable = cp.Variable(shape, name=name if is_whole else f"{name}_free", **attributes)
        declared.append(scope.declare(variable, nodes))
        unnamed = unnamed.without(own)
    return declared


def _attributes(model: Model, places: Array) -> dict[str, object]:
    low, high, integer = model.lower[places], model.upper[places], model.integer[places]
    attributes: dict[str, object] = {}
    if integer.any():
        if np.all(integer & (low == 0) & (high == 1)):
            return {"boolean": True}
        attributes["integer"] = True if integer.all() else list(zip(*np.nonzero(integer)))
    if np.all((low == 0) & (high == np.inf)):
        attributes["pos" if model.declared_positive[places].all() else "nonneg"] = True
    elif np.isfinite([low, high]).any():
        attributes["bounds"] = [
            end.flat[0] if np.all(end == end.flat[0]) else end for end in map(np.asarray, (low, high))
        ]
    return attributes


def _meaning_of(nodes: Nodes, old: Nodes, meaning: Nodes) -> Nodes:
    """Entries of a variable, where each of the old variables has this meaning."""
    terms = nodes.terms()
    return simplify(meaning[np.searchsorted(old.ids, terms.node)].sums(terms))


def _with_definitions(draft: Draft, meanings: dict[cp.Variable, Nodes], model: Model) -> Draft:
    """With f in place of each variable v that has gone and was typed as v == f, or as a limit on all of f."""
    for place, constraint in enumerate(draft.constraints):
        for variable, tree in _definitions(constraint):
            is_defined = isinstance(variable, cp.Variable) and variable in meanings and variable.shape == tree.shape
            if is_defined and np.array_equal(draft.scope.read(tree).ids, meanings[variable].ids):
                own = _attributes_as_constraints(variable, tree) if parameters_in(draft.constraints) else []
                others = replace(draft, constraints=(*draft.constraints[:place], *own, *draft.constraints[place + 1 :]))
                if all(variable is not each for each in variables_in([tree])):
                    return _with_definitions(others.substituted({variable: tree}), meanings, model)
    return draft


def _definitions(constraint: cp.Constraint) -> list[tuple[Tree, Tree]]:
    pair = sides(constraint)
    if pair is None:
        return []
    left, right = pair
    if is_equality(constraint):
        return [(left, right), (right, left)]
    if left.shape:
        return [(right, cp.max(left))]
    return [(left, cp.min(right))] if right.shape else []


def _attributes_as_constraints(variable: cp.Variable, tree: Tree) -> list[cp.Constraint]:
    """What the variable's attributes ask of its definition. The model has that too, but without the Parameters."""
    constraints = [each for each in bounds_as_constraints(tree, *limits(variable, {})) if not each.expr.is_nonpos()]
    if variable.attributes["PSD"] or variable.attributes["NSD"]:
        constraints.append(cp.PSD(tree if variable.attributes["PSD"] else -tree))
    return constraints


# The objective.


def _with_its_objective(draft: Draft) -> Draft:
    """The typed one, or what stands within its outermost functions, if that is the model's cost but for its units."""
    scale, core, _ = proportional(draft.model.objective)
    inner = draft.objective
    peeled: list[Tree] = []
    while inner.size == 1 and _is_in(inner, set(draft.variables)):
        own_scale, own_core, _ = proportional(draft.scope.read(inner)[:1])
        if own_core.ids[0] == core.ids[0] != ZERO:
            require_numbers(data for atom in peeled for data in _turning_data(atom))
            outer = reduce(_around, reversed(peeled), shaped(OPTIMUM, inner.shape))
            return draft.with_objective(int(np.sign(scale * own_scale)[0]), inner, outer)
        varying = [arg for arg in inner.args if not arg.is_constant()]
        if len(varying) != 1:
            break
        peeled.append(inner)
        inner = varying[0]
    sign = draft.users_sign
    return draft.with_cost(sign, Writer(draft.scope).expression(draft.model.objective * sign))


def _around(inner: Tree, atom: Tree) -> Tree:
    """The atom, with this for its one argument that varies."""
    if isinstance(atom, Power) and atom.p.value % 1 != 0:
        inner = cp.abs(inner)  # a solver may end just below zero
    return rebuilt(atom, [arg if arg.is_constant() else inner for arg in atom.args])


def _turning_data(atom: Tree) -> list[Tree]:
    """Factors and exponents of no declared sign. A new sign would turn an increasing function into a decreasing one."""
    is_product = isinstance(atom, MulExpression | DivExpression)
    data = [arg for arg in atom.args if arg.is_constant()] if is_product else held_parameters(atom)
    return [each for each in data if not (each.is_nonneg() or each.is_nonpos())]


# Constraints.


def _constraints(draft: Draft) -> tuple[cp.Constraint, ...]:
    model = draft.model
    uncovered = _Uncovered(draft.scope, model)
    variables = set(draft.variables)
    constraints = []
    for typed in draft.constraints:
        spelling = next(filter(uncovered.takes, _spellings(typed, draft)), None) if _is_in(typed, variables) else None
        if spelling is None:
            require_numbers([typed])
        else:
            constraints.append(spelling)
    writer = Writer(draft.scope)
    is_left = uncovered.is_left
    origins = np.unique(model.origin[is_left])
    for is_in_group in model.origin == origins[:, None] if len(origins) <= MOST_KEPT_APART else [is_left]:
        for is_equal in (True, False):
            constraints += writer.constraints(model.rows[is_left & is_in_group & (model.equal == is_equal)], is_equal)
    for cone in uncovered.cones:
        if not _is_declared(cone, draft):
            constraints.append(writer.applied(cone.call, cone.arguments))
    return tuple(constraints)


def _spellings(constraint: cp.Constraint, draft: Draft) -> Iterator[cp.Constraint]:
    yield constraint
    pair = sides(constraint)
    if pair is None or any(side.is_complex() for side in pair):
        return
    left, right = pair
    if is_equality(constraint):
        yield from (left <= right, left >= right)
    factors = [factors_of(side, opens_powers=True) for side in pair]
    tops, bottoms = zip(*map(top_and_bottom, factors))
    if not all(bottom.is_constant() for bottom in bottoms):
        left, right = times(tops[0], bottoms[1]), times(tops[1], bottoms[0])
        yield from (left == right, left <= right, left >= right)
    if parameters_in([constraint]):
        yield from _rearranged(pair[0] - pair[1], draft)


def _rearranged(difference: Tree, draft: Draft) -> Iterator[cp.Constraint]:
    """What rearranging makes of either inequality, while it knows only the Parameters' signs."""
    for rows, ranges in openings(draft.scope, draft.model.ranges, difference):
        for side in (1, -1):
            arranged = rearrange(rows * side, np.zeros(len(rows), bool), ranges)
            written = Writer(draft.scope).constraints(arranged.rows, is_equality=False)
            if len(written) == 1:
                yield written[0]


class _Uncovered:
    """A model's constraints, less those that typed ones have been found to state."""

    def __init__(self, scope: Scope, model: Model) -> None:
        self._scope = scope
        self.cones = list(model.memberships)
        self._keys = _keys(model.rows, model.equal)
        self._stated = set(self._keys.tolist())
        self._taken: set[int] = set()

    @property
    def is_left(self) -> Array:
        return ~np.isin(self._keys, list(self._taken))

    def takes(self, constraint: cp.Constraint) -> bool:
        """Whether the model has all that this constraint says."""
        rows = self._scope.rows(constraint)
        if sides(constraint) is None:
            same = [
                cone
                for cone in self.cones
                if cone.is_a(type(constraint)) and np.array_equal(cone.arguments.ids, rows.ids)
            ]
            self.cones = [cone for cone in self.cones if cone not in same[:1]]
            return bool(same)
        keys = set(_keys(rows, is_equality(constraint)).tolist())
        if keys <= self._stated:
            self._taken |= keys
        return keys <= self._stated


def _keys(rows: Nodes, equal: Array | bool) -> Array:
    """The same for rows that are positive multiples of each other, or any multiples if they are equalities."""
    own = unit_multiples(rows).ids
    return np.where(equal, -1 - np.minimum(own, unit_multiples(-rows).ids), own)


def _is_declared(cone: Membership, draft: Draft) -> bool:
    """Whether it only says that a variable is semidefinite, as one of the draft's is declared to be."""
    declared = [each for each in draft.variables if each.attributes["PSD"] or each.attributes["NSD"]]
    signed_entries = (draft.scope.read(each if each.attributes["PSD"] else -each) for each in declared)
    return cone.is_a(cp.PSD) and any(np.array_equal(nodes.ids, cone.arguments.ids) for nodes in signed_entries)
