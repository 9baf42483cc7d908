"""Multipliers through chains of transforms, against finite differences; and what a notebook shows."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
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
    assert "&lt;i&gt;x" in pages[0]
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


def test_a_kink_inside_an_atom_gives_no_wrong_multiplier():
    x, y, z = cp.Variable(2), cp.Variable(), cp.Variable()
    limits = [x[0] + 2 * x[1] >= 1, z <= 2, z >= 0.1, y >= 1]
    dual = duals_of(cp.Minimize(cp.lambda_max(cp.diag(x)) + 1e4 * y / z), limits)[0]
    assert dual is None or dual == pytest.approx(1 / 3, rel=1e-3)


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
