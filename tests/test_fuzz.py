"""Random problems: no false claim, no exception but the library's own, and nothing refused that CVXPY solves."""

import os
import warnings

import numpy as np
import pytest

import reformulate as rf

from .trees import boxed_problem

BATCHES = int(os.environ.get("FUZZ_BATCHES", "6"))


@pytest.mark.parametrize("batch", range(BATCHES))
def test_claims_agree_with_a_grid_search(batch):
    for seed in range(25 * batch, 25 * batch + 25):
        problem, least = boxed_problem(np.random.default_rng(seed))
        context = f"seed {seed}: {problem}"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rf.GapWarning)
                result = rf.reformulate(problem).solve(time_limit=0.5 + 2 * problem.is_dcp())
        except rf.NoReformulation as refusal:
            assert not problem.is_dcp() or least == np.inf, f"{context}\n{refusal}"
            continue
        assert result.bound <= least + 1e-6 * (1 + abs(least)), context
        assert result.status != "optimal" or result.value <= least + 2e-6 * (1 + abs(least)), context
        assert result.status == "optimal" or not problem.is_dcp() or least == np.inf, f"{context}\n{result}"
        assert result.certificate.verify(), context
