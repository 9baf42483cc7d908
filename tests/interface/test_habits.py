"""What CVXPY's users expect of a solve."""

import multiprocessing
import pickle

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.planning import best

from ..support.units import quietly_solved

PRICES = np.array([1.0, 2.0, 3.0])


def shopping():
    x = cp.Variable(3, name="x")
    return cp.Problem(cp.Minimize(PRICES @ x), [x >= 1])


def knapsack():
    take = cp.Variable(4, boolean=True)
    weights = np.array([[2, 3, 4, 3], [1, 5, 2, 4]])
    return cp.Problem(cp.Maximize(np.array([3, 4, 6, 2]) @ take), [weights @ take <= [5.5, 6.5]])


@pytest.mark.parametrize("solver", [None, cp.CLARABEL, cp.SCS])
@pytest.mark.parametrize("option", ["warm_start", "gp", "qcp", "ignore_dpp"])
def test_cvxpys_options_are_accepted(solver, option):
    assert shopping().solve(method="reformulate", solver=solver, **{option: True}) == pytest.approx(6)


def test_a_solver_path_passes_over_those_that_do_not_fit():
    problem = knapsack()
    assert problem.solve(method="reformulate", solver_path=["NO_SUCH_SOLVER", cp.OSQP, cp.HIGHS]) == 7
    assert problem.solver_stats.solver_name == cp.HIGHS


def test_solver_stats_hold_the_result():
    problem = shopping()
    problem.solve(solver=cp.SCS)
    problem.solve(method="reformulate")
    assert problem.solver_stats.solver_name == "reformulate"
    assert problem.solver_stats.extra_stats["result"].bound == pytest.approx(6)


def test_a_solver_without_the_cone_is_refused():
    x = cp.Variable(2)
    with pytest.raises(cp.SolverError, match=r"OSQP.*second-order"):
        cp.Problem(cp.Maximize(cp.sum(x)), [cp.norm(x) <= 1]).solve(method="reformulate", solver=cp.OSQP)
    assert x.value is None


@pytest.mark.parametrize("engine", [cp.HIGHS, cp.SCIP])
def test_a_named_engine_searches_and_takes_its_options(engine):
    result = rf.reformulate(knapsack()).solve(engine)
    assert result.value == 7
    assert engine in str(result.certificate.verify()).upper()
    with pytest.raises(TypeError, match="no_such_option"):
        rf.reformulate(knapsack()).solve(engine, no_such_option=1)


def test_present_values_start_a_local_search():
    x, centre = cp.Variable(2), np.array([3141.0, -2718.0])
    well = cp.Problem(cp.Minimize(cp.nlp.atan(cp.sum_squares(x / 1e9)) - cp.exp(-cp.sum_squares(x - centre)) * 10))
    for warm_start in (True, False):
        x.value = centre + 0.3
        result = quietly_solved(well, time_limit=0.5, warm_start=warm_start)
        assert (result.value < -7) == warm_start


def test_any_expression_has_a_value_at_the_results_point():
    x, floor, other = cp.Variable(3), cp.Parameter(value=1.0), cp.Parameter(value=10.0)
    result = rf.reformulate(cp.Problem(cp.Minimize(PRICES @ x), [x >= floor])).solve()
    floor.value, x.value = 5.0, np.zeros(3)
    assert result[other * cp.sum(x) + floor] == pytest.approx(31)
    with pytest.raises(KeyError, match="stranger"):
        result[x + cp.Variable(name="stranger")]


def test_a_cones_constant_argument_has_a_dual():
    x = cp.Variable(2)
    ball = cp.SOC(cp.Constant(1.0), x)
    cp.Problem(cp.Maximize(np.array([3, 4]) @ x), [ball]).solve(method="reformulate")
    assert ball.dual_value[0] == pytest.approx(5, rel=1e-3)


