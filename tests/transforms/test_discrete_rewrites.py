"""Rewrites that end in the search. Each value comes from enumeration or from arithmetic on paper."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.discrete_rewrites import best_sharpe, market
from problems.family import corners

from ..support.models import model_of
from ..support.solving import assert_sound, proved

REWRITES = ["boolean_ratios", "log_finite_sets", "tabulate", "boolean_roots", "homogenise"]
in_any_unit = pytest.mark.parametrize("unit", [1, 1e9, 1e-9])


def through(name, objective, limits, optimum):
    result = proved(objective, limits, optimum, [name, "search"])
    assert [step.name for step in result.steps] == [name, "search"]


def status_through(name, objective, limits):
    return rf.reformulate(cp.Problem(cp.Minimize(objective), limits), [name, "search"]).solve(time_limit=5).status


def grid(values, n):
    return np.array(list(product(values, repeat=n)), float)


def test_what_the_search_takes_as_typed_is_refused():
    x, z, n = cp.Variable(3, pos=True), cp.Variable(3, boolean=True), cp.Variable(3, integer=True)
    cost = cp.sum_squares(x - n) + x @ z - n[0] * n[1] + cp.prod(z) + 1 / (1 + cp.sum(z)) - cp.sqrt(cp.sum(z))
    problem = cp.Problem(cp.Minimize(cost + cp.sum(cp.exp(n))), [x >= 1, x <= 2, n >= 0, n <= 3])
    model = model_of(problem)
    assert all(isinstance(rf.registry[name](model), rf.Refusal) for name in REWRITES)


def test_a_limit_that_an_integer_meets_to_rounding_keeps_its_point():
    n = cp.Variable(integer=True)
    through("homogenise", -n / cp.sqrt(1 + (n - 5) ** 2), [n >= 0, 0.1 * n + 100 <= 100 + 0.3], -3 / np.sqrt(5))


# One ratio.


@in_any_unit
def test_a_dollar_neutral_portfolio_at_full_gross(unit):
    """On two assets it is (1, -1) or its negative. The denominator has no floor over the convex constraints."""
    w = cp.Variable(2)
    sharpe = (3 * w[0] + w[1]) / cp.sqrt(w[0] ** 2 + 3 * w[1] ** 2)
    through("homogenise", -sharpe, [cp.sum(w) == 0, cp.norm1(w) == 2 * unit], -1)


def test_a_price_for_each_holding_comes_off_the_return():
    mean, covariance = market(np.random.default_rng(0), 4)
    w = cp.Variable(4)
    sharpe = (mean @ w - 0.01 * rf.card(w)) / cp.sqrt(cp.quad_form(w, covariance))
    best = max(best_sharpe(mean - 0.01 * held.sum(), covariance, 0 * held, held) for held in corners(4)[1:])
    through("homogenise", -sharpe, [cp.sum(w) == 1, w >= 0], -best)


@pytest.mark.parametrize(
    ("risk", "of_numbers"),
    [
        (lambda r: cp.norm(cp.neg(r)), lambda r: np.linalg.norm(np.minimum(r, 0))),
        (lambda r: 1 + cp.norm1(r), lambda r: 1 + np.abs(r).sum()),
        (lambda r: cp.sum_largest(-r, 2), lambda r: np.sort(-r)[-2:].sum()),
        (lambda r: cp.sqrt(cp.sum_squares(r) + 2), lambda r: np.sqrt(r @ r + 2)),
    ],
    ids=["downside", "absolute", "worst", "with a constant"],
)
def test_other_risks_over_lots(risk, of_numbers):
    returns = np.random.default_rng(1).normal(0.3, 1, (20, 3))
    lots = [0, 0.25, 0.75]
    best = max(returns.mean(axis=0) @ w / of_numbers(returns @ w) for w in grid(lots, 3) if w.sum() == 1)
    w = cp.Variable(3)
    through("homogenise", -returns.mean(axis=0) @ w / risk(returns @ w), [cp.sum(w) == 1, cp.FiniteSet(w, lots)], -best)


def test_a_denominator_of_either_sign_is_not_scaled_away():
    z = cp.Variable(2, boolean=True)
    assert_sound(1 / (cp.norm(z) - 1.2), [], -5, ["homogenise", "search"])


def test_minimum_positions_that_cannot_add_up():
    w, held = cp.Variable(3), cp.Variable(3, boolean=True)
    limits = [cp.sum(w) == 1, w >= 0.6 * held, w <= 0.8 * held]
    assert status_through("homogenise", -w[0] / cp.norm(w), limits) == "infeasible"


# Ratios of booleans.


@in_any_unit
@pytest.mark.parametrize("seed", range(4))
def test_ratios_of_any_sign_whose_denominators_may_be_zero(seed, unit):
    rng = np.random.default_rng(seed)
    tops = rng.normal(size=(3, 5))
    bottoms = unit * rng.uniform(0.1, 2, (3, 5)) * (rng.random((3, 5)) < 0.8) * np.array([[1], [-1], [1]])
    constants = unit * np.array([0, -1, 1])
    defined = (z for z in corners(5) if z.sum() <= 3 and bottoms[0] @ z > 0)
    best = min(np.sum(tops @ z / (constants + bottoms @ z)) for z in defined)
    z = cp.Variable(5, boolean=True)
    through("boolean_ratios", cp.sum(tops @ z / (constants + bottoms @ z)), [cp.sum(z) <= 3], best)


@pytest.mark.parametrize("seed", range(10))
def test_ratios_at_the_only_feasible_point(seed):
    rng = np.random.default_rng(seed)
    only = np.array([1.0, 0, 1, 1, 0])
    tops, bottoms = rng.normal(size=(3, 5)), rng.uniform(0.1, 2, (3, 5))
    a = rng.uniform(0.3, 1, 5) * (2 * only - 1)
    z = cp.Variable(5, boolean=True)
    value = np.sum(tops @ only / (1 + bottoms @ only))
    limits = [a @ z >= a @ only - 0.2, cp.sum(z) <= 3]
    assert_sound(cp.sum(tops @ z / (1 + bottoms @ z)), limits, value + 1e-9, ["boolean_ratios", "search"])


def test_a_denominator_that_varies_too_much_for_an_engine_is_refused():
    z = cp.Variable(3, boolean=True)
    problem = cp.Problem(cp.Maximize(z[0] / (1 + 1e7 * z[1] + z[2]) + z[1] / (1 + cp.sum(z))))
    with pytest.raises(rf.NoReformulation, match="varies by a factor"):
        _ = rf.reformulate(problem, ["boolean_ratios", "search"]).steps


# Roots.


@in_any_unit
@pytest.mark.parametrize("power", [0.3, 0.5, 0.8])
def test_a_knapsack_with_a_margin_of_safety(power, unit):
    worth, weight, variance = np.random.default_rng(0).uniform(1, 3, (3, 6))
    best = max(worth @ z for z in corners(6) if weight @ z + 2 * (variance @ z) ** power <= 11)
    z = cp.Variable(6, boolean=True)
    margin = 2 * (unit * variance @ z) ** power / unit**power
    through("boolean_roots", -worth @ z, [weight @ z + margin <= 11], -best)


def test_a_root_that_is_wanted_large_stays_concave():
    a, b = np.random.default_rng(0).uniform(1, 3, (2, 5))
    best = min(np.sqrt(1 + a @ z) - np.sqrt(1 + b @ z) for z in corners(5))
    z = cp.Variable(5, boolean=True)
    through("boolean_roots", cp.sqrt(1 + a @ z) - cp.sqrt(1 + b @ z), [], best)


# Tables and products.


def test_a_lone_product_leaves_a_linear_program():
    n = cp.Variable(5, integer=True)
    reliability = cp.prod(1 - cp.exp(-0.7 * n))
    problem = cp.Problem(cp.Maximize(reliability), [n >= 0, n <= 4, cp.prod(n) <= 50])
    target = rf.registry["tabulate"](model_of(problem)).target
    assert target.normal.expressions.is_affine().all()


@in_any_unit
@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("is_equality", [False, True])
def test_a_product_meets_its_limit_exactly(is_equality, origin, unit):
    cost, p = np.array([2.5, 2.4, 1.9, 2.1]), np.array([0.3, 0.1, 0.15, 0.2])
    limit = np.prod(1 - p * [3, 1, 2, 2]) * unit
    designs = grid(range(4), 4)
    shares = np.prod(1 - p * designs, axis=1) * unit / limit
    fits = designs[np.isclose(shares, 1, 1e-12, 0) | ((shares < 1) & (not is_equality))]
    x = cp.Variable(4)
    left = cp.prod(1 - cp.multiply(p, x - origin)) * unit
    limits = [cp.FiniteSet(x, origin + np.arange(4)), left == limit if is_equality else left <= limit]
    problem = cp.Problem(cp.Minimize(cost @ (x - origin)), limits)
    result = rf.reformulate(problem, ["tabulate", "search"]).solve(tolerance=1e-5)
    assert result.value == pytest.approx(min(cost @ n for n in fits))


def test_a_maximised_product_that_can_only_be_zero():
    n = cp.Variable(3, integer=True)
    assert_sound(
        1 - cp.prod(2 * cp.sqrt(n) - cp.exp(-n) + 1), [n >= 0, n <= 3, cp.sum(n) <= 2], 1, ["tabulate", "search"]
    )


def test_weapons_and_targets():
    rng = np.random.default_rng(0)
    hit, worth = rng.uniform(0.3, 0.9, (6, 2)), rng.uniform(1, 3, 2)
    best = min(worth @ np.prod(1 - hit * np.c_[z, 1 - z], axis=0) for z in corners(6))
    aimed = cp.Variable((6, 2), boolean=True)
    survivors = worth @ cp.prod(1 - cp.multiply(hit, aimed), axis=0)
    proved(survivors, [cp.sum(aimed, axis=1) <= 1], best, ["tabulate", "search"])


def test_a_table_does_not_swallow_its_small_entry():
    z = cp.Variable(2, boolean=True)
    problem = cp.Problem(cp.Minimize(cp.exp(-30 * z[0]) * cp.sqrt(1 + z[1])))
    target = rf.registry["tabulate"](model_of(problem)).target
    assert target.at(target.objective, np.array([1.0, 0])).value == pytest.approx(np.exp(-30), rel=1e-9, abs=0)


def test_a_product_of_variables_from_finite_sets():
    x = cp.Variable(2)
    sizes = [0.3, 1.1, 2.5]
    best = min(a * b + 4 / a for a, b in grid(sizes, 2) if a * b**2 >= 1)
    through("tabulate", x[0] * x[1] + 4 / x[0], [cp.FiniteSet(x, sizes), x[0] * x[1] ** 2 >= 1], best)


# Geometric programs.


@in_any_unit
def test_a_posynomial_with_an_integer_and_a_boolean(unit):
    """For each choice the cost is a v + b / v, above a limit on v."""

    def least(n, z):
        a, b = n**0.6 * (1 + z), 9 / n
        v = max(np.sqrt(b / a), 5 / (n + 3 * n * z))
        return a * v + b / v

    x, n, z = cp.Variable(pos=True), cp.Variable(integer=True), cp.Variable(boolean=True)
    v = x / unit
    limits = [n >= 1, n <= 3, v * n * (1 + 3 * z) >= 5]
    best = min(least(*choice) for choice in product((1, 2, 3), (0, 1)))
    through("log_finite_sets", n**0.6 * (1 + z) * v + 9 / (n * v), limits, best)


def test_one_side_of_a_box_may_change():
    x, sides = cp.Variable(3, pos=True), np.array([1.3, 2.7, 3.1])
    boxes = sides * (1 + np.eye(3) * (30 / sides.prod() - 1))
    limits = [cp.prod(x) >= 30, rf.card(x - sides) <= 1, x >= 0.5, x <= 20]
    through("log_finite_sets", x @ x[[1, 2, 0]], limits, min(box @ box[[1, 2, 0]] for box in boxes))
