"""Hard problems: a good point, a valid bound, and a warning that says why they differ."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.family import corners, on_grid


def with_gap(problem, match=None, transforms=None, **options):
    with pytest.warns(rf.GapWarning, match=match):
        result = rf.reformulate(problem, transforms).solve(**options)
    assert result.status == "feasible"
    assert result.certificate.verify()
    return result


def test_a_smooth_problem_gets_a_local_solution_and_learns_the_obstacle():
    def solved():
        x = cp.Variable(name="x")
        return with_gap(
            cp.Problem(cp.Minimize(cp.nlp.atan(x) - x * cp.exp(-(x**2)) * 9), [x >= -2, x <= 2]),
            "no exact rewrite applies",
        )

    least, result = on_grid(lambda x: np.arctan(x) - x * np.exp(-(x**2)) * 9, -2, 2), solved()
    assert result.bound <= least == pytest.approx(result.value)
    assert solved().value == result.value


def test_max_cut_has_the_best_cut_and_a_semidefinite_bound():
    W = np.triu(np.random.default_rng(0).random((9, 9)), 1)
    L, s = np.diag((W + W.T).sum(axis=0)) - W - W.T, cp.Variable(9)
    best = max(x @ L @ x for x in corners(9))
    result = with_gap(cp.Problem(cp.Maximize(cp.quad_form(s, L) / 4), [s**2 == 1]), transforms=["max_cut"])
    assert result.value == pytest.approx(best)
    assert best <= result.bound <= best / 0.878


def test_the_sparsest_solution_is_proved():
    X, beta = np.random.default_rng(0).normal(size=(8, 14)), cp.Variable(14)
    result = rf.reformulate(cp.Problem(cp.Minimize(rf.card(beta)), [X @ beta == X[:, 3] - 2 * X[:, 9]])).solve()
    assert (result.status, list(np.flatnonzero(beta.value))) == ("optimal", [3, 9])


@pytest.mark.parametrize(
    "typed",
    [
        lambda loss, beta: cp.Problem(cp.Minimize(loss), [rf.card(beta) <= 4]),
        lambda loss, beta: cp.Problem(cp.Minimize(cp.sqrt(loss)), [cp.sum(rf.nonzero(beta)) <= 4]),
        lambda loss, beta: cp.Problem(cp.Minimize(loss + 2 * rf.card(beta))),
        lambda loss, beta: cp.Problem(cp.Minimize(loss / 120 + cp.sum(rf.mcp(beta, 0.2)))),
        lambda loss, beta: cp.Problem(cp.Maximize(-loss / 120 - cp.sum(rf.scad(beta, 0.2)))),
    ],
    ids=["limit", "root", "price", "mcp", "scad"],
)
def test_wide_regression_finds_the_planted_least_squares_fit(typed):
    rng, beta, planted = np.random.default_rng(0), cp.Variable(150), [7, 40, 41, 120]
    X = rng.normal(size=(60, 150))
    y = X[:, planted] @ [3, -2, 2, 4] + 0.1 * rng.normal(size=60)
    result = with_gap(typed(cp.sum_squares(y - X @ beta), beta))
    assert (result.steps[0].name, list(np.flatnonzero(beta.value))) == ("wide_regression", planted)
    assert beta.value[planted] == pytest.approx(np.linalg.lstsq(X[:, planted], y)[0])


@pytest.mark.parametrize(
    "residual",
    [
        lambda X, y, beta: y - X @ beta,
        lambda X, y, beta: (beta @ X.T - y) / 3,
        lambda X, y, beta: y - X[:, ::-1] @ beta[::-1],
        lambda X, y, beta: y - (X - 1) @ beta - cp.sum(beta),
    ],
)
def test_a_large_design_matrix_in_any_spelling(residual):
    rng, beta, planted = np.random.default_rng(0), cp.Variable(700), [7, 40, 41, 620]
    X = rng.normal(size=(150, 700))
    y = X[:, planted] @ [3, -2, 2, 4] + 0.1 * rng.normal(size=150)
    with_gap(cp.Problem(cp.Minimize(cp.sum_squares(residual(X, y, beta))), [rf.card(beta) <= 4]))
    assert list(np.flatnonzero(beta.value)) == planted
    assert beta.value[planted] == pytest.approx(np.linalg.lstsq(X[:, planted], y)[0])


@pytest.mark.parametrize(
    "typed",
    [
        lambda x: cp.Problem(cp.Minimize(x[0] ** 2), [x[0] * x[1] >= 1]),
        lambda x: cp.Problem(cp.Minimize((x[0] - 1) ** 2), [(x[0] - 1) * x[1] >= 1]),
        lambda x: cp.Problem(cp.Minimize((x[0] * x[1] - 1) ** 2 + x[0] ** 2)),
    ],
)
def test_a_local_method_on_a_hyperbola_is_not_called_optimal(typed):
    problem = typed(cp.Variable(2))
    with_gap(problem, time_limit=2)
    assert all(limit.violation() < 1e-6 for limit in problem.constraints)


@pytest.mark.filterwarnings("ignore::reformulate.GapWarning")
@pytest.mark.parametrize(
    ("cost", "witness"),
    [
        (lambda x, y: x**2 + y**2 * (1 - x / 100) ** 3 + 1, (200, 1000)),
        (lambda x, y: x**2 * (x / 1000 - 1) ** 2 + (y - x) ** 2 - 1e-3 * x + 1, (1000, 1000)),
        (lambda x, y: (x * y - 1) ** 2 + x**2, (1e-9, 1e9)),
        (lambda x, y: (x - 100) ** 8 - (x - 100) ** 2, (100.7937, 0)),
        (lambda x, y: (x - 1e4) ** 4 - (x - 1e4) ** 2 + 0.1 * (x - 1e4), (1e4 - 0.7309, 0)),
    ],
)
def test_a_polynomial_bound_holds_far_from_the_origin(cost, witness):
    result = rf.reformulate(cp.Problem(cp.Minimize(cost(cp.Variable(), cp.Variable())))).solve(time_limit=2)
    assert result.bound <= cost(*witness)
    assert result.status != "optimal" or result.value <= cost(*witness) + 1e-6


def test_an_engine_is_not_believed_along_an_endless_curve():
    n = cp.Variable(integer=True)
    problem = cp.Problem(cp.Minimize(1 / (n + 1)), [n >= 0])
    result = rf.reformulate(problem).solve(time_limit=2)
    assert (result.status, result.bound, result.checked) == ("not_attained", 0, True)
    assert with_gap(problem, transforms=["search"], time_limit=2).bound <= 0


def test_the_zeros_of_a_searched_point_are_exact():
    y, x = np.array([3, -0.2, 1.5, 0.1, -4, 0.6]), cp.Variable(6)
    result = rf.reformulate(cp.Problem(cp.Minimize(rf.card(x)), [cp.sum_squares(x - y) <= 0.5])).solve()
    assert (result.status, list(np.flatnonzero(x.value))) == ("optimal", [0, 2, 4])


def test_a_convex_integer_problem_is_rounded_from_its_relaxation():
    n = cp.Variable(integer=True)
    problem = cp.Problem(cp.Minimize(1e8 * cp.inv_pos(n) + n), [n >= 1])
    result = rf.reformulate(problem, ["drop_integers"]).solve()
    assert (result.status, n.value) == ("optimal", 10_000)


@pytest.mark.parametrize("pole", [0, 0.3])
def test_there_is_no_bound_beside_a_pole(pole):
    x = cp.Variable(bounds=[-1, 1])
    assert with_gap(cp.Problem(cp.Minimize((x + 2) / (x - pole))), time_limit=2).bound == -np.inf


@pytest.mark.filterwarnings("ignore::reformulate.GapWarning")
def test_a_bound_allows_for_the_error_in_a_constraints_roots():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(x**4 - x**2), [(x - 100) ** 4 == 1e-4])
    assert rf.reformulate(problem, ["univariate"]).solve().bound <= 99.9**4 - 99.9**2
