"""A symmetry that a tiny number breaks is no symmetry."""

import cvxpy as cp
import pytest

import reformulate as rf


def test_a_tiny_offset_fixes_the_phase():
    w = cp.Variable(complex=True)
    with pytest.raises(rf.NoReformulation, match="changes the problem"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.abs(w + 3e-13)), [cp.abs(w) >= 1e-13]), transforms=["fix_phase"])


def test_symmetry_that_a_tiny_coefficient_breaks():
    W, leak = cp.Variable((2, 2), nonneg=True), cp.Variable()
    limits = [W[0, 1] - W[1, 0] == 1e-14 * leak, cp.sum(W, axis=1) == 1]
    with pytest.raises(rf.NoReformulation, match="symmetric"):
        rf.reformulate(cp.Problem(cp.Minimize(rf.slem(W)), limits), transforms=["slem_to_norm"])
