"""Spectral problems where a small number stands beside a large one."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf

from ..support.data import readings
from ..support.solving import assert_not_cut_off, assert_proved, proved, solved, within_memory

STEEP = np.diag([1e14, 1, 2, 3])


def orthonormal_columns(rows, columns):
    V = cp.Variable((rows, columns))
    return V, [np.eye(columns) == V.T @ V]


def projection(order, rank):
    Z = cp.Variable((order, order), symmetric=True)
    return Z, [Z @ Z == Z, cp.trace(Z) == rank]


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


def _hankel(rows: int, columns: int) -> cp.Expression:
    return cp.Variable(rows + columns - 1)[np.add.outer(np.arange(rows), np.arange(columns))]


def _low_rank_spellings() -> dict[str, tuple[cp.Expression, list[cp.Constraint], str]]:
    U, V, hankel = cp.Variable((5, 2)), cp.Variable((5, 2)), _hankel(5, 5)
    centring = np.eye(5) - 1 / 5
    mixing = np.random.default_rng(0).normal(size=(5, 5))
    symmetric = cp.Variable((5, 5), symmetric=True)
    return {
        "free": (U @ V.T, [], "equivalence"),
        "gram": (U @ U.T, [], "equivalence"),
        "centred": ((centring @ U) @ V.T, [], "equivalence"),
        "mixed": ((mixing @ U) @ V.T, [], "equivalence"),
        "symmetric": (symmetric, [rf.rank(symmetric) <= 2], "equivalence"),
        "hankel factor": (_hankel(5, 2) @ V.T, [], "relaxation"),
        "hankel matrix": (hankel, [rf.rank(hankel) <= 2], "relaxation"),
        "shared variables": (U @ U[::-1].T, [], "relaxation"),
        "repeated column": (U[:, [0, 0]] @ V.T, [], "relaxation"),
        "masked factor": (cp.multiply(np.arange(10).reshape(5, 2) % 3, U) @ V.T, [], "relaxation"),
    }


@pytest.mark.parametrize("name", _low_rank_spellings())
def test_low_rank_is_an_equivalence_only_without_ties(name):
    G, limits, relation = _low_rank_spellings()[name]
    Y = np.random.default_rng(1).normal(size=(5, 5))
    (step,) = rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(Y - G)), limits), ["low_rank"]).steps
    assert step.relation == relation


def _fit(spelling: str, unit: float) -> tuple[cp.Expression, list[cp.Constraint], float]:
    """A least-squares objective over projections of rank 2, and its least value."""
    rng = np.random.default_rng(0)
    X, Y = unit * rng.normal(size=(2, 30, 6))
    P = cp.Variable((6, 6))
    limits = [P == P.T, P @ P == P, cp.trace(P) == 2]
    if spelling == "itself":
        return 3 * cp.sum_squares(P - X[:6]), limits, 3 * _least_misfit(np.eye(6), X[:6])
    if spelling == "rows":
        return cp.norm(X - X @ P, "fro") ** 2, limits, np.sum(sla.svdvals(X)[2:] ** 2)
    if spelling == "columns":
        return cp.norm(P.T @ X.T - Y.T, "fro"), [2 * (P - P.T @ P) == 0, limits[2]], _least_misfit(X, Y) ** 0.5
    return cp.sum_squares(Y - X @ P) + unit**2 * P[0, 0], limits, _least_misfit(X, Y, unit**2)


def _least_misfit(X: np.ndarray, Y: np.ndarray, corner: float = 0.0) -> float:
    C = X.T @ X - X.T @ Y - Y.T @ X
    C[0, 0] += corner
    return np.sum(Y**2) + np.linalg.eigvalsh(C)[:2].sum()


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("spelling", ["itself", "rows", "columns", "with another term"])
def test_least_squares_over_projections_is_read_without_sampling(spelling, unit, monkeypatch):
    monkeypatch.setattr("reformulate.reading.atom_rules.MOST_COEFFICIENTS", 10)
    monkeypatch.setattr("reformulate.transforms.spectral.projections._rows_by_probing", None)
    if spelling != "with another term":
        monkeypatch.setattr("reformulate.transforms.spectral.fantope._by_sampling", None)
    proved(*_fit(spelling, unit), ["fantope"])


@pytest.mark.parametrize("near_miss", ["oblique", "doubled", "inequality", "weighted"])
def test_near_misses_of_least_squares_over_projections(near_miss):
    rng = np.random.default_rng(0)
    P = cp.Variable((3, 3))
    limits = {
        "oblique": [P.T[::-1] == P @ P, P.T @ P.T == P.T],
        "doubled": [P == P.T, P @ P == 2 * P],
        "inequality": [P == P.T, P @ P <= P],
        "weighted": [P == P.T, P @ P == P],
    }[near_miss]
    weights = rng.uniform(1, 2, (3, 3)) if near_miss == "weighted" else 1
    problem = cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply(weights, P - rng.normal(size=(3, 3))))), limits)
    with pytest.raises(rf.NoReformulation):
        rf.reformulate(problem, ["fantope"]).solve()


def test_a_symmetric_matrix_of_low_rank_near_one_that_is_not_symmetric():
    Y = np.random.default_rng(0).normal(size=(5, 5))
    G = cp.Variable((5, 5), symmetric=True)
    kept = sla.svdvals((Y + Y.T) / 2)[:2]
    proved(cp.sum_squares(Y - G), [rf.rank(G) <= 2], np.sum(Y**2) - np.sum(kept**2), ["low_rank"])


def test_a_large_rotation_is_checked_without_its_jacobian():
    A, B = np.random.default_rng(0).normal(size=(2, 400, 200))
    Q = cp.Variable((200, 200))
    least = np.sum((A @ sla.orthogonal_procrustes(A, B)[0] - B) ** 2)
    with within_memory(200):
        proved(cp.sum_squares(A @ Q - B), [np.eye(200) == Q.T @ Q], least)


def test_a_large_rotation_that_misses_a_limit_still_gives_its_bound():
    A = np.random.default_rng(0).normal(size=(300, 300))
    Q = cp.Variable((300, 300))
    limits = [np.eye(300) == Q.T @ Q, Q[0, 0] >= 0.9]
    with within_memory(400):
        result = solved(cp.Maximize(cp.vdot(A, Q)), limits, ["orthonormal"])
    assert result.bound == pytest.approx(sla.svdvals(A).sum())
