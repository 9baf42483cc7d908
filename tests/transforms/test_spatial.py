"""SCIP's search of nonconvex terms: what it proves, and where its word is not taken."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import entr

import reformulate as rf
from problems.family import on_grid
from reformulate.graph.narrowing import narrow_ranges

from ..support.units import RESTATEMENTS, quietly_solved

CURVES = {
    "bump": (lambda x: x * cp.exp(-(x**2)), lambda x: x * np.exp(-(x**2))),
    "wave": (lambda x: cp.nlp.sin(3 * x) + 0.1 * x, lambda x: np.sin(3 * x) + 0.1 * x),
    "tanh": (lambda x: 0.3 * x - cp.nlp.tanh(x), lambda x: 0.3 * x - np.tanh(x)),
    "tan": (lambda x: cp.nlp.tan(x / 2) * (x - 1), lambda x: np.tan(x / 2) * (x - 1)),
    "sinh": (lambda x: x * cp.nlp.sinh(x - 1), lambda x: x * np.sinh(x - 1)),
    "entropy from zero": (lambda x: cp.entr(x + 2) + x**2, lambda x: entr(x + 2) + x**2),
    "a hinge in a product": (lambda x: cp.pos(x) * (x - 1) + x / 9, lambda x: np.maximum(x, 0) * (x - 1) + x / 9),
    "a table in a product": (
        lambda x: x * rf.interp(x, [-1, 0, 2], [-2, -3, 1]),
        lambda x: x * np.interp(x, [-1, 0, 2], [-2, -3, 1]),
    ),
    "a threshold": (
        lambda x: cp.exp(-(x**2)) - x + 3 * rf.nonzero(cp.pos(x - 0.7)),
        lambda x: np.exp(-(x**2)) - x + 3 * (x > 0.7),
    ),
}


def searched(cost, constraints=(), time_limit=10):
    return rf.reformulate(cp.Problem(cp.Minimize(cost), list(constraints)), ["spatial"]).solve(time_limit=time_limit)


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_is_proved(name):
    typed, twin = CURVES[name]
    x = cp.Variable(bounds=[-2, 2])
    result = searched(typed(x))
    assert (result.status, result.checked) == ("optimal", False)
    assert result.value == pytest.approx(on_grid(twin, -2, 2), rel=2e-6)


@pytest.mark.parametrize("restate", RESTATEMENTS[:2])
def test_pooling_is_proved_in_other_numbers(restate):
    """Haverly's first problem, whose optimum is 400."""
    a, b, quality = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Variable()
    pool, direct = cp.Variable(2, nonneg=True), cp.Variable(2, nonneg=True)
    made = pool + direct
    rules = [a + b == cp.sum(pool), quality * cp.sum(pool) == 3 * a + b, quality >= 1, quality <= 3]
    rules += [made <= [100, 200], quality * pool + 2 * direct <= cp.multiply([2.5, 1.5], made)]
    problem = cp.Problem(cp.Maximize(np.array([9, 15]) @ made - 6 * a - 16 * b - 10 * cp.sum(direct)), rules)
    restated = restate(problem, np.random.default_rng(0))
    result = rf.reformulate(restated.problem, ["spatial"]).solve(time_limit=10)
    assert (result.status, result.value / restated.factor) == ("optimal", pytest.approx(400, rel=2e-6))


def test_integers_under_nonlinear_equalities():
    """Kocis and Grossmann's choice of processes, with its published optimum."""
    on, x = cp.Variable(3, boolean=True), cp.Variable(6, nonneg=True)
    a2, a3, b1, b2, b3, c = x
    rules = [b2 == cp.log(1 + a2), b3 == 1.2 * cp.log(1 + a3), c == 0.9 * (b1 + b2 + b3)]
    rules += [c <= on[0], b2 <= on[1] / 0.9, b3 <= on[2] / 0.9]
    result = searched(np.array([3.5, 1, 1.5]) @ on + 1.8 * (a2 + a3) + 7 * b1 + b2 + 1.2 * b3 - 11 * c, rules)
    assert (result.status, result.value) == ("optimal", pytest.approx(-1.923099, rel=1e-6))


def test_a_finite_set_under_a_concave_term():
    x = cp.Variable()
    assert searched(-x * x, [cp.FiniteSet(x, [-5, 0, 1])]).value == -25


def test_variables_that_an_equality_pins_are_not_called_infeasible():
    x, y, z = cp.Variable(), cp.Variable(), cp.Variable(bounds=[-1, 2])
    rules = [x == 3, y >= 0.95, 0.759835685651593 * x**0.25 == y + 0.05]
    result = quietly_solved(cp.Problem(cp.Minimize(y * z * cp.exp(z)), rules), time_limit=2)
    assert result.bound <= -0.95 / np.e * (1 - 1e-12)


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda x: (x - 1) ** 2 + 1e-3 * cp.log(x), "stay away from zero"),
        (lambda x: 1 / (1 + x**2) * -1 - 1e-3 * cp.log(1 + x**2), "no finite range"),
    ],
)
def test_the_warning_says_why_scip_is_not_believed(cost, words):
    with pytest.warns(rf.GapWarning, match=words):
        assert searched(cost(cp.Variable()), time_limit=3).bound == -np.inf


def test_a_ray_in_the_linear_variables():
    x, over, under = cp.Variable(bounds=[1, 2]), cp.Variable(), cp.Variable()
    assert searched(over + under, [x * cp.exp(-(x**2)) + over - under == 1]).status == "unbounded"


def test_a_small_polynomial_keeps_its_witness():
    x = cp.Variable(2, bounds=[-1, 2])
    result = rf.reformulate(cp.Problem(cp.Minimize(x[0] * x[1] - x[0] ** 2))).solve()
    assert (result.status, result.value, result.checked) == ("optimal", pytest.approx(-6), True)


def test_options_reach_scip():
    x = cp.Variable(bounds=[-2, 2])
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(x * cp.exp(-(x**2)))))
    with pytest.raises(TypeError, match="no option 'nonsense'"):
        reformulation.solve(solver=cp.SCIP, nonsense=1)
    assert reformulation.solve(solver=cp.CLARABEL, max_iter=50).status == "optimal"


def test_narrow_ranges_pass_down_through_products_and_exponentials():
    x, y, z = cp.Variable(), cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.exp(z) + x), [x * y <= 6, y >= 2, x >= 1, cp.log(z) >= -1])
    model = rf.reformulate(problem)._planned[0].source.model
    low, high = narrow_ranges(model, 9.0).of(model.variables)
    assert low == pytest.approx([1 / np.e, 1, 2])
    assert high == pytest.approx([np.log(8), 3, 6])
