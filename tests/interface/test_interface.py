"""The public interface: what it writes, what it keeps, and how it refuses."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf


def ratio(top=1.0):
    x = cp.Variable(name="x")
    return cp.Problem(cp.Minimize((x + top) / (x + 2)), [x >= 0, x <= 3]), x


def loose():
    x = cp.Variable(2, name="x")
    return cp.Problem(cp.Minimize(cp.norm1(x - [0.1, 0.2]) + cp.exp(x[0])), [cp.norm1(x) + cp.exp(x[1]) == 9]), x


def test_planning_changes_nothing():
    problem, x = ratio()
    x.value = 2.5
    rf.reformulate(problem).explain()
    assert (x.value, problem.status, problem.value) == (2.5, None, None)


def test_solving_fills_in_the_problem():
    problem, x = ratio()
    result = rf.reformulate(problem).solve()
    assert (problem.status, problem.value) == ("optimal", result.value)
    assert result[x] == x.value == pytest.approx(0, abs=1e-7)
    assert result.gap <= 1e-6
    assert all(word in str(result) for word in ("optimal", "0.5", "charnes_cooper"))


def test_cvxpys_own_door():
    assert ratio()[0].solve(method="reformulate", solver=cp.SCS) == pytest.approx(0.5)


def test_users_may_solve_the_convex_problem_themselves():
    problem, x = ratio()
    reformulation = rf.reformulate(problem)
    with pytest.raises(ValueError, match="first"):
        reformulation.recover()
    assert reformulation.convex.solve(solver=cp.CLARABEL) == pytest.approx(0.5)
    assert reformulation.recover().status == "optimal"
    assert x.value == pytest.approx(0, abs=1e-6)


def test_a_result_is_a_snapshot_and_solves_follow_parameters():
    top = cp.Parameter(value=1.0)
    problem, x = ratio(top)
    reformulation = rf.reformulate(problem)
    first = reformulation.solve()
    top.value = 7.0
    assert reformulation.solve().value == pytest.approx(2)
    x.value = -5
    assert first.value == pytest.approx(0.5)
    assert first[x] == pytest.approx(0, abs=1e-7)
    assert first.certificate.verify()
    assert pickle.loads(pickle.dumps(first))[x] == first[x]


def test_a_parameter_in_an_exponent_is_part_of_the_snapshot():
    x, p = cp.Variable(pos=True), cp.Parameter(pos=True, value=2.0)
    result = rf.reformulate(cp.Problem(cp.Minimize(x**p + 1 / x))).solve()
    p.value = 5.0
    assert result.value == pytest.approx(3 * 0.25 ** (1 / 3))
    assert result.certificate.verify()


def test_conditions_are_rechecked_for_new_parameter_values():
    x, low = cp.Variable(name="x"), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((x + 2) / x), [x >= low, x <= 2]), ["charnes_cooper"])
    assert reformulation.solve().value == pytest.approx(2)
    low.value = -1.0
    with pytest.raises(rf.NoReformulation, match=r"ranges over \[-1, 2\]"):
        reformulation.solve()


def test_transforms_limit_the_plan():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [cp.norm(x) == 1])
    for name in ("s_lemma", "relax_equality"):
        result = rf.reformulate(problem, [name]).solve()
        assert (result.steps[0].name, result.value) == (name, pytest.approx(-np.sqrt(2)))
    with pytest.raises(rf.NoReformulation):
        rf.reformulate(problem, ["min_cut"])


def test_a_gap_is_reported_and_warned_about():
    problem, _ = loose()
    with pytest.warns(rf.GapWarning, match="the optimum lies in"):
        result = rf.reformulate(problem, ["relax_equality"]).solve()
    assert result.status in ("feasible", "bound_only")
    assert result.bound < result.value
    assert problem.status != "optimal"
    assert result.certificate.verify()


@pytest.mark.parametrize(("fading", "infimum"), [(lambda x: cp.exp(-x) + 1, 1), (lambda x: cp.inv_pos(x) - 2, -2)])
def test_an_asymptote_is_not_an_optimum(fading, infimum):
    result = rf.reformulate(cp.Problem(cp.Minimize(fading(cp.Variable())))).solve()
    assert (result.status, result.value) == ("not_attained", pytest.approx(infimum))


def test_a_slanted_asymptote_is_followed_to_its_limit():
    x = cp.Variable()
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.norm(cp.hstack([x, 1])) - x + 5))).solve()
    assert result.bound <= 5
    assert 1 / (np.hypot(x.value, 1) + x.value) <= 5e-6  # what the point really costs above the infimum


@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
def test_convex_problems_get_cvxpys_duals(sense):
    rng = np.random.default_rng(0)
    x, X, t = cp.Variable(3), cp.Variable((3, 3), symmetric=True), cp.Variable()
    cost = cp.sum_squares(x - [3, 1, -2]) + cp.sum_squares(X - rng.normal(size=(3, 3))) + t
    limits = [
        cp.sum(x) == 1,
        x >= -0.2,
        X >> 0,
        X[:2, 1:] <= 0.1,
        cp.SOC(t, x),
        cp.exp(x[0]) <= 2,
        cp.NonNeg(x[1] - 0.6),
    ]
    problem = cp.Problem(sense(cost if sense is cp.Minimize else -cost), limits)
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    expected = [dual.value for limit in limits for dual in limit.dual_variables]
    rf.reformulate(problem).solve()
    for dual, value in zip((dual for limit in limits for dual in limit.dual_variables), expected, strict=True):
        assert np.squeeze(dual.value).shape == np.squeeze(value).shape
        np.testing.assert_allclose(np.squeeze(dual.value), np.squeeze(value), atol=1e-3)


def test_duals_are_never_stale():
    x = cp.Variable(boolean=True)
    limit = x <= 1
    limit.save_dual_value(7.0)
    rf.reformulate(cp.Problem(cp.Maximize(x), [limit])).solve()
    assert limit.dual_value is None


def test_a_refusal_names_the_obstacle_and_prints_no_matrix():
    x, A = cp.Variable(40, name="x"), np.random.default_rng(0).normal(size=(40, 40))
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0, A @ x + cp.multiply(x, cp.exp(A @ x)) <= 1])
    with pytest.raises(
        rf.NoReformulation, match=r"constraint 1 \(<40×40> @ x \+ x \* exp.*: x \* exp\(<40×40> @ x\) is not"
    ) as refusal:
        rf.reformulate(problem, set(rf.registry) - {"spatial", "local_search"})
    assert len(str(refusal.value)) < 600


def test_the_two_readings_of_a_cube():
    x = cp.Variable(name="x")
    with pytest.raises(rf.NoReformulation, match="two readings"):
        rf.reformulate(cp.Problem(cp.Minimize(x**3), [x >= -2])).solve()
    with pytest.raises(rf.NoReformulation, match="two readings"):
        rf.reformulate(cp.Problem(cp.Minimize(x**6), [x <= -1])).solve()
    assert x.value is None
    assert rf.reformulate(cp.Problem(cp.Minimize(x**3), [x >= 2])).solve().value == pytest.approx(8)
    assert rf.reformulate(cp.Problem(cp.Minimize(x**6 - 6 * x))).solve().value == pytest.approx(-5)


@pytest.mark.parametrize(
    ("top", "message"),
    [(np.nan, "NaN"), (np.inf, "infinite"), (cp.Parameter(name="price"), "price has no value")],
)
def test_bad_data_is_named(top, message):
    with pytest.raises(ValueError, match=message):
        rf.reformulate(ratio(top)[0])


def test_a_wrong_type_or_name_is_named():
    with pytest.raises(TypeError, match=r"cvxpy\.Problem"):
        rf.reformulate(cp.Minimize(cp.Variable()))
    with pytest.raises(ValueError, match="charnes_cooper"):
        rf.reformulate(ratio()[0], ["charnes"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"solver": "NOPE"}, ValueError, "NOPE"),
        ({"tolerance": 0}, ValueError, "tolerance"),
        ({"tolerance": np.nan}, ValueError, "tolerance"),
        ({"time_limit": "1"}, TypeError, "time_limit"),
        ({"max_iter": 3}, TypeError, "name the solver"),
        ({"time_limit": 1e-12}, rf.SolverFailure, "time limit"),
    ],
)
def test_a_failed_solve_leaves_the_problem_alone(options, error, message):
    problem, x = ratio()
    x.value = 2.5
    with pytest.raises(error, match=message):
        rf.reformulate(problem).solve(**options)
    assert (x.value, problem.status) == (2.5, None)


def test_a_solver_that_cannot_take_the_cones_gives_no_status():
    x = cp.Variable(pos=True)
    with pytest.raises(cp.SolverError, match="HIGHS"):
        rf.reformulate(cp.Problem(cp.Minimize(x + 1 / x))).solve(solver=cp.HIGHS)


@pytest.mark.filterwarnings("ignore::reformulate.GapWarning")
@pytest.mark.parametrize("iterations", [2, 5, 25, 50])
def test_an_early_stop_makes_no_false_claim(iterations):
    rng = np.random.default_rng(0)
    x, c = cp.Variable(20), rng.normal(size=20)
    try:
        result = rf.reformulate(cp.Problem(cp.Minimize(c @ x), [cp.norm(x) <= 1])).solve(cp.SCS, max_iters=iterations)
    except rf.SolverFailure:
        return
    assert result.bound - 1e-6 <= -np.linalg.norm(c) <= result.value + 1e-6


def test_atoms_are_ordinary_expressions():
    X = cp.Variable((2, 2), name="X", value=np.array([[1e-300, 0], [2.0, 0]]))
    atoms = pickle.loads(pickle.dumps([rf.nonzero(X), rf.card(X), rf.rank(X)]))
    assert [atom.value.tolist() if atom.ndim else atom.value for atom in atoms] == [[[1, 0], [1, 0]], 2, 1]
    assert str(rf.rank(X)) == "rank(X)"
    with pytest.raises(cp.DCPError):
        cp.Problem(cp.Minimize(rf.card(X))).solve()
