"""The first draft of a chain, and the last touches to its final one."""

from collections.abc import Collection
from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression

from ..certificates.attributes import limits
from ..certificates.evaluation import frozen
from ..certificates.statement import Statement
from ..certificates.walking import held_parameters, rebuilt, replaced, subtrees, walk
from ..reading.source import Source
from .derived import DerivedParameter
from .draft import OPTIMUM, Draft, NeedsValues
from .respeller import cut_at, is_live_data
from .scope import Scope
from .trees import Part, Tree, attributes_of, parameters_in, variables_in


def first_draft(statement: Statement, numbers: Collection[int]) -> Draft:
    """A copy of the problem in variables of its own. The Parameters with these ids give way to their values."""
    copies: dict[int, Part] = {}
    parts = [statement.objective, *statement.constraints]
    for node in walk([*statement.variables, *parts], copies):
        copies[id(node)] = _copy(node, [copies[id(arg)] for arg in node.args], statement, numbers)
    objective, *constraints = (copies[id(part)] for part in parts)
    variables = tuple(copies[id(variable)] for variable in statement.variables)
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
    """A Parameter of its own for each divisor, and for all data that are not affine in the user's Parameters."""
    quotients = {}
    for node in subtrees(draft.parts):
        if isinstance(node, DivExpression) and is_live_data(node.args[1]) and not node.is_constant():
            (top,) = replaced(node.args[:1], quotients)
            quotients[id(node)] = cp.multiply(1 / node.args[1], top)
    parts = replaced(draft.parts, quotients)
    known: dict[str, DerivedParameter] = {}
    derived = {}
    for data in cut_at(parts, is_live_data)[0]:
        if not (data.is_dpp() and cp.Problem(cp.Minimize(0), [cp.Variable(data.shape) == data]).is_dpp()):
            key = f"{data} {[np.asarray(each.value).tobytes() for each in data.constants()]}"
            derived[id(data)] = known.setdefault(key, _derived(data))
    objective, *constraints = replaced(parts, derived)
    return replace(draft, objective=objective, constraints=tuple(constraints))


def _derived(formula: Tree) -> DerivedParameter:
    name = "_".join(parameter.name() for parameter in parameters_in([formula]))
    signs = {"nonneg": True} if formula.is_nonneg() else {"nonpos": True} if formula.is_nonpos() else {}
    return DerivedParameter(formula, f"log_{name}" if isinstance(formula, cp.log) else f"from_{name}", **signs)
