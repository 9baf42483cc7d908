"""The first draft of a chain, and the last touches to its final one."""

from collections.abc import Collection
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ..certificates.attributes import limits
from ..certificates.constraints import is_equality, sides
from ..certificates.evaluation import Evaluation, frozen
from ..certificates.statement import Statement
from ..certificates.walking import held_parameters, rebuilt, walk
from ..reading.functions import finite_form
from ..reading.source import Source
from .dpp import as_dpp
from .draft import OPTIMUM, Draft, NeedsValues, require_numbers
from .scope import Scope
from .trees import (
    Part,
    Tree,
    attributes_of,
    domains_of,
    parameters_in,
    variables_in,
)


def first_draft(statement: Statement, numbers: Collection[int]) -> Draft:
    """A copy of the problem in variables of its own. The Parameters with these ids give way to their values."""
    statement = finite_form(statement)
    copies: dict[int, Part] = {}
    twins = {variable.id: _copy(variable, [], statement, numbers) for variable in statement.variables}
    parts = [statement.objective, *statement.constraints]
    for node in walk(parts, copies):
        args = [copies[id(arg)] for arg in node.args]
        copies[id(node)] = twins[node.id] if isinstance(node, cp.Variable) else _copy(node, args, statement, numbers)
    objective, *constraints = (copies[id(part)] for part in parts)
    constraints = [_with_finite_limits(constraint, statement) for constraint in constraints]
    variables = tuple(twins.values())
    constraints += [variable == variable.T for variable in variables if _is_complex_symmetric(variable)]
    source = Source(replace(statement, objective=objective, constraints=tuple(constraints), variables=variables), True)
    scope = Scope(source.reader, variables)
    draft = Draft(scope, source.model, variables, statement.sign, objective, tuple(constraints), answers=variables)
    is_live = parameters_in(draft.parts) or any(variable.parameters() for variable in variables)
    return replace(draft, domains=tuple(domains_of(draft.parts))) if is_live else draft


def _copy(node: Part, args: list[Tree], statement: Statement, numbers: Collection[int]) -> Part:
    held = held_parameters(node)
    is_fixed = any(parameter.id in numbers for parameter in held)
    if is_fixed and (live := [parameter for parameter in held if parameter.id not in numbers]):
        raise NeedsValues(live)
    if isinstance(node, cp.Variable):
        bounds = {"bounds": list(limits(node, statement.parameters))} if is_fixed else {}
        return cp.Variable(node.shape, name=node.name(), **attributes_of(node) | bounds)
    if isinstance(node, cp.Parameter) and is_fixed:
        return cp.Constant(statement.parameters[node.id])
    if not node.args:
        return node
    return rebuilt(frozen(node, statement.parameters) if is_fixed else node, args)


def _is_complex_symmetric(variable: cp.Variable) -> bool:
    """CVXPY's solvers lose the symmetry of such a variable, so it has to be stated."""
    return variable.is_complex() and variable.attributes["symmetric"]


def _with_finite_limits(constraint: cp.Constraint, statement: Statement) -> cp.Constraint:
    """An entry under an infinite limit becomes one that always holds. The weight of zero keeps its atoms' domains."""
    pair = sides(constraint)
    if pair is None or is_equality(constraint):
        return constraint
    data = [side for side in pair if not variables_in([side])]
    values = {id(side): Evaluation(statement.parameters).value(side) for side in data}
    if all(np.isfinite(value).all() for value in values.values()):
        return constraint
    require_numbers(data)
    binds = np.all([np.broadcast_to(np.isfinite(value), constraint.shape) for value in values.values()], axis=0)

    def where_it_binds(side: Tree, otherwise: float) -> Tree:
        if id(side) in values:
            return cp.Constant(np.where(binds, values[id(side)], otherwise))
        return cp.multiply(1.0 * binds, side)

    left, right = pair
    return where_it_binds(left, -1.0) <= where_it_binds(right, 1.0)


def finished(draft: Draft) -> Draft:
    """With a value for each variable that is no longer in the problem, and DPP if it can be made so."""
    present = {id(variable) for variable in (OPTIMUM, *variables_in(draft.parts))}
    absent = [variable for variable in variables_in([draft.value, *draft.answers]) if id(variable) not in present]
    return as_dpp(draft.with_meanings({variable: _any_value(variable, draft) for variable in absent}))


def _any_value(variable: cp.Variable, draft: Draft) -> Tree:
    return cp.Constant(np.clip(np.zeros(variable.shape), *limits(variable, draft.model.statement.parameters)))
