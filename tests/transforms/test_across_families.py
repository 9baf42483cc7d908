"""What several families promise alike: cheap refusals, deadlines, whole limits and checked arguments."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from problems.counting import Counterfactual
from reformulate.programs.contract import Context

from ..support.models import instance_for, model_of
from ..support.solving import proved


def many_quadratic_equalities():
    x = cp.Variable(12)
    y = cp.Variable(11)
    return cp.Problem(cp.Minimize(cp.sum(y)), [y == cp.multiply(x[1:], x[:-1]), cp.sum(x) == 1])


def quadratic_on_a_simplex():
    x = cp.Variable(12, nonneg=True)
    return cp.Problem(cp.Minimize(x[1:] @ x[:-1]), [cp.sum(x) == 1])


def ratio_on_a_simplex():
    x = cp.Variable(12, nonneg=True)
    return cp.Problem(cp.Minimize(x[1:] @ x[:-1] / cp.sum_squares(x)), [cp.sum(x) == 1])


def balanced_risks_without_a_budget():
    w = cp.Variable(4, nonneg=True)
    risks = cp.multiply(w, (np.eye(4) + 0.5) @ w)
    return cp.Problem(cp.Minimize(0), [risks[1:] == risks[0]])


def sum_of_ratios():
    x = cp.Variable(12)
    return cp.Problem(cp.Minimize(cp.sum(x[1:] / (x[:-1] + 2))), [cp.sum(x) <= 1])


def ratio_on_a_curve():
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(x[0] / (x[1] + x[2])), [cp.exp(x[0]) == x[1] - x[2]])


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("s_lemma", many_quadratic_equalities, "one constraint"),
        ("s_lemma", quadratic_on_a_simplex, "one constraint"),
        ("rayleigh", ratio_on_a_simplex, "fixes the scale"),
        ("risk_parity", balanced_risks_without_a_budget, "one budget"),
        ("charnes_cooper", sum_of_ratios, "many factors"),
        ("charnes_cooper", ratio_on_a_curve, "must be affine"),
    ],
)
def test_a_refusal_takes_no_factorisation_or_solve(monkeypatch, name, make, reason):
    def forbidden(*args, **kwargs):
        pytest.fail("It factorised or solved.")

    model = model_of(make())
    for routine in ("qr", "svd", "eigh", "cho_factor"):
        monkeypatch.setattr(sla, routine, forbidden)
    monkeypatch.setattr(np.linalg, "eigh", forbidden)
    monkeypatch.setattr("clarabel.DefaultSolver", forbidden)
    assert reason in rf.registry[name](model).reason


@pytest.mark.parametrize("name", ["s_lemma", "rayleigh", "risk_parity"])
def test_with_no_time_left_a_direct_method_stops_at_one_valid_finding(name):
    instance = instance_for(name)
    problem = instance.problem()
    with np.errstate(all="ignore"):  # as in the planner
        step = rf.registry[name](model_of(problem))
    (finding,) = step.target.direct(Context(deadline=0))
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    assert step.record(name).carry(finding.proof.bound()).value <= sign * instance.optimum() + 1e-9


@pytest.mark.parametrize("transform", ["network_flow", "segmentation", "search"])
@pytest.mark.parametrize("lowest", [0, 3])
def test_a_limit_that_is_whole_but_for_rounding(transform, lowest):
    n = cp.Variable(2, integer=True)
    jump = rf.card(cp.diff(n)) if transform == "segmentation" else 0
    proved(jump - cp.sum(n), [n >= lowest, 0.1 * n + 1e8 <= 1e8 + 0.3], -6, [transform])


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: rf.Function()([0, np.nan]), ValueError),
        (lambda: rf.Function()(cp.Variable()), TypeError),
        (lambda: rf.roughness(rf.Function(), 0), ValueError),
        (lambda: rf.variation(cp.Variable(3)), TypeError),
        (lambda: rf.mismatch("tree", cp.Variable(2), 0), TypeError),
        (lambda: rf.mismatch(Counterfactual(np.random.default_rng(0)).tree, cp.Variable(2), "near"), ValueError),
        (lambda: rf.nearest_sq_dist(np.zeros((4, 2)), cp.Variable((2, 3))), ValueError),
    ],
)
def test_bad_arguments_are_named(build, error):
    with pytest.raises(error):
        build()
