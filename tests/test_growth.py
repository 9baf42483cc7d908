"""Structure that has to survive as a problem grows. What is counted is entries and solves, never time."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import reformulate as rf
from problems.changes import EntropicValueAtRisk
from problems.family import by_hand
from problems.geometric import GateSizing
from reformulate.programs import solvers


@pytest.fixture
def solved(monkeypatch):
    """The conic programs that are handed to Clarabel."""
    programs = []
    run = solvers._clarabel

    def recording(conic, *args):
        programs.append(conic)
        return run(conic, *args)

    monkeypatch.setattr(solvers, "_clarabel", recording)
    return programs


def entries(conic):
    return conic.A.nnz + conic.P.nnz


@pytest.mark.parametrize("shape, axis", [((9,), 0), ((203,), 0), ((37, 3), 0), ((2, 70), 1), ((2, 19, 3), 1)])
def test_running_totals_have_numpys_values(shape, axis):
    totals = np.random.default_rng(0).normal(size=shape)
    x = cp.Variable(shape)
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(x)), [cp.cumsum(x, axis=axis) == totals])).solve()
    assert result[x] == pytest.approx(np.diff(totals, axis=axis, prepend=0))


def test_a_running_total_is_not_written_out(solved):
    rng = np.random.default_rng(0)
    demand, price = rng.uniform(1, 2, (2, 600))
    bought = cp.Variable(600, bounds=[0, 3])
    stock = cp.cumsum(bought - demand)
    limits = [stock >= 0, stock <= 10]
    objective = cp.Minimize(price @ bought + 0.01 * cp.sum(stock))
    expected = by_hand(objective, limits)
    prices = [limit.dual_value for limit in limits]

    result = rf.reformulate(cp.Problem(objective, limits)).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(expected))
    assert entries(solved[0]) < 30 * 600
    for limit, own in zip(limits, prices):
        assert limit.dual_value == pytest.approx(own, abs=1e-4)


def test_a_mean_is_not_written_out(solved):
    y = np.random.default_rng(0).normal(size=3000)
    x = cp.Variable(3000)
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(x - y) + cp.sum_squares(x - cp.mean(x))))).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(y.var() * 3000 / 2))
    assert entries(solved[0]) < 10 * 3000


@pytest.mark.parametrize("is_dcp", [True, False])
def test_a_factor_model_is_not_made_dense(solved, is_dcp):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(1000, 5))
    among = np.eye(5) + 0.3
    w = cp.Variable(1000)
    exposure = loadings.T @ w
    risk = cp.quad_form(exposure, among) if is_dcp else exposure @ (among @ exposure)
    result = rf.reformulate(cp.Problem(cp.Minimize(risk + cp.sum_squares(w)), [cp.sum(w) == 1])).solve()
    least = 1 / np.linalg.solve(loadings @ among @ loadings.T + np.eye(1000), np.ones(1000)).sum()
    assert (result.status, result.value) == ("optimal", pytest.approx(least))
    assert entries(solved[0]) < 20 * 1000


def test_a_long_p_norm_is_proved_by_its_first_solve(solved):
    rng = np.random.default_rng(1)
    A = rng.normal(size=(800, 30))
    b = rng.normal(size=800)
    x = cp.Variable(30)
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.pnorm(A @ x - b, 1.5)))).solve()
    least = minimize(lambda x: np.linalg.norm(A @ x - b, 1.5), np.zeros(30), tol=1e-10).fun
    assert (result.status, result.value, len(solved)) == ("optimal", pytest.approx(least), 1)


def test_a_cone_at_its_wall_keeps_a_small_price(solved):
    problem = GateSizing(np.random.default_rng(5), 48).problem()
    result = rf.reformulate(problem).solve()
    assert (result.status, len(solved)) == ("optimal", 1)
    assert result.value == pytest.approx(problem.solve(gp=True, solver=cp.CLARABEL), rel=1e-5)


def test_thousands_of_exponential_cones_keep_their_proof():
    family = EntropicValueAtRisk(np.random.default_rng(5), 7500)
    result = rf.reformulate(family.typed_with_a_mean()).solve()

    def evar(share, s):
        losses = -family.returns @ [share, 1 - share]
        return (logsumexp(s * losses) - np.log(0.4 * len(losses))) / s

    least = minimize(lambda x: evar(*x), [0.5, 1.0], bounds=[(0, 1), (1e-3, 1000)], tol=1e-12).fun
    assert (result.status, result.value) == ("optimal", pytest.approx(least))
