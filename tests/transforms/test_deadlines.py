"""Long loops stop when the time is up, and what they have found by then is valid."""

import time

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.clusters import SeparatedClusters
from problems.family import corners
from reformulate.arrays import sparse
from reformulate.programs.contract import Context
from reformulate.transforms.cuts.max_cut_program import SignQuadratic
from reformulate.transforms.segments.k_means_program import KMeans
from reformulate.transforms.segments.proof import Series
from reformulate.transforms.segments.segmentation_program import Segmentation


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


def test_k_means_with_no_time_left_still_places_every_centre():
    family = SeparatedClusters(np.random.default_rng(0))
    (finding,) = KMeans(family.points, family.weights, 3, is_last_word=True).direct(Context(deadline=0))
    assert finding.point.shape == (3, 2)
    assert finding.proof.bound().value <= family.optimum()


def test_annealing_with_no_time_left_still_gives_signs_that_no_flip_improves():
    upper = np.triu(np.random.default_rng(0).normal(size=(8, 8)), 1)
    C = upper + upper.T
    (finding,) = SignQuadratic(sparse(C)).direct(Context(deadline=0))
    assert np.all(finding.point * (C @ finding.point) < 0)
    assert finding.proof.bound().value <= min((2 * x - 1) @ C @ (2 * x - 1) for x in corners(8))


def test_a_sweep_resumes_between_looks_at_the_clock_and_stops_at_the_deadline(monkeypatch):
    monkeypatch.setattr("reformulate.transforms.segments.line_kernels.ROUND", 3)
    y = np.repeat([0.0, 5.0, -2.0], 10)
    program = Segmentation(Series(y, np.ones(30), np.append(0, np.ones(29)), most=None))
    (finding,) = program.direct(Context())
    assert finding.point == pytest.approx(y)
    assert finding.proof.bound().value == pytest.approx(2)
    assert not list(program.direct(Context(deadline=0)))
