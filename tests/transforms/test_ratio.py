"""The sign that a concave denominator needs, factor models, the worst of many ratios, and the clock."""

import time

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq, linprog

import reformulate as rf
from reformulate.clock import OutOfTime, interrupting_at

from ..support.models import instance_for, model_of
from ..support.solving import assert_not_cut_off, assert_proved, solved


@pytest.mark.parametrize(
    ("shift", "optimum"),
    [(0.0, -1.0), (0.5, -0.5), (2.0, 1 / np.sqrt(4))],
    ids=["never positive", "of both signs", "positive"],
)
@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e6])
def test_a_bounded_ratio_over_a_root_is_not_called_unbounded(shift, optimum, unit):
    x, y = cp.Variable(), cp.Variable()
    limits = [x >= unit, x <= 4 * unit, y >= 0, y <= 1]
    problem = cp.Problem(cp.Minimize((shift - y) / cp.sqrt(x / unit)), limits)
    result = rf.reformulate(problem).solve(time_limit=5)
    assert result.value == pytest.approx(optimum, rel=1e-5)
    assert result.bound <= optimum + 1e-6
    assert result.certificate.verify()


def test_the_opening_solve_of_bisection_is_neither_a_step_nor_a_refusal_if_cut_short(monkeypatch):
    model = model_of(instance_for("bisection").problem())
    monkeypatch.setattr("reformulate.transforms.ratio.bisection._is_some_level_convex", lambda *args: True)
    with interrupting_at(time.monotonic()), pytest.raises(OutOfTime):
        rf.registry["bisection"](model)


@pytest.mark.parametrize("spread", [0, 3])
def test_the_sharpe_ratio_of_a_factor_model_is_never_multiplied_out(spread, monkeypatch):
    rng = np.random.default_rng(0)
    F, own, mean = rng.normal(size=(300, 4)), rng.uniform(1, 2, 300), rng.uniform(1, 2, 300)
    monkeypatch.delattr("reformulate.transforms.ratio.charnes_cooper_program.product")
    w = cp.multiply(10 ** rng.uniform(-spread, spread, 300), cp.Variable(300))
    risk = cp.norm(cp.hstack([F.T @ w, cp.multiply(own, w)]))
    best = np.sqrt(mean @ np.linalg.solve(F @ F.T + np.diag(own**2), mean))
    assert_proved(-mean @ w / risk, [cp.sum(w) == 1], "charnes_cooper", -best)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e7])
@pytest.mark.parametrize("spelling", ["max", "min", "abs"])
def test_the_worst_of_many_ratios_is_never_rearranged(spelling, unit, monkeypatch):
    rng = np.random.default_rng(1)
    A, B, c = rng.normal(size=(30, 12)), rng.uniform(0.2, 1, (30, 12)), rng.uniform(1, 3, 30)
    y = cp.Variable(12)
    x = cp.multiply(10 ** rng.uniform(-3, 3, 12), y)
    ratios = unit * (A @ x + c) / (B @ x + 1)
    cost = {"max": cp.max(ratios), "min": -cp.min(unit * (A @ x + c) / (-1 - B @ x)), "abs": cp.norm(ratios, "inf")}
    if spelling == "abs":
        A, B, c = np.r_[A, -A], np.r_[B, B], np.r_[c, -c]

    def violation(t):
        rows = np.c_[A - t * B, -np.ones(len(c))]
        return linprog(np.eye(13)[12], rows, t - c, bounds=[(0, 1)] * 12 + [(None, None)]).fun

    monkeypatch.delattr("reformulate.transforms.ratio.sublevels.rearrange")
    assert_proved(cost[spelling], [x >= 0, x <= 1], "bisection", unit * brentq(violation, -9, 9))


def test_the_worst_of_ratios_over_roots(monkeypatch):
    x = cp.Variable(2)
    monkeypatch.delattr("reformulate.transforms.ratio.sublevels.rearrange")
    assert_proved(cp.max((x + 3) / cp.sqrt(x)), [x >= 0.1, cp.sum(x) == 4], "bisection", 5 / np.sqrt(2))


def test_a_denominator_of_both_signs_is_not_cleared():
    x = cp.Variable()
    cost = cp.maximum(1 / (x - 1), (x - 9) / (x + 1))
    assert_not_cut_off(cost, [x >= 0, x <= 3], "bisection", -2.0)


@pytest.mark.parametrize("spread", [0, 3])
def test_correlated_factors_are_never_multiplied_out(spread, monkeypatch):
    rng = np.random.default_rng(0)
    F, G, mean = rng.normal(size=(300, 4)), rng.normal(size=(4, 9)), rng.uniform(1, 2, 300)
    monkeypatch.delattr("reformulate.graph.quadratic.factorise")
    w = cp.multiply(10 ** rng.uniform(-spread, spread, 300), cp.Variable(300))
    risk = cp.sqrt(cp.quad_form(F.T @ w, G @ G.T) + cp.sum_squares(w))
    best = np.sqrt(mean @ np.linalg.solve(F @ G @ G.T @ F.T + np.eye(300), mean))
    assert_proved(-mean @ w / risk, [cp.sum(w) == 1], "charnes_cooper", -best)


def test_an_indefinite_form_in_factors_is_no_norm():
    F = np.random.default_rng(0).normal(size=(100, 2))
    w = cp.Variable(100)
    risk = cp.sqrt(cp.quad_form(F.T @ w, np.array([[1, 1.0001], [1.0001, 1]])) + 1e-3 * cp.sum_squares(w))
    assert solved(cp.Maximize(w[0] / risk), [cp.sum(w) == 1], ["charnes_cooper"]) is None
