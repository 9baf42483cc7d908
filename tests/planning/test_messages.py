"""Refusals and warnings quote what was typed, lead with the obstacle, and give advice that works."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

EXACT = [name for name in rf.registry if name not in ("moments", "spatial", "drop_integers", "local_search")]


def reasons(objective, *constraints):
    with pytest.raises(rf.NoReformulation) as refusal:
        rf.reformulate(cp.Problem(objective, list(constraints)), EXACT).solve()
    return [line.removeprefix("  - ") for line in str(refusal.value).splitlines()[1:]]


def status(objective, *constraints):
    return rf.reformulate(cp.Problem(objective, list(constraints))).solve(time_limit=20).status


def portfolio():
    returns = np.random.default_rng(0).normal(0.03, 0.1, (30, 8))
    w = cp.Variable(8, name="w")
    return w, returns @ w, returns.mean(axis=0) @ w - 0.03507, [cp.sum(w) == 1, w >= 0]


def test_a_sign_is_asked_for_as_typed_and_helps():
    w, returns, excess, simplex = portfolio()
    objective = cp.Minimize(cp.sum_squares(returns) / excess + cp.sum(cp.exp(w)))
    (reason,) = reasons(objective, *simplex)
    assert reason.startswith("the objective: sum_squares(<30×8> @ w) / (<8> @ w - 0.03507) is not convex")
    assert reason.endswith("add <8> @ w - 0.03507 >= 0 if that holds")
    assert status(objective, *simplex, excess >= 0) == "optimal"


def test_a_denominator_has_its_range_in_the_users_units_and_sign():
    x = cp.Variable(2, name="x", bounds=[0, 1])
    first, *_ = reasons(cp.Minimize(cp.norm(x + 1) / (3 - 4 * x[0] - 8 * x[1])))
    assert first.startswith("the denominator 3 - 4 * x[0] - 8 * x[1] ranges over [-9, 3]")


def test_no_sign_is_asked_for_where_it_would_not_help():
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    (reason,) = reasons(cp.Minimize(cp.exp(x) * y + cp.abs(x - 1) + cp.abs(y + 1)))
    assert reason == "the objective: exp(x) * y is not convex"


def test_no_sign_is_asked_for_that_a_cone_implies():
    Q = cp.Variable((3, 3), name="Q", PSD=True)
    (reason,) = reasons(cp.Minimize(Q[0, 1] ** 2 / Q[2, 2] + cp.sqrt(Q[0, 0] + 1) + cp.trace(Q)), Q[0, 1] >= 1)
    assert reason == "the objective: sqrt(Q[0, 0] + 1) is not convex"


def test_a_constraint_that_can_be_rearranged_is_not_blamed():
    x, y = cp.Variable(name="x", nonneg=True), cp.Variable(name="y", nonneg=True)
    first, *_ = reasons(cp.Minimize(cp.log(1 + x) + cp.abs(x - y)), x * y >= 1)
    assert first == "the objective: log(1 + x) is not convex"


def test_a_geometric_program_is_told_to_declare_its_signs():
    def box(**signs):
        h, w, d = (cp.Variable(name=name, **signs) for name in "hwd")
        return cp.Maximize(h * w * d), h * w + h * d <= 50, w * d <= 10, h / w <= 2

    assert "needs [h, w, d] strictly positive; add pos=True" in reasons(*box())[0]
    assert status(*box(pos=True)) == "optimal"


def test_a_unit_commitment_is_told_of_its_cost_alone():
    on, power = cp.Variable(3, name="on", boolean=True), cp.Variable(3, name="power")
    objective = cp.Minimize(cp.sum(on) + cp.sum(cp.log(1 + power)))
    limits = cp.sum(power) == 5, power <= 4 * on, power >= on
    assert reasons(objective, *limits) == ["search: log(1 + power) is not convex"]


def test_a_product_with_an_integer_is_told_of_limits_alone():
    n, x, y = cp.Variable(name="n", integer=True), cp.Variable(name="x", bounds=[0, 2]), cp.Variable(name="y")
    objective, limits = cp.Minimize(cp.abs(y - 3) + x), [n * x >= y, x + y >= 1, x >= 0.5]
    with pytest.warns(rf.GapWarning, match="n has no finite range; add limits on it$"):
        rf.reformulate(cp.Problem(objective, limits), ["min_cut", "search"]).solve(solver=cp.HIGHS)
    assert status(objective, *limits, n >= -10, n <= 10) == "optimal"
