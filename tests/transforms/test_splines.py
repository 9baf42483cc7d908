"""What a spline promises beyond its value, and splines in a model that another step has rewritten."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.integrate import quad
from scipy.interpolate import BSpline, make_smoothing_spline

import reformulate as rf
from problems.splines import curve
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source
from reformulate.transforms.contract import Refusal
from reformulate.transforms.splines.program import Splines

from ..support.solving import proved, solve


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


def test_a_roughness_that_has_been_replaced_by_an_expression_is_refused():
    f = rf.Function()
    t = cp.Variable()
    x = np.arange(6.0)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(f(x) - 2 * x) + t), [rf.roughness(f) == t - 3])
    model = Source(Statement.of(problem, [])).model
    roughness = model.memberships[0].arguments[-1:]
    rewritten, _ = model.substituted(roughness, model.variables[:1] - 3.0, added=model.variables[:0])
    assert isinstance(rf.registry["spline"](rewritten), Refusal)
    # A straight line fits exactly, and has no roughness.
    assert rf.reformulate(problem).solve().value == pytest.approx(3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("price", [1e-3, 2, 1e5])
@pytest.mark.parametrize("limited", ["roughness", "squares", "norm"])
def test_a_limit_gives_the_spline_of_some_price(limited, price, unit, monkeypatch):
    monkeypatch.setattr(Splines, "direct", lambda *_: pytest.fail("It took the conic route."))
    x, y = curve(np.random.default_rng(0), 300)
    spline = make_smoothing_spline(x, y, lam=price)
    loss = np.sum((y - spline(x)) ** 2)
    roughness = (y - spline(x)) @ spline(x) / price / unit**3
    f = rf.Function()
    misses = y - f(unit * x)
    if limited == "roughness":
        proved(cp.sum_squares(misses), [2 * rf.roughness(f) <= 2 * roughness], loss)
    else:
        limit = cp.sum_squares(misses) <= loss if limited == "squares" else cp.norm(misses) <= loss**0.5
        proved(3 * rf.roughness(f), [limit], 3 * roughness)


@pytest.mark.parametrize("price", [0, 2])
def test_a_limit_on_roughness_that_does_not_bind(price):
    x, y = curve(np.random.default_rng(0), 30)
    f = rf.Function()
    least = 1 + y @ (y - make_smoothing_spline(x, y, lam=price)(x))
    proved(1 + cp.sum_squares(y - f(x)) + price * rf.roughness(f), [rf.roughness(f) <= 1e6], least)


def test_a_limit_on_the_loss_that_a_line_meets():
    x, y = curve(np.random.default_rng(0), 30)
    f = rf.Function()
    proved(1 + rf.roughness(f), [cp.sum_squares(y - f(x)) <= y @ y], 1)


def test_knots_that_crowd_together_still_give_a_bound():
    x, y = curve(np.random.default_rng(0), 300)
    f = rf.Function()
    result = solve(cp.sum_squares(y - f(x)) + 0.3 * rf.variation(f, 2))

    # Quadratic splines on a grid of knots cost a little more.
    knots = np.linspace(x[0] - 1, x[-1] + 1, 6000)
    basis = BSpline.design_matrix(x, knots, 2)
    steps = sp.eye_array(basis.shape[1], format="csr")
    for _ in range(3):
        steps = steps[1:] - steps[:-1]
    c = cp.Variable(basis.shape[1])
    jumps = steps @ c / (knots[1] - knots[0]) ** 2
    on_grid = cp.Problem(cp.Minimize(cp.sum_squares(y - basis @ c) + 0.3 * cp.norm1(jumps))).solve(cp.CLARABEL)
    assert result.bound <= on_grid <= 1.001 * result.value
