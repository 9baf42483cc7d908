"""Problems on which a careless argument proves something false."""

import itertools
import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.family import on_grid
from reformulate.certificates.statement import Statement
from reformulate.heuristics.runaway import has_run_off
from reformulate.reading.source import Source


def a_small_root_beside_large_ones():
    x = cp.Variable()
    return cp.Problem(cp.Minimize(x**2), [(x + 0.002) * (x - 3e5) * (x - 4e6) == 0]), 4e-6


def only_the_small_root_is_feasible():
    x = cp.Variable()
    return cp.Problem(cp.Minimize(x), [(x + 3000) * (x + 1e-4) == 0, x >= -1]), -1e-4


def a_domain_that_cancels():
    x = cp.Variable(2)
    gain = cp.sum_squares(x) + cp.sum(cp.square(cp.sqrt(1e9 - x)))
    return cp.Problem(cp.Minimize(-gain), [x[0] == x[1], cp.square(x[0] + 1) >= 1, x[0] >= 0]), -2e18


def a_domain_that_cancels_under_one_quadratic():
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(x[1] ** 2 - x[0] ** 2 + cp.square(cp.sqrt(1e9 - x[0]))), [x[0] >= 0]), -1e18


def counts_that_are_not_one_for_each_variable():
    x, M = cp.Variable(3), np.array([[1.0, 1, 0], [0, 0, 0], [0, 0, 1]])
    return cp.Problem(cp.Minimize(rf.card(M @ x)), [x[0] + 2 * x[1] == -1, x[0] + x[2] == 1]), 0


def sparse_components_with_such_counts():
    x, M = cp.Variable(3), np.array([[1.0, 1, 0], [0, 0, 0], [0, 0, 1]])
    return cp.Problem(cp.Minimize(-((x[0] - x[1]) ** 2) - x[2] ** 2), [x @ x == 1, rf.card(M @ x) <= 1]), -2


def a_singular_norm_under_a_count():
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(cp.sum_squares(x)), [cp.square(cp.sum(x)) == 1, rf.card(x) <= 2]), 0.5


def nearly_parallel_columns():
    x, A = cp.Variable(4), np.array([[1, 1, 0, 1], [1, 1 + 1e-8, 0, 0], [0, 0, 1, 1]])
    return cp.Problem(cp.Minimize(rf.card(x)), [A @ x == [0, 1, 0]]), 2


def small_costs_beside_a_heavy_penalty():
    x, size, cost = cp.Variable(6, boolean=True), np.array([5, 2, 5, 5, 3, 3]), 1e-4 * np.array([2, 1, 5, 5, 3, 3])
    least = min(cost @ z for z in itertools.product([0, 1], repeat=6) if size @ z == 12)
    return cp.Problem(cp.Minimize(1e6 * cp.square(size @ x - 12) + cost @ x)), least


def a_size_that_must_be_zero():
    s, a, b = cp.Variable(nonneg=True), cp.Variable(), cp.Variable()
    return cp.Problem(cp.Minimize(1 + s + s * a * b), [s * a + s * b <= s, a >= 1, b >= 1]), 1


def a_tiny_leading_coefficient():
    x = cp.Variable()
    polynomial = np.polynomial.Polynomial([1, 0, 4, -1, -4, 2, 1, 1e-22])
    cost = sum(c * x**k for k, c in enumerate(polynomial.coef) if k) + 1
    return cp.Problem(cp.Minimize(cost), [x >= -3, x <= 3]), on_grid(polynomial, -3, 3)


def a_triangular_perron_root():
    a, b = cp.Variable(pos=True), cp.Variable(pos=True)
    return cp.Problem(cp.Minimize(cp.pf_eigenvalue(cp.bmat([[a, b], [0, a]]))), [a >= 1, b >= 1]), 1


def a_diagonal_resolvent():
    x = cp.Variable(2, pos=True)
    return cp.Problem(cp.Minimize(cp.sum(cp.eye_minus_inv(cp.diag(x)))), [x[0] * x[1] >= 0.25, x <= 0.9]), 4


TRAPS = [value for name, value in list(globals().items()) if getattr(value, "__module__", None) == __name__]


@pytest.mark.parametrize("trap", TRAPS)
def test_no_false_claim(trap):
    problem, least = trap()
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
        result = rf.reformulate(problem).solve(time_limit=2)
    assert result.bound <= least + 1e-7 * abs(least)
    assert result.status == "feasible" or (result.status, result.value) == ("optimal", pytest.approx(least, rel=2e-6))
    assert result.certificate.verify()


