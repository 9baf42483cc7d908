"""Problems on which a search has lost feasible points. Each bound must stay below a value that is attained."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

pytestmark = pytest.mark.filterwarnings("ignore::reformulate.errors.GapWarning")

LAST_CREST = 31 * np.pi - np.arcsin(0.99)  # the largest x up to 100 with sin(x) >= 0.99


def searched(cost: cp.Expression, constraints: list[cp.Constraint]) -> rf.Result:
    return rf.reformulate(cp.Problem(cp.Minimize(cost), constraints), ["spatial"]).solve(time_limit=0.6)


def test_asymptote_under_a_chain_of_squares() -> None:
    z = cp.Variable(bounds=[0, 1])
    y, u, v = cp.Variable(3)
    assert searched(z, [z * y == 1, y**2 == u, u**2 == v]).bound <= 1e-6


def test_asymptote_under_a_power_of_a_sum() -> None:
    z = cp.Variable(bounds=[0, 1])
    y, u = cp.Variable(2)
    assert searched(z, [z * y == 1, (y + z) ** 4 == u]).bound <= 1e-6


def test_valley_that_runs_past_the_engines_infinity() -> None:
    x, y, z = cp.Variable(3)
    assert searched(1 + x**2 + (x * y - 1) ** 2 + (y**8 - z) ** 2, []).bound <= 1 + 1e-8


@pytest.mark.parametrize("relation", [cp.Expression.__le__, cp.Expression.__eq__])
def test_descent_that_starts_where_a_chain_is_huge(relation: Callable) -> None:
    x = cp.Variable(bounds=[0, 1])
    v = cp.Variable(4)
    assert searched(1 + x**2 * (1 - 1e-4 * v[0]), [relation(v[:-1] ** 2, v[1:])]).bound == -np.inf


def test_open_factor_makes_up_for_a_vanishing_exponential() -> None:
    x = cp.Variable(bounds=[0, 100])
    y = cp.Variable()
    assert searched(-x, [cp.exp(-x) * y >= 1, cp.nlp.sin(x) >= 0.99]).bound <= -LAST_CREST + 1e-6


def test_huge_factor_makes_up_for_a_tiny_one() -> None:
    x = cp.Variable(bounds=[1, 1000])
    z = cp.Variable(nonneg=True)
    assert searched(-(x**8) * z, [z * x**8 <= 1 + x / 1000]).bound <= -2 + 1e-6


def test_faint_limit_beside_a_big_m() -> None:
    x, y = cp.Variable(2, bounds=[0, 1e10])
    on = cp.Variable(boolean=True)
    assert searched(-x * y, [x <= 1e10 * on, y <= 1e10 * (1 - on) + 1]).bound <= -1e10 * (1 - 1e-6)


def test_root_of_a_sum_that_rounds_to_below_zero() -> None:
    z = cp.Variable(5, boolean=True)
    cost = cp.sqrt(np.array([0, 1, 0, 0.4, 0.4]) @ z + 0.7) + 2.5 * (np.array([2, 0, 1, 0, -3]) @ z + 1) ** 0.75
    assert searched(cost, []).bound <= np.sqrt(1.1) + 1e-6


@pytest.mark.parametrize("atom", [lambda M: -cp.log_det(M), cp.lambda_max, lambda M: cp.matrix_frac(np.ones(2), M)])
def test_domain_of_a_matrix_does_not_bind_an_alternative_that_is_off(atom: Callable) -> None:
    M = cp.Variable((2, 2), bounds=[-2, 2])
    problem = cp.Problem(cp.Minimize(cp.trace(M)), [rf.either(atom(M) <= -9, M[0, 1] >= M[1, 0] + 1)])
    with pytest.raises(rf.NoReformulation, match="cannot be switched off"):
        rf.reformulate(problem).solve()


def test_domain_that_is_declared_needs_no_switch() -> None:
    M = cp.Variable((2, 2), symmetric=True)
    problem = cp.Problem(cp.Maximize(cp.trace(M)), [rf.either(cp.lambda_max(M) <= 1, M <= 0), cp.abs(M) <= 2])
    assert rf.reformulate(problem).solve().value == pytest.approx(2, rel=1e-6)


def test_domain_under_an_index_does_not_bind_entries_that_are_off() -> None:
    v = cp.Variable(3, bounds=[-2, 3])
    on = cp.Variable(2, boolean=True)

    def problem(logarithms: cp.Expression) -> cp.Problem:
        return cp.Problem(cp.Minimize(cp.sum(v)), [rf.implies(on, logarithms >= 0), cp.sum(on) >= 1])

    assert rf.reformulate(problem(cp.log(v[:2]))).solve().value == pytest.approx(-3, rel=1e-6)
    with pytest.raises(rf.NoReformulation, match="entry by entry"):
        rf.reformulate(problem(cp.log(v)[:2])).solve()


def test_domain_of_a_condition_does_not_bind_an_alternative_that_is_off() -> None:
    x, y = cp.Variable(2, bounds=[-5, 5])
    problem = cp.Problem(cp.Minimize(x), [rf.either(x <= -2, rf.implies(cp.sqrt(x) >= 1, y >= 1))])
    assert rf.reformulate(problem).solve(time_limit=2).value == pytest.approx(-5, rel=1e-6)


def test_domain_that_cvxpy_does_not_declare_is_switched_too() -> None:
    x = cp.Variable(bounds=[-2, 2])
    y = cp.Variable(bounds=[2, 3])
    problem = cp.Problem(cp.Minimize(x), [rf.either(cp.one_minus_pos(y) >= 0.5, x <= -1)])
    assert rf.reformulate(problem).solve(time_limit=2).value == pytest.approx(-2, rel=1e-6)