def test_failing_multipliers_do_not_lose_the_answer(monkeypatch):
    monkeypatch.setattr(best, "checked_multipliers", lambda *args: 1 / 0)
    problem = shopping()
    assert problem.solve(method="reformulate") == pytest.approx(6)
    assert problem.constraints[0].dual_value is None


def largest_eigenvalue(order):
    X = cp.Variable((order, order), PSD=True)
    return cp.Problem(cp.Maximize(cp.sum(X)), [cp.trace(X) == 1]).solve(method="reformulate")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="processes cannot fork here")
def test_a_forked_process_solves_too():
    assert largest_eigenvalue(25) == pytest.approx(25)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(largest_eigenvalue, [25]).get(timeout=60) == pytest.approx(25)


# Infeasible problems.


def is_feasible(constraints):
    return cp.Problem(cp.Minimize(0), list(constraints)).solve(solver=cp.HIGHS) == 0


@pytest.mark.parametrize("is_integer", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_constraint_can_be_dropped_from_a_conflict(seed, is_integer):
    rng = np.random.default_rng(seed)
    x = cp.Variable(3, integer=is_integer)
    constraints = [row @ x <= limit for row, limit in zip(rng.integers(-5, 6, (20, 3)), rng.integers(-4, 6, 20))]
    conflict = rf.reformulate(cp.Problem(cp.Minimize(cp.sum(x)), constraints)).solve().conflict
    assert {id(each) for each in conflict} < {id(each) for each in constraints}
    assert not is_feasible(conflict)
    assert all(is_feasible(conflict[:k] + conflict[k + 1 :]) for k in range(len(conflict)))


def test_a_printed_result_shows_the_conflict():
    x, y = cp.Variable(pos=True, name="x"), cp.Variable(pos=True, name="<y>")
    constraints = [x <= 1, x + y <= 100, y <= 2, x * y >= 3]
    result = rf.reformulate(cp.Problem(cp.Minimize(x / y), constraints)).solve()
    assert len(pickle.loads(pickle.dumps(result)).conflict) == 3
    assert "x * <y> >= 3" in str(result)
    assert "100" not in str(result)
    assert "<y>" not in result._repr_html_()
    assert rf.reformulate(shopping()).solve().conflict == ()


def test_the_objectives_domain_can_take_part_in_a_conflict():
    x = cp.Variable()
    constraints = [x >= -5, x <= -1]
    (culprit,) = rf.reformulate(cp.Problem(cp.Maximize(cp.sqrt(x)), constraints)).solve().conflict
    assert culprit is constraints[1]


def test_an_infeasible_convex_problem_has_farkas_multipliers():
    x = cp.Variable(2)
    constraints = [x >= 1, 2 * cp.sum(x) == 1]
    cp.Problem(cp.Minimize(x[0]), constraints).solve(method="reformulate")
    assert constraints[0].dual_value == pytest.approx([2 / 3, 2 / 3])
    assert constraints[1].dual_value == pytest.approx(1 / 3)


def test_an_infinite_limit_has_no_farkas_multiplier():
    x = cp.Variable(2)
    constraints = [x >= np.array([1, -np.inf]), x <= np.array([0, np.inf])]
    cp.Problem(cp.Minimize(0), constraints).solve(method="reformulate")
    for constraint in constraints:
        assert constraint.dual_value == pytest.approx([1, 0])


@pytest.mark.parametrize("solver", [cp.SCIP, cp.HIGHS, cp.SCS, cp.OSQP])
def test_a_named_solver_takes_rows_without_a_variable(solver):
    x = cp.Variable(2)
    limits = [x <= np.array([1, np.inf]), x <= 2, 0 * x == 0]
    assert cp.Problem(cp.Maximize(cp.sum(x)), limits).solve(method="reformulate", solver=solver) == pytest.approx(3)
    assert cp.Problem(cp.Minimize(0), [*limits, 0 * x >= 1]).solve(method="reformulate", solver=solver) == np.inf
