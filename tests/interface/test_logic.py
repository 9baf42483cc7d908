"""`holds`, `implies`, `either` and `interp`, as things to type, print, pickle and evaluate."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def test_holds_has_a_value_for_each_entry():
    x = cp.Variable(3, value=[0.0, 1.0, 2.0])
    assert list(rf.holds(x <= 1).value) == [1, 1, 0]
    assert list(rf.holds(x >= 1).value) == [0, 1, 1]
    assert rf.holds(x == np.array([[0, 0, 2], [1, 1, 1]])).value.tolist() == [[1, 0, 1], [0, 1, 0]]


def test_holds_forgives_the_rounding_of_its_sides_and_no_more():
    x = cp.Variable(value=0.1)
    assert rf.holds(x + 0.2 == 0.3).value == rf.holds(x + 0.2 - 0.3 <= 0).value == 1
    assert rf.holds(1e-30 * x <= 0).value == rf.holds(x + 0.2 <= 0.3 - 1e-14).value == 0


def test_interp_is_numpys():
    x = cp.Variable((2, 2), value=[[-1.0, 0.5], [1.5, 9.0]])
    assert rf.interp(x, [0, 1, 2], [1, -1, 3]).value == pytest.approx(np.interp(x.value, [0, 1, 2], [1, -1, 3]))


def test_a_logical_constraint_is_missed_by_its_nearest_alternative():
    x, on = cp.Variable(2), cp.Variable(2, boolean=True, value=[1, 0])
    with pytest.raises(ValueError, match="None"):
        rf.either(x <= 0).violation()
    x.value = np.array([1.0, 5.0])
    assert rf.either(x <= 0, [x >= 3, x <= 9]).violation() == 2
    assert rf.implies(on, x <= 0).violation() == 1
    assert rf.implies(on, x <= 1).value()
    assert rf.either(cp.log(-x) >= 0, x >= 1).violation() == 0


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (lambda x, z: rf.holds(x <= 1), "holds(x <= 1.0)"),
        (lambda x, z: rf.implies(z, x == 1), "implies(z, x == 1.0)"),
        (lambda x, z: rf.either(x <= 1, [x <= 2, z <= 0]), "either(x <= 1.0, [x <= 2.0, z <= 0.0])"),
        (lambda x, z: rf.interp(x, [0, 1], [2, 3]), "interp(x, [0. 1.], [2. 3.])"),
    ],
)
def test_each_prints_and_pickles(typed, text):
    part = typed(cp.Variable(name="x"), cp.Variable(name="z", boolean=True))
    assert str(part) == str(pickle.loads(pickle.dumps(part))) == text


@pytest.mark.parametrize(
    ("typed", "error", "words"),
    [
        (lambda x: rf.holds(x), TypeError, "needs a constraint"),
        (lambda x: rf.holds(cp.SOC(x[0], x)), TypeError, "not SOC"),
        (lambda x: rf.either(), ValueError, "at least one"),
        (lambda x: rf.either(x <= 1, True), TypeError, "not bool"),
        (lambda x: rf.implies(cp.Variable(2, boolean=True), x <= 1), ValueError, "cannot switch"),
        (lambda x: rf.interp(x, [1, 0], [0, 1]), ValueError, "increasing"),
        (lambda x: rf.interp(x, [0, 1], [0]), ValueError, "as many"),
        (lambda x: rf.interp(x, [0, np.nan], [0, 1]), ValueError, "finite"),
        (lambda x: rf.interp(x, [0, 1], cp.Parameter(2)), TypeError, "real numbers"),
    ],
)
def test_bad_input_is_named(typed, error, words):
    with pytest.raises(error, match=words):
        typed(cp.Variable(3))


def test_cvxpy_alone_does_not_solve_with_them():
    x = cp.Variable()
    with pytest.raises(cp.DCPError):
        cp.Problem(cp.Minimize(x), [rf.either(x >= 1, x >= 2)]).solve()


def test_parameters_inside_are_followed():
    x, edge, is_on = cp.Variable(bounds=[0, 9]), cp.Parameter(value=2.0), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(x), [rf.implies(is_on, rf.either(x >= edge, x >= 5))]))
    for edge.value, is_on.value, least in [(2.0, 1.0, 2), (7.0, 1.0, 5), (7.0, 0.0, 0)]:
        assert reformulation.solve().value == pytest.approx(least)


def test_a_conflict_names_the_typed_constraint():
    x, y = cp.Variable(), cp.Variable()
    limits = [y >= 0, rf.either(x <= -2, x >= 2), cp.abs(x) <= 1]
    result = rf.reformulate(cp.Problem(cp.Minimize(y), limits)).solve()
    assert [id(each) for each in result.conflict] == [id(each) for each in limits[1:]]


def test_holds_forgives_rounding_on_either_side_of_zero():
    x = cp.Variable(value=0.3)
    limit = 0.1 + 0.2
    assert rf.holds(x - limit >= 0).value == 1
    assert rf.holds(limit - x <= 0).value == 1


def test_nested_conditions_switch_entry_by_entry():
    z = cp.Variable(2, value=[1.0, 0.0])
    w = cp.Variable(2, value=[0.0, 1.0])
    x = cp.Variable(2, value=[0.0, 1.0])
    assert rf.implies(z, rf.implies(w, x <= 0)).violation() == 0
    assert rf.implies(w, rf.implies(w, x <= 0)).violation() == 1
    with pytest.raises(ValueError, match="cannot switch"):
        rf.implies(cp.Variable(3), rf.implies(w, x <= 0))
