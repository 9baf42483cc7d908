"""Convex problems in awkward numbers: far from the origin, in odd units, nearly dependent, or at an optimum of zero."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import reformulate as rf
from problems.family import by_hand
from reformulate.certificates.point_check import PointCheck
from reformulate.certificates.proof import Bound
from reformulate.certificates.statement import Statement

from ..support.units import quietly_solved

EPOCH = 1.7e9
UTM = np.array([5e5, 5.4e6])
LOSSES = [cp.sum_squares, cp.norm1, cp.norm2, cp.norm_inf]


def assert_optimum(problem, optimum, rel=3e-6, zero=0.0):
    result = rf.reformulate(problem).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(optimum, rel=rel, abs=zero)
    assert result.bound == pytest.approx(optimum, rel=rel, abs=zero)
    assert result.checked and result.certificate.verify()


def assert_no_false_claim(problem, least, slack=0.0):
    if (result := quietly_solved(problem, time_limit=1)) is not None:
        assert result.bound <= least + slack
        assert result.value >= least - slack
        assert result.status in ("feasible", "bound_only") or result.value <= least + slack


def with_correlated_errors(residual):
    return cp.quad_form(residual, 0.5 ** np.abs(np.subtract.outer(*[np.arange(residual.size)] * 2)))


@pytest.mark.parametrize("loss", [*LOSSES, with_correlated_errors])
@pytest.mark.parametrize(
    ("start", "step", "degree", "rel"),
    [(2000, 1, 2, 3e-6), (2000, 1, 3, 3e-6), (2000, 1, 4, 1e-3), (EPOCH, 3600, 2, 1e-4), (1e3 * EPOCH, 1e3, 1, 3e-6)],
)
def test_a_trend_does_not_depend_on_when_time_began(start, step, degree, rel, loss):
    """The coefficients of a high power cancel, and the value is only known to the `rel` that leaves."""
    steps, b = np.arange(25.0), cp.Variable(degree + 1)
    y = np.sin(steps / 3) + steps / 10
    optimum = by_hand(cp.Minimize(loss(np.vander(steps / 12 - 1, degree + 1) @ b - y)))
    assert_optimum(cp.Problem(cp.Minimize(loss(np.vander(start + step * steps, degree + 1) @ b - y))), optimum, rel)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_parabola_over_minutes_is_not_taken_for_a_line(loss):
    steps, b = np.arange(-3.0, 4), cp.Variable(3)
    assert_no_false_claim(cp.Problem(cp.Minimize(loss(np.vander(EPOCH + 64 * steps, 3) @ b - steps**2))), 0, 1e-9)


def test_an_exact_parabola_in_timestamps_is_found():
    hours, b = np.arange(-12, 13.0), cp.Variable(3)
    assert_optimum(cp.Problem(cp.Minimize(cp.norm1(np.vander(EPOCH + 3600 * hours, 3) @ b - hours**2))), 0, zero=0.02)


def test_close_timestamps_can_be_separated():
    slope, shift, now = cp.Variable(), cp.Variable(), 1e3 * EPOCH
    assert_optimum(cp.Problem(cp.Minimize(0), [slope * now + shift <= -1, slope * (now + 8) + shift >= 1]), 0)


@pytest.mark.parametrize(
    "stated",
    [
        lambda x, r, sites: (cp.Minimize(sum(cp.norm(x - site) for site in sites)), []),
        lambda x, r, sites: (cp.Minimize(r), [cp.norm(x - site) <= r for site in sites]),
        lambda x, r, sites: (cp.Minimize(r), [cp.sum_squares(x - site) <= r for site in sites]),
        lambda x, r, sites: (cp.Minimize(sum(cp.quad_form(x - site, [[2, 1], [1, 3]]) for site in sites)), []),
        lambda x, r, sites: (cp.Maximize(x[0] - sites[1, 0]), [cp.quad_form(x - sites[0], [[2, 1], [1, 3]]) <= 9]),
        lambda x, r, sites: (cp.Minimize(cp.log_sum_exp(cp.norm(x[None] - sites, axis=1) / 10)), []),
    ],
)
def test_a_position_on_the_map_is_found_as_near_the_origin(stated):
    sites = np.random.default_rng(0).integers(-200, 200, (6, 2)) / 4
    x, r = cp.Variable(2), cp.Variable()
    assert_optimum(cp.Problem(*stated(x, r, sites + UTM)), by_hand(*stated(x, r, sites)))


def test_squares_that_cancel_keep_their_constants():
    t = cp.Variable()
    assert_optimum(cp.Problem(cp.Maximize(t - EPOCH), [(t - EPOCH - 0.3) ** 2 <= (t - EPOCH - 10.3) ** 2]), 5.3)
    assert_optimum(cp.Problem(cp.Minimize((t - EPOCH) * (t - EPOCH - 120))), -3600)


def test_products_that_cancel_keep_their_constants():
    t, y = cp.Variable(), cp.Variable(bounds=[1, 2])
    nearer = (t - EPOCH) ** 2 / y <= (t - EPOCH - 11) ** 2 / y
    assert_no_false_claim(cp.Problem(cp.Minimize(EPOCH - t), [nearer]), -5.5, 1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("loss", LOSSES)
def test_an_exact_fit_is_proved_in_any_units(loss, unit):
    A, x = np.random.default_rng(0).normal(size=(20, 3)), cp.Variable(3, nonneg=True)
    assert rf.reformulate(cp.Problem(cp.Minimize(loss(A @ x - unit * A @ [1, 0, 2.5])))).solve().status == "optimal"
    assert x.value / unit == pytest.approx([1, 0, 2.5], abs=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("copied", [lambda X: X[:, 1] + 273.15, lambda X: 0.3 * X[:, 1] + 1.7 * X[:, 2]])
def test_a_column_that_is_a_rounded_sum_of_others_adds_nothing(copied, loss):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.ones(40), rng.normal(10, 8, (40, 2))], rng.normal(size=40)
    optimum = by_hand(cp.Minimize(loss(X @ cp.Variable(3) - y)))
    assert_optimum(cp.Problem(cp.Minimize(loss(np.c_[X, copied(X)] @ cp.Variable(4) - y))), optimum)


def zero_optima():
    x, t, X = cp.Variable(2), cp.Variable(), cp.Variable((2, 2), PSD=True)
    yield cp.Minimize(x[0]), [3 * x[0] + 3 * x[1] >= 3, x[1] <= 1]
    yield cp.Minimize(3 * x[0] + 4 * x[1] + 5), [cp.norm(x) <= 1]
    yield cp.Minimize(x[1]), [cp.norm(x - [0.3, 0.7]) <= 0.7]
    yield cp.Minimize(cp.exp(t) - t - 1), []
    yield cp.Minimize(t**1.5 - 1.5 * t + 0.5), []
    yield cp.Minimize(cp.sum((x - 1) ** 4)), []
    yield cp.Minimize(cp.sum(cp.kl_div(x, np.array([0.3, 0.7])))), [cp.sum(x) == 1]
    yield cp.Minimize(cp.trace(np.array([[2, 1], [1, 2]]) @ X) - 1), [cp.trace(X) == 1]


@pytest.mark.parametrize(("objective", "constraints"), list(zero_optima()))
def test_an_optimum_of_zero_is_polished(objective, constraints):
    assert_optimum(cp.Problem(objective, constraints), 0, zero=1e-14)


@pytest.mark.parametrize("slope", [1e-9, 1e-11])
def test_a_slight_slope_is_still_a_slope(slope):
    x, y, w = cp.Variable(3)
    cost = cp.Minimize(x - (1 + slope) * y + 1)
    for constraints in ([x >= y + 1], [x >= w + 1, w >= y, y + 1 >= x], [x == y + 1, 2 * x == 2 * y + 2]):
        assert_no_false_claim(cp.Problem(cost, [*constraints, y >= 0]), -np.inf)
    assert_optimum(cp.Problem(cp.Minimize(cp.exp(-x) + slope * x)), slope * (1 - np.log(slope)))


def test_a_quartic_that_barely_falls_has_no_bound():
    x = cp.Variable(2)
    assert_no_false_claim(cp.Problem(cp.Minimize(cp.sum(x**4) - (2 + 1e-10) * x[0] ** 2 * x[1] ** 2 + 3)), -np.inf)


def test_multiplying_out_hides_no_direction_from_the_moments():
    x = cp.Variable(2)
    valley = (x[0] + x[1]) ** 2 + (x[0] + (1 + 2**-30) * x[1] - 1) ** 2  # zero at x[1] = 2**30
    cost = (x[0] + x[1]) * (x[0] + x[1]) + valley  # a product, so that it is not convex as typed
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):  # the point may or may not be found in time
        assert rf.reformulate(cp.Problem(cp.Minimize(cost)), ["moments"]).solve(time_limit=1).bound <= 0


def test_an_entry_is_not_excused_by_a_huge_neighbour():
    x = cp.Variable(2)  # a frequency and its period
    limits = [x[1] == cp.inv_pos(x[0]), x[0] >= 1e9, x[0] <= 2e9, x[1] <= 5e-8]
    assert_no_false_claim(cp.Problem(cp.Minimize(1e-10 * x[0] - 1e9 * x[1]), limits), -0.9, 1e-6)


def inspected(constraint, variable, value):
    problem = cp.Problem(cp.Minimize(0), [constraint])
    return PointCheck(Statement.of(problem, []), {variable.id: np.array(value, dtype=float)})


def test_the_checker_judges_each_entry_by_its_own_terms():
    x, X = cp.Variable(2), cp.Variable((2, 2), symmetric=True)
    assert inspected(x <= [1e12, 1], x, [1e12, 1 + 2e-16]).fault is None
    assert inspected(x <= [1e12, 1], x, [1e12, 1 + 1e-13]).fault
    assert inspected(X >> np.diag([1, 10]), X, np.diag([1e12, 10])).fault is None
    assert inspected(X >> np.diag([1, 10]), X, np.diag([1e12, 10 - 1e-9])).fault
    assert inspected(cp.ExpCone(x, np.ones(2), np.array([1e12, 1])), x, [0, 1e-13]).fault


def test_a_long_sum_is_met_although_it_is_added_one_by_one():
    x, ones = cp.Variable(20_000), sp.csr_array(np.ones((1, 20_000)))
    assert_optimum(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [ones @ x == 2000]), 20_000 * 0.81)


def test_a_point_that_beats_a_bound_refutes_it():
    x = cp.Variable()
    certificate = rf.reformulate(cp.Problem(cp.Minimize(x), [x >= 1])).solve().certificate
    point = PointCheck(certificate.statement, certificate.point)
    assert certificate.rule.judge(point, Bound(1 + 1e-7)).status == "optimal"
    for bound in (Bound(1.001), Bound(np.inf), Bound(2.0, unreached=True)):
        verdict = certificate.rule.judge(point, bound)
        assert (verdict.status, verdict.bound) == ("feasible", -np.inf)


def test_a_point_that_has_run_off_is_not_feasible():
    x, y = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(-cp.sqrt(x**2 + 1)), [x - y >= 1, (x - y) ** 3 <= 0])
    assert_no_false_claim(problem, np.inf)


def test_a_single_point_on_a_curve_is_not_widened():
    x = cp.Variable()
    assert_no_false_claim(cp.Problem(cp.Minimize(-x), [cp.exp(x - 1) <= x]), -1, 1e-6)


def test_whole_boxes_fit_a_budget_in_cents():
    x = cp.Variable()
    assert_optimum(cp.Problem(cp.Maximize(x), [20.02 * cp.ceil(x) <= 140.14]), 7)


def test_no_row_is_simplified_by_its_own_range():
    x, y = cp.Variable(), cp.Variable(nonneg=True)
    assert_optimum(cp.Problem(cp.Maximize(x), [cp.abs(x - 1e15) + x + y <= 1e15]), 1e15)


def test_a_huge_limit_does_not_swallow_a_small_one():
    x, y = cp.Variable(), cp.Variable()
    limits = [x >= -1e20, y >= -1, x + y <= 0]  # so x <= 1, and its sign is not known
    assert_no_false_claim(cp.Problem(cp.Minimize(cp.abs(x) - 3 * x), limits), -2, 1e-5)


def test_an_atom_with_no_weight_keeps_its_domain():
    x, weight = cp.Variable(2), cp.Parameter(nonneg=True, value=0.0)
    result = rf.reformulate(cp.Problem(cp.Maximize(cp.sum(x) + weight * cp.log_det(cp.diag(1000 - x))))).solve()
    assert (result.value, result.bound) == pytest.approx((2000, 2000))


@pytest.mark.parametrize("total", [cp.sum, lambda signs: cp.sum_largest(signs, 2)])
def test_the_sign_of_zero_is_negative_whatever_is_declared(total):
    x = cp.Variable(2, nonneg=True)
    assert_no_false_claim(cp.Problem(cp.Minimize(total(cp.sign(x)) + cp.sum(x))), -2, 1e-6)


def test_atoms_that_print_alike_stay_apart():
    x, y = cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.huber(x, 1.345) + cp.huber(y, 1.336)), [x + y == 100])
    with np.printoptions(precision=2):
        assert_optimum(problem, 2 * 1.336 * (100 - 1.336))
