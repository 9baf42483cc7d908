"""Which chain the planner prefers, and that a transform's name and origin decide nothing."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems import CATALOGUE
from problems.family import corners
from reformulate.certificates.statement import Statement
from reformulate.planning.chain import Chain
from reformulate.planning.planner import Plan
from reformulate.reading.source import Source
from reformulate.transforms.registry import chosen_transforms

WITH_NEW_VARIABLES = ("absorb_scale", "reciprocal", "change_variable", "relax_norm")


def names(result):
    return [step.name for step in result.steps]


def test_a_linear_program_is_not_solved_in_logarithms():
    rng = np.random.default_rng(0)
    crosstalk = rng.uniform(0, 0.05, (6, 6)) * (1 - np.eye(6))
    power = cp.Variable(6, pos=True)
    problem = cp.Problem(cp.Minimize(cp.sum(power)), [power / (crosstalk @ power + 0.1) >= 2])
    result = rf.reformulate(problem).solve()
    assert names(result) == ["rearrange", "convex"]
    assert result.value == pytest.approx(np.linalg.solve(np.eye(6) - 2 * crosstalk, np.full(6, 0.2)).sum())


def test_a_definition_is_substituted_and_not_relaxed():
    x, cost = cp.Variable(3), cp.Variable(3)
    result = rf.reformulate(cp.Problem(cp.Minimize(cp.sum(cost - 2 * x)), [cost == cp.exp(x)])).solve()
    assert names(result) == ["substitute", "convex"]
    assert result.value == pytest.approx(3 * (2 - 2 * np.log(2)))


def test_a_change_of_variable_comes_before_a_relaxation():
    speed, push = cp.Variable(2, nonneg=True), cp.Variable(bounds=[-1, 3])
    limits = [speed[0] == 1, speed[1] ** 2 - speed[0] ** 2 == push]
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cp.sum(1 / speed)), limits))
    assert all(step.relation == "equivalence" for step in reformulation.steps)
    assert reformulation.solve().value == pytest.approx(1.5)


def test_a_transform_keeps_its_compiled_solve_under_another_name(monkeypatch):
    monkeypatch.setitem(rf.registry, "homogenise", rf.registry["charnes_cooper"])
    x, rate = cp.Variable(), cp.Parameter(nonneg=True, value=1.0)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize((x + rate) / (x + 2)), [x >= 0, x <= 3]), ["homogenise"])
    for rate.value in (1.0, 1.2):
        reformulation.solve()
    monkeypatch.setattr(Chain, "extended", lambda *args: pytest.fail("it ran a transform again"))
    rate.value = 1.5
    assert reformulation.solve().value == pytest.approx(0.75)


def without_exp_of_booleans(model):
    """exp(b) is 1 + (e - 1) b at both values of a boolean."""
    model = model.normal
    atoms = model.parts(rf.Kind.EXP)
    if not len(atoms) or not np.isin(atoms.inner().ids, model.variables.ids[model.integer]).all():
        return rf.Refusal("there is no exponential of a boolean")
    return rf.Step(model.mapped(rf.Substitution(atoms, atoms.inner() * (np.e - 1) + 1)), "exp is linear on booleans")


def test_a_users_rewrite_reaches_the_search(monkeypatch):
    monkeypatch.setitem(rf.registry, "linearise", without_exp_of_booleans)
    rng = np.random.default_rng(0)
    worth, weight = rng.uniform(1, 2, (2, 8))
    chosen = cp.Variable(8, boolean=True)
    problem = cp.Problem(cp.Maximize(worth @ cp.exp(chosen)), [weight @ chosen <= 5])
    result = rf.reformulate(problem, ["linearise", "search"]).solve()
    assert (result.status, names(result)) == ("optimal", ["linearise", "search"])
    assert result.value == pytest.approx(max(worth @ np.exp(b) for b in corners(8) if weight @ b <= 5))


@dataclass
class Onlooker(rf.Program):
    seen: list

    narrows_gap = True

    def direct(self, context):
        self.seen.append(context.incumbent())
        yield rf.Finding()


def halved(model):
    """In the new variables y = x / 2."""
    y = model.graph.variables(len(model.variables))
    target, point_back = model.substituted(model.variables, y * 2, y)
    return rf.Step(target, "halved", point_back=point_back, point_forward=lambda x: x / 2)


@pytest.mark.parametrize(
    ("rewrite", "expected"),
    [(rf.registry["substitute"], [-(0.5**0.5)]), (halved, [-(0.5**1.5), -0.5 * (2 * np.e) ** -0.5])],
)
def test_the_best_point_is_carried_forward(rewrite, expected, monkeypatch):
    seen = []

    @rf.transform(rf.Cost.SEARCH)
    def look(model):
        return rf.Refusal("it waits for the rewrite") if model.spelling else rf.Step(Onlooker(seen), "", "relaxation")

    monkeypatch.setitem(rf.registry, "rewrite", rewrite)
    monkeypatch.setitem(rf.registry, "look", look)
    z = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(z[1]), [z[1] == z[0] * cp.exp(-(z[0] ** 2)), cp.abs(z[0]) <= 2])
    with pytest.warns(rf.GapWarning):
        rf.reformulate(problem, ["rewrite", "look"]).solve()
    (point,) = seen
    np.testing.assert_allclose(point, expected, rtol=1e-4)


def test_a_linear_integer_program_goes_straight_to_the_engine(capsys):
    n = cp.Variable(2, integer=True)
    problem = cp.Problem(cp.Maximize(5 * n[0] + 4 * n[1]), [n >= 0, 6 * n[0] + 4 * n[1] <= 24, n[0] + 2 * n[1] <= 6])
    assert rf.reformulate(problem).solve(verbose=True).value == 20
    assert "local improvement" not in capsys.readouterr().out


@pytest.mark.parametrize("family", [each for each in CATALOGUE if each.transform in WITH_NEW_VARIABLES])
def test_a_point_comes_back_from_new_variables_as_it_went_forward(family):
    problem = family(np.random.default_rng(0)).problem()
    chain = Plan(Source(Statement.of(problem, [])), chosen_transforms([family.transform, "charnes_cooper"])).first
    x = np.clip(
        np.random.default_rng(0).uniform(0.2, 0.8, len(chain.start.variables)),
        *chain.start.ranges.of(chain.start.variables),
    )
    np.testing.assert_allclose(chain.steps[0].point_back(chain.point_forward(x)), x)
