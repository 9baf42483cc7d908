"""Working sets, proximal and block steps, and when a solve without a time limit stops."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from reformulate.heuristics.polar_steps import PolarSteps
from reformulate.heuristics.reweighting import Reweighting
from reformulate.transforms.polynomial import moments_program

pytestmark = pytest.mark.filterwarnings("ignore::reformulate.GapWarning")


def local(cost, limits=(), transforms=("local_search",), **options):
    result = rf.reformulate(cp.Problem(cp.Minimize(cost), list(limits)), transforms).solve(**options)
    assert result.status == "feasible"
    assert result.certificate.verify()
    return result


def planted(unit=1.0):
    A = np.random.default_rng(0).normal(size=(50, 150)) / 7
    truth = np.zeros(150)
    truth[[7, 90, 149]] = 1.5 * unit, -2 * unit, unit
    return A, truth


@pytest.mark.parametrize("unit", [1.0, 1e-3, 1e4])
def test_a_working_set_recovers_a_signal_among_outliers(unit):
    A, truth = planted(unit)
    outliers = 5 * unit * (np.arange(50) < 3)
    x = cp.Variable(150)
    local(cp.norm1(A @ (x - truth) - outliers) + 2 * unit**0.5 * cp.sum(cp.abs(x) ** 0.5))
    assert x.value == pytest.approx(truth, abs=1e-6 * unit)


def test_held_entries_join_where_the_constraints_need_them():
    A, truth = planted()
    x = cp.Variable(150)
    local(cp.sum(cp.sqrt(cp.abs(x))), [A @ x == A @ truth])
    assert x.value == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize(("unit", "ceiling"), [(1.0, None), (1e-4, None), (1e5, None), (1.0, 2.9)])
def test_a_fused_regression_fits_each_level_by_least_squares(unit, ceiling):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 60))
    steps = np.repeat(np.eye(4)[:, [1, 3]], 15, axis=0)
    y = X @ steps @ [3, -3] + 0.005 * rng.normal(size=50)
    beta = cp.Variable(60)
    penalty = cp.sum(rf.mcp(beta, 0.5 * unit, gamma=3)) + cp.sum(rf.scad(cp.diff(beta), 0.6 * unit, gamma=3.7))
    local(cp.sum_squares(unit * y - X @ beta) / 2 + penalty, [beta <= ceiling] if ceiling else [])
    if ceiling:
        assert beta.value.max() == pytest.approx(ceiling)
    else:
        assert beta.value / unit == pytest.approx(steps @ np.linalg.lstsq(X @ steps, y)[0], abs=1e-6)


def test_block_steps_find_the_sparse_canonical_pair():
    rng = np.random.default_rng(2)
    shared = rng.normal(size=(200, 1))
    X, Y = (np.hstack([shared + 0.3 * rng.normal(size=(200, 1)), rng.normal(size=(200, 29))]) for _ in range(2))
    a = cp.Variable(30)
    b = cp.Variable(30)
    result = local(-(X @ a) @ (Y @ b) + 2 * cp.norm1(a) + 2 * cp.norm1(b), [cp.norm(X @ a) <= 1, cp.norm(Y @ b) <= 1])
    s, t = 1 / np.linalg.norm([X[:, 0], Y[:, 0]], axis=1)
    assert result.value == pytest.approx(-s * t * X[:, 0] @ Y[:, 0] + 2 * (s + t), rel=1e-7)


def generalised_cca(unit=1.0):
    rng = np.random.default_rng(3)
    common = sla.orth(rng.normal(size=(40, 2)))
    views = [np.hstack([rng.normal(size=(40, 8)) / 6, common + 0.03 * rng.normal(size=(40, 2))]) for _ in range(3)]
    U = cp.Variable((40, 2))
    loadings = [cp.Variable((10, 2)) for _ in views]
    misfit = sum(cp.sum_squares(U - (unit * X) @ P) for X, P in zip(views, loadings))
    limits = [np.eye(2) == U.T @ U, *(rf.card(cp.norm(P, 2, axis=1)) <= 2 for P in loadings)]
    spans = np.hstack([sla.orth(X[:, -2:]) for X in views])
    return misfit, limits, 6 - np.sum(sla.svdvals(spans)[:2] ** 2)


@pytest.mark.parametrize(("unit", "is_spelled_out"), [(1.0, True), (1e3, True), (1e-2, True), (1.0, False)])
def test_generalised_cca_finds_the_shared_columns(unit, is_spelled_out, monkeypatch):
    if not is_spelled_out:
        monkeypatch.setattr("reformulate.reading.atom_rules.MOST_COEFFICIENTS", 100)
        monkeypatch.setattr("reformulate.reading.atom_rules.MOST_PRODUCTS", 100)
        monkeypatch.setattr(PolarSteps, "_general_cost", lambda *_: pytest.fail("the cost is a quadratic"))
    misfit, limits, least = generalised_cca(unit)
    assert local(misfit, limits).value == pytest.approx(least, rel=1e-8)


def test_polar_steps_take_a_cost_that_is_not_a_sum_of_squares():
    S = np.cov(np.random.default_rng(4).normal(size=(8, 30)))
    Y = cp.Variable((8, 2))
    result = local(-cp.trace(Y.T @ S @ Y), [np.eye(2) == Y.T @ Y, rf.card(cp.norm(Y, 2, axis=1)) <= 4])
    best = max(np.linalg.eigvalsh(S[np.ix_(rows, rows)])[-2:].sum() for rows in combinations(range(8), 4))
    assert result.value == pytest.approx(-best, rel=1e-8)


def test_polar_steps_from_a_start_outside_the_domain():
    v = cp.Variable((2, 1))
    cost = -cp.log_det(2 * np.eye(1) - v.T @ np.diag([1.0, 100.0]) @ v) - cp.log_det(v.T @ np.diag([1.0, 2.0]) @ v)
    problem = cp.Problem(cp.Minimize(cost), [v.T @ v == 1])
    v.value = np.array([[1.0], [0.01]])
    assert rf.reformulate(problem, ["local_search"]).solve().value == pytest.approx(0, abs=1e-6)


def test_a_loose_relaxation_is_left_out_once_the_point_has_settled(monkeypatch):
    monkeypatch.setattr(moments_program.Moments, "direct", lambda *_: pytest.fail("its bound has no chance"))
    misfit, limits, least = generalised_cca()
    assert local(misfit, limits, transforms=None).value == pytest.approx(least, rel=1e-8)


def test_a_time_limit_buys_more_starts(monkeypatch):
    starts = []
    method = Reweighting.__call__
    monkeypatch.setattr(Reweighting, "__call__", lambda *arguments: starts.append(1) or method(*arguments))
    x = cp.Variable(3)
    cost = cp.sum_squares(x - [3, 4, 5]) + cp.sum(cp.sqrt(cp.abs(x)))
    local(cost)
    without_limit = len(starts)
    local(cost, time_limit=60)
    assert len(starts) - without_limit > without_limit


@pytest.mark.parametrize(
    ("gamma", "transform", "status"), [(3, "wide_regression", "feasible"), (40, "respell", "optimal")]
)
def test_a_tall_regression_keeps_its_proof_where_it_is_convex(gamma, transform, status):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(250, 100))
    y = X[:, :3] @ [8, -9, 7] + 0.1 * rng.normal(size=250)
    beta = cp.Variable(100)
    cost = cp.sum_squares(y - X @ beta) / 500 + cp.sum(rf.mcp(beta, 0.1, gamma=gamma))
    result = rf.reformulate(cp.Problem(cp.Minimize(cost))).solve()
    assert (result.steps[0].name, result.status) == (transform, status)
    assert beta.value == pytest.approx(np.append(np.linalg.lstsq(X[:, :3], y)[0], np.zeros(97)), abs=1e-4)
