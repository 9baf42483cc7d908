"""The convex problem, its explanation, and the way back from the user's own solve."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

from ..support.scripts import run_script, solve_convex

MEAN = np.array([0.08, 0.12, 0.05])
VARIANCES = np.array([0.04, 0.09, 0.01])
BEST_RATIO = np.sqrt(np.sum(MEAN**2 / VARIANCES))


@pytest.fixture
def w():
    return cp.Variable(3, name="w")


@pytest.fixture
def sharpe(w):
    ratio = MEAN @ w / cp.sqrt(cp.quad_form(w, np.diag(VARIANCES)))
    return rf.reformulate(cp.Problem(cp.Maximize(ratio), [cp.sum(w) == 1, w >= 0]))


def test_it_has_names_and_the_users_sense_and_units(sharpe, w):
    convex = sharpe.convex
    assert isinstance(convex.objective, cp.Maximize)
    assert {name: variable.shape for name, variable in convex.var_dict.items()} == {"w_scaled": (3,), "scale": ()}
    assert convex.solve(solver=cp.CLARABEL) == pytest.approx(BEST_RATIO)
    assert w.value is None


def test_a_dcp_problem_comes_back_as_a_copy():
    X = cp.Variable((2, 2), name="X", PSD=True)
    problem = cp.Problem(cp.Maximize(cp.log_det(X) - cp.huber(X[0, 1], 2)), [cp.trace(X) <= 2])
    convex = rf.reformulate(problem).convex
    assert str(convex) == str(problem)
    assert convex.solve(solver=cp.CLARABEL) == pytest.approx(0, abs=1e-6)
    assert (X.value, problem.status, problem.constraints[0].dual_value) == (None, None, None)


def test_untouched_constraints_stay_as_typed():
    x = cp.Variable(4, name="x")
    typed = [cp.norm1(cp.diff(x)) <= 3, cp.cumsum(x)[1:] >= 1]
    convex = rf.reformulate(cp.Problem(cp.Minimize(x @ cp.log(x)), [*typed, x[0] * x[1] >= 1])).convex
    assert list(map(str, convex.constraints[:2])) == list(map(str, typed))


def test_the_explanation_shows_each_problem(sharpe):
    before, after = sharpe.explain().split("after:")
    assert "maximise   c @ w / cp.sqrt(cp.quad_form(w, A))" in before
    assert "subject to cp.quad_form(w_scaled, A) <= 1" in after
    assert "cp.quad_form(w_scaled, A) &lt;= 1" in sharpe._repr_html_()


def test_after_a_solve_it_is_the_chain_that_gave_the_bound():
    x = cp.Variable(2, name="x", bounds=[-1, 1])
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cp.norm1(x - [0.1, 0.2])), [cp.norm1(x) == 1]))
    assert reformulation.steps[0].name == "relax_equality"
    result = reformulation.solve()
    assert [step.name for step in reformulation.steps] == [step.name for step in result.steps] == ["search"]
    assert "relax_equality" not in reformulation.explain() + reformulation.code()
    assert solve_convex(reformulation) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("typed", "least"),
    [
        (lambda x: cp.sqrt(x - 1) ** 2, 0.0),
        (lambda x: (x + 3) ** 2 + 0 * cp.sqrt(x + 2), 1.0),
        (lambda x: x**6 + 6 * x + x * x - x**2, -5.0),
    ],
)
def test_domains_are_neither_lost_nor_gained(typed, least):
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(typed(cp.Variable(name="x")))))
    assert run_script(reformulation)["value"] == pytest.approx(least, abs=1e-5)


def shifted(model):
    """x becomes x + 1, and only a closure knows."""
    x = model.variables
    return rf.Step(model.mapped(rf.Substitution(x, x + 1.0)), "the origin moves", point_back=lambda point: point + 1)


def test_a_step_of_ones_own_is_written_too(monkeypatch):
    monkeypatch.setitem(rf.registry, "shifted", shifted)
    x = cp.Variable(2, name="x")
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(x @ cp.log(x))), ["shifted"])
    assert reformulation.convex.solve(solver=cp.CLARABEL) == pytest.approx(-2 / np.e)
    assert reformulation.recover()[x] == pytest.approx(np.full(2, 1 / np.e), rel=1e-3)
    space = dict(reformulation.data)
    exec(reformulation.code(), space)
    assert space["x"] == pytest.approx(np.full(2, 1 / np.e), rel=1e-3)


def test_recovering_keeps_the_users_own_choice_among_optima():
    x = cp.Variable(2, name="x", nonneg=True)
    reformulation = rf.reformulate(
        cp.Problem(cp.Maximize(cp.sum(x) / (cp.sum(x) + 1)), [cp.sum(x) <= 1]), ["charnes_cooper"]
    )
    reformulation.convex.solve(solver=cp.HIGHS)
    result = reformulation.recover()
    assert (result.status, result.value, sorted(x.value)) == ("optimal", pytest.approx(0.5), pytest.approx([0, 1]))
    assert result.certificate.verify()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_poor_solve_gets_an_honest_gap(sharpe):
    sharpe.convex.solve(solver=cp.CLARABEL, max_iter=1)
    with pytest.warns(rf.GapWarning):
        result = sharpe.recover()
    assert result.status == "feasible"
    assert result.value < 0.999 * BEST_RATIO
    assert result.bound == pytest.approx(BEST_RATIO)


@pytest.mark.parametrize("is_solved_first", [True, False])
def test_a_changed_problem_is_not_ignored(sharpe, w, is_solved_first):
    convex = sharpe.convex
    if is_solved_first:
        convex.solve(solver=cp.CLARABEL)
    extra = convex.var_dict["w_scaled"][0] == 0
    cp.Problem(convex.objective, [*convex.constraints, extra]).solve(solver=cp.CLARABEL)
    with pytest.raises(ValueError, match="has been changed"):
        sharpe.recover()
    assert w.value is None


def test_an_infeasible_solve_is_recovered_as_such():
    x = cp.Variable(name="x", nonneg=True)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(x * cp.log(x)), [x >= 2, x <= 1]))
    reformulation.convex.solve(solver=cp.CLARABEL)
    assert reformulation.recover().status == "infeasible"


@pytest.mark.parametrize("outer", [cp.abs, cp.sqrt])
def test_a_complex_symmetric_matrix_stays_symmetric(outer):
    Z = cp.Variable((2, 2), complex=True, symmetric=True)
    misfit = cp.sum_squares(Z - np.array([[1j, 1j], [3j, 2]]))
    problem = rf.reformulate(cp.Problem(cp.Minimize(outer(misfit)))).convex
    problem.solve()
    assert problem.variables()[0].value == pytest.approx(np.array([[1j, 2j], [2j, 2]]), abs=1e-3)
