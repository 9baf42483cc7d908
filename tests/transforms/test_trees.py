"""What a counterfactual promises beyond its value."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.counting import Counterfactual

from ..support.solving import solve


@pytest.mark.parametrize("seed", range(8))
def test_the_tree_itself_gives_the_label(seed):
    instance, z = Counterfactual(rng := np.random.default_rng(seed)), cp.Variable(2)
    for label in ("in", "out"):
        solve(cp.norm1(z - rng.uniform(-2, 2, 2)), rf.mismatch(instance.tree, z, label) <= 0)
        assert instance.tree.predict([z.value]) == [label]
