"""One suite for every entry of the catalogue."""

import dataclasses
import os
import pickle
import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems import CATALOGUE
from reformulate.certificates.proof import Proof

from .support.respelling import respell
from .support.scripts import run_script, solve_convex
from .support.units import RESTATEMENTS, assert_feasible_in, beside_a_huge_entry, in_units_of_their_own, quietly_solved

UNITS_SEED = int(os.environ.get("UNITS_SEED", "0"))
# Some others recognise a problem only in plain variables, and then leave a gap.
SOLVED_IN_ANY_UNITS = {
    "convex",
    "respell",
    "charnes_cooper",
    "log_change",
    "relax_equality",
    "s_lemma",
    "search",
    "substitute",
}
SEARCHED = {
    "search",
    "complementarity",
    "integer_ratio",
    "log_finite_sets",
    "homogenise",
    "boolean_ratios",
    "boolean_roots",
    "tabulate",
}
FIRST_FAMILIES = ("ratio", "geometric", "quadratic", "spectral", "cuts", "relax")


def cases(prefix):
    return [
        pytest.param(family, name, id=f"{family.__name__}-{name}")
        for family in CATALOGUE
        for name in family.methods(prefix)
    ]


each_family = pytest.mark.parametrize("family", CATALOGUE, ids=lambda family: family.__name__)


def assert_proved(problem, result, status, optimum):
    assert result.status == status
    assert result.value == pytest.approx(optimum, rel=3e-6)
    assert result.bound == pytest.approx(optimum, rel=3e-6)
    assert result.certificate.verify()
    if status == "optimal":
        assert problem.objective.value == pytest.approx(result.value, rel=1e-9)
    else:
        assert all(variable.value is None for variable in problem.variables())


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("family", "spelling"), cases("typed_"))
def test_every_spelling_is_proved(family, spelling, seed):
    instance = family(np.random.default_rng(seed))
    problem = getattr(instance, spelling)()
    assert_proved(problem, rf.reformulate(problem).solve(), family.status, instance.optimum())
    for constraint in problem.constraints if family.status == "optimal" else ():
        assert np.max(constraint.violation()) <= 1e-6


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("family", "spelling"), cases("typed_"))
def test_random_respellings_get_the_same_verdict(family, spelling, seed):
    rng = np.random.default_rng(seed)
    instance = family(rng)
    problem, factor = respell(getattr(instance, spelling)(), rng, keeps_units=family.needs_plain_variables)
    assert_proved(problem, rf.reformulate(problem).solve(), family.status, factor * instance.optimum())


@pytest.mark.parametrize("restate", RESTATEMENTS)
@each_family
def test_numbers_of_any_size_draw_no_false_claim(family, restate):
    rng = np.random.default_rng(UNITS_SEED)
    instance = family(rng)
    problem = instance.problem()
    restated = restate(problem, rng)
    result = quietly_solved(restated.problem, time_limit=1.5)
    if family.transform in SOLVED_IN_ANY_UNITS and restate in (in_units_of_their_own, beside_a_huge_entry):
        assert result.status == family.status
    if result is None:
        return
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    least = sign * instance.optimum()
    value, bound = (sign * each / restated.factor for each in (result.value, result.bound))
    slack = restated.accuracy * abs(least) if np.isfinite(least) else 0
    assert bound <= least + slack
    assert value >= least - slack
    if result.status not in ("feasible", "bound_only"):
        assert value <= least + slack
        assert result.status == family.status or (result.status, family.status) == ("optimal", "not_attained")
    if result.status in ("optimal", "feasible"):
        assert_feasible_in(problem, restated)
    assert result.certificate.verify()


def test_every_transform_has_a_family():
    assert {family.transform for family in CATALOGUE} == set(rf.registry)


@each_family
def test_the_expected_transform_is_used(family):
    reformulation = rf.reformulate(family(np.random.default_rng(0)).problem())
    assert family.transform in [step.name for step in reformulation.solve().steps]
    assert all(step.name in reformulation.explain() for step in reformulation.steps)


@pytest.mark.parametrize("family", [each for each in CATALOGUE if each.has_convex_form])
def test_a_named_solver_agrees(family):
    instance = family(np.random.default_rng(2))
    problem = instance.problem()
    is_searched = family.transform in SEARCHED
    solver = cp.SCIP if is_searched else cp.CLARABEL
    assert_proved(problem, rf.reformulate(problem).solve(solver=solver), family.status, instance.optimum())


