"""When a conic program takes the units of an earlier one."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from reformulate.certificates.cones import Cones
from reformulate.certificates.conic import Conic


def capped(caps, earlier_fit=None):
    """x <= caps, whose natural units are the caps."""
    n = len(caps)
    return Conic.linear(np.zeros(n), 0.0, sp.eye_array(n), np.array(caps), Cones(nonneg=n), earlier_fit)


def test_units_are_reused_for_similar_data():
    first = capped([1e-3, 1e6])
    assert capped([2e-3, 5e5], first.fit).units is first.units


@pytest.mark.parametrize("caps", [[1e-3, 1e9], [1e-3, 1e6, 7.0]])
def test_other_data_get_units_of_their_own(caps):
    earlier = capped([1e-3, 1e6]).fit
    assert capped(caps, earlier).units.columns == pytest.approx(caps, rel=0.01)


def test_an_edited_copy_does_not_keep_units_that_no_longer_suit_it():
    second = capped([2e-3, 5e5], capped([1e-3, 1e6]).fit)
    assert replace(second, b=np.array([10.0, 20.0])).units.columns == pytest.approx([10, 20], rel=0.01)


def test_reused_units_do_not_drift():
    first = capped([1.0])
    second = capped([2.5], first.fit)
    assert capped([6.0], second.fit).units.columns == pytest.approx([6], rel=0.01)
