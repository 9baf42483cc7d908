"""Quadratic and spectral problems where a small number stands beside a large one."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from problems.clusters import best_clustering

TIMESTAMP = 1.7e9
STEEP = np.diag([1e14, 1, 2, 3])


def solved(objective, constraints, transforms):
    """The result of these transforms alone, or None after a refusal."""
    try:
        with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
            return rf.reformulate(cp.Problem(objective, constraints), transforms=transforms).solve(time_limit=5)
    except rf.NoReformulation:
        return None


def assert_proved(cost, constraints, transform, least, within=2e-6):
    result = solved(cp.Minimize(cost), constraints, [transform])
    assert result.status == "optimal"
    assert result.value == pytest.approx(least, rel=within, abs=0 if least else 1e-12)
    assert result.bound <= least + within * abs(least)
    assert result.certificate.verify()


def assert_not_cut_off(cost, constraints, transform, reached):
    """Some feasible point costs `reached`, so no bound may be higher."""
    result = solved(cp.Minimize(cost), constraints, [transform])
    assert result is None or result.bound <= reached + 1e-6 * abs(reached)


def orthonormal_columns(rows, columns):
    V = cp.Variable((rows, columns))
    return V, [np.eye(columns) == V.T @ V]


def projection(order, rank):
    Z = cp.Variable((order, order), symmetric=True)
    return Z, [Z @ Z == Z, cp.trace(Z) == rank]


def readings():
    """Columns in very different units, and the three least eigenvalues of X'X, which are the inverse's largest."""
    plain = np.random.default_rng(3).normal(size=(30, 4))
    units = np.array([0.01, 1e9, 1, 0.1])
    inverse = np.linalg.inv(plain.T @ plain) / np.outer(units, units)
    return plain * units, 1 / np.linalg.eigvalsh(inverse)[:0:-1]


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


@pytest.mark.parametrize("spelling", ["gram", "factored", "projection"])
def test_minor_components_in_mixed_units(spelling):
    X, least = readings()
    if spelling == "projection":
        Z, limits = projection(4, 2)
        assert_proved(cp.trace(X.T @ X @ Z), limits, "fantope", least[:2].sum())
    else:
        V, limits = orthonormal_columns(4, 2)
        cost = cp.trace(V.T @ (X.T @ X) @ V) if spelling == "gram" else cp.sum_squares(X @ V)
        assert_proved(cost, limits, "orthonormal", least[:2].sum())


@pytest.mark.parametrize("is_wide", [False, True])
def test_the_nearest_low_rank_matrix_in_mixed_units(is_wide):
    X, least = readings()
    X = X.T if is_wide else X
    G = cp.Variable((len(X), 2)) @ cp.Variable((2, X.shape[1]))
    assert_proved(cp.sum_squares(X - G), [], "low_rank", least[:2].sum())


@pytest.mark.parametrize("hidden", [lambda v: v, lambda v: v**2, lambda v: v**4], ids=["linear", "square", "quartic"])
def test_a_small_term_beside_a_steep_trace(hidden):
    V, limits = orthonormal_columns(4, 2)
    assert_not_cut_off(cp.trace(V.T @ STEEP @ V) - 10 * hidden(V[3, 0]), limits, "orthonormal", -6)


def test_a_small_term_beside_a_steep_trace_of_a_projection():
    Z, limits = projection(4, 2)
    assert_not_cut_off(cp.trace(STEEP @ Z) - 40 * Z[2, 3] ** 2, limits, "fantope", -6.5)


def test_a_high_power_that_is_small_at_most_points():
    V, limits = orthonormal_columns(40, 2)
    cost = cp.trace(V.T @ np.diag(np.arange(40.0)) @ V) - 100 * V[3, 0] ** 64
    assert_not_cut_off(cost, limits, "orthonormal", -97)


def test_unequal_lengths_beside_a_steep_metric():
    V = cp.Variable((4, 2))
    limits = [V.T @ np.diag([1e18, 1, 1, 1]) @ V == np.diag([1, 0.5])]
    assert_not_cut_off(cp.trace(V.T @ np.diag([1e18, 1, 1, 1]) @ V), limits, "orthonormal", 1.5)


def test_a_regressor_in_a_small_unit_stays_in_the_span():
    rng = np.random.default_rng(0)
    plain, Y = rng.normal(size=(12, 3)), rng.normal(size=(12, 4))
    least = np.sum(Y**2) - sla.svdvals(sla.orth(plain).T @ Y)[0] ** 2
    fitted = (plain * [1e9, 1, 1e-3]) @ cp.Variable((3, 1)) @ cp.Variable((1, 4))
    assert_proved(cp.sum_squares(Y - fitted), [], "low_rank", least)


def test_a_small_weight_beside_a_huge_entry():
    G = cp.Variable((2, 2))
    misses = G - np.diag([1e9, 1])
    cost = cp.sum_squares(misses) - 0.5 * misses[1, 1] ** 2
    assert_not_cut_off(cost, [rf.rank(G) <= 1], "low_rank", 0.5)


def test_a_rank_limit_that_limits_nothing():
    G = cp.Variable((2, 2))
    assert_proved(cp.norm1(G - np.eye(2)) + 1, [rf.rank(G) <= 2], "low_rank", 1)


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_a_rotation_that_fits_all_but_exactly(noise):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20, 3))
    B = A @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + noise * rng.normal(size=A.shape)
    least = np.sum((A @ sla.orthogonal_procrustes(A, B)[0] - B) ** 2) if noise else 0
    Q, limits = orthonormal_columns(3, 3)
    assert_proved(cp.sum_squares(A @ Q - B), limits, "orthonormal", least)


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_a_subspace_that_fits_all_but_exactly(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 5)) + noise * rng.normal(size=(20, 5))
    Z, limits = projection(5, 2)
    assert_proved(cp.sum_squares(X - X @ Z), limits, "fantope", np.sum(sla.svdvals(X)[2:] ** 2) if noise else 0)


def test_a_graph_in_two_pieces_has_two_flat_directions():
    weights = np.triu(np.random.default_rng(0).random((4, 4)), 1)
    weights = sla.block_diag(*[weights + weights.T] * 2)
    V, limits = orthonormal_columns(8, 2)
    assert_proved(cp.trace(V.T @ (np.diag(weights.sum(axis=0)) - weights) @ V), limits, "orthonormal", 0)


def test_clusters_beside_a_missing_value_code():
    points = np.random.default_rng(1).normal(size=(8, 2)) + 9 * np.eye(2)[np.arange(8) % 2]
    cost = cp.sum(rf.nearest_sq_dist(np.vstack([points, [[-999999999, 0]]]), cp.Variable((3, 2))))
    assert_proved(cost, [], "k_means", best_clustering(points, np.ones(8), 2))


def test_a_tiny_offset_fixes_the_phase():
    w = cp.Variable(complex=True)
    with pytest.raises(rf.NoReformulation, match="changes the problem"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.abs(w + 3e-13)), [cp.abs(w) >= 1e-13]), transforms=["fix_phase"])


def test_two_complex_balls_far_from_the_origin():
    z = cp.Variable(2, complex=True) - 1e8
    limits = [cp.sum_squares(z) <= 1, cp.abs(z[0]) ** 2 >= 0.5]
    assert_proved(-cp.real(z[0]) - cp.abs(z[1]) ** 2, limits, "complex_s_lemma", -0.5 - np.sqrt(0.5))


def test_symmetry_that_a_tiny_coefficient_breaks():
    W, leak = cp.Variable((2, 2), nonneg=True), cp.Variable()
    limits = [W[0, 1] - W[1, 0] == 1e-14 * leak, cp.sum(W, axis=1) == 1]
    with pytest.raises(rf.NoReformulation, match="symmetric"):
        rf.reformulate(cp.Problem(cp.Minimize(rf.slem(W)), limits), transforms=["slem_to_norm"])


def test_risk_parity_between_assets_in_mixed_units():
    units = np.array([1e-6, 1, 1e5])
    S = (0.6 * np.eye(3) + 0.4) * np.outer(units, units)
    w = cp.Variable(3, nonneg=True)
    risks = cp.multiply(w, S @ w)
    # With equal correlations, the weights are in inverse proportion to the volatilities.
    assert_proved(w[2], [cp.sum(w) == 1, risks[1:] == risks[0]], "risk_parity", 1e-5 / np.sum(1 / units))
