"""ceil, floor and length, against enumeration; and integer programs without a floor."""

import cvxpy as cp
import numpy as np
import pytest

from ..support.solving import proved
from ..support.units import quietly_solved


@pytest.mark.parametrize("step", [cp.ceil, cp.floor])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("low", "high"), [(2.5, 7.5), (3, 7), (-7.00001, -2.99999), (1e-6, 2e-6)])
def test_a_step_over_an_interval(step, sign, low, high):
    x = cp.Variable()
    ends = getattr(np, step.__name__)([low, high])
    proved(sign * step(x) + 20, [x >= low, x <= high], min(sign * ends) + 20)


@pytest.mark.parametrize("seed", range(4))
def test_steps_of_integers(seed):
    rng = np.random.default_rng(seed)
    n, weights = cp.Variable(2, integer=True), rng.choice([-3, -1, 2, 5], 2)
    grid = np.indices((9, 9)).reshape(2, -1)

    def cost(module, n):
        return weights[0] * module.floor((n[0] + 2 * n[1]) / 3) + weights[1] * module.ceil(n[1] / 4) + n[0] + 100

    proved(cost(cp, n), [n >= 0, n <= 8], cost(np, grid).min())


def test_the_open_end_of_a_step_is_not_reached():
    x = cp.Variable(2)
    result = quietly_solved(cp.Problem(cp.Maximize(cp.sum(cp.ceil(x))), [x >= 0, cp.sum(x) <= 3]), time_limit=3)
    assert result.value == 4
    assert result.bound >= 4


def test_length_counts_every_nonzero():
    x = cp.Variable(4)
    proved(cp.length(x), [cp.abs(x) <= 1, x[2] >= 1e-5], 3)


def test_a_step_in_a_constraint_that_nothing_meets():
    problem = cp.Problem(cp.Minimize(0), [cp.exp(cp.ceil(cp.Variable())) <= -5])
    assert quietly_solved(problem, time_limit=3).status == "infeasible"


def test_an_integer_program_is_unbounded_only_if_it_has_a_point():
    n, x = cp.Variable(2, integer=True), cp.Variable()
    goal = cp.Maximize(cp.sum(n) + x)
    result = quietly_solved(cp.Problem(goal, [3 * n[0] - 7 * n[1] == 1, 2 * x <= n[0]]), time_limit=5)
    assert (result.status, result.value) == ("unbounded", np.inf)
    assert result.certificate.verify()
    assert quietly_solved(cp.Problem(goal, [2 * n[0] - 2 * n[1] == 1]), time_limit=2).status != "unbounded"
