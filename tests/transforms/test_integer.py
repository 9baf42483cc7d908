"""Integers in numbers of any size. Each value comes from enumeration or from arithmetic on paper."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations, product

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.family import corners

from ..support.data import NOW
from ..support.solving import assert_sound, proved


@pytest.mark.parametrize("unit", [1e9, 1e12])
@pytest.mark.parametrize("integer", [True, False])
def test_files_fit_on_disks_that_are_measured_in_bytes(unit, integer):
    sizes, worth = np.array([3.1, 5, 6, 2]) * unit + [1, 7, 3, 5], np.array([4.1, 6.3, 7.2, 1.9])
    kept, used = cp.Variable(4, boolean=True), cp.Variable(2, integer=integer)
    best = max(worth @ x for x in corners(4) if sizes @ x <= 9 * unit)
    proved(-worth @ kept, [sizes @ kept <= cp.sum(used), used >= 0, used <= 4.5 * unit], -best)


@pytest.mark.parametrize("big", [1e8, 1e14])
@pytest.mark.parametrize("price", [np.array([2.0, 1, 4]), np.zeros(3)], ids=["priced", "free"])
@pytest.mark.parametrize("integer", [True, False])
def test_a_big_m_is_cut_down_to_what_is_needed(big, price, integer):
    rent = np.array([15.0, 25, 9])
    amount, rented = cp.Variable(3, integer=integer), cp.Variable(3, boolean=True)
    limits = [amount >= 0, amount <= big * rented, cp.sum(amount) >= 5]
    proved(price @ amount + rent @ rented, limits, min(5 * price + rent))


@pytest.mark.parametrize(("big", "first"), [(1e9, 0), (1e7, NOW)])
def test_jobs_are_ordered_by_big_ms(big, first):
    length, weight, start = np.array([3.0, 7, 4]), np.array([1.3, 2.9, 1.1]), cp.Variable(3)
    limits = [start >= first]
    for i, j in ((0, 1), (0, 2), (1, 2)):
        before = cp.Variable(boolean=True)
        limits += [
            start[i] + length[i] <= start[j] + big * (1 - before),
            start[j] + length[j] <= start[i] + big * before,
        ]
    best = min(weight[order] @ (length[order].cumsum() - length[order]) for order in map(list, permutations(range(3))))
    proved(weight @ (start - first), limits, best, slack=1e-14 * first)


def test_a_big_m_that_nothing_limits_hides_no_window():
    times, t, missed = 1e6 + np.array([8.0, 1, 0, 24, 27, 18, 22]), cp.Variable(), cp.Variable(7, boolean=True)
    assert_sound(cp.sum(missed), [cp.abs(t - times) <= 3.3 + 1e11 * missed], 4, ["search"])


def test_an_engine_is_not_believed_on_timestamps():
    a, b, is_wrong = cp.Variable(), cp.Variable(), cp.Variable(4, boolean=True)
    margins = cp.multiply([1, 1, -1, -1], a * (1e3 * NOW + 8 * np.arange(4)) + b)
    assert_sound(cp.sum(is_wrong), [margins >= 1 - 100 * is_wrong], 0, ["search"])
    assert_sound(cp.sum(is_wrong), [margins >= 1 - 1e-3 * is_wrong], 0, ["search"])


def test_an_engine_is_not_believed_on_a_slight_slope():
    x, y, z = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(2, boolean=True)
    assert_sound(x - (1 + 1e-13) * y + 3 * z[1], [x >= y + 1 + z[0], 2 * z[0] + 3 * z[1] >= 1], -np.inf, ["search"])


def test_products_of_integers_far_from_the_origin():
    n, origin = cp.Variable(2, integer=True), np.array([1_300_000_007, 1_900_000_003])
    a, b = n - origin
    best = min(i * j + 0.3 * i for i, j in product(range(-3, 4), repeat=2) if 7 * i + 9 * j == -3)
    proved(a * b + 0.3 * a, [cp.abs(n - origin) <= 3, 0.7 * a + 0.9 * b == -0.3], best, slack=1e-5)


@pytest.mark.parametrize("is_capped", [False, True])
def test_an_exponential_cone_can_be_switched_off(is_capped):
    work, cost, on = cp.Variable(2, nonneg=True), cp.Variable(2), cp.Variable(2, boolean=True)
    limits = [cp.ExpCone(work, on, cost), cost <= (40 * on if is_capped else 40), cp.sum(work) == 1.5]
    proved(cp.sum(cost) + np.array([7, 9]) @ on, limits, 7 + np.exp(1.5), seconds=3)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("gain", [0, 1e-7])
def test_doing_nothing_is_best_unless_something_gains_a_little(unit, gain):
    price, sold, is_open = np.array([1.25, 1.5, 1.75]), cp.Variable(3, nonneg=True), cp.Variable(3, boolean=True)
    rent = 4 * price + [-gain or 0.3, 0.2, 0.7]
    proved(unit * (rent @ is_open - price @ sold), [sold <= 4 * is_open, cp.sum(sold) <= 9], -gain * unit)


def test_a_result_says_when_its_bound_is_an_engines_word():
    x = cp.Variable(3, boolean=True)
    searched = proved(-np.array([3, 4, 5]) @ x, [np.array([2, 3, 4]) @ x <= 6], -8, ["search"])
    assert not searched.checked
    assert "checked no: the bound is the search engine's own" in str(searched)
    assert not proved(-(3 * x[0] + x[1]) / (1 + cp.sum(x)), [cp.sum(x) <= 2], -1.5, ["integer_ratio"]).checked
    assert "checked yes" in str(proved(x[0] - 2 * x[1], [x[1] <= x[0]], -1))


def test_an_engines_infeasible_is_its_word_too():
    n = cp.Variable(2, integer=True)
    result = rf.reformulate(cp.Problem(cp.Minimize(n[0]), [6 * n[0] + 9 * n[1] == 7, cp.abs(n) <= 50])).solve()
    assert (result.status, result.checked) == ("infeasible", False)


def test_scip_writes_nothing(capfd):
    def status(seed):
        rng, beta = np.random.default_rng(seed), cp.Variable(8)
        X = rng.normal(size=(20, 8))
        y = X[:, :3] @ [1, 2, 3] + 1e-3 * rng.normal(size=20)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ beta - y)), [rf.card(beta) <= 4])
        return rf.reformulate(problem).solve().status

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(status, range(2))) == ["optimal"] * 2
    assert capfd.readouterr() == ("", "")


def test_scip_writes_nothing_when_it_fails(capfd):
    n, rates = cp.Variable(2, integer=True), np.random.default_rng(7).uniform(0.5, 4, 2)
    best = min(np.exp(rates * [k, 16 - k]).sum() for k in range(17))
    assert_sound(cp.sum(cp.exp(cp.multiply(rates, n))), [n >= 0, cp.sum(n) == 16], best, ["search"])
    assert capfd.readouterr() == ("", "")
