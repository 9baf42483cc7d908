"""Problems that turn on what floating point drops: a constant beside a big-M, an underflow, a very low floor."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

from ..support.units import quietly_solved

EPOCH = 1.7e9


@pytest.mark.parametrize("big", [100, 1e3, 1e6])
def test_an_equality_switched_on_by_a_big_m_is_met(big):
    x, on = cp.Variable(), cp.Variable(boolean=True)
    limits = [x >= 0.1 - big * (1 - on), x <= 0.1 + big * (1 - on), x <= 0.2, on >= 1]
    result = rf.reformulate(cp.Problem(cp.Maximize(x), limits)).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.1, rel=1e-14)


def test_a_switched_equality_is_not_called_infeasible_beside_a_cubic():
    x, y, on = cp.Variable(), cp.Variable(bounds=[-1, 1]), cp.Variable(boolean=True)
    limits = [x >= 0.1 - 100 * (1 - on), x <= 0.1 + 100 * (1 - on), x <= 0.2, on >= 1]
    result = quietly_solved(cp.Problem(cp.Minimize(x * y * y * y - y * y), limits), time_limit=2)
    assert result.bound <= -1.1 + 1e-12
    assert result.value == pytest.approx(-1.1)


def test_a_coefficient_that_underflows_is_refused():
    w, x = cp.Variable(120), cp.Variable()
    for problem in (
        cp.Problem(cp.Minimize(cp.sum(w)), [cp.prod(w / 1000) >= 1, w >= 0]),
        cp.Problem(cp.Maximize(x), [(1e-12 * x) ** 30 <= 1, x >= 0]),
    ):
        with pytest.raises(rf.NoReformulation, match="underflows"):
            rf.reformulate(problem).solve()


def test_weights_may_fade_to_nothing():
    x, weights = cp.Variable(400), 0.3 ** np.arange(400)
    result = quietly_solved(cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply(weights, x))), [x >= 1]), time_limit=1)
    assert result.value == pytest.approx(1 / (1 - 0.09), rel=1e-5)


def test_a_constraint_does_not_hold_by_underflow():
    x, y = cp.Variable(bounds=[0, 1000]), cp.Variable()
    result = quietly_solved(cp.Problem(cp.Minimize(y), [y * cp.exp(-x) >= cp.exp(-x), y >= -1]), time_limit=1)
    assert result.value >= 1 - 1e-12


@pytest.mark.parametrize("floor", [1e-7, 1e-9])
def test_a_low_floor_under_a_fading_cost_is_attained(floor):
    x, y = cp.Variable(), cp.Variable()
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.maximum(cp.logistic(-x), floor) + y), [y >= 1])).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(1 + floor)


@pytest.mark.parametrize("slope", [1e6, 1e8])
def test_a_steep_term_that_is_exact_excuses_no_other(slope):
    x = cp.Variable(3)
    u = x - EPOCH
    cost = slope * u[0] + u[1] * u[2] - 0.6 * u[1] - 0.3 * u[2]
    result = quietly_solved(cp.Problem(cp.Minimize(cost), [x >= EPOCH, x <= EPOCH + 1]), time_limit=1)
    assert result.status == "feasible" or result.value == pytest.approx(-0.6)


def test_a_choice_among_map_coordinates_matches_enumeration():
    places = np.array([5000105.311575449, 5000177.649130382, 4999999.974467082, 4999986.203493862])
    wanted = np.array([5000177.736117659, 5000105.476955589])
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.norm1(x - wanted) + 0.1 * cp.abs(x[0] - x[1])), [cp.FiniteSet(x, places)])
    least = min(np.abs(wanted - (a, b)).sum() + 0.1 * abs(a - b) for a, b in itertools.product(places, repeat=2))
    result = rf.reformulate(problem).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(least)


@pytest.mark.parametrize(("big", "limit"), [(1e9, 2e-3), (1e12, 0.1), (1e12, 1e-4)])
def test_the_digits_that_a_big_m_swallows_are_charged(big, limit):
    x, on = cp.Variable(), cp.Variable(boolean=True)
    result = quietly_solved(cp.Problem(cp.Maximize(x), [x <= limit + big * (1 - on), x <= 1, on == 1]), time_limit=1)
    assert result.bound >= limit * (1 - 1e-12)


@pytest.mark.parametrize(("big", "limit"), [(1e12, 1e-4), (1e9, 1e-7), (1e12, 1.0001), (1e16, 1)])
def test_a_constant_that_a_big_m_swallows_whole_is_charged(big, limit):
    x, on = cp.Variable(), cp.Variable(2, boolean=True)
    limits = [x <= limit + big * (2 - on[0] - on[1]), cp.sum(on) >= 2]
    assert quietly_solved(cp.Problem(cp.Maximize(x), limits), time_limit=1).bound >= limit * (1 - 1e-12)


def test_a_bound_does_not_underflow():
    w, x, z = cp.Variable(120, pos=True), cp.Variable(pos=True), cp.Variable(pos=True)
    for problem, most in (
        (cp.Problem(cp.Maximize(cp.prod(w) ** (1 / 120)), [cp.sum(w) <= 0.12]), 1e-3),
        (cp.Problem(cp.Maximize(cp.log(cp.prod(w))), [cp.sum(w) <= 0.12]), 120 * np.log(1e-3)),
        (cp.Problem(cp.Maximize(x), [x**30 <= z**30, z <= 1e-12]), 1e-12),
    ):
        assert quietly_solved(problem, time_limit=1).bound >= most - 1e-9 * abs(most)


def test_a_value_does_not_underflow():
    w, v = cp.Variable(120, pos=True), cp.Variable(2)
    for problem, least in (
        (cp.Problem(cp.Minimize(cp.prod(w) ** (1 / 120)), [w >= 1e-3]), 1e-3),
        (cp.Problem(cp.Minimize(cp.pnorm(v, 40)), [v >= 1e-9]), 1e-9 * 2 ** (1 / 40)),
    ):
        assert quietly_solved(problem, time_limit=1).value >= least * (1 - 1e-9)


def test_prices_that_cancel_do_not_round_a_bound_to_zero():
    periods, discount, interest, wealth = np.arange(400), 0.97, 0.9, 0.1
    spent, held = cp.Variable(400), cp.Variable(401)
    budget = [held[0] == wealth, held[1:] == interest * (held[:-1] - spent), held[-1] >= 0]
    result = quietly_solved(cp.Problem(cp.Maximize(discount**periods @ cp.sqrt(spent)), budget), time_limit=2)
    by_cauchy_schwarz = np.sqrt(wealth * np.sum((discount**2 * interest) ** periods))
    assert result.bound >= by_cauchy_schwarz * (1 - 1e-9)


@pytest.mark.parametrize("big", [1e12, 1e15])
@pytest.mark.parametrize(
    "switched",
    [
        lambda x, w, on, big: [x / (0.3 + big * (1 - on)) <= 1],
        lambda x, w, on, big: [x <= cp.sqrt(0.09 + big * (1 - on))],
        lambda x, w, on, big: [w == 0.3 + big * (1 - on), x <= w],
        lambda x, w, on, big: [cp.SOC(0.3 + big * (1 - on), cp.hstack([x]))],
        lambda x, w, on, big: [w == 1 - on, x <= 0.3 + big * w],
        lambda x, w, on, big: [w == 1 - on * on, x <= 0.3 + big * w],
    ],
)
def test_a_big_m_swallows_nothing_in_other_spellings(switched, big):
    x, w, on = cp.Variable(bounds=[0, 0.6]), cp.Variable(), cp.Variable(boolean=True)
    result = quietly_solved(cp.Problem(cp.Maximize(x + on), switched(x, w, on, big)), time_limit=0.5)
    assert result is None or result.bound >= 1.3 - 1e-9


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("forbidden", [-1e16, 1e18, 1e20])
def test_an_endless_cycle_behind_huge_costs_gets_no_bound(forbidden, integer):
    incidence = np.zeros((4, 6))
    for arc, (tail, head) in enumerate([(0, 1), (0, 1), (2, 3), (3, 2), (0, 2), (0, 3)]):
        incidence[[tail, head], arc] = 1, -1
    flow = cp.Variable(6, integer=integer)
    cost = np.array([1, 2, 1, -2, forbidden, forbidden]) @ flow  # each turn round the nodes 2 and 3 gains 1
    problem = cp.Problem(cp.Minimize(cost), [incidence @ flow == [1, -1, 0, 0], flow >= 0])
    result = quietly_solved(problem, time_limit=1)
    assert result is None or result.bound == -np.inf
