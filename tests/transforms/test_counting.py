"""What the dynamic programs, trees and splines promise beyond their value."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.interpolate import make_smoothing_spline

import reformulate as rf
from problems.counting import Counterfactual
from problems.splines import curve


def solve(objective, *constraints):
    result = rf.reformulate(cp.Problem(cp.Minimize(objective), list(constraints))).solve()
    assert result.status == "optimal"
    assert result.certificate.verify()
    return result


def least_by_quadratic_recursion(y, price, layers):
    sums, squares = np.append(0, np.cumsum(y)), np.append(0, np.cumsum(y**2))
    table = np.full((layers + 1, len(y) + 1), np.inf)
    table[:, 0] = -price
    for j in range(1, len(y) + 1):
        error = squares[j] - squares[:j] - (sums[j] - sums[:j]) ** 2 / np.arange(j, 0, -1)
        table[bool(layers) :, j] = np.min(table[: layers or 1, :j] + error, axis=1) + price
    return table[-1, -1]


@pytest.mark.parametrize("seed", range(6))
def test_pruning_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=20).repeat(50) * rng.choice([0.2, 3]) + np.round(rng.normal(size=1000), seed % 3)
    x, centres, price = cp.Variable(1000), cp.Variable(7), rng.choice([0.1, 5, 50])
    loss, jumps = cp.sum_squares(x - y), rf.card(cp.diff(x))
    assert solve(loss + price * jumps).value == pytest.approx(least_by_quadratic_recursion(y, price, 0), rel=1e-10)
    assert solve(loss, jumps <= 6).value == pytest.approx(least_by_quadratic_recursion(y, 0, 7), rel=1e-10)
    clustered = solve(cp.sum(rf.nearest_sq_dist(y, centres))).value
    assert clustered == pytest.approx(least_by_quadratic_recursion(np.sort(y), 0, 7), rel=1e-9, abs=1e-12)


def test_a_long_table_says_what_rests_on_the_algorithm():
    x = cp.Variable(3000)
    result = solve(cp.sum_squares(x - np.random.default_rng(0).normal(size=3000)) + 9 * rf.card(cp.diff(x)))
    assert "pruning" in str(result.certificate.verify())


def test_a_tiny_entry_is_kept_where_that_is_cheaper():
    x = cp.Variable(2)
    assert solve(cp.sum_squares(x - [1e-7, 1e-9]) + 1e-16 * rf.card(x))[x].tolist() == [pytest.approx(1e-7, abs=0), 0]


@pytest.mark.parametrize("seed", range(8))
def test_the_tree_itself_gives_the_label(seed):
    instance, z = Counterfactual(rng := np.random.default_rng(seed)), cp.Variable(2)
    for label in ("in", "out"):
        solve(cp.norm1(z - rng.uniform(-2, 2, 2)), rf.mismatch(instance.tree, z, label) <= 0)
        assert instance.tree.predict([z.value]) == [label]


def test_a_smoothing_spline_is_scipys_between_the_inputs_and_linear_beyond():
    (x, y), f = curve(np.random.default_rng(0), 30), rf.Function()
    assert f.value is None
    result = solve(cp.sum_squares(y - f(x)) + 3 * rf.roughness(f))
    grid, reference = np.linspace(x[0], x[-1], 500), make_smoothing_spline(x, y, lam=3)
    np.testing.assert_allclose(result[f](grid), reference(grid), atol=1e-9)
    assert f.value(x[-1] + 50) == pytest.approx(reference(x[-1]) + 50 * reference(x[-1], 1))
    assert rf.roughness(f).value == pytest.approx(quad(lambda t: reference(t, 2) ** 2, x[0], x[-1], points=x)[0])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_inputs_may_nearly_coincide(order):
    rng, f = np.random.default_rng(order), rf.Function()
    x = rng.random(3000)
    result = solve(
        cp.sum_squares(np.sin(6 * x) + rng.normal(size=3000) - f(x)) + 10.0 ** (2 - 2 * order) * rf.roughness(f, order)
    )
    assert np.abs(result[f](x) - np.sin(6 * x)).mean() < 0.1


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: rf.Function()([0, np.nan]), ValueError),
        (lambda: rf.Function()(cp.Variable()), TypeError),
        (lambda: rf.roughness(rf.Function(), 0), ValueError),
        (lambda: rf.variation(cp.Variable(3)), TypeError),
        (lambda: rf.mismatch("tree", cp.Variable(2), 0), TypeError),
        (lambda: rf.mismatch(Counterfactual(np.random.default_rng(0)).tree, cp.Variable(2), "near"), ValueError),
        (lambda: rf.nearest_sq_dist(np.zeros((4, 2)), cp.Variable((2, 3))), ValueError),
    ],
)
def test_bad_arguments_are_named(build, error):
    with pytest.raises(error):
        build()