def test_a_level_set_is_not_called_empty_from_too_near_the_origin():
    gains, p = np.array([[1, 0.05, 0.02], [0.04, 0.8, 0.06], [0.03, 0.05, 0.6]]) * 1e-9, cp.Variable(3, nonneg=True)
    own, cross = gains.diagonal(), gains - np.diag(gains.diagonal())
    problem = cp.Problem(cp.Maximize(cp.min(cp.multiply(own, p) / (1e-13 + cross @ p))))
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
        result = rf.reformulate(problem, ["bisection"]).solve()
    assert result.bound >= 1 / np.abs(np.linalg.eigvals(cross / own[:, None])).max() - 1e-6


def test_infinity_is_no_optimum_after_a_change_of_variable():
    s, y = cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize((1 / s - y) ** 2 + (y + 1) ** 2), [s >= 1])
    with pytest.warns(rf.GapWarning):
        assert rf.reformulate(problem).solve(time_limit=2).bound == pytest.approx(0.5)


def test_a_cost_that_levels_off_is_not_unbounded_whatever_a_step_claims(monkeypatch):
    def mistaken(model):
        return rf.Step(model.edited(objective=-model.variables), "it forgets that x / (x + 1) levels off")

    monkeypatch.setitem(rf.registry, "mistaken", mistaken)
    x = cp.Variable()
    problem = cp.Problem(cp.Maximize(x / (x + 1)), [x >= 1])
    with pytest.warns(rf.GapWarning):
        assert rf.reformulate(problem, ["mistaken"]).solve().status == "feasible"


def test_a_positive_variable_may_be_zero_where_only_a_relaxation_is_geometric():
    v, z = cp.Variable(2, pos=True), cp.Variable(pos=True)
    limits = [v[0] * z <= v[0], z >= 2, z <= 5, v <= 1, rf.card(v) <= 1]  # v[0] = 0 lets z reach 5
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
        assert rf.reformulate(cp.Problem(cp.Minimize(1 / z), limits)).solve(time_limit=1).bound <= 0.2


def test_a_positive_variable_may_be_zero_where_only_a_rewrite_is_geometric():
    x, z, excess = cp.Variable(pos=True), cp.Variable(pos=True), cp.Variable()
    limits = [excess == x * z - x, excess <= 0, z <= 5, x <= 1]  # x = 0 lets z reach 5
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
        assert rf.reformulate(cp.Problem(cp.Minimize(1 / z), limits)).solve(time_limit=1).bound <= 0.2


def test_a_ratio_does_not_account_for_a_point_that_has_run_off():
    w = cp.Variable(3)
    problem = cp.Problem(cp.Maximize(np.array([1.0, 0.0, -2.0]) @ w / cp.norm(w)), [cp.sum(w) == 1])
    model = Source(Statement.of(problem, [])).model
    assert has_run_off(model, 1e20 * np.array([1.0, 1.0, -2.0]))
    assert not has_run_off(model, np.array([1.0, 1.0, -1.0]))


@pytest.mark.filterwarnings("ignore::reformulate.errors.GapWarning")
@pytest.mark.parametrize("transforms", [None, ["rearrange", "lift"], ["local_search"]])
def test_one_minus_pos_keeps_its_domain_under_a_square(transforms):
    """With y - x >= 1 and 3 x >= y, the least product is at (1/2, 3/2). Past x = y it would fall to zero."""
    x, y = cp.Variable(pos=True), cp.Variable(pos=True)
    problem = cp.Problem(cp.Minimize(x * y), [(y * cp.one_minus_pos(x / y)) ** 2 >= 1, x >= y / 3])
    with suppress(rf.NoReformulation):
        result = rf.reformulate(problem, transforms).solve(time_limit=1)
        assert result.value >= 0.75 - 1e-6
        assert transforms or result.status == "optimal"


@pytest.mark.filterwarnings("ignore::reformulate.errors.GapWarning")
def test_the_other_domains_that_cvxpy_does_not_declare():
    x = cp.Variable(2, value=[0.9, 0.0])
    X = cp.Variable((2, 2), bounds=[0.1, 2], value=np.ones((2, 2)))
    ratio = cp.dist_ratio(x, np.zeros(2), np.array([1.0, 0.0]))
    assert rf.reformulate(cp.Problem(cp.Maximize(ratio), [cp.abs(x) <= 0.9])).solve(time_limit=1).value <= 1 + 1e-9
    total = cp.sum(cp.eye_minus_inv(X))
    assert rf.reformulate(cp.Problem(cp.Minimize(total)), ["local_search"]).solve(time_limit=1).value >= 2.5 - 1e-9
