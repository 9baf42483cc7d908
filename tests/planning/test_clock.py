"""Planning under the solve's clock, and what a long solve shows. The transforms here take whatever time they get."""

import io
import sys
import time
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.planning import progress

LEAST = -((2 * np.e) ** -0.5)


def bump():
    z = cp.Variable(name="z")
    return cp.Problem(cp.Minimize(z * cp.exp(-(z**2))), [z >= -2, z <= 2])


def endless(model):
    for _ in range(3000):
        rf.check_clock()
        time.sleep(0.01)
    pytest.fail("the clock never stopped the transform")


@dataclass
class Waiting(rf.Program):
    """It waits until its time is up, or until something has happened."""

    has_happened: object = bool

    narrows_gap = True

    def direct(self, context):
        while context.remaining > 0 and not self.has_happened():
            time.sleep(0.01)
        yield rf.Finding()


def waiting(program):
    return rf.transform(rf.Cost.SEARCH)(lambda model: rf.Step(program, "it waits", "relaxation"))


def test_a_rewrite_that_never_ends_leaves_time_for_a_point_and_a_bound(monkeypatch):
    monkeypatch.setitem(rf.registry, "endless", endless)
    reformulation = rf.reformulate(bump())
    assert "not yet planned" in repr(reformulation)
    result = reformulation.solve(time_limit=3)
    assert (result.value, result.bound) == pytest.approx((LEAST, LEAST))


def test_a_solve_that_is_all_planning_says_so(monkeypatch):
    monkeypatch.setitem(rf.registry, "endless", endless)
    reformulation = rf.reformulate(bump(), ["endless"])
    with pytest.raises(rf.NoReformulation, match="time limit"):
        reformulation.solve(time_limit=0.2)


def test_a_rewrite_that_was_cut_short_is_not_taken_for_a_refusal(monkeypatch):
    calls = []

    def slow_at_first(model):
        calls.append(model)
        return endless(model) if len(calls) <= 2 else rf.registry["respell"](model)

    monkeypatch.setitem(rf.registry, "slow_at_first", slow_at_first)
    x = cp.Variable(pos=True)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(x + 4 / x)), ["slow_at_first"])
    result = reformulation.solve(time_limit=3)
    assert (result.status, result.value) == ("optimal", pytest.approx(4))
    assert len(calls) == 3  # in `reformulate`, early in the solve, and after being put off


def test_a_program_that_takes_all_its_time_does_not_cost_the_interval_bound(monkeypatch):
    monkeypatch.setitem(rf.registry, "waiting", waiting(Waiting()))
    with pytest.warns(rf.GapWarning):
        result = rf.reformulate(bump(), ["waiting"]).solve(time_limit=1)
    assert result.bound == pytest.approx(-2)
    assert result.certificate.verify()


@pytest.mark.parametrize("place", ["terminal", "notebook", "file"])
def test_a_long_solve_shows_its_stage_and_interval_where_someone_is_looking(place, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return place == "terminal"

    stream = Stream()
    line = "waiting: the optimum lies in [-2, -0.4288"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", 0.01)
    monkeypatch.setattr(progress, "REDRAW", 0.01)
    monkeypatch.setitem(rf.registry, "waiting", waiting(Waiting(lambda: line in stream.getvalue())))
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    with pytest.warns(rf.GapWarning):
        rf.reformulate(bump(), ["waiting"]).solve(time_limit=0.5 if place == "file" else 20)
    assert stream.getvalue() == "" if place == "file" else line in stream.getvalue()


def test_an_exact_program_that_runs_out_of_time_leaves_the_interval_bound(monkeypatch):
    program = Waiting()
    program.narrows_gap = False
    monkeypatch.setitem(rf.registry, "waiting", lambda model: rf.Step(program, "it waits"))
    with pytest.warns(rf.GapWarning, match="time limit"):
        result = rf.reformulate(bump(), ["waiting"]).solve(time_limit=0.3)
    assert (result.status, result.bound) == ("bound_only", pytest.approx(-2))
