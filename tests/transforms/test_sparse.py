"""Counts of nonzeros and separable costs, in numbers of any size and against the clock."""

import time

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

from ..support.data import NOW
from ..support.solving import proved, solve


def test_a_tiny_entry_is_kept_where_that_is_cheaper():
    x = cp.Variable(2)
    assert solve(cp.sum_squares(x - [1e-7, 1e-9]) + 1e-16 * rf.card(x))[x].tolist() == [pytest.approx(1e-7, abs=0), 0]


def test_a_limit_just_short_of_whole():
    x = cp.Variable(3)
    proved(cp.sum_squares(x - [1, 2, 3]), [rf.card(x) <= 2 - 1e-10], 5, ["separable"])


@pytest.mark.parametrize(
    ("loss", "least"),
    [
        (lambda t: cp.abs(cp.square(t - 1) - 1) + 0.1 * cp.abs(t - 3), 0.1),
        (lambda t: cp.minimum(cp.square(t - 1), 1) + cp.minimum(cp.square(t - 2), 4), 0.5),
        (lambda t: cp.abs(t - 1) - cp.square(t - 0.5), -8.25),
        (lambda t: 1e-15 * cp.square(t) + 0.3 * t + 0.1 * rf.nonzero(t), -0.8),
    ],
    ids=["two roots", "capped", "concave", "nearly linear"],
)
@pytest.mark.parametrize("origin", [0, NOW])
def test_pieces_keep_their_digits(loss, least, origin):
    t = cp.Variable() - origin
    proved(loss(t), [t >= -3, t <= 3], least, ["separable"], slack=1e-14 * origin)


@pytest.mark.parametrize("small", [1e-7, 1e-11])
def test_a_tiny_entry_of_the_sparsest_solution_counts(small):
    rng, x = np.random.default_rng(0), cp.Variable(11)
    A = rng.normal(size=(7, 11))
    rows, columns = 10.0 ** rng.integers(-8, 9, (7, 1)), 10.0 ** rng.integers(-8, 9, 11)
    proved(rf.card(x), [(rows * A * columns) @ x == rows[:, 0] * (A[:, :3] @ [1, 2, small])], 3, ["sparsest"])


def test_sparsest_runs_out_of_patience(monkeypatch):
    """A linear program for each of these columns would take minutes."""
    monkeypatch.setattr("reformulate.planning.runner.PATIENCE", 2.0)
    A = np.random.default_rng(0).normal(size=(100, 400))
    x = cp.Variable(400)
    plan = rf.reformulate(cp.Problem(cp.Minimize(rf.card(x)), [A @ x == A[:, :12].sum(axis=1)]), ["sparsest"])
    start = time.monotonic()
    with pytest.warns(rf.GapWarning):
        result = plan.solve()
    assert time.monotonic() - start < 10
    assert 1 <= result.bound < result.value == 12
