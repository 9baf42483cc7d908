"""Multipliers through chains of transforms, against finite differences; and what a notebook shows."""

import operator

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.equalities import MaximumUtility
from problems.family import symmetric


def ratio(level):
    x = cp.Variable(2, nonneg=True)
    return cp.Maximize((3 * x[0] + x[1] + 1) / (x[0] + 2 * x[1] + 2)), [x[0] + x[1] <= level]


def geometric(level):
    x = cp.Variable(2, pos=True)
    return cp.Minimize(3e4 / (x[0] * x[1])), [x[0] + 2e3 * x[1] ** 2 <= level, x[0] <= 50]


def sphere(level):
    x = cp.Variable(3)
    return cp.Minimize(cp.quad_form(x, np.diag([-1.0, 2, 3])) + cp.sum(x)), [cp.sum_squares(x) == level]


def kinked_ratio(level):
    x = cp.Variable(2)
    return cp.Minimize((cp.norm1(x) + cp.max(x) + 1) / (x[0] + 0.1 * x[1])), [x[0] + 0.1 * x[1] >= 0.5, x[0] <= level]


def polynomial(level):
    x = cp.Variable(2, bounds=[-3, 3])
    return cp.Minimize(x[0] ** 4 - x[0] * x[1] - x[1] ** 2), [x[1] ** 2 + x[0] <= level]


@pytest.mark.parametrize("build", [ratio, geometric, sphere, kinked_ratio, polynomial])
def test_a_multiplier_is_the_rate_at_which_the_optimum_improves(build):
    def solved(level):
        objective, constraints = build(level)
        value = rf.reformulate(cp.Problem(objective, constraints)).solve().value
        return value * (1 if isinstance(objective, cp.Minimize) else -1), constraints

    rate = (solved(1.99)[0] - solved(2.01)[0]) / 0.02
    multipliers = sorted((float(limit.dual_value) for limit in solved(2)[1]), key=abs)
    assert multipliers == pytest.approx([0] * (len(multipliers) - 1) + [rate], rel=2e-3)


def test_there_is_no_multiplier_at_a_cusp():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(x - x**4), [x**2 <= 0])
    assert rf.reformulate(problem).solve().status == "optimal"
    assert problem.constraints[0].dual_value is None


def test_the_report_of_a_local_solution_gives_its_stationarity():
    rng, beta = np.random.default_rng(0), cp.Variable(8)
    X, y = rng.normal(size=(6, 8)), rng.normal(size=6)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ beta) + cp.sum(cp.abs(beta) ** 0.5)))
    with pytest.warns(rf.GapWarning):
        certificate = rf.reformulate(problem, ["local_search"]).solve().certificate
    assert 0 < np.count_nonzero(beta.value) < 8
    assert certificate.stationarity < 1e-3
    assert "stationarity residual" in str(certificate.verify())


def test_names_stay_text_in_html():
    x = cp.Variable(name="<i>x")
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((x + 2) / x), [x >= 1, x <= 2]))
    result = reformulation.solve()
    pages = [each._repr_html_() for each in (reformulation, result, result.certificate.verify())]
    assert "i_x &gt;= 1" in pages[0]
    assert "optimal" in pages[1]
    assert not any("<i>" in page for page in pages)


def duals_of(objective, constraints):
    assert rf.reformulate(cp.Problem(objective, constraints)).solve().status == "optimal"
    return [limit.dual_value for limit in constraints]


def test_a_huge_variable_does_not_make_slack_constraints_active():
    x, y, z = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(nonneg=True)
    duals = duals_of(cp.Maximize(y * z / (x * 1e-6)), [x >= 1e6, y + z <= 2, y <= 3, z <= 4])
    assert duals == pytest.approx([1e-6, 1, 0, 0], rel=1e-3)


def test_a_tight_constraint_wins_over_a_nearby_loose_one():
    x = cp.Variable()
    duals = duals_of(cp.Maximize((x - 1e4) ** 2), [x >= 1e4 - 1, x <= 1e4 + 2, x <= 1e4 + 2.1])
    assert duals == pytest.approx([0, 4, 0])


def test_a_constraint_on_a_small_part_of_the_cost_keeps_its_multiplier():
    x, y, z = cp.Variable(3)
    duals = duals_of(cp.Minimize(x + 1 / x + 1e4 * y / z), [x <= 0.9, x >= 0.1, z <= 1, z >= 0.1, y >= 1])
    assert duals == pytest.approx([1 / 0.81 - 1, 0, 1e4, 0, 1e4], rel=1e-3)


def test_a_marginal_cost_in_real_units():
    capital, labour = cp.Variable(pos=True), cp.Variable(pos=True)
    cost = 1.1 * (2e6 / 900 * (0.08 / 0.35) ** 0.35 * (45000 / 0.75) ** 0.75) ** (1 / 1.1)
    duals = duals_of(cp.Minimize(0.08 * capital + 45000 * labour), [900 * capital**0.35 * labour**0.75 >= 2e6])
    assert duals == pytest.approx([cost / 1.1 / 2e6], rel=1e-3)


