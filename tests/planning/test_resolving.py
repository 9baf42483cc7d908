"""Later solves at new values of the Parameters: what they reuse, and that their answers stay right."""

import os
import warnings

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.planning.chain import Chain
from reformulate.planning.planner import Plan

from ..support.trees import tree

GRID = np.stack(np.meshgrid(*[np.linspace(0.5, 3.5, 601)] * 2)).reshape(2, -1)
VALUES = [1.0, 1.3, 2.9, 0.6, 2.0]


def offset(x, p, lib):
    return (x[0] - p) / (x[0] + x[1] + p), [x[1] - p - 1]


def coefficient(x, p, lib):
    return (1 - p * x[0] + x[1] / p) / (p * x[1] + 2), [p * x[0] + x[1] - 6]


def nested(x, p, lib):
    return (p * (x[0] + (p - 4) * x[1]) + 1) ** 2 / x[0] + x[0], []


def priced(x, p, lib):
    return (p * (x[0] - 2) ** 2 + p * lib.exp(x[1]) + 1) / x[0], []


def penalised(x, p, lib):
    return p * (x[0] - 2) ** 2 - lib.log(x[1]) / p + x[1] ** 2 / x[0], []


def geometric(x, p, lib):
    return p / (x[0] * x[1] ** 2) + x[0] * x[1] / (p + 1), [x[0] * x[1] - 2 * p]


def exponent(x, p, lib):
    return x[0] ** p / x[1] + x[1] / x[0], []


def saddle(x, p, lib):
    return p * x[0] * x[1] - x[0] ** 2, [(x[0] - 2) ** 2 + (x[1] - 2) ** 2 - 1]


def stated(model):
    x, p = cp.Variable(2, name="x", pos=True), cp.Parameter(name="p", pos=True, value=VALUES[0])
    cost, rows = model(x, p, cp)
    return cp.Problem(cp.Minimize(cost), [x >= 0.5, x <= 3.5, *(row <= 0 for row in rows)]), p


def least(model, value):
    cost, rows = model(GRID, value, np)
    return np.min(cost, where=np.all(np.array([*rows, 0 * cost]) <= 1e-12, axis=0), initial=np.inf)


@pytest.mark.parametrize("model", [offset, coefficient, nested, priced, penalised, geometric, exponent, saddle])
def test_later_solves_agree_with_a_grid(model):
    problem, p = stated(model)
    reformulation, results = rf.reformulate(problem), []
    for p.value in VALUES:
        results.append(reformulation.solve())
    for value, result in zip(VALUES, results):
        assert result.status == "optimal"
        assert least(model, value) - 2e-2 <= result.value <= least(model, value) + 1e-5
        assert result.certificate.verify()


@pytest.mark.parametrize(
    ("model", "compilations"),
    [(offset, 1), (coefficient, 1), (nested, 1), (penalised, 1), (geometric, 1), (exponent, 4)],
)
def test_later_solves_do_not_plan_and_seldom_compile(model, compilations, monkeypatch):
    problem, p = stated(model)
    reformulation, calls, steps = rf.reformulate(problem), [], Chain.completed
    names = [step.name for step in reformulation.solve().steps]
    monkeypatch.setattr(Plan, "outcome", lambda *args: pytest.fail("it planned again"))
    monkeypatch.setattr(Chain, "completed", lambda *args: calls.append(args) or steps(*args))
    for p.value in VALUES[1:]:
        assert [step.name for step in reformulation.solve().steps] == names
    assert len(calls) == compilations


def test_a_change_of_sign_changes_the_plan():
    x, price = cp.Variable(), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(price * x**2 + x), [x >= -2, x <= 1]))
    for price.value, optimum in [(1, -0.25), (2, -0.125), (-1, -6), (0, -2), (4, -0.0625)]:
        result = reformulation.solve()
        assert (result.status, result.value) == ("optimal", pytest.approx(optimum))


def test_later_solves_can_be_infeasible_or_unbounded():
    x, slope, cap = cp.Variable(), cp.Parameter(value=1.0), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(slope * x + 1 / x), [x >= 1, 1 / x <= cap, cap * x >= 0.5]))
    cases = [(1, 1, "optimal"), (2, 1, "optimal"), (-1, 1, "unbounded"), (0, 1, "not_attained"), (1, -1, "infeasible")]
    for slope.value, cap.value, status in cases:
        assert reformulation.solve().status == status


def test_later_solves_follow_a_change_of_units():
    x, size = cp.Variable(2, pos=True), cp.Parameter(pos=True)
    problem, size.value = cp.Problem(cp.Minimize(size * x[0] + x[1] / size), [x[0] * x[1] >= size**2]), 1.0
    reformulation = rf.reformulate(problem)
    for size.value in (1.0, 2.0, 1e-7, 3e-7, 1e8):
        assert reformulation.solve().value == pytest.approx(2 * size.value, rel=2e-6)


