"""The first draft of a chain, and the last touches to its final one."""

from collections.abc import Collection
from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression

from ..certificates.attributes import limits
from ..certificates.evaluation import frozen
from ..certificates.statement import Statement
from ..certificates.walking import held_parameters, rebuilt, replaced, walk
from ..reading.functions import finite_form
from ..reading.source import Source
from .derived import DerivedParameter
from .draft import OPTIMUM, Draft, NeedsValues
from .scope import Scope
from .standins import cut_at, is_live_data, structure_of
from .trees import (
    Factor,
    Part,
    Tree,
    attributes_of,
    factors_of,
    parameters_in,
    product,
    shaped,
    times,
    total,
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
    variables = tuple(twins.values())
    source = Source(replace(statement, objective=objective, constraints=tuple(constraints), variables=variables), True)
    scope = Scope(source.reader, variables)
    return Draft(scope, source.model, variables, statement.sign, objective, tuple(constraints), answers=variables)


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


def finished(draft: Draft) -> Draft:
    """With a value for each variable that is no longer in the problem, and DPP if it can be made so."""
    present = {id(variable) for variable in (OPTIMUM, *variables_in(draft.parts))}
    absent = [variable for variable in variables_in([draft.value, *draft.answers]) if id(variable) not in present]
    draft = draft.with_meanings({variable: _any_value(variable, draft) for variable in absent})
    if not parameters_in(draft.parts) or as_problem(draft).is_dpp():
        return draft
    derived = _with_derived_parameters(draft)
    return derived if as_problem(derived).is_dpp() else draft


def as_problem(draft: Draft, cls: type[cp.Problem] = cp.Problem) -> cp.Problem:
    sense = cp.Minimize if draft.sign > 0 else cp.Maximize
    return cls(sense(draft.objective), list(draft.constraints))


def _any_value(variable: cp.Variable, draft: Draft) -> Tree:
    return cp.Constant(np.clip(np.zeros(variable.shape), *limits(variable, draft.model.statement.parameters)))


def _with_derived_parameters(draft: Draft) -> Draft:
    """A Parameter of its own for all data that are not affine in the user's Parameters."""
    parts = _with_data_gathered(draft.parts)
    known: dict[object, DerivedParameter] = {}
    derived = {}
    for data in cut_at(parts, is_live_data)[0]:
        if not (cp.Variable(data.shape) == data).is_dpp():
            derived[id(data)] = known.setdefault(structure_of(data), _derived(data))
    objective, *constraints = replaced(parts, derived)
    return replace(draft, objective=objective, constraints=tuple(constraints))


def _with_data_gathered(parts: list[Part]) -> list[Part]:
    copies: dict[int, Part] = {}
    for node in walk(parts, copies):
        args = [copies[id(arg)] for arg in node.args]
        copy = node if all(new is old for new, old in zip(args, node.args)) else rebuilt(node, args)
        is_product = isinstance(copy, cp.multiply | DivExpression) and not copy.is_constant()
        copies[id(node)] = shaped(_gathered(factors_of(copy)), copy.shape) if is_product and not copy.is_dpp() else copy
    return [copies[id(part)] for part in parts]


def _gathered(factors: list[Factor]) -> Tree:
    """A product with all its data as one factor; and so a (x + b) as a x + a b."""
    data = [factor for factor in factors if factor[0].is_constant()]
    rest = product(factor for factor in factors if not factor[0].is_constant())
    if isinstance(rest, AddExpression) and parameters_in([rest]):
        return total([_gathered([*data, *factors_of(term)]) for term in rest.args])
    return times(product(data), rest)


def _derived(formula: Tree) -> DerivedParameter:
    name = "_".join(parameter.name() for parameter in parameters_in([formula]))
    signs = {"nonneg": True} if formula.is_nonneg() else {"nonpos": True} if formula.is_nonpos() else {}
    return DerivedParameter(formula, f"log_{name}" if isinstance(formula, cp.log) else f"from_{name}", **signs)
