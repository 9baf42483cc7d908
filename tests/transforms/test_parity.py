"""Risk parity in mixed units, and among many assets."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

from ..support.solving import assert_proved, proved, solved, within_memory


def test_risk_parity_between_assets_in_mixed_units():
    units = np.array([1e-6, 1, 1e5])
    S = (0.6 * np.eye(3) + 0.4) * np.outer(units, units)
    w = cp.Variable(3, nonneg=True)
    risks = cp.multiply(w, S @ w)
    # With equal correlations, the weights are in inverse proportion to the volatilities.
    assert_proved(w[2], [cp.sum(w) == 1, risks[1:] == risks[0]], "risk_parity", 1e-5 / np.sum(1 / units))


def balanced_market(n, spread):
    """A covariance, a portfolio, and the shares of the risk that it has."""
    rng = np.random.default_rng(0)
    units = 10 ** rng.uniform(-spread, spread, n)
    F = rng.uniform(0, 1, (n, 3))
    S = (F @ F.T + np.eye(n)) * np.outer(units, units)
    weights = rng.uniform(0.1, 2, n) / units
    weights /= weights.sum()
    return S, weights, weights * (S @ weights) / (weights @ S @ weights)


@pytest.mark.parametrize("spread", [0, 3])
@pytest.mark.parametrize("spelling", ["quad_form", "sum", "ratio"])
def test_contributions_against_the_total_risk(spelling, spread):
    S, weights, shares = balanced_market(40, spread)
    w = cp.Variable(40, nonneg=True)
    risks = cp.multiply(w, S @ w)
    total = cp.quad_form(w, S) if spelling == "quad_form" else cp.sum(risks)
    balance = risks / total == shares if spelling == "ratio" else risks == shares * total
    assert_proved(w[0], [cp.sum(w) == 1, balance], "risk_parity", weights[0])


def test_shares_that_do_not_add_up_are_refused():
    S, _, shares = balanced_market(40, 0)
    w = cp.Variable(40, nonneg=True)
    balance = cp.multiply(w, S @ w) == 1.001 * shares * cp.quad_form(w, S)
    assert solved(cp.Minimize(w[0]), [cp.sum(w) == 1, balance], ["risk_parity"]) is None


@pytest.mark.parametrize("spelling", ["ratio", "misses"])
def test_the_total_risk_is_not_copied_for_each_asset(spelling):
    S, weights, shares = balanced_market(250, 0)
    w = cp.Variable(250, nonneg=True)
    risks = cp.multiply(w, S @ w)
    with within_memory(200):
        if spelling == "ratio":
            proved(w[0], [cp.sum(w) == 1, risks / cp.quad_form(w, S) == shares], weights[0])
        else:
            proved(cp.sum_squares(risks - shares * cp.sum(risks)), [cp.sum(w) == 1], 0, slack=1e-20)
    assert w.value == pytest.approx(weights)


def test_weak_correlations_still_link_the_assets():
    w = cp.Variable(3, nonneg=True)
    risks = cp.multiply(w, (np.diag([1.0, 2.0, 3.0]) + 1e-6 * (1 - np.eye(3))) @ w)
    problem = cp.Problem(cp.Minimize(0), [risks[0] == 2 * risks[1], risks[1] == 3 * risks[2], cp.sum(w) == 1])
    assert rf.reformulate(problem, ["risk_parity"]).solve().status == "optimal"
    uncorrelated = np.sqrt(np.array([6, 3, 1]) / [1, 2, 3])
    assert w.value == pytest.approx(uncorrelated / uncorrelated.sum(), rel=1e-4)
