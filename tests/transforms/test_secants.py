"""Covariances that rounding has made indefinite."""

import re

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import reformulate as rf

N = 30
_rng = np.random.default_rng(0)
_returns = 0.15 * _rng.normal(size=(12, 1)) + 0.1 * _rng.normal(size=(12, N))
ROUNDED = np.cov(_returns.T).round(5)
MEAN = _rng.uniform(0.02, 0.2, N)
BENCHMARK = _rng.dirichlet(np.ones(N))
CHAINS = ["secants", "charnes_cooper", "respell", "rearrange", "peel"]

# A cost and limits that must not be negative, from the weights, a variance and a square root.
MODELS = {
    "variance": lambda w, var, sqrt: (5 * var(w) - MEAN @ w, []),
    "limit": lambda w, var, sqrt: (-MEAN @ w, [0.015 - var(w)]),
    "root": lambda w, var, sqrt: (3 * sqrt(var(w)) - MEAN @ w, []),
    "both": lambda w, var, sqrt: (5 * var(w) + 2 * sqrt(var(w)) - MEAN @ w, []),
    "sharpe": lambda w, var, sqrt: ((0.05 - MEAN @ w) / sqrt(var(w)), []),
    "tracking": lambda w, var, sqrt: (0.5 * sqrt(var(w - BENCHMARK)) - MEAN @ w, []),
}


def typed(model, S):
    w = cp.Variable(N, name="w")
    cost, limits = model(w, lambda v: cp.quad_form(v, S), cp.sqrt)
    return cp.Problem(cp.Minimize(cost), [cp.sum(w) == 1, w >= 0, *(limit >= 0 for limit in limits)])


def local_optimum(model):
    def at(w):
        return model(w, lambda v: v @ ROUNDED @ v, np.sqrt)

    budget = {"type": "eq", "fun": lambda w: w.sum() - 1}
    limits = {"type": "ineq", "fun": lambda w: [1, *at(w)[1]]}
    return minimize(
        lambda w: at(w)[0], np.ones(N) / N, bounds=[(0, 1)] * N, constraints=[budget, limits], tol=1e-12
    ).fun


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_bound_is_near_and_the_advice_closes_the_gap(model):
    least = np.linalg.eigvalsh(ROUNDED)[0]
    with pytest.warns(rf.GapWarning, match=f"least eigenvalue is {least:.3g}") as caught:
        result = rf.reformulate(typed(model, ROUNDED), CHAINS).solve()
    reached = local_optimum(model)
    assert reached - 0.03 * abs(reached) < result.bound <= reached
    assert result.value == pytest.approx(reached, rel=1e-2)
    assert result.certificate.verify()

    names = {"np": np, "S": ROUNDED}
    exec(re.search("values, V = .*", str(caught[0].message))[0], names)
    assert rf.reformulate(typed(model, names["S"])).solve().status == "optimal"


def test_a_limit_on_leverage_keeps_the_bound_near():
    w = cp.Variable(N)
    problem = cp.Problem(cp.Maximize(MEAN @ w - 5 * (w.T @ (ROUNDED @ w))), [cp.sum(w) == 1, cp.norm1(w) <= 1.6])
    with pytest.warns(rf.GapWarning, match="least eigenvalue"):
        result = rf.reformulate(problem, CHAINS).solve()
    assert result.value <= result.bound < 1.01 * result.value


def test_without_ranges_the_refusal_asks_for_limits():
    w = cp.Variable(N, name="w")
    with pytest.raises(rf.NoReformulation, match=r"(?s)least eigenvalue.*finite range for w"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.quad_form(w, ROUNDED)), [cp.sum(w) == 1]), CHAINS).solve()


def test_a_variance_that_is_maximised_gets_no_advice_to_repair_it():
    w = cp.Variable(N)
    with pytest.raises(rf.NoReformulation) as refusal:
        rf.reformulate(cp.Problem(cp.Maximize(cp.quad_form(w, ROUNDED)), [cp.sum(w) == 1, w >= 0]), CHAINS).solve()
    assert "eigenvalue" not in str(refusal.value)


@pytest.mark.parametrize("correlation", [1.0, 1.5])
def test_explain_gives_the_least_eigenvalue_of_an_indefinite_form(correlation):
    w = cp.Variable(2)
    S = cp.Parameter((2, 2), symmetric=True, value=np.array([[1, correlation], [correlation, 1]]))
    text = rf.reformulate(cp.Problem(cp.Minimize(cp.quad_form(w, S)), [cp.norm(w) <= 1])).explain()
    assert ("least eigenvalue is -0.5" in text) == ("eigenvalue is" in text) == (correlation > 1)
