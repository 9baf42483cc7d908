"""Rewrites from one model to another."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def test_a_tiny_offset_fixes_the_phase():
    w = cp.Variable(complex=True)
    with pytest.raises(rf.NoReformulation, match="changes the problem"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.abs(w + 3e-13)), [cp.abs(w) >= 1e-13]), transforms=["fix_phase"])


def test_symmetry_that_a_tiny_coefficient_breaks():
    W, leak = cp.Variable((2, 2), nonneg=True), cp.Variable()
    limits = [W[0, 1] - W[1, 0] == 1e-14 * leak, cp.sum(W, axis=1) == 1]
    with pytest.raises(rf.NoReformulation, match="symmetric"):
        rf.reformulate(cp.Problem(cp.Minimize(rf.slem(W)), limits), transforms=["slem_to_norm"])


def test_a_likelihood_with_many_observations_is_convex_in_its_natural_parameters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 20))
    y = X @ rng.normal(size=20) + 2 * rng.normal(size=1500)
    slopes, noise = cp.Variable(20), cp.Variable(pos=True)
    cost = 1500 * cp.log(noise) + cp.sum_squares(y - X @ slopes) / (2 * noise**2)
    result = rf.reformulate(cp.Problem(cp.Minimize(cost))).solve()
    variance = np.linalg.lstsq(X, y)[1][0] / 1500
    assert (result.status, result.value) == ("optimal", pytest.approx(750 * (np.log(variance) + 1)))


def test_a_fixed_variable_makes_a_concave_term_constant():
    x, y, z = cp.Variable(), cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.sqrt(x) + cp.exp(y) + cp.exp(z)), [x == 4, y + z >= 0])
    result = rf.reformulate(problem, ["eliminate"]).solve()
    assert [step.name for step in result.steps] == ["eliminate", "convex"]
    assert result.value == pytest.approx(4)


def test_a_variable_that_two_equalities_fix_is_eliminated():
    x, y, z, rest = cp.Variable(), cp.Variable(), cp.Variable(), cp.Variable()
    cost = cp.sqrt(x) + cp.exp(y) + cp.exp(z)
    problem = cp.Problem(cp.Minimize(cost), [x + rest == 4, rest == 0, y + z >= 0])
    result = rf.reformulate(problem, ["eliminate"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(4))


def test_a_marginal_that_is_given_keeps_its_price():
    """The information is convex only where the marginal is fixed. It is least, at zero, for any marginal."""
    joint = cp.Variable((2, 3), nonneg=True)
    rows, columns = cp.sum(joint, axis=1), cp.sum(joint, axis=0)
    information = cp.sum(cp.entr(rows)) + cp.sum(cp.entr(columns)) - cp.sum(cp.entr(joint))
    cost = np.array([[1.0], [3.0]])
    given = rows == np.array([0.2, 0.8])
    problem = cp.Problem(cp.Minimize(information + cp.sum(cp.multiply(cost, joint))), [given])
    result = rf.reformulate(problem, ["respell"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(2.6))
    assert given.dual_value == pytest.approx(1 - cost.ravel(), abs=1e-4)
