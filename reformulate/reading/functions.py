"""Turns a problem over functions into one over their values, tied to their penalties by a constraint."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..atoms.functions import FunctionValues, Handle, Penalty, variation
from ..certificates.statement import Statement
from ..certificates.walking import walk
from ..errors import NoReformulation


class Spline(cp.Constraint):
    """Some function has these values at the sorted `inputs`, and this measure of the given `penalty`."""

    def __init__(self, values: cp.Variable, measure: cp.Variable, inputs: Array, penalty: Penalty) -> None:
        self.inputs = inputs
        self.penalty = penalty
        super().__init__([values, measure])

    def get_data(self) -> list[Any]:
        return [self.inputs, self.penalty, self.id]

    def is_dcp(self, dpp: bool = False) -> bool:
        return False

    is_dgp = is_dcp

    @property
    def residual(self) -> None:
        return None


def finite_form(statement: Statement) -> Statement:
    """The statement itself, if it has no functions."""
    handles = [variable for variable in statement.variables if isinstance(variable, Handle)]
    if not handles:
        return statement
    nodes: dict[int, Any] = {}
    for node in walk(statement.roots, nodes):
        nodes[id(node)] = node
    copies: dict[int, cp.Expression] = {}
    ties = []
    for handle in handles:
        uses = [node for node in nodes.values() if node.args and node.args[0] is handle]
        tie = _tie(handle, uses)
        copies |= {id(use): _standin(use, tie) for use in uses if isinstance(use, FunctionValues | Penalty)}
        ties.append(tie)
    finite = statement.replacing(copies)
    variables = [variable for variable in statement.variables if not isinstance(variable, Handle)]
    variables += [variable for tie in ties for variable in tie.args]
    return replace(finite, constraints=(*finite.constraints, *ties), variables=tuple(variables))


def _tie(handle: Handle, uses: list[cp.Expression]) -> Spline:
    penalties = [use for use in uses if isinstance(use, Penalty)]
    if len({(type(penalty), penalty.order) for penalty in penalties}) > 1:
        raise NoReformulation(f"The function {handle.name()} has two different penalties; only one is supported.")
    penalty = penalties[0] if penalties else variation(handle, 1)
    sampled = [np.ravel(use.inputs) for use in uses if isinstance(use, FunctionValues)]
    inputs = np.unique(np.concatenate(sampled)) if sampled else np.zeros(1)
    values = cp.Variable(len(inputs), name=handle.name())
    measure = cp.Variable(name=f"{handle.name()}_{type(penalty).__name__}", nonneg=True)
    return Spline(values, measure, inputs, penalty)


def _standin(use: FunctionValues | Penalty, tie: Spline) -> cp.Expression:
    values, measure = tie.args
    if isinstance(use, Penalty):
        return measure
    places = np.searchsorted(tie.inputs, np.ravel(use.inputs))
    if use.shape == values.shape and np.array_equal(places, np.arange(len(places))):
        return values
    return cp.reshape(values[places], use.shape, order="C")