@pytest.mark.parametrize(("family", "spelling"), cases("typed_"))
def test_the_convex_problem_and_its_code_give_the_answer(family, spelling):
    instance = family(np.random.default_rng(2))
    problem = getattr(instance, spelling)()
    optimum = pytest.approx(instance.optimum(), rel=1e-4, abs=1e-6)
    reformulation = rf.reformulate(problem)
    reformulation.solve()
    if not family.has_convex_form:
        with pytest.raises(rf.NoReformulation, match="no convex"):
            _ = reformulation.convex
        return

    space = run_script(reformulation)
    assert space["value"] == optimum
    is_exact = all(step.relation == "equivalence" for step in reformulation.steps)
    if is_exact and family.status == "optimal" and not family.ends_at_jumps:
        assert_is_the_answer(space, problem, instance.optimum())
    if any(f".{name}." in rf.registry[family.transform].__module__ for name in FIRST_FAMILIES):
        assert reformulation.code().count("\n") <= 40

    assert solve_convex(reformulation) == pytest.approx(space["problem"].value, rel=1e-5, abs=1e-6)
    assert not {each.id for each in reformulation.convex.variables()} & {each.id for each in problem.variables()}
    assert_proved(problem, reformulation.recover(), family.status, instance.optimum())


def assert_is_the_answer(space, problem, optimum):
    """To a solver's default accuracy. A function's handle holds no array."""
    if any(type(variable) is not cp.Variable for variable in problem.variables()):
        return
    for variable in problem.variables():
        assert np.shape(space[variable.name()]) == variable.shape
        variable.save_value(np.asarray(space[variable.name()]))
    assert problem.objective.value == pytest.approx(optimum, rel=1e-3, abs=1e-5)
    for constraint in problem.constraints:
        assert np.max(constraint.violation()) <= 1e-3 * max(1, *(np.abs(side.value).max() for side in constraint.args))


@pytest.mark.parametrize(("family", "name"), cases("near_"))
def test_near_misses_draw_no_false_claim(family, name):
    problem, optimum = getattr(family(np.random.default_rng(0)), name)()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rf.GapWarning)
            result = rf.reformulate(problem).solve(time_limit=1.5)
    except rf.NoReformulation as refusal:
        assert len(str(refusal)) < 1500
        return
    sign, slack = (1 if isinstance(problem.objective, cp.Minimize) else -1), 1e-7 + 3e-6 * min(abs(optimum), 1e9)
    assert sign * result.bound <= sign * optimum + slack
    assert sign * result.value >= sign * optimum - slack
    assert result.status in ("optimal", "feasible", "bound_only") or not np.isfinite(optimum)
    assert result.certificate.verify()


@each_family
def test_a_result_pickles(family):
    result = rf.reformulate(family(np.random.default_rng(0)).problem()).solve()
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.status, copy.value, copy.bound) == (result.status, result.value, result.bound)
    assert copy.certificate.verify()


@each_family
def test_tampering_fails_verification(family):
    certificate = rf.reformulate(family(rng := np.random.default_rng(0)).problem()).solve().certificate
    if certificate.point is not None:
        moved = {key: value + rng.uniform(0.1, 0.2, value.shape) for key, value in certificate.point.items()}
        assert not dataclasses.replace(certificate, point=moved).verify()
    forged = dataclasses.replace(certificate.argument, proof=spoiled(certificate.argument.proof, rng))
    assert not dataclasses.replace(certificate, argument=forged).verify()


def spoiled(proof, rng):
    changes = {}
    for name, value in vars(proof).items():
        if isinstance(value, Proof):
            changes[name] = spoiled(value, rng)
        elif isinstance(value, np.ndarray) and value.dtype == bool:
            changes[name] = ~value
        elif isinstance(value, tuple) and value and isinstance(value[0], Fraction):
            changes[name] = (value[0] - 1, *value[1:])
        elif isinstance(value, np.ndarray | float):
            changes[name] = (
                value[:1] if np.asarray(value).dtype.kind == "i" else rng.normal(size=np.shape(value)) - value
            )
    return dataclasses.replace(proof, **changes)