def test_later_solves_keep_cvxpys_duals():
    rng = np.random.default_rng(0)
    x, t, c, A = cp.Variable(3), cp.Variable(), cp.Parameter(3, nonneg=True), cp.Parameter((2, 3))
    lam = cp.Parameter(nonneg=True)
    limits = [x >= 0, A @ x >= 1, cp.SOC(t, x)]
    problem = cp.Problem(cp.Minimize(c @ x + t + lam * cp.sum_squares(x - [1, -2, 0])), limits)
    c.value, A.value, lam.value = np.ones(3), np.ones((2, 3)), 1.0
    reformulation = rf.reformulate(problem)
    for _ in range(4):
        c.value, A.value, lam.value = rng.random(3), rng.random((2, 3)), rng.random()
        value = problem.solve(solver=cp.CLARABEL)
        duals = [np.ravel(dual.value) for limit in limits for dual in limit.dual_variables]
        assert reformulation.solve().value == pytest.approx(value, rel=1e-6)
        ours = [np.ravel(dual.value) for limit in limits for dual in limit.dual_variables]
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate(duals), atol=1e-3)


@pytest.mark.parametrize("batch", range(int(os.environ.get("FUZZ_BATCHES", "2"))))
def test_random_problems_with_parameters_make_no_false_claim(batch):
    for seed in range(10 * batch, 10 * batch + 10):
        rng, x, p = np.random.default_rng(seed), cp.Variable(2, name="x"), cp.Parameter(3, name="p", value=np.ones(3))
        parts, twins = zip(*(tree(rng, x, int(depth)) for depth in rng.integers(0, 2, 4)))
        is_ratio = rng.random() < 0.5

        def model(a, b, c, d, p, is_ratio=is_ratio):
            return (p[0] * a + p[1]) / b if is_ratio else p[0] * a + b, p[2] * c - d - p[1]

        cost, row = model(*parts, p)
        with warnings.catch_warnings(action="ignore", category=rf.GapWarning), np.errstate(all="ignore"):
            reformulation = rf.reformulate(cp.Problem(cp.Minimize(cost), [x >= 0.5, x <= 3.5, row <= 0]))
            for p.value in [*rng.uniform(0.2, 3, (3, 3)), *rng.normal(size=(2, 3)).round()]:
                costs, rows = model(*(twin(GRID[:, ::7]) for twin in twins), p.value)
                best = np.min(costs, where=np.isfinite(costs) & (rows <= -1e-9), initial=np.inf)
                try:
                    result = reformulation.solve(time_limit=0.3)
                except rf.NoReformulation:
                    break
                assert result.bound <= best + 1e-6 * (1 + abs(best)), f"seed {seed} at {p.value}"
                assert result.certificate.verify(), f"seed {seed} at {p.value}"
                if result.status == "feasible":
                    break


def test_a_parameter_inside_a_perspective_is_followed():
    x, s, centre = cp.Variable(), cp.Variable(nonneg=True), cp.Parameter(value=1.0)
    cost = cp.perspective(cp.square(x - centre), s) + s
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cost), [s >= 1, x <= -1]))
    first, centre.value = reformulation.solve(), 2.0
    assert (first.value, reformulation.solve().value) == pytest.approx((5, 10))
    assert first.certificate.verify()


def test_a_parameter_as_a_cones_whole_argument_keeps_its_duals():
    w, radius = cp.Variable(3), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(np.array([1, 2, 2]) @ w), [cone := cp.SOC(radius, w)]))
    for radius.value in (1.0, 2.0, 3.0):
        reformulation.solve()
        assert np.ravel(cone.dual_variables[1].value) == pytest.approx([1, 2, 2], rel=1e-3)


def test_a_domain_that_holds_a_parameter_is_not_lost():
    x, slope, rate = cp.Variable(), cp.Parameter(value=1.0), cp.Parameter(value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(slope * x + 0 * cp.sqrt(1e9 - rate * x)), [x >= 0]))
    reformulation.solve()
    slope.value = -1.0
    result = reformulation.solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(-1e9))


def test_a_reused_chain_obeys_a_step_that_limits_what_follows():
    def limiting(model):
        return rf.Step(model.edited(), "nothing changes", then=("peel",) if top.value > 1 else None)

    x, top = cp.Variable(), cp.Parameter(value=1.0)
    problem = cp.Problem(cp.Minimize(x + top / x), [x >= 0.5])
    reformulation = rf.Reformulation(problem, {"limiting": limiting, "convex": rf.registry["convex"]})
    assert [step.name for step in reformulation.solve().steps] == ["limiting", "convex"]
    top.value = 2.0
    with pytest.raises(rf.NoReformulation):
        reformulation.solve()
