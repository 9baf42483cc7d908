"""Random problems: no false claim, no exception but the library's own, and nothing refused that CVXPY solves."""

import os
import warnings

import numpy as np
import pytest

import reformulate as rf

from .support.trees import boxed_problem
from .support.units import RESTATEMENTS, quietly_solved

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


@pytest.mark.parametrize("restate", RESTATEMENTS)
@pytest.mark.parametrize("batch", range(BATCHES // 3))
def test_claims_hold_in_numbers_of_any_size(batch, restate):
    for seed in range(1000 + 15 * batch, 1000 + 15 * batch + 15):
        rng = np.random.default_rng(seed)
        problem, least = boxed_problem(rng)
        restated = restate(problem, rng)
        result = quietly_solved(restated.problem, time_limit=0.5)
        if result is not None:
            context = f"seed {seed}: {problem}\n{result}"
            slack = restated.accuracy * (1 + abs(least))
            assert result.bound / restated.factor <= least + slack, context
            assert result.status != "optimal" or result.value / restated.factor <= least + slack, context
            assert result.certificate.verify(), context
