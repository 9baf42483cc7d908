"""Quick tests that the family's transforms share."""

import cvxpy as cp
import numpy as np

from ...graph.model import Model
from ...reading.source import Source
from ..contract import Refusal
from .definiteness import NEED_DEFINITE


def real_trees(model: Model) -> Refusal | None:
    """The model is just what some trees in real arrays say."""
    if not isinstance(model.spelling, Source) or not np.array_equal(model.equal, model.spelling.model.equal):
        return Refusal("an earlier step has taken its matrices apart")
    if any(type(each) is not cp.Variable or each.is_complex() for each in model.statement.variables):
        return Refusal("a variable is not a real array")
    return Refusal("some data are complex") if model.spelling.reader.has_complex_data else None


def has_symmetric_variable(model: Model) -> bool:
    variables = (each for each in model.statement.variables if each.ndim == 2)
    return any(each.attributes["symmetric"] or each.attributes["PSD"] for each in variables)


def semidefinite_and_not_dcp(model: Model) -> Refusal | None:
    has_cone = any(cone.is_a(cp.PSD) for cone in model.memberships)
    has_atom = any(isinstance(call.template, NEED_DEFINITE) for call in model.graph.calls.values())
    may_be_implied = bool(model.graph.matrix_products) and has_symmetric_variable(model)
    if not (has_cone or has_atom or may_be_implied):
        return Refusal("no matrix has to be semidefinite")
    return not_dcp(model)


def not_dcp(model: Model) -> Refusal | None:
    return Refusal("it follows the DCP rules") if model.spelling is not None and model.spelling.is_dcp else None
