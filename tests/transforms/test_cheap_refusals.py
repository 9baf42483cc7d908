"""A transform counts before it factorises or solves, and what it then runs keeps to the clock."""

import time

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from problems import CATALOGUE
from reformulate.certificates.statement import Statement
from reformulate.clock import OutOfTime, interrupting_at
from reformulate.programs.contract import Context
from reformulate.reading.source import Source


def model_of(problem):
    return Source(Statement.of(problem, [])).model


def instance_for(name):
    family = next(family for family in CATALOGUE if family.transform == name)
    return family(np.random.default_rng(0))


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


def test_limits_that_the_equalities_imply_are_not_counted():
    """Four variables are fixed within their limits, which leaves y[0] * y[1] on the unit disc."""
    x = cp.Variable(4, nonneg=True)
    y = cp.Variable(2)
    fixed = (np.eye(4) + 1) @ x == 5
    problem = cp.Problem(cp.Minimize(y[0] * y[1] + x[0]), [fixed, cp.sum_squares(y) <= 1])
    result = rf.reformulate(problem, ["s_lemma"]).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.5)


def test_the_opening_solve_of_bisection_is_neither_a_step_nor_a_refusal_if_cut_short(monkeypatch):
    model = model_of(instance_for("bisection").problem())
    monkeypatch.setattr("reformulate.transforms.ratio.bisection._is_some_level_convex", lambda *args: True)
    with interrupting_at(time.monotonic()), pytest.raises(OutOfTime):
        rf.registry["bisection"](model)


@pytest.mark.parametrize("name", ["s_lemma", "rayleigh", "risk_parity"])
def test_with_no_time_left_a_direct_method_stops_at_one_valid_finding(name):
    instance = instance_for(name)
    problem = instance.problem()
    with np.errstate(all="ignore"):  # as in the planner
        step = rf.registry[name](model_of(problem))
    (finding,) = step.target.direct(Context(deadline=0))
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    assert step.record(name).carry(finding.proof.bound()).value <= sign * instance.optimum() + 1e-9
