"""What a model knows depends on the model alone, and never on what was asked before."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.certificates.statement import Statement
from reformulate.forms.matrices import Matrices
from reformulate.reading.source import Source


def read(objective, constraints):
    return Source(Statement.of(cp.Problem(cp.Minimize(objective), constraints), [])).model


def range_of_x(model):
    return tuple(end.item() for end in model.ranges.of(model.variables))


@pytest.mark.parametrize("is_asked_first", [False, True])
def test_ranges_do_not_depend_on_the_order_of_calls(is_asked_first):
    x = cp.Variable()
    model = read(x, [x >= 1, x <= 3])
    if is_asked_first:
        assert range_of_x(model) == (1, 3)
    relaxed = model.keeping(np.array([True, False]))
    assert range_of_x(relaxed) == (1, np.inf)
    assert range_of_x(relaxed.with_ranges_of(model).normal) == (1, 3)
    assert range_of_x(model.adding(model.variables - 2.0)) == (1, 2)
    assert range_of_x(model.mapped(rf.Substitution(model.variables, model.variables + 10.0))) == (-9, -7)


def test_ranges_are_worked_out_once_for_the_same_constraints():
    x = cp.Variable()
    model = read(cp.exp(x), [2 * (x + 1) >= 1])
    assert model.normal.normal is model.normal
    assert model.normal.edited(objective=model.variables).ranges is model.ranges


def test_a_model_has_only_its_own_arrays():
    X = cp.Variable((2, 3))
    model = read(cp.sum(X), [])
    slack = model.graph.variables(4, "slack")
    larger = model.with_variables(np.ones(6, bool), slack)
    assert [array.ids.shape for array in larger.arrays] == [(2, 3), (4,)]
    assert [array.ids.shape for array in larger.with_variables(np.arange(10) >= 6, slack[:0]).arrays] == [(4,)]
    assert [place.shape for place in Matrices.of(model).places] == [(2, 3)]


def test_a_band_is_the_same_with_a_maximum_or_an_absolute_value():
    x = cp.Variable(2)
    q = cp.sum_squares(x) - 2
    saddle = cp.square(x[0]) - 2 * cp.square(x[1])
    for band in (cp.abs(q) <= 1, cp.maximum(q, -q) <= 1):
        result = rf.reformulate(cp.Problem(cp.Minimize(saddle), [band]), ["s_lemma"]).solve()
        assert result.status == "optimal"
        assert result.value == pytest.approx(-6)  # all of ‖x‖² = 3 goes to the second entry
