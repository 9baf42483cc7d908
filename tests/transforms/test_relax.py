"""Local search in any units."""

import cvxpy as cp
import numpy as np
import pytest

from ..support.solving import proved


@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1e6])
def test_an_exact_curve_is_fitted_in_any_units(unit):
    t, height, rate = np.linspace(0, 2, 9), cp.Variable(), cp.Variable()
    proved(cp.sum_squares(height * cp.exp(-rate * t) - 3 * unit * np.exp(-1.5 * t)), [], 0, slack=(1e-13 * unit) ** 2)
    assert (height.value / unit, rate.value) == pytest.approx((3, 1.5), rel=1e-9)