def test_a_kink_inside_an_atom():
    x, y, z = cp.Variable(2), cp.Variable(), cp.Variable()
    limits = [x[0] + 2 * x[1] >= 1, z <= 2, z >= 0.1, y >= 1]
    dual = duals_of(cp.Minimize(cp.lambda_max(cp.diag(x)) + 1e4 * y / z), limits)[0]
    assert dual == pytest.approx(1 / 3, rel=1e-3)


def test_there_is_no_multiplier_without_room_to_move():
    x = cp.Variable(2)
    assert duals_of(cp.Minimize(x[1] + 1e3 * x[0] ** 2), [cp.sum_squares(x) == 1, x[0] >= 1]) == [None, None]
    assert duals_of(cp.Minimize(x[1] * cp.log(x[1]) - cp.sqrt(x[0])), [x[0] <= 0, x[1] >= 2])[0] is None


@pytest.mark.parametrize(("top", "rate"), [(1, 0.25), (0, 0.5)])
def test_multipliers_at_the_origin(top, rate):
    x = cp.Variable()
    assert duals_of(cp.Minimize((x + top) / (x + 2)), [x >= 0, x <= 1]) == pytest.approx([rate, 0], rel=1e-3)


def test_an_atom_without_a_gradient_of_cvxpys():
    a, b = cp.Variable(pos=True), cp.Variable(pos=True)
    duals = duals_of(cp.Minimize(cp.pf_eigenvalue(cp.bmat([[a, b], [b, a]]))), [a >= 1, b >= 2])
    assert duals == pytest.approx([1, 1], rel=1e-3)


def test_a_large_eigenvalue_problem_and_its_multiplier():
    A, x = symmetric(np.random.default_rng(0), 330), cp.Variable(330)
    duals = duals_of(cp.Minimize(x @ A @ x), [cp.sum_squares(x) <= 1])
    assert duals == pytest.approx([-np.linalg.eigvalsh(A)[0]])


EPOCH = 1.7e9


@pytest.mark.parametrize("later", [1.0, 1e-3])
@pytest.mark.parametrize(
    ("gain", "rate"),
    [
        (lambda wait: wait + EPOCH, 1),
        (lambda wait: -cp.square(wait - 100), 80),
        (lambda wait: wait / (wait + 30), 1 / 270),
    ],
)
def test_only_the_earlier_of_two_deadlines_has_a_price(gain, rate, later):
    t = cp.Variable()
    duals = duals_of(cp.Maximize(gain(t - EPOCH)), [t <= EPOCH + 60 + later, t <= EPOCH + 60, t >= EPOCH])
    assert duals == pytest.approx([0, rate, 0], rel=1e-3, abs=0)


def test_a_slack_limit_on_a_tiny_variable_has_no_price():
    rate, charge = cp.Variable(pos=True), cp.Variable(pos=True)
    duals = duals_of(cp.Minimize(rate * charge), [rate >= 3e6, charge >= 2e-12, charge >= 1.5e-12])
    assert duals == pytest.approx([2e-12, 3e6, 0], rel=1e-3, abs=0)


def test_prices_in_a_part_of_the_cost_that_the_tolerance_hides():
    big, t, x = cp.Variable(), cp.Variable(), cp.Variable(2)
    duals = duals_of(cp.Minimize(1e12 * big + t), [big >= 1, t >= 1e-3, t >= 5e-4])
    assert duals == pytest.approx([1e12, 1, 0], rel=1e-3)
    duals = duals_of(cp.Minimize(1e9 * big + cp.exp(t) - 2 * t), [big >= 1, t <= 0.5, t >= -3])
    assert duals == pytest.approx([1e9, 2 - np.exp(0.5), 0], rel=1e-3)
    duals = duals_of(cp.Minimize(1e10 * big + x[0] + 2 * x[1]), [big >= 1, cp.norm(x) <= 1, x[0] >= -0.3])
    assert duals == pytest.approx([1e10, 2 / 0.91**0.5, 1 - 0.6 / 0.91**0.5], rel=1e-3)


@pytest.mark.parametrize("centre", [1e6, 1e9])
def test_a_disc_far_from_the_origin(centre):
    x = cp.Variable(2)
    duals = duals_of(cp.Maximize(cp.sum(x)), [x[0] <= centre + 6, cp.norm(x - centre) <= 10])
    assert duals == pytest.approx([0.25, 1.25], rel=1e-3)


def test_a_convex_problem_without_a_strictly_feasible_point_has_no_multiplier():
    t, x, X = cp.Variable(), cp.Variable(2), cp.Variable((2, 2), symmetric=True)
    assert duals_of(cp.Minimize(t), [cp.square(t - 1) <= 0]) == [None]
    assert duals_of(cp.Maximize(cp.sqrt(t) + 10), [t <= 0]) == [None]
    assert duals_of(cp.Minimize(x[1]), [cp.norm(x - 1e6) <= 1, x[0] >= 1e6 + 1]) == [None, None]
    assert duals_of(cp.Minimize(X[0, 1] + 100), [X >> 0, X[0, 0] == 0, X[1, 1] <= 1]) == [None] * 3


