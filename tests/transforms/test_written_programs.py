"""The scripts of the steps that end in a program of their own, at the edges of what each one takes."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import linear_sum_assignment

import reformulate as rf
from problems.family import corners, covariance, on_grid, symmetric
from problems.quadratics import on_sphere

rng = np.random.default_rng(0)
A = symmetric(rng, 4)
B = covariance(rng, 4)
b = rng.normal(size=4)
Y = rng.normal(size=(5, 3))


def run(reformulation):
    code = reformulation.code()
    assert "rf." not in code
    space = dict(reformulation.data)
    exec(code, space)
    return space


def assert_written(transform, objective, constraints, optimum):
    """The script reaches the optimum at a feasible point, and so does one solve of the convex problem."""
    problem = cp.Problem(objective, constraints)
    reformulation = rf.reformulate(problem, [transform])
    space = run(reformulation)
    assert space["value"] == pytest.approx(optimum, rel=1e-5, abs=1e-6)
    for variable in problem.variables():
        assert np.shape(space[variable.name()]) == variable.shape
        variable.save_value(np.asarray(space[variable.name()]))
    assert objective.value == pytest.approx(optimum, rel=1e-4, abs=1e-5)
    assert all(np.max(constraint.violation()) < 1e-4 for constraint in constraints)
    convex = reformulation.convex
    convex.solve(solver=cp.SCIP if convex.is_mixed_integer() else cp.CLARABEL)
    assert reformulation.recover().status == "optimal"
    return reformulation


@pytest.mark.parametrize("lowest", [1, 2, 4])
def test_the_hard_case_of_the_trust_region(lowest):
    x = cp.Variable(4, name="x")
    is_higher = np.arange(4) >= lowest
    objective = np.where(is_higher, 2.0, -1.0) @ cp.square(x) + 0.6 * is_higher @ x
    assert_written("s_lemma", cp.Minimize(objective), [cp.sum_squares(x) <= 1], -1 - 0.03 * is_higher.sum())


def test_a_trust_region_keeps_its_sense_and_units():
    x = cp.Variable(4, name="x")
    y = (x - 3) / 2
    optimum = 7 - 5 * on_sphere(A, b)
    written = assert_written("s_lemma", cp.Maximize(7 - 5 * (y @ A @ y + 2 * b @ y)), [cp.norm(y) == 1], optimum)
    assert isinstance(written.convex.objective, cp.Maximize)
    assert written.convex.value == pytest.approx(optimum)


def test_a_trust_region_names_its_frozen_parameter():
    x = cp.Variable(4, name="x")
    slope = cp.Parameter(4, name="slope", value=b)
    written = assert_written("s_lemma", cp.Minimize(x @ A @ x + 2 * slope @ x), [x @ x == 1], on_sphere(A, b))
    assert not written.convex.parameters()
    assert "frozen at their present values in the convex problem: slope." in written.explain()


def test_complex_forms_whose_relaxation_has_many_solutions():
    z = cp.Variable(3, complex=True, name="z")
    limits = [cp.sum_squares(z[:2]) >= 1, cp.sum_squares(z[1:]) >= 2, cp.abs(z[1]) <= 0.5]
    assert_written("lift", cp.Minimize(cp.sum_squares(z)), limits, 2.75)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda x, m, r: (m @ x) ** 2 / (cp.quad_form(x, B) + r * cp.sum_squares(x)),
        lambda x, m, r: cp.square(x @ m) / (x @ B @ x + r * (x @ x)),
        lambda x, m, r: (m @ x) ** 2 / (cp.sum_squares(sla.cholesky(B) @ x) + cp.sum_squares(x) * r),
    ],
)
def test_a_rayleigh_quotient_keeps_its_parameters(spelling):
    x = cp.Variable(4, name="x")
    mean = cp.Parameter(4, name="mean", value=b)
    ridge = cp.Parameter(name="ridge", nonneg=True, value=0.5)

    def optimum():
        return mean.value @ np.linalg.solve(B + ridge.value * np.eye(4), mean.value)

    convex = assert_written("rayleigh", cp.Maximize(spelling(x, mean, ridge)), [], optimum()).convex
    mean.value = A[0]
    ridge.value = 2.0
    assert convex.is_dpp()
    assert convex.solve(solver=cp.CLARABEL) == pytest.approx(optimum())


@pytest.mark.parametrize("scale", [lambda x: [cp.norm(x) == 3], lambda x: [x[0] >= 2], lambda x: [x @ x <= 1e-2]])
def test_a_rayleigh_quotient_is_scaled_to_its_constraint(scale):
    x = cp.Variable(4, name="x")
    assert_written("rayleigh", cp.Minimize(1 + (x @ A @ x) / (x @ B @ x)), scale(x), 1 + sla.eigvalsh(A, B)[0])


def test_a_projection_of_any_rank():
    Z = cp.Variable((4, 4), symmetric=True, name="Z")
    optimum = 2 * np.maximum(np.linalg.eigvalsh(A), 0).sum() - 1
    assert_written("fantope", cp.Maximize(2 * cp.trace(A @ Z) - 1), [Z @ Z == Z], optimum)


@pytest.mark.parametrize("C", [Y, Y.T, np.outer(Y[:, 0], Y[0]), np.eye(5, 3)])
def test_orthonormal_matrices_with_a_linear_cost(C):
    V = cp.Variable(C.shape, name="V")
    gram = V.T @ V if len(C) > C.shape[1] else V @ V.T
    assert_written("orthonormal", cp.Maximize(cp.trace(C.T @ V)), [gram == 4 * np.eye(3)], 2 * sla.svdvals(C).sum())


@pytest.mark.parametrize("C", [Y, np.eye(5, 3)])
def test_two_orthonormal_matrices(C):
    U = cp.Variable((5, 2), name="U")
    V = cp.Variable((3, 2), name="V")
    limits = [np.eye(2) == U.T @ U, np.eye(2) == V.T @ V]
    assert_written("orthonormal", cp.Minimize(cp.trace(U.T @ C @ V)), limits, -sla.svdvals(C)[:2].sum())


@pytest.mark.parametrize("target", [Y, Y.T, A])
def test_a_matrix_of_low_rank(target):
    G = cp.Variable(target.shape, symmetric=target is A, name="G")
    optimum = 1 - 3 * np.sum(sla.svdvals(target)[2:] ** 2)
    assert_written("low_rank", cp.Maximize(1 - 3 * cp.sum_squares(G - target)), [rf.rank(G) <= 2], optimum)


@pytest.mark.parametrize("target", [Y, Y.T])
@pytest.mark.parametrize("rank", [1, 2, 4])
def test_thin_factors(target, rank):
    U = cp.Variable((len(target), rank), name="U")
    V = cp.Variable((target.shape[1], rank), name="V")
    optimum = np.sum(sla.svdvals(target)[rank:] ** 2)
    assert_written("low_rank", cp.Minimize(cp.sum_squares(target - U @ V.T)), [], optimum)


def test_a_sparse_component_in_a_ball_may_be_zero():
    v = cp.Variable(4, name="v")
    assert_written("sparse_pca", cp.Minimize(v @ B @ v + 2), [cp.norm(v) <= 1, rf.card(v) <= 2], 2)


def test_tied_cuts_give_a_whole_point():
    x = cp.Variable(6, boolean=True, name="x")
    written = assert_written("min_cut", cp.Maximize(5 - 2 * cp.norm1(cp.diff(x))), [x[0] == 1, x[-1] == 0], 3)
    assert set(run(written)["x"]) == {0, 1}


def test_tied_assignments_give_a_whole_point():
    X = cp.Variable((3, 3), boolean=True, name="X")
    costs = np.array([[1.0, 1, 2], [1, 1, 2], [3, 3, 4]])
    limits = [cp.sum(X, axis=0) == 1, cp.sum(X, axis=1) <= 1.7]
    optimum = costs[linear_sum_assignment(costs)].sum()
    written = assert_written("network_flow", cp.Minimize(cp.sum(cp.multiply(costs, X))), limits, optimum)
    assert not written.convex.is_mixed_integer()
    assert set(run(written)["X"].ravel()) == {0, 1}


def test_a_continuous_flow_comes_back_as_typed():
    costs = cp.Parameter((25, 25), name="costs", value=np.random.default_rng(1).random((25, 25)))
    X = cp.Variable((25, 25), nonneg=True, name="X")
    objective = cp.Minimize(cp.sum(cp.multiply(costs, X)))
    limits = [cp.sum(X, axis=0) == 1, cp.sum(X, axis=1) == 1]
    written = assert_written("network_flow", objective, limits, costs.value[linear_sum_assignment(costs.value)].sum())
    assert str(written.convex) == str(written.problem)


def test_a_sign_relaxation_is_a_bound_with_a_rounding():
    x = cp.Variable(3, name="x")
    triangle = 1 - np.eye(3)
    space = run(rf.reformulate(cp.Problem(cp.Minimize(x @ triangle @ x), [x**2 == 1]), "max_cut"))
    assert space["value"] == pytest.approx(-3, abs=1e-5)
    assert space["x"] @ triangle @ space["x"] == pytest.approx(-2)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("offset", [0, 2])
def test_a_worst_ratio(sign, offset):
    x = cp.Variable(name="x")
    ratios = cp.hstack([(3 * x + 1) / (x + 3), (5 - x) / (x + 3)])
    objective = cp.Minimize(cp.max(ratios) + offset) if sign > 0 else cp.Maximize(cp.min(ratios) + offset)
    assert_written("bisection", objective, [x >= 0, x <= 2], 1 + offset)


def test_a_worst_ratio_follows_its_parameter():
    x = cp.Variable(name="x")
    gain = cp.Parameter(name="gain", nonneg=True, value=1.0)
    objective = cp.Maximize(cp.minimum(gain * cp.sqrt(x) / (1 + x**2), (2 - x) / (1 + x)))

    def optimum():
        return -on_grid(lambda t: -np.minimum(gain.value * np.sqrt(t) / (1 + t**2), (2 - t) / (1 + t)), 0.1, 1.9)

    written = assert_written("bisection", objective, [x >= 0.1, x <= 1.9], optimum())
    assert written.convex.is_dpp()
    code = written.code()
    gain.value = 3.0
    space = {}
    exec(code.replace("nonneg=True, value=1)", "nonneg=True, value=3)"), space)
    assert space["value"] == pytest.approx(optimum(), rel=1e-5)


def test_a_quasiconvex_objective_at_its_best_level():
    x = cp.Variable(name="x")
    optimum = 4 + on_grid(lambda t: -np.sqrt(t) / np.exp(t), 0, 3)
    assert_written("bisection", cp.Minimize(4 - cp.sqrt(x) / cp.exp(x)), [x <= 3], optimum)


def test_risk_budgets_in_uneven_units():
    volatility = np.array([0.01, 0.1, 1, 3])
    budgets = np.array([0.1, 0.2, 0.3, 0.4])
    prices = np.array([1.0, 2, 3, 4])
    w = cp.Variable(4, nonneg=True, name="w")
    S = np.diag(volatility**2)
    limits = [cp.multiply(w, S @ w) == budgets * cp.quad_form(w, S), prices @ w == 2]
    weights = np.sqrt(budgets) / volatility
    assert_written("risk_parity", cp.Maximize(b @ w), limits, 2 * b @ weights / (prices @ weights))


def test_an_integer_ratio_whose_denominator_could_be_zero():
    x = cp.Variable(4, boolean=True, name="x")
    sizes = np.array([1.0, 2, 3, 4])
    optimum = min(3 + (abs(b @ point) + 1) / (sizes @ point) for point in corners(4)[1:])
    assert_written("integer_ratio", cp.Minimize(3 + (cp.abs(b @ x) + 1) / (sizes @ x)), [], optimum)


@pytest.mark.parametrize(
    ("limits", "optimum"),
    [
        (lambda x: [], -1),
        (lambda x: [x >= 2], 8),
        (lambda x: [x <= -2], 8),
        (lambda x: [x >= -0.5, x <= 0.25], -0.4375),
        (lambda x: [x**2 >= 4, x <= 3], 8),
        (lambda x: [x * (x - 2) == 0], 0),
    ],
)
@pytest.mark.parametrize("origin", [0, 50])
def test_a_polynomial_on_intervals(limits, optimum, origin):
    x = cp.Variable(name="x")
    t = x - origin
    assert_written("univariate", cp.Maximize(2 * t**2 - t**4), limits(t), -optimum)


def test_moments_of_the_second_order():
    x = cp.Variable(2, name="x")
    cost = x[0] ** 4 + x[1] ** 4 - 3 * x[0] * x[1] + x[0]
    u, v = np.meshgrid(*[np.linspace(-1, 1, 801)] * 2)
    least = np.min((u**4 + v**4 - 3 * u * v + u)[u**2 + v**2 <= 1])
    space = run(rf.reformulate(cp.Problem(cp.Minimize(cost), [cp.sum_squares(x) <= 1]), "moments"))
    x.value = space["x"]
    assert least - 1e-2 < space["value"] <= least
    assert cost.value == pytest.approx(space["value"], abs=1e-4)


def test_basis_pursuit_claims_no_bound():
    matrix = np.random.default_rng(2).normal(size=(6, 9))
    x = cp.Variable(9, name="x")
    written = assert_written("sparsest", cp.Minimize(2 * rf.card(x) + 1), [matrix @ x == matrix[:, 3]], 3)
    assert "is a bound" not in written.code()


INPUTS = np.array([0.0, 1, 1.5, 3, 4, 6])
OUTPUTS = np.array([0.0, 2, 1, 3, 0, 1])


def test_a_smoothing_spline_comes_back_as_a_function():
    f = rf.Function()
    price = cp.Parameter(name="price", nonneg=True, value=0.4)
    cost = cp.sum_squares(f(INPUTS[::-1]) - OUTPUTS[::-1]) + price * rf.roughness(f)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cost)))
    grid = np.linspace(0, 6, 50)
    assert run(reformulation)["f"](grid) == pytest.approx(make_smoothing_spline(INPUTS, OUTPUTS, lam=0.4)(grid))
    assert reformulation.convex.parameters() == [price]
    reformulation.convex.solve(solver=cp.CLARABEL)
    assert reformulation.recover().status == "optimal"


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_spline_of_least_variation_comes_back_as_a_function(order):
    f = rf.Function()
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(rf.variation(f, order)), [f(INPUTS) == OUTPUTS]))
    space = run(reformulation)
    assert space["f"](INPUTS) == pytest.approx(OUTPUTS, abs=1e-6)
    top = space["f"].derivative(order)(np.linspace(0, 6, 60_001))
    assert np.abs(np.diff(top)).sum() == pytest.approx(space["value"], rel=1e-4)
    assert "variation" in reformulation.explain()


def test_a_function_at_one_input():
    f = rf.Function()
    problem = cp.Problem(cp.Minimize((f(1.0) - 2) ** 2 + rf.roughness(f) + 1))
    assert run(rf.reformulate(problem))["value"] == pytest.approx(1)


def test_a_finite_set_gets_a_solver_that_keeps_it():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(x - 2)), [cp.FiniteSet(x, [1, 4, 9])])
    assert rf.reformulate(problem).convex.solve() == pytest.approx(1, rel=1e-4)
