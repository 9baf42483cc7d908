"""Each way of typing a discrete rule, against an optimum that was worked out by hand."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

DATA = np.sort(np.random.default_rng(0).uniform(1, 9, 12))
TABLE = [0, 1, 2, 4], [0, 3, 1, 5]

# A cost and constraints, and the least cost. x and y lie in [-10, 10], and s and t are free.
RULES = {
    "an infinite limit under a switch": (
        "z - cp.sum(v), [v <= 5, rf.implies(1 - z, v <= np.array([4.5, np.inf, 4.75]))]",
        -14.25,
    ),
    "either": ("(s - 0.2) ** 2, [rf.either(s <= -1, s >= 2)]", 1.44),
    "three alternatives": ("s + t, [s >= 0, t >= 0, rf.either(s >= 3, t >= 2, [s >= 1, t >= 0.5])]", 1.5),
    "a logarithm that is off": ("cp.abs(x + 3), [rf.either(cp.log(x) >= 1, x <= -4)]", 1),
    "a logarithm that is on": ("cp.abs(x - 2), [rf.either(cp.log(x) >= 1, x <= -4)]", np.e - 2),
    "roots entry by entry": ("cp.sum(v) - 3 * b[0], [v >= -1, rf.implies(b, cp.sqrt(v) >= 1), v <= 5]", -4),
    "an exponential cone": ("y, [x >= 1, rf.either(cp.ExpCone(x, cp.Constant(1.0), y), y >= 5)]", np.e),
    "a finite set": ("cp.abs(x - 3), [rf.either(cp.FiniteSet(x, [1, 4]), x >= 7)]", 1),
    "a semidefinite cone": ("cp.trace(X), [X >> 0, rf.either(X >> np.eye(2), X[0, 0] >= 3)]", 2),
    "conditions entry by entry": ("-cp.sum(v) - [1, 3, 7] @ b, [v >= 0, v <= 5, rf.implies(b, v <= [1, 3, 0])]", -18),
    "a switched equality": ("-x - 9 * z, [rf.implies(z, [x == 2, y >= 1])]", -11),
    "a constraint as the condition": ("-x - 2 * y, [rf.implies(x >= 1, y <= 8)]", -26),
    "two conditions at once": ("-x - 3 * cp.sum(b), [rf.implies(b[0] + b[1] - 1, x <= 0)]", -16),
    "nested": ("-x - 20 * z, [rf.implies(z, rf.either(x <= -3, x == 1))]", -21),
    "most that hold": ("-cp.sum(rf.holds(x * np.array([1, -1, 1, -1]) >= [1, 2, 3, -5])), []", -3),
    "most on a line": ("-cp.sum(rf.holds(np.arange(5) * 0.1 * x + y == [0.3, 0.37, 0.44, 2, 0.58])), []", -4),
    "just past a threshold": ("x + 10 * rf.holds(x <= 5), [x >= 0]", 5),
    "a whole step past it": ("cp.sum(n) + 10 * cp.sum(rf.holds(n <= 2)), []", 9),
    "all different": ("cp.sum(n), [rf.holds(n == n[[1, 2, 0]]) == 0]", 3),
    "a quantile without limits": ("s, [cp.sum(rf.holds(s >= DATA)) >= 9]", DATA[8]),
    "the sign of zero": ("2 * cp.sign(x) - x / 10, []", -2),
    "a dip in a table": ("rf.interp(x, *TABLE), [x >= 0.5]", 1),
    "past the end of a table": ("0.1 * cp.abs(s) - rf.interp(s, *TABLE), []", -4.6),
    "a level of a table": ("cp.abs(x - 3), [rf.interp(x, *TABLE) == 2]", 0.5),
    "a product that vanishes": ("-x - 2 * y, [x * y == 0]", -20),
    "the same without limits": ("s + t, [s >= 0, t >= 0, s * t == 0, 2 * s + t >= 2, s + 2 * t >= 2]", 2),
    "opposite signs": ("-x - y, [x * y <= 0, x * (y - 1) <= 0]", -10),
    "the second largest": ("cp.max(v) - cp.sum_largest(v, 2), [v >= 0, cp.sum(v) == 1]", -0.5),
    "the least median": (
        "cp.sum_largest(cp.abs(x - DATA), 6) - cp.sum_largest(cp.abs(x - DATA), 5), []",
        min(DATA[6:] - DATA[:6]) / 2,
    ),
    "trimmed squares": (
        "cp.sum_smallest((x - DATA[:6]) ** 2, 4), []",
        min(4 * DATA[k : k + 4].var() for k in range(3)),
    ),
    "a curve that is switched off": ("(1 - z) * (x - 3) ** 2 + 2 * z + x, [x >= 0]", 2),
}


def typed(text):
    names = {"cp": cp, "np": np, "rf": rf, "DATA": DATA, "TABLE": TABLE}
    names |= {name: cp.Variable(bounds=[-10, 10]) for name in "xy"} | {name: cp.Variable() for name in "st"}
    names |= {"z": cp.Variable(boolean=True), "b": cp.Variable(3, boolean=True), "v": cp.Variable(3)}
    names |= {"n": cp.Variable(3, integer=True, bounds=[0, 9]), "X": cp.Variable((2, 2), symmetric=True)}
    cost, constraints = eval(text, names)
    return cp.Problem(cp.Minimize(cost), constraints)


@pytest.mark.parametrize("name", RULES)
def test_the_rule_is_searched_exactly(name):
    text, least = RULES[name]
    problem = typed(text)
    result = rf.reformulate(problem, ["search", "every_case"]).solve(time_limit=20)
    assert (result.status, result.value) == ("optimal", pytest.approx(least, rel=2e-6))
    assert problem.objective.value == pytest.approx(result.value)
    assert all(constraint.violation() <= 1e-7 for constraint in problem.constraints)


def test_a_convex_table_needs_no_search():
    result = rf.reformulate(typed("rf.interp(x, [0, 1, 2], [2, 1, 4]), [x >= 0, x <= 2]")).solve()
    assert (result.status, result.value, result.checked) == ("optimal", pytest.approx(1), True)


def test_a_table_has_a_boolean_for_each_concave_kink_alone():
    convex = rf.reformulate(typed("rf.interp(x, [0, 1, 2, 3, 4], [0, 1, 3, 4, 7]), [x >= 0, x <= 4]")).convex
    assert sum(each.size for each in convex.variables() if each.attributes["boolean"]) == 1


def test_no_alternative_fits():
    assert rf.reformulate(typed("x, [rf.either(x >= 11, x <= -11)]")).solve().status == "infeasible"


@pytest.mark.filterwarnings("ignore::reformulate.GapWarning")
def test_an_alternative_without_a_floor_gives_no_bound():
    assert rf.reformulate(typed("s, [rf.either(s >= 11, s <= -11)]"), ["search"]).solve(time_limit=2).bound == -np.inf


def test_a_solver_that_cannot_search_is_left_to_the_relaxation():
    problem = typed("cp.sum(v), [v >= [1, 0, 0], v[1:] * v[0] == 0]")
    result = rf.reformulate(problem).solve(solver=cp.CLARABEL)
    assert (result.status, result.value, result.checked) == ("optimal", pytest.approx(1), True)


def test_a_rewrite_keeps_the_rounding_of_a_typed_limit_on_an_integer():
    n = cp.Variable(integer=True, bounds=[0, 9])
    assert 0.1 * 3 + 100 <= 100 + 0.3
    result = rf.reformulate(cp.Problem(cp.Maximize(n**1.5), [0.1 * n + 100 <= 100 + 0.3])).solve()
    assert (result.status, n.value) == ("optimal", 3)


def test_a_long_finite_set_under_a_matrix_inequality_has_one_case_for_each_member():
    x = cp.Variable()
    constraints = [cp.FiniteSet(x, np.sqrt(np.arange(14))), cp.bmat([[x, 2.5], [2.5, x]]) >> 0]
    result = rf.reformulate(cp.Problem(cp.Minimize(x), constraints)).solve(time_limit=20)
    assert (result.status, result.value) == ("optimal", pytest.approx(np.sqrt(7)))
