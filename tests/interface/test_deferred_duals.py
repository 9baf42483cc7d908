"""Multipliers are worked out on first use, and are still those of the solve."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def solved():
    """The least of (x + 1) / (x + 2) over x >= a has the slope 1 / (a + 2)² in a."""
    x, a = cp.Variable(), cp.Parameter(value=1.0)
    limit = x >= a
    problem = cp.Problem(cp.Minimize((x + 1) / (x + 2)), [limit, x <= 9])
    reformulation = rf.reformulate(problem)
    reformulation.solve(time_limit=5)
    return reformulation, a, limit


def test_a_later_change_of_a_parameter_does_not_reach_them():
    _, a, limit = solved()
    a.value = 3.0
    assert limit.dual_value == pytest.approx(1 / 9, rel=1e-3)


def test_a_later_solve_replaces_them():
    reformulation, a, limit = solved()
    a.value = 3.0
    reformulation.solve()
    assert limit.dual_value == pytest.approx(1 / 25, rel=1e-3)


def test_a_solve_by_cvxpy_replaces_them():
    _, _, limit = solved()
    cp.Problem(cp.Minimize(7 * limit.variables()[0]), [limit]).solve(solver=cp.CLARABEL)
    assert limit.dual_value == pytest.approx(7)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_have_them(duplicate):
    twin = duplicate(solved()[2])
    assert type(twin.dual_variables[0]) is cp.Variable
    assert twin.dual_value == pytest.approx(1 / 9, rel=1e-3)


def test_a_ratio_with_many_kinks_has_the_slope_of_its_optimum():
    returns = np.random.default_rng(0).normal(0.02, 0.05, (200, 5))
    w, most = cp.Variable(5, nonneg=True), cp.Parameter(value=0.15)
    limit = w[0] <= most
    omega = cp.sum(cp.pos(returns @ w)) / cp.sum(cp.neg(returns @ w))
    reformulation = rf.reformulate(cp.Problem(cp.Maximize(omega), [cp.sum(w) == 1, limit]))
    most.value = 0.05
    before, price = reformulation.solve().value, limit.dual_value
    most.value += 1e-6
    assert price == pytest.approx((reformulation.solve().value - before) / 1e-6, rel=1e-2)
