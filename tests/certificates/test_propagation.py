"""The ranges over which a dual's residual is charged."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import reformulate as rf
from reformulate.certificates.cones import Cones
from reformulate.certificates.propagation import implied_ranges

CONES = Cones(zero=1, nonneg=3, soc=np.array([3, 4]), psd=np.array([2]), exp=2, power=np.array([0.3]))


@pytest.mark.parametrize("seed", range(40))
def test_ranges_hold_a_point_on_the_edge_of_every_cone(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=6) * 10.0 ** rng.integers(-3, 4, 6)
    A = rng.normal(size=(CONES.size, 6)) / np.abs(x) * (rng.random((CONES.size, 6)) < 0.15)
    slack = CONES.member(rng.normal(size=CONES.size))
    low, high = implied_ranges(A @ x + slack, sp.csr_array(A), CONES)
    margin = 1e-12 * np.abs(x)  # b is rounded
    assert np.all((low <= x + margin) & (x - margin <= high))
    assert np.isfinite([low, high]).any()


def test_ranges_pass_along_a_long_chain():
    n = 3000
    steps = sp.csr_array(sp.eye_array(n) - sp.eye_array(n, k=-1))
    low, high = implied_ranges(np.ones(n), steps, Cones(nonneg=n))
    assert high == pytest.approx(np.arange(1, n + 1))
    assert np.all(low == -np.inf)


def test_a_discounted_plan_is_proved_though_its_last_costs_are_below_any_accuracy():
    weights = 0.9 ** np.arange(600)
    spend, wealth = cp.Variable(600), cp.Variable(601)
    limits = [wealth[0] == 1, wealth[1:] == wealth[:-1] - spend, wealth >= 0]
    result = rf.reformulate(cp.Problem(cp.Maximize(weights @ cp.sqrt(spend)), limits)).solve()
    optimum = np.linalg.norm(weights)  # by Cauchy–Schwarz
    assert result.status == "optimal"
    assert result.value == pytest.approx(optimum, rel=1e-6)
    assert result.bound >= optimum * (1 - 1e-15)
    assert result.certificate.verify()