def test_little_room_is_enough_for_a_multiplier():
    x = cp.Variable(2)
    duals = duals_of(cp.Minimize(x[1]), [cp.norm(x) <= 1, x[0] >= 1 - 1e-6])
    assert duals == pytest.approx([2e-6**-0.5] * 2, rel=1e-3)


KINKED = {
    "cvar": lambda r: cp.cvar(r, 0.7),
    "sum_largest": lambda r: cp.sum_largest(r, 4),
    "norm1": cp.norm1,
    "norm_inf": cp.norm_inf,
    "norms": lambda r: 9 * cp.norm(r[:2]) + cp.norm(r[2:]),
    "lambda_max": lambda r: cp.lambda_max((M := cp.reshape(r, (4, 4), order="C")) + M.T),
    "nuclear": lambda r: cp.normNuc(cp.reshape(r, (4, 4), order="C")),
}


@pytest.mark.parametrize("in_odd_units", [False, True])
@pytest.mark.parametrize("name", KINKED)
def test_a_ratio_at_a_kink_has_the_slopes_of_the_problem_solved_by_hand(name, in_odd_units):
    rng = np.random.default_rng(3)
    A, gains, sector = rng.normal(size=(16, 8)), rng.uniform(0.5, 1.5, 8), np.arange(8) < 4

    def by_hand(cap, budget):
        y, scale = cp.Variable(8, nonneg=True), cp.Variable(nonneg=True)
        limits = [gains @ y == 1, sector @ y <= cap * scale, cp.sum(y) == budget * scale]
        problem = cp.Problem(cp.Minimize(KINKED[name](A @ y) + 3 * scale), limits)
        return problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)

    slopes = [(by_hand(0.15 - a, 1 - b) - by_hand(0.15 + a, 1 + b)) / 2e-4 for a, b in 1e-4 * np.eye(2)]
    units = 2.0 ** rng.integers(-20, 21, 10) if in_odd_units else np.ones(10)
    x = cp.multiply(units[2:], cp.Variable(8))
    limits = [units[0] * (sector @ x) <= units[0] * 0.15, units[1] * cp.sum(x) == units[1], x >= 0]
    duals = duals_of(cp.Minimize((KINKED[name](A @ x) + 3) / (gains @ x)), limits)
    assert duals[:2] * units[:2] == pytest.approx(slopes, rel=1e-3, abs=1e-4)


def test_a_norm_at_zero_inside_a_ratio():
    x, size = cp.Variable(2), cp.Variable()
    duals = duals_of(cp.Minimize((3 * cp.norm(x) + cp.sum(x) + 1) / size), [size <= 2, size >= 1, x[0] <= 5])
    assert duals == pytest.approx([0.25, 0, 0], rel=1e-3)


def test_cones_keep_their_duals_through_a_ratio():
    X, size = cp.Variable((2, 2), symmetric=True), cp.Variable()
    duals = duals_of(cp.Minimize(cp.trace(X) / size), [size <= 2, size >= 1, X >> np.array([[2, 1], [1, 2]])])
    assert duals[:2] == pytest.approx([1, 0], rel=1e-3)
    assert duals[2] == pytest.approx(np.eye(2) / 2, abs=1e-4)


def test_a_kink_in_an_equality():
    x = cp.Variable(3)
    assert duals_of(cp.Maximize(np.array([1, 2, 3]) @ x), [cp.norm1(x) == 1]) == pytest.approx([3], rel=1e-3)


def test_a_large_convex_problem_has_cvxpys_duals():
    rng, image = np.random.default_rng(0), cp.Variable((30, 30))
    is_known = rng.random(image.shape) < 0.3
    known = image[is_known] == 255 * rng.random(is_known.sum())
    cp.Problem(cp.Minimize(cp.tv(image)), [known]).solve(solver=cp.CLARABEL, tol_gap_rel=1e-11)
    theirs = known.dual_value
    assert duals_of(cp.Minimize(cp.tv(image)), [known])[0] == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("link", [operator.le, operator.eq])
def test_a_long_discounted_plan_keeps_its_prices(link):
    plan = MaximumUtility(np.random.default_rng(0), 200)
    by_hand = plan.stated(lambda wealth, after: [wealth <= after])
    by_hand.solve(solver=cp.CLARABEL)
    problem = plan.stated(lambda wealth, after: [link(wealth, after)])
    duals = duals_of(problem.objective, problem.constraints)
    assert duals[-1] == pytest.approx(by_hand.constraints[-1].dual_value, rel=1e-3, abs=1e-5)


def test_a_slope_without_end_has_no_price_beside_other_costs():
    t, x, y = cp.Variable(), cp.Variable(2), cp.Variable()
    for cost, limits in [(-cp.entr(t), [t <= 0]), (x[1], [cp.norm(x) <= 1, x[0] >= 1])]:
        rf.reformulate(cp.Problem(cp.Minimize(cost + y), [*limits, y >= 1])).solve()
        assert all(limit.dual_value is None for limit in limits)
