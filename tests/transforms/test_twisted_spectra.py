"""Shifts, scales, weights, ratios and nuclear norms around spectral problems: their units and their singular cases."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from problems.twisted_spectra import (
    Brockett,
    FactoredCompletion,
    FairComponents,
    LeastRank,
    ReducedRank,
    Similarity,
    TraceRatio,
    UnknownMean,
    orthonormal_columns,
)
from reformulate.transforms.spectral.proof import IndependentMinors

from ..support.solving import assert_not_cut_off, assert_proved, solved
from ..support.units import a_billion_away, quietly_solved

each_unit = pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])


def assert_solved_by(names, problem, optimum):
    result = solved(problem.objective, problem.constraints, names)
    assert result.status == "optimal"
    assert result.value == pytest.approx(optimum, rel=2e-6, abs=0)
    assert result.certificate.verify()


REGISTRATION = ["best_shift", "best_scale", "orthonormal"]


@each_unit
@pytest.mark.parametrize("offset", [0, 1e6])
def test_registration_in_any_units_and_far_away(unit, offset):
    data = Similarity(np.random.default_rng(0))
    optimum = data.optimum()
    data.X, data.Y = (data.X + offset) / unit, (data.Y - offset) * unit
    assert_solved_by(REGISTRATION, data.problem(), optimum * unit**2)


def test_registration_of_points_that_match_closely():
    rng = np.random.default_rng(0)
    data = Similarity(rng, count=30)
    data.Y = 2 * data.X[:, ::-1] + 1 + 3e-4 * rng.normal(size=data.X.shape)
    assert_solved_by(REGISTRATION, data.problem(), data.optimum())


def test_a_shift_inside_the_rotation():
    data = Similarity(np.random.default_rng(0))
    R, limits = orthonormal_columns(3, 3)
    cost = cp.sum_squares(cp.Variable() * ((data.X + cp.Variable((1, 3))) @ R) - data.Y)
    assert_solved_by(REGISTRATION, cp.Problem(cp.Minimize(cost), limits), data.optimum())


@pytest.mark.parametrize("unit", [1e-13, 1e-18])
def test_a_scale_on_data_that_are_tiny_beside_the_target(unit):
    R, limits = orthonormal_columns(2, 2)
    s = cp.Variable(nonneg=True)
    cost = cp.sum_squares(s * (unit * R[0]) - np.array([1, 0])) + (s * unit - 5) ** 2
    assert_solved_by(REGISTRATION, cp.Problem(cp.Minimize(cost), limits), 8)


def test_registration_by_the_root_of_a_weighted_trace():
    data = Similarity(np.random.default_rng(0))
    R, limits = orthonormal_columns(3, 3)
    misses = cp.Variable(nonneg=True) * (data.X @ R) + cp.Variable((1, 3)) - data.Y
    for square in (cp.trace(misses.T @ (4 * np.eye(8)) @ misses), 4 * cp.sum(misses**2)):
        assert_solved_by(REGISTRATION, cp.Problem(cp.Minimize(cp.sqrt(square)), limits), 2 * data.optimum() ** 0.5)


def test_a_scale_on_a_length_that_varies_is_refused():
    R, limits = orthonormal_columns(3, 2)
    cost = cp.sum_squares(cp.Variable(nonneg=True) * (np.diag([1.0, 2, 3]) @ R) - np.eye(3, 2))
    assert solved(cp.Minimize(cost), limits, REGISTRATION) is None


def test_an_unknown_mean_beside_a_basis_that_is_far_from_the_origin():
    rng = np.random.default_rng(0)
    data = UnknownMean(rng)
    result = quietly_solved(a_billion_away(data.typed_with_a_basis(), rng).problem, time_limit=1.5)
    assert result.status != "optimal" or result.value == pytest.approx(data.optimum(), rel=1e-4)


def regression(X, Y):
    B = cp.Variable((X.shape[1], Y.shape[1]))
    return cp.sum_squares(Y - X @ B - cp.Variable((1, Y.shape[1]))), [rf.rank(B) <= 1]


@pytest.mark.parametrize("design", ["mixed units", "far away", "one-hot", "baseline", "constant", "wide"])
def test_regressors_of_every_kind(design):
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(12, 4))
    plain = rng.normal(size=(12, 15 if design == "wide" else 3))
    if design in ("one-hot", "baseline"):
        plain = np.eye(3)[np.arange(12) % 3]
    X = {
        "mixed units": lambda: plain * [1e9, 1, 1e-9],
        "far away": lambda: plain + 1e6,
        "baseline": lambda: plain[:, 1:],
        "constant": lambda: np.c_[plain, np.full(12, 0.1)],
    }.get(design, lambda: plain)()
    centred = Y - Y.mean(axis=0)
    least = np.sum(centred**2) - sla.svdvals(sla.orth(plain - plain.mean(axis=0), 1e-9).T @ centred)[0] ** 2
    assert_proved(*regression(X, Y), "whiten", least)


def test_a_regressor_that_is_nearly_a_copy_still_counts():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 12))
    Y = np.outer(y, [1, 2])
    assert_not_cut_off(*regression(np.c_[x, x + 1e-10 * y], Y), "whiten", reached=1e-6)


def test_one_factor_typed_as_an_outer_product():
    data = ReducedRank(np.random.default_rng(0), k=1)
    B = cp.outer(cp.Variable(data.p), cp.Variable(data.q))
    cost = cp.sum_squares(data.Y - data.X @ B - cp.Variable((1, data.q))) + cp.sum_squares(B) / 2
    assert_proved(cost, [], "whiten", data.optimum())


def test_correlated_responses():
    rng = np.random.default_rng(0)
    X, Y, root = rng.normal(size=(12, 3)), rng.normal(size=(12, 4)), rng.normal(size=(4, 4))
    B = cp.Variable((3, 4))
    least = np.sum((Y @ root) ** 2) - sla.svdvals(sla.orth(X).T @ Y @ root)[0] ** 2
    assert_proved(cp.sum_squares((Y - X @ B) @ root), [rf.rank(B) <= 1], "whiten", least)
    assert_proved(cp.trace((Y - X @ B) @ (root @ root.T) @ (Y - X @ B).T), [rf.rank(B) <= 1], "whiten", least)


def test_an_indefinite_metric_is_no_sum_of_squares():
    B = cp.Variable((2, 2))
    cost = cp.trace((B - 1) @ np.array([[1, 2], [2, 1]]) @ (B - 1).T)
    assert solved(cp.Minimize(cost), [rf.rank(B) <= 1], "whiten") is None


def test_one_weight_that_is_off_by_a_thousandth_is_seen():
    B = cp.Variable((2, 2))
    weights = np.array([[1, 2], [3, 5.994]])
    assert solved(cp.Minimize(cp.sum(cp.multiply(weights, (B - np.eye(2)) ** 2))), [rf.rank(B) <= 1], "whiten") is None


@pytest.mark.parametrize(("family", "name"), [(ReducedRank, "whiten"), (FactoredCompletion, "factored_ridge")])
def test_products_that_are_too_large_to_spell_out(family, name, monkeypatch):
    monkeypatch.setattr("reformulate.reading.atom_rules.MOST_COEFFICIENTS", 10)
    monkeypatch.setattr("reformulate.reading.atom_rules.MOST_PRODUCTS", 10)
    data = family(np.random.default_rng(0))
    assert_solved_by([name], data.problem(), data.optimum())


@each_unit
def test_traces_in_any_units(unit):
    rng = np.random.default_rng(0)
    ratio, fair, ordered = TraceRatio(rng), FairComponents(rng), Brockett(rng)
    optima = [each.optimum() * unit**2 for each in (ratio, fair, ordered)]
    ratio.B, ratio.W = ratio.B * unit, ratio.W / unit
    fair.groups = [X * unit for X in fair.groups]
    ordered.A, ordered.weights = ordered.A * unit, ordered.weights * unit
    for data, optimum in zip((ratio, fair, ordered), optima):
        assert_solved_by([data.transform], data.problem(), optimum)


@pytest.mark.parametrize("bottom", [[0, 0, 1], [-2, 1, 3]], ids=["singular", "indefinite"])
def test_a_denominator_that_can_vanish_is_refused(bottom):
    V, limits = orthonormal_columns(3, 2)
    ratio = cp.trace(V.T @ np.diag([1, 2, 3]) @ V) / cp.trace(V.T @ np.diag(bottom) @ V)
    assert solved(cp.Maximize(ratio), limits, ["trace_ratio"]) is None


def test_a_negative_denominator():
    V, limits = orthonormal_columns(3, 2)
    ratio = cp.trace(V.T @ np.diag([1, 2, 6]) @ V) / cp.trace(V.T @ np.diag([0, -1, -1]) @ V)
    assert_proved(ratio, limits, "trace_ratio", -7)


def test_a_denominator_that_vanishes_where_the_ratio_is_worst():
    V, limits = orthonormal_columns(3, 2)
    ratio = cp.trace(V.T @ np.diag([1, 2, 3]) @ V) / cp.sum_squares(V[2])
    assert_proved(ratio, limits, "trace_ratio", 4)


def test_the_worst_distance_from_one_direction():
    v, limits = orthonormal_columns(2, 1)
    distances = [cp.norm(X - X @ v @ v.T, "fro") for X in (np.diag([3.0, 0]), np.diag([0, 4.0]))]
    assert_proved(cp.maximum(*distances), limits, "worst_trace", 12 / 5)


def test_two_groups_whose_mixture_has_tied_eigenvalues():
    V, limits = orthonormal_columns(3, 2)
    shares = [cp.trace(V.T @ np.diag(each) @ V) for each in ([3, 1, 0], [0, 1, 2])]
    assert_proved(-cp.minimum(*shares), limits, "worst_trace", -7 / 3)


def test_columns_with_equal_weights_or_none():
    V, limits = orthonormal_columns(5, 4)
    cost = cp.trace(V.T @ np.diag([1.0, 2, 4, 8, 16]) @ V @ np.diag([2, 0, 2, -1]))
    assert_proved(cost, limits, "ordered_traces", 2 + 4 - 16)


@each_unit
def test_a_full_matrix_of_weights(unit):
    V, limits = orthonormal_columns(4, 2)
    cost = cp.trace(V.T @ np.diag([1.0, 2, 4, 8]) @ V @ (unit * np.array([[1, 2], [2, 1]])))
    assert_proved(cost, limits, "ordered_traces", unit * (3 * 1 - 8))


def test_the_nearest_matrix_with_given_eigenvalues():
    V, limits = orthonormal_columns(2, 2)
    cost = cp.sum_squares(np.diag([1.0, 5]) @ V - V @ np.array([[1, 2], [2, 1]]))
    assert_proved(cost, limits, "ordered_traces", (1 + 1) ** 2 + (5 - 3) ** 2)


def test_columns_with_forms_of_their_own_are_refused():
    V, limits = orthonormal_columns(3, 2)
    cost = cp.quad_form(V[:, 0], np.diag([1.0, 2, 4])) + cp.quad_form(V[:, 1], np.diag([1.0, 2, 4.001]))
    assert solved(cp.Minimize(cost), limits, ["ordered_traces"]) is None


@each_unit
def test_a_factored_ridge_in_any_units(unit):
    data = FactoredCompletion(np.random.default_rng(0))
    U, V = data.factors()
    loss = cp.sum_squares((U @ V.T - unit * data.M)[data.seen])
    cost = loss + unit**2 * cp.sum_squares(U) + cp.sum_squares(V)
    assert_proved(cost, [], "factored_ridge", data.optimum() * unit**2)


def test_a_ridge_weight_for_each_row_behind_features():
    rng = np.random.default_rng(0)
    A, Y, weights = rng.normal(size=(8, 3)), rng.normal(size=(8, 4)), np.array([1.0, 2, 5])
    X = cp.Variable((3, 4))
    least = cp.Problem(cp.Minimize(cp.sum_squares(A @ X - Y) + 2 * cp.normNuc(np.diag(weights**0.5) @ X)))
    U, V = cp.Variable((3, 3)), cp.Variable((4, 3))
    cost = cp.sum_squares(A @ U @ V.T - Y) + weights @ cp.sum(U**2, axis=1) + cp.sum_squares(V)
    assert_proved(cost, [], "factored_ridge", least.solve(solver=cp.CLARABEL))


def test_factors_that_are_too_thin_leave_a_gap():
    U, V = cp.Variable((2, 1)), cp.Variable((2, 1))
    cost = cp.sum_squares(U @ V.T - np.diag([3, 2])) + cp.sum_squares(U) + cp.sum_squares(V)
    result = solved(cp.Minimize(cost), [], ["factored_ridge"])
    assert (result.status, result.bound, result.value) == ("feasible", pytest.approx(8), pytest.approx(9))


@pytest.mark.parametrize("weights", [[1, 2], [1, 0], [1, -1]])
def test_columns_that_are_not_added_up_alike_are_no_product(weights):
    U, V = cp.Variable((2, 2)), cp.Variable((2, 2))
    cost = cp.sum_squares(cp.multiply(U, V) @ np.array(weights) - 4) + cp.sum_squares(U) + cp.sum_squares(V)
    assert solved(cp.Minimize(cost), [], ["factored_ridge"]) is None


@each_unit
def test_the_least_rank_in_any_units(unit):
    data = LeastRank(np.random.default_rng(0), n=12, share=0.6)
    data.M *= unit
    assert_solved_by(["least_rank"], data.problem(), 2)


def test_a_semidefinite_completion_with_no_interior():
    rng = np.random.default_rng(0)
    F = rng.normal(size=(10, 2))
    seen = rng.random((10, 10)) < 0.5
    X = cp.Variable((10, 10), PSD=True)
    assert_proved(rf.rank(X), [X[seen] == (F @ F.T)[seen]], "least_rank", 2)


def measured(X, planted, count):
    A = np.random.default_rng(1).normal(size=(count, planted.size))
    return [A @ cp.vec(X, order="C") == A @ planted.ravel()]


@each_unit
def test_dense_measurements_rule_out_a_rank_of_one(unit):
    rng = np.random.default_rng(0)
    X = cp.Variable((6, 6))
    planted = unit * rng.normal(size=(6, 2)) @ rng.normal(size=(2, 6))
    assert_proved(rf.rank(X), measured(X, planted, 30), "least_rank", 2)


@pytest.mark.parametrize(("second", "least"), [(0, 0), (1e-13, 0), (1e-2, 2)])
def test_minors_that_can_all_vanish_prove_nothing(second, least):
    A = np.random.default_rng(0).normal(size=(12, 4, 4))
    assert IndependentMinors(A, -np.tensordot(A, np.diag([1, second, 0, 0]))).bound().value == least


def test_dense_measurements_pin_a_semidefinite_matrix_down():
    F = np.random.default_rng(0).normal(size=(6, 3))
    X = cp.Variable((6, 6), PSD=True)
    assert_proved(rf.rank(X), measured(X, F @ F.T, 19), "least_rank", 3)


def test_a_hankel_matrix_gives_the_order_of_a_system():
    h = cp.Variable(15)
    times = np.arange(8)
    hankel = h[np.add.outer(times, times)]
    assert_proved(rf.rank(hankel), [h[:8] == 0.9**times * np.cos(times)], "least_rank", 2)


@pytest.mark.parametrize(("radius", "least"), [(0.5, 3), (1.5, 2), (2.5, 1), (4, 0)])
def test_the_least_rank_within_a_distance(radius, least):
    X = cp.Variable((3, 3))
    assert_proved(rf.rank(X), [cp.sum_squares(X - np.diag([3, 2, 1])) <= radius**2], "least_rank", least)


def test_limits_that_leave_room_for_a_lower_rank():
    X = cp.Variable((2, 2))
    assert_proved(rf.rank(X), [cp.abs(X - np.array([[1, 1], [1, 1.1]])) <= 0.05], "least_rank", 1)


def test_no_rank_at_all_under_constraints_that_conflict():
    X = cp.Variable((2, 2))
    assert solved(cp.Minimize(rf.rank(X)), [cp.sum(X) >= 1, X <= 0], ["least_rank"]).status == "infeasible"
