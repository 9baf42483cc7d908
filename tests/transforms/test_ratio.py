"""The sign that a concave denominator needs, and bisection against the clock."""

import time

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.clock import OutOfTime, interrupting_at

from ..support.models import instance_for, model_of


@pytest.mark.parametrize(
    ("shift", "optimum"),
    [(0.0, -1.0), (0.5, -0.5), (2.0, 1 / np.sqrt(4))],
    ids=["never positive", "of both signs", "positive"],
)
@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e6])
def test_a_bounded_ratio_over_a_root_is_not_called_unbounded(shift, optimum, unit):
    x, y = cp.Variable(), cp.Variable()
    limits = [x >= unit, x <= 4 * unit, y >= 0, y <= 1]
    problem = cp.Problem(cp.Minimize((shift - y) / cp.sqrt(x / unit)), limits)
    result = rf.reformulate(problem).solve(time_limit=5)
    assert result.value == pytest.approx(optimum, rel=1e-5)
    assert result.bound <= optimum + 1e-6
    assert result.certificate.verify()


def test_the_opening_solve_of_bisection_is_neither_a_step_nor_a_refusal_if_cut_short(monkeypatch):
    model = model_of(instance_for("bisection").problem())
    monkeypatch.setattr("reformulate.transforms.ratio.bisection._is_some_level_convex", lambda *args: True)
    with interrupting_at(time.monotonic()), pytest.raises(OutOfTime):
        rf.registry["bisection"](model)
