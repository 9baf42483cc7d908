"""Polynomials in one variable, far from the origin and in any units."""

from fractions import Fraction
from functools import reduce

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from reformulate.transforms.polynomial.isolation import real_roots


def solved(objective, constraints=()):
    result = rf.reformulate(cp.Problem(objective, list(constraints)), ["univariate"]).solve()
    assert result.certificate.verify()
    return result


def assert_optimum(result, value):
    assert result.status == "optimal"
    assert result.value == pytest.approx(value, rel=1e-6, abs=0)
    assert result.bound == pytest.approx(value, rel=1e-6, abs=0)


@pytest.mark.parametrize("origin", [0, 1e6, 1e9])
def test_a_difference_of_powers_far_from_the_origin(origin):
    x = cp.Variable()
    cubic = (x - origin) ** 4 - (x - origin - 1) ** 4
    assert_optimum(solved(cp.Minimize(cubic), [x >= origin - 2]), 16 - 81)
    assert solved(cp.Minimize(cubic)).status == "unbounded"
    assert_optimum(solved(cp.Minimize(cubic - (x - origin - 1) ** 4 + (x - origin - 2) ** 4)), 2)


@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("unit", [2.0**-30, 1, 2.0**30])
@pytest.mark.parametrize("worth", [1e-12, 1e12])
def test_two_wells_in_any_units(origin, unit, worth):
    y = cp.Variable() * unit - origin
    wells = 3 * y**4 - 4 * y**3 - 12 * y**2  # -5 at -1, and -32 at 2
    assert_optimum(solved(cp.Minimize(worth * wells)), -32 * worth)
    assert_optimum(solved(cp.Minimize(worth * wells), [y**3 <= 1e-3]), -5 * worth)


def test_an_optimum_of_zero_at_irrational_roots():
    x = cp.Variable()
    for cost, limits in [
        (x**6 - 4 * x**4 + 4 * x**2, []),
        (x**4 - 4 * x**2 + 4, []),
        (x**3 - 2 * x, [x * x >= 2, x >= 0]),
    ]:
        result = solved(cp.Minimize(cost), limits)
        assert result.status == "optimal"
        assert abs(result.bound) < 1e-14


def test_a_constraint_missed_by_a_hair_is_missed():
    x = cp.Variable()
    assert solved(cp.Minimize(x**3), [x**4 - 2 * x**2 + 1 <= -1e-12]).status == "infeasible"
    assert_optimum(solved(cp.Minimize(x**3), [(x + 1) ** 2 * (x - 2) ** 2 <= 1e-12 * (x - 2)]), 8)


def test_constraints_that_touch_to_rounding_are_met():
    x = cp.Variable()
    assert_optimum(solved(cp.Minimize(x**3 - x), [x >= 0.1 + 0.2, x <= 0.3]), 0.027 - 0.3)
    for root in (0.1, 0.3, 0.7, 1.1):
        assert_optimum(solved(cp.Minimize(x**3 - x), [x**2 - 2 * root * x + root**2 <= 0]), root**3 - root)


def test_leading_terms_that_cancel_to_rounding_are_gone():
    x = cp.Variable()
    assert solved(cp.Minimize(100 * (0.1 * x + 1) ** 2 - x**2)).status == "unbounded"


def test_degree_sixty():
    x, roots = cp.Variable(), 1e6 + np.arange(60) / 8
    grid = np.linspace(roots[0], roots[1], 100_001)
    assert_optimum(solved(cp.Minimize(cp.prod(x - roots))), np.prod(grid[:, None] - roots, axis=1).min())


def test_each_real_root_is_found_once():
    rng = np.random.default_rng(0)
    for _ in range(40):
        roots = [Fraction(int(n), int(d)) * Fraction(2) ** int(e) for n, d, e in rng.integers([-4, 1, -2], 5, (5, 3))]
        roots += [roots[0], roots[1] + Fraction(1, 10**20), roots[2] * 10**30]
        polynomial = reduce(np.convolve, [(-root, Fraction(1)) for root in roots], (Fraction(1), 0, Fraction(3)))
        found = sorted(real_roots(tuple(polynomial)))
        assert len(found) == len(set(roots))
        for (low, width), root in zip(found, sorted(set(roots))):
            assert low <= root <= low + width <= low + abs(root) / 10**30
