"""Parameters stay live in the convex problem. Each optimum is a closed form in them."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

from ..support.scripts import run_script

MEAN = np.array([0.3, 0.4, 0.25])
COVARIANCE = np.array([[0.04, 0.01, 0.0], [0.01, 0.09, 0.0], [0.0, 0.0, 0.01]])


def sharpe(a):
    w = cp.Variable(3, name="w")
    ratio = (MEAN @ w - a / 50) / cp.sqrt(w @ (COVARIANCE @ w))
    return (
        cp.Maximize(ratio),
        [cp.sum(w) == 1],
        lambda a: np.sqrt((MEAN - a / 50) @ np.linalg.solve(COVARIANCE, MEAN - a / 50)),
    )


def fraction(a):
    x = cp.Variable(name="x", bounds=[0, a])
    return cp.Maximize((3 * x + 1) / (x + a) + a), [], lambda a: (3 * a + 1) / (2 * a) + a


def prices(a):
    x = cp.Variable(2, name="x", bounds=[0, a])
    return cp.Maximize((a * x[0] + x[1]) / (x[0] + 5 * x[1] + 1)), [], lambda a: a * a / (a + 1)


def box(a):
    sides = cp.Variable(3, name="sides", pos=True)
    return (
        cp.Maximize(cp.prod(sides)),
        [sides[0] * sides[1] + sides[1] * sides[2] + sides[0] * sides[2] <= a],
        lambda a: (a / 3) ** 1.5,
    )


def posynomial(a):
    x, y = cp.Variable(name="x", pos=True), cp.Variable(name="y", pos=True)
    return cp.Minimize(a * x * y + 1 / x + 1 / (a * a * y)), [], lambda a: 3 * a ** (-1 / 3)


def relaxed(a):
    x = cp.Variable(2, name="x")
    return cp.Maximize(cp.sum(x)), [cp.sum(a * cp.exp(x) + x) == 2 * a * cp.exp(a) + 2 * a], lambda a: 2 * a


def defined(a):
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    return cp.Minimize(y - x), [y == a * x**2], lambda a: -1 / (4 * a)


def cleared(a):
    p = cp.Variable(2, name="p", nonneg=True)
    return cp.Minimize(cp.sum(p)), [p / (0.1 * p[::-1] + a) >= a], lambda a: 2 * a * a / (1 - 0.1 * a)


def hyperbola(a):
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    return cp.Minimize(x + y), [x * y >= a, x >= 0], lambda a: 2 * np.sqrt(a)


def entropy(a):
    x = cp.Variable(name="x")
    return cp.Minimize(a * x * cp.log(x)), [], lambda a: -a / np.e


def square_over_line(a):
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    return cp.Minimize((x - a) ** 2 / y + y), [y >= 0, x <= 0], lambda a: 2 * a


def hypotenuse(a):
    x = cp.Variable(name="x")
    return cp.Minimize(cp.sqrt(x**2 + a) + 0.6 * x), [], lambda a: 0.8 * np.sqrt(a)


def soft_maximum(a):
    x = cp.Variable(name="x")
    return cp.Minimize(cp.log(a + cp.exp(x)) - x / 2), [], lambda a: np.log(2 * np.sqrt(a))


LIVE = [sharpe, fraction, prices, box, posynomial, relaxed, defined, cleared, hyperbola]
LIVE += [entropy, square_over_line, hypotenuse, soft_maximum]


@pytest.mark.parametrize("is_signed", [True, False])
@pytest.mark.parametrize("state", LIVE)
def test_one_problem_serves_every_value(state, is_signed):
    a = cp.Parameter(name="a", pos=is_signed, value=2.0)
    objective, constraints, optimum = state(a)
    reformulation = rf.reformulate(cp.Problem(objective, constraints))
    convex = reformulation.convex
    assert convex.is_dpp()
    assert "frozen" not in reformulation.explain()
    for a.value in (2.0, 3.0, 1.5):
        convex.solve(solver=cp.CLARABEL)
        result = reformulation.recover()
        assert (result.status, result.value) == ("optimal", pytest.approx(optimum(a.value), rel=1e-5))
        assert reformulation.convex is convex
    assert run_script(reformulation)["value"] == pytest.approx(optimum(1.5), rel=1e-5)


def test_a_parameter_at_zero_is_not_lost():
    a = cp.Parameter(name="a", value=0.0)
    objective, constraints, optimum = sharpe(a)
    convex = rf.reformulate(cp.Problem(objective, constraints)).convex
    a.value = 5.0
    assert convex.solve(solver=cp.CLARABEL) == pytest.approx(optimum(5.0), rel=1e-5)


def test_a_frozen_parameter_is_named_and_followed():
    exponent = cp.Parameter(name="elasticity", value=2.0)
    limit = cp.Parameter(name="limit", value=3.0)
    x, y = cp.Variable(pos=True), cp.Variable(pos=True)
    reformulation = rf.reformulate(cp.Problem(cp.Maximize(x**exponent * y), [x * y <= limit, y >= 1]))
    assert reformulation.explain().endswith("in the convex problem: elasticity.")
    assert [parameter.name() for parameter in reformulation.convex.parameters()] == ["limit"]
    reformulation.convex.solve(solver=cp.CLARABEL)
    exponent.value = 3.0
    with pytest.raises(ValueError, match="again whenever a Parameter has changed"):
        reformulation.recover()
    assert run_script(reformulation)["value"] == pytest.approx(27, rel=1e-5)


def test_a_new_sign_gives_a_new_problem():
    a = cp.Parameter(name="a", value=5.0)
    x = cp.Variable(name="x", bounds=[0, 1])
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((2 * x + 1) / (x + a))))
    assert reformulation.convex.solve(solver=cp.CLARABEL) == pytest.approx(1 / 5)
    a.value = -5.0
    assert reformulation.convex.solve(solver=cp.CLARABEL) == pytest.approx(-3 / 4)


def nonnegative_definition(a):
    x, y = cp.Variable(name="x"), cp.Variable(name="y", nonneg=True)
    return cp.Maximize(y - 9 * x), [y == a - x**2], lambda a: 9 * np.sqrt(a)


def bounded_definition(a):
    x, y = cp.Variable(name="x"), cp.Variable(name="y", bounds=[1, 5])
    return cp.Minimize(cp.exp(x)), [y == cp.exp(x + a)], lambda a: np.exp(-a)


def definition_of_a_definition(a):
    x, y, z = cp.Variable(name="x"), cp.Variable(name="y"), cp.Variable(name="z", nonneg=True)
    return cp.Minimize(-z - 9 * x), [z == 1 - y, y == x**2 - a], lambda a: -9 * np.sqrt(1 + a)


def domain_within_a_limit(a):
    x = cp.Variable(name="x")
    return cp.Minimize(cp.sqrt(x) ** 2), [x >= a - 1], lambda a: max(a - 1, 0)


def domain_within_a_bound(a):
    x = cp.Variable(name="x", bounds=[a - 1, 9])
    return cp.Minimize(cp.sqrt(x) ** 2), [], lambda a: max(a - 1, 0)


def peeled_domain(a):
    x = cp.Variable(name="x")
    return cp.Minimize(cp.sqrt(x - a) ** 3), [x >= 3], lambda a: max(3 - a, 0) ** 1.5


IMPLIED = [nonnegative_definition, bounded_definition, definition_of_a_definition]
IMPLIED += [domain_within_a_limit, domain_within_a_bound, peeled_domain]


@pytest.mark.parametrize("state", IMPLIED)
def test_attributes_and_domains_follow_the_parameters(state):
    a = cp.Parameter(name="a", value=2.0)
    objective, constraints, optimum = state(a)
    reformulation = rf.reformulate(cp.Problem(objective, constraints))
    assert "frozen" not in reformulation.explain()
    code = reformulation.code()
    for value in (0.5, 2.0, 5.0):
        space = {}
        exec(code.replace('name="a", value=2', f'name="a", value={value}'), space)
        assert space["value"] == pytest.approx(optimum(value), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("is_signed", [True, False])
def test_a_peeled_factor_stays_live_only_under_a_declared_sign(is_signed):
    a = cp.Parameter(name="a", pos=is_signed, value=2.0)
    x = cp.Variable(name="x")
    reformulation = rf.reformulate(cp.Problem(cp.Maximize(cp.exp(-a * (x - 1) ** 2)), [x >= 2, x <= 3]))
    assert ("frozen" in reformulation.explain()) != is_signed
    assert run_script(reformulation)["value"] == pytest.approx(np.exp(-2), rel=1e-5)


def test_a_problem_that_is_dcp_once_frozen_is_written():
    exponent = cp.Parameter(name="exponent", value=2.0)
    x = cp.Variable(name="x")
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((x + 2) ** exponent + x**2)))
    assert reformulation.convex.solve(solver=cp.CLARABEL) == pytest.approx(2)
