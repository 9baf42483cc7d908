"""Solves that check their own results."""

import tracemalloc
import warnings
from contextlib import contextmanager, suppress

import cvxpy as cp
import pytest

import reformulate as rf


def solve(objective, *constraints):
    result = rf.reformulate(cp.Problem(cp.Minimize(objective), list(constraints))).solve()
    assert result.status == "optimal"
    assert result.certificate.verify()
    return result


def proved(objective, limits, optimum, transforms=None, slack=0.0, seconds=20):
    result = rf.reformulate(cp.Problem(cp.Minimize(objective), limits), transforms).solve(time_limit=seconds)
    assert result.status == "optimal"
    assert result.value == pytest.approx(optimum, rel=2e-6, abs=slack)
    assert result.certificate.verify()
    return result


def assert_sound(objective, limits, optimum, transforms):
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning), suppress(rf.NoReformulation):
        assert (
            rf.reformulate(cp.Problem(cp.Minimize(objective), limits), transforms).solve(time_limit=2).bound <= optimum
        )


def solved(objective, constraints, transforms):
    """The result of these transforms alone, or None after a refusal."""
    try:
        with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
            return rf.reformulate(cp.Problem(objective, constraints), transforms=transforms).solve(time_limit=5)
    except rf.NoReformulation:
        return None


def assert_proved(cost, constraints, transform, least, within=2e-6):
    result = solved(cp.Minimize(cost), constraints, [transform])
    assert result.status == "optimal"
    assert result.value == pytest.approx(least, rel=within, abs=0 if least else 1e-12)
    assert result.bound <= least + within * abs(least)
    assert result.certificate.verify()


def assert_not_cut_off(cost, constraints, transform, reached):
    """Some feasible point costs `reached`, so no bound may be higher."""
    result = solved(cp.Minimize(cost), constraints, [transform])
    assert result is None or result.bound <= reached + 1e-6 * abs(reached)


@contextmanager
def within_memory(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 1e6 * megabytes
    finally:
        tracemalloc.stop()
