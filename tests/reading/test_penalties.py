"""MCP and SCAD against their textbook formulas, and limits spelled with absolute values."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def textbook_mcp(x, lam, gamma=3):
    return np.where(abs(x) <= gamma * lam, lam * abs(x) - x**2 / (2 * gamma), gamma * lam**2 / 2)


def textbook_scad(x, lam, gamma=3.7):
    middle = (2 * gamma * lam * abs(x) - x**2 - lam**2) / (2 * (gamma - 1))
    return np.select([abs(x) <= lam, abs(x) <= gamma * lam], [lam * abs(x), middle], (gamma + 1) * lam**2 / 2)


both = pytest.mark.parametrize(
    ("atom", "textbook"), [(rf.mcp, textbook_mcp), (rf.scad, textbook_scad)], ids=["mcp", "scad"]
)
GRID = np.linspace(-8, 8, 160_001)[:, None]
Y = np.linspace(-5, 5.3, 23)


def solve(objective, *constraints, by):
    result = rf.reformulate(cp.Problem(cp.Minimize(objective), list(constraints))).solve(time_limit=20)
    assert result.status == "optimal"
    assert result.certificate.verify()
    assert by in [step.name for step in result.steps]
    return result.value


def by_coordinate_descent(X, y, penalty):
    beta, grid = np.zeros(X.shape[1]), GRID[:, 0]
    for _ in range(40):
        for j, column in enumerate(X.T):
            slope = column @ (y - X @ beta + column * beta[j])
            beta[j] = grid[np.argmin(column @ column * grid**2 / 2 - slope * grid + penalty)]
    return beta


@both
def test_values(atom, textbook):
    x = cp.Variable((3, 41))
    x.value = np.outer([1e-9, 1, 1e9], np.linspace(-5, 5, 41))
    assert atom(x, 0.7).value == pytest.approx(textbook(x.value, 0.7), rel=1e-13, abs=0)
    lam = np.linspace(0, 2, 41)
    assert atom(x, lam, gamma=2.5).value == pytest.approx(textbook(x.value, lam, 2.5), rel=1e-13, abs=0)
    assert not atom(x, 1).is_dcp()


@pytest.mark.parametrize("atom", [rf.mcp, rf.scad])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(((lam,), "lam") for lam in (-1, np.nan, np.inf, None, "1", 1j, np.ones(2), cp.Variable())),
        *(((1, gamma), "gamma") for gamma in (0, -2, np.nan, np.inf, None, np.ones(3))),
    ],
)
def test_bad_arguments(atom, arguments, message):
    with pytest.raises((ValueError, TypeError), match=f"The {message} of {atom.__name__}"):
        atom(cp.Variable(3), *arguments)


@both
@pytest.mark.parametrize("weight", [0.05, 0.5, 4])
@pytest.mark.parametrize("lam", [0.8, np.linspace(0, 2, len(Y))], ids=["number", "array"])
def test_thresholding(atom, textbook, weight, lam):
    x = cp.Variable(len(Y))
    value = solve(weight * cp.sum_squares(x - Y) + cp.sum(atom(x, lam)), by="separable")
    assert value == pytest.approx((weight * (GRID - Y) ** 2 + textbook(GRID, lam)).min(axis=0).sum(), abs=1e-6)


@both
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_do_not_matter(atom, textbook, scale):
    x = cp.Variable(len(Y))
    value = solve(cp.sum_squares(x - scale * Y) / 2 + cp.sum(atom(x, scale)), by="separable")
    assert value / scale**2 == pytest.approx(((GRID - Y) ** 2 / 2 + textbook(GRID, 1)).min(axis=0).sum(), abs=1e-6)


@both
def test_a_scalar_and_a_parameter(atom, textbook):
    x, lam = cp.Variable(), cp.Parameter()
    objective = (x - 2) ** 2 / 2 + atom(x, lam)
    for lam.value in (0.3, 0.9):
        least = np.min((GRID - 2) ** 2 / 2 + textbook(GRID, lam.value))
        assert solve(objective, by="separable") == pytest.approx(least, abs=1e-7)
    lam.value = -1
    with pytest.raises(ValueError, match="nonnegative"):
        solve(objective, by="separable")


@both
def test_a_regression_that_outweighs_the_concavity_is_convex(atom, textbook):
    rng = np.random.default_rng(0)
    X, beta = rng.normal(size=(60, 6)) / 7, cp.Variable(6)
    y = X @ [4, -1.6, 0.9, 0, 0, 0] + 0.05 * rng.normal(size=60)
    value = solve(cp.sum_squares(X @ beta - y) / 2 + cp.sum(atom(beta, 0.5)), by="respell")
    best = by_coordinate_descent(X, y, textbook(GRID[:, 0], 0.5))
    assert value == pytest.approx(np.sum((X @ best - y) ** 2) / 2 + textbook(best, 0.5).sum(), rel=1e-6)


@both
def test_a_flatter_regression_is_not_called_convex(atom, textbook):
    X, y, beta = np.array([[0.5, 0.3], [0.1, 0.4]]), np.array([1.5, -0.4]), cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ beta - y) / 2 + cp.sum(atom(beta, 0.5))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.GapWarning)
        try:
            result = rf.reformulate(problem).solve(time_limit=3)
        except rf.NoReformulation:
            return
    points = np.stack(np.meshgrid(GRID[::200], GRID[::200]), axis=-1)
    least = np.min(np.sum((points @ X.T - y) ** 2 / 2 + textbook(points, 0.5), axis=-1))
    assert "respell" not in [step.name for step in result.steps]
    assert result.status != "optimal" or result.value <= least + 1e-6


@pytest.mark.parametrize(
    ("limit", "low", "high"),
    [
        (lambda x: cp.abs(x) <= 1, -1, 1),
        (lambda x: cp.norm_inf(x) <= 1, -1, 1),
        (lambda x: 3 * cp.norm_inf(1 - 2 * x) + 1 <= 10, -1, 2),
        (lambda x: cp.min(x) >= 0.5, 0.5, np.inf),
    ],
)
def test_limits_spelled_with_kinks(limit, low, high):
    x, grid = cp.Variable(len(Y)), np.clip(GRID, low, high)
    value = solve(cp.sum_squares(x - Y) / 10 + cp.sum(rf.mcp(x, 0.4)), limit(x), by="separable")
    assert value == pytest.approx(((grid - Y) ** 2 / 10 + textbook_mcp(grid, 0.4)).min(axis=0).sum(), abs=1e-6)
