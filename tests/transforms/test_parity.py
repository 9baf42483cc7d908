"""Risk parity in mixed units."""

import cvxpy as cp
import numpy as np

from ..support.solving import assert_proved


def test_risk_parity_between_assets_in_mixed_units():
    units = np.array([1e-6, 1, 1e5])
    S = (0.6 * np.eye(3) + 0.4) * np.outer(units, units)
    w = cp.Variable(3, nonneg=True)
    risks = cp.multiply(w, S @ w)
    # With equal correlations, the weights are in inverse proportion to the volatilities.
    assert_proved(w[2], [cp.sum(w) == 1, risks[1:] == risks[0]], "risk_parity", 1e-5 / np.sum(1 / units))
