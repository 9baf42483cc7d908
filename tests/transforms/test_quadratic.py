"""Two quadratics, where a small number stands beside a large one or equalities imply some limits."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf

from ..support.data import readings
from ..support.solving import assert_not_cut_off, assert_proved, solved

TIMESTAMP = 1.7e9


def test_a_ratio_of_distances_between_timestamps():
    t = cp.Variable()
    ratio = (cp.square(t - TIMESTAMP) + 9) / (cp.square(t - TIMESTAMP - 4) + 9)
    assert_proved(ratio, [], "rayleigh", sla.eigvalsh([[1, 0], [0, 9]], [[1, -4], [-4, 25]])[0])


def test_a_quartic_in_years_beside_a_concave_term():
    years = np.arange(1990, 2020.0)
    y = np.cos((years - 2005) / 3)
    loss = np.linalg.lstsq(np.vander((years - 2005) / 15, 5), y)[1][0]
    b, z = cp.Variable(5), cp.Variable()
    assert_proved(cp.sum_squares(np.vander(years, 5) @ b - y) - z**2, [z**2 <= 4], "s_lemma", loss - 4, within=1e-5)


def test_curvature_below_the_rounding_of_the_gram_matrix():
    x, z = cp.Variable(2), cp.Variable()
    cost = (x[0] - x[1]) ** 2 + 1e-30 * x[0] ** 2 - 2e-15 * x[0] - z**2
    assert_not_cut_off(cost, [z**2 <= 1], "s_lemma", -2)


def test_negative_curvature_below_the_rounding_of_the_gram_matrix():
    x = cp.Variable(2)
    assert solved(cp.Minimize((x[0] - x[1]) ** 2 - 1e-20 * x[0] ** 2 + 1), [], ["s_lemma"]).status == "unbounded"


def test_equalities_that_differ_only_in_a_small_unit():
    x = cp.Variable(3)
    limits = [x[0] + 1e-18 * x[1] == 0, x[0] + 2e-18 * x[1] == 0, cp.sum_squares(x[1:]) <= 1]
    assert_proved(-4 * x[1] ** 2 - x[2] ** 2, limits, "s_lemma", -1)


def test_the_flattest_direction_of_columns_in_mixed_units():
    X, least = readings()
    v = cp.Variable(4)
    assert_proved(cp.sum_squares(X @ v), [v @ v == 1], "s_lemma", least[0])


def test_two_complex_balls_far_from_the_origin():
    z = cp.Variable(2, complex=True) - 1e8
    limits = [cp.sum_squares(z) <= 1, cp.abs(z[0]) ** 2 >= 0.5]
    assert_proved(-cp.real(z[0]) - cp.abs(z[1]) ** 2, limits, "complex_s_lemma", -0.5 - np.sqrt(0.5))


def test_limits_that_the_equalities_imply_are_not_counted():
    """Four variables are fixed within their limits, which leaves y[0] * y[1] on the unit disc."""
    x = cp.Variable(4, nonneg=True)
    y = cp.Variable(2)
    fixed = (np.eye(4) + 1) @ x == 5
    problem = cp.Problem(cp.Minimize(y[0] * y[1] + x[0]), [fixed, cp.sum_squares(y) <= 1])
    result = rf.reformulate(problem, ["s_lemma"]).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.5)
