"""Two quadratics, where a small number stands beside a large one or equalities imply some limits."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.optimize import brentq

import reformulate as rf
from reformulate.certificates.definite import lies_above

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
    assert_proved(-cp.real(z[0]) - cp.abs(z[1]) ** 2, limits, "lift", -0.5 - np.sqrt(0.5))


def test_limits_that_the_equalities_imply_are_not_counted():
    """Four variables are fixed within their limits, which leaves y[0] * y[1] on the unit disc."""
    x = cp.Variable(4, nonneg=True)
    y = cp.Variable(2)
    fixed = (np.eye(4) + 1) @ x == 5
    problem = cp.Problem(cp.Minimize(y[0] * y[1] + x[0]), [fixed, cp.sum_squares(y) <= 1])
    result = rf.reformulate(problem, ["s_lemma"]).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.5)


def ring(n):
    """A sparse matrix whose eigenvalues are 2 cos(2 pi k / n), with the Fourier vectors."""
    return sp.csr_array(sp.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n)))


def least_on_the_ring(b, radius):
    """The dual of minimising x'(ring)x + 2b'x on a sphere."""
    values = 2 * np.cos(2 * np.pi * np.arange(len(b)) / len(b))
    weights = np.abs(np.fft.fft(b)) ** 2 / len(b)
    v = brentq(lambda v: np.sum(weights / (values + v) ** 2) - radius**2, 2 + 1e-9, 1e6, xtol=1e-14)
    return -np.sum(weights / (values + v)) - v * radius**2


@pytest.mark.parametrize("n", [300, 7000])
@pytest.mark.parametrize("spelling", ["ball", "sphere", "shell in odd units"])
def test_a_sparse_trust_region(n, spelling):
    rng = np.random.default_rng(0)
    b = rng.normal(size=n)
    y = cp.Variable(n)
    x = cp.multiply(10 ** rng.uniform(-4, 4, n), y) - 100 if spelling == "shell in odd units" else y
    limits = {
        "ball": [cp.norm(x) <= 100],
        "sphere": [x @ x == 1e4],
        "shell in odd units": [cp.sum_squares(x) <= 1e4, cp.norm(x) >= 3],
    }
    assert_proved(x @ (ring(n) @ x) + 2 * b @ x, limits[spelling], "s_lemma", least_on_the_ring(b, 100))


@pytest.mark.parametrize("pull", [0.0, 1e-3])
def test_the_hard_case_of_a_sparse_trust_region(pull):
    """The linear term is along an eigenvector of the value 2, and the least eigenvalue is -5."""
    n = 7000
    A = sp.block_diag([ring(n - 2), [[-1, 4], [4, -1]]], format="csr")
    b = np.append(np.full(n - 2, pull), [0, 0])
    x = cp.Variable(n)
    assert_proved(cp.quad_form(x, A) + 2 * b @ x, [cp.norm(x) <= 1], "s_lemma", -5 - b @ b / 7)


def test_a_large_quadratic_on_a_cylinder_is_refused():
    x = cp.Variable(7000)
    assert solved(cp.Minimize(x @ (ring(7000) @ x)), [cp.norm(x[1:]) <= 1], ["s_lemma"]) is None


@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize(("clearance", "holds"), [(1e-5, True), (0.0, False), (-1e-9, False), (-1.0, False)])
def test_a_sparse_matrix_lies_above_a_floor_only_if_it_does(spread, clearance, holds):
    rng = np.random.default_rng(1)
    half = sp.random_array((200, 200), density=0.02, rng=rng, data_sampler=rng.standard_normal)
    matrix = (half + half.T).toarray()
    matrix += (1e-7 + clearance - sla.eigvalsh(matrix)[0]) * np.eye(200)
    unit = 10 ** rng.uniform(-spread, spread, 200)
    matrix = sp.csr_array(matrix * np.outer(unit, unit))
    assert lies_above(matrix, 0 * matrix, 1e-7 * unit**2) == holds
    assert not lies_above(matrix, 1e-3 * abs(matrix), 1e-7 * unit**2)
