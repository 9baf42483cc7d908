"""Splines in a model that another step has rewritten."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source
from reformulate.transforms.contract import Refusal


def test_a_roughness_that_has_been_replaced_by_an_expression_is_refused():
    f = rf.Function()
    t = cp.Variable()
    x = np.arange(6.0)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(f(x) - 2 * x) + t), [rf.roughness(f) == t - 3])
    model = Source(Statement.of(problem, [])).model
    roughness = model.memberships[0].arguments[-1:]
    rewritten, _ = model.substituted(roughness, model.variables[:1] - 3.0, added=model.variables[:0])
    assert isinstance(rf.registry["spline"](rewritten), Refusal)
    # A straight line fits exactly, and has no roughness.
    assert rf.reformulate(problem).solve().value == pytest.approx(3)
