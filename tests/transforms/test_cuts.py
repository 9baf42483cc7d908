"""Cuts against enumeration, in numbers of any size and against the clock."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import reformulate as rf
from problems.cuts import Segmentation
from problems.family import corners
from reformulate.arrays import sparse
from reformulate.programs.contract import Context
from reformulate.transforms.cuts.max_cut_program import SignQuadratic
from reformulate.transforms.cuts.min_cut_program import Cut
from reformulate.transforms.cuts.proof import Network

from ..support.data import NOW
from ..support.solving import proved
from ..support.units import quietly_solved


def amounts(rng: np.random.Generator, size: int, decades: int) -> np.ndarray:
    """Some are zero. With no spread they are small integers, which tie."""
    return 10 ** rng.uniform(-decades, decades, size) * rng.integers(0, 4, size)


def cost(network: Network, x: np.ndarray) -> Fraction | float:
    rise = x[network.head] - x[network.tail]
    paid = np.concatenate([network.unary[x == 1], network.forward[rise > 0], network.backward[rise < 0]])
    is_allowed = np.isfinite(paid).all() and np.all((network.lower <= x) & (x <= network.upper))
    return sum(map(Fraction, paid)) if is_allowed else np.inf


@pytest.mark.parametrize("decades", [0, 1, 9, 100])
def test_small_networks_with_fixed_nodes_and_precedences(decades):
    rng, infeasible = np.random.default_rng(decades), 0
    for _ in range(150):
        n, m = rng.integers(1, 8), rng.integers(0, 16)
        forward, backward = (np.where(rng.random(m) < 0.15, np.inf, amounts(rng, m, decades)) for _ in range(2))
        unary = amounts(rng, n, decades) * rng.choice([-1, 1], n)
        lower, upper = 1.0 * (rng.random(n) < 0.15), 1.0 * (rng.random(n) > 0.15)
        network = Network(0.0, unary, lower, upper, *rng.integers(0, n, (2, m)), forward, backward)
        optimum = min(cost(network, x) for x in corners(n))
        (finding,) = Cut(network).direct(Context())
        bound = finding.proof.bound()
        if optimum == np.inf:
            infeasible += 1
            assert bound.value == np.inf
        else:
            rounding = 1e-14 * (abs(optimum) + np.abs(np.minimum(unary, 0)).sum())
            assert cost(network, finding.point) - optimum <= rounding
            assert abs(bound.value - optimum) <= rounding
    assert 10 < infeasible < 100


@pytest.mark.parametrize("seed", range(30))
def test_a_tiny_cut_among_huge_capacities_is_certified(seed):
    rng, n = np.random.default_rng(seed), 9
    tail, head = np.nonzero((rng.random((n, n)) < 0.5) & ~np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool))
    planted = np.r_[0, rng.integers(0, 2, n - 2), 1]
    is_tiny = (planted[head] > planted[tail]) | (rng.random(len(tail)) < 0.3)
    capacity = np.where(is_tiny, 1e-9, 1e9) * rng.uniform(1, 2, len(tail))
    optimum = min(capacity @ (x[head] > x[tail]) for x in corners(n) if x[0] < x[-1])
    x = cp.Variable(n, boolean=True)
    result = rf.reformulate(
        cp.Problem(cp.Minimize(capacity @ cp.pos(x[head] - x[tail])), [x[0] == 0, x[-1] == 1])
    ).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(optimum, rel=1e-12, abs=0)
    assert result.certificate.verify()


@pytest.mark.parametrize("decades", [0, 1, 9])
def test_the_flow_meets_the_cut_in_networks_too_large_to_enumerate(decades, monkeypatch):
    monkeypatch.setattr("reformulate.transforms.cuts.max_flow.ROUND", 7)
    rng, n, m = np.random.default_rng(decades), 3000, 9000
    for terminals in (0.01, 1):  # few terminals make deep forests
        unary = 30 * amounts(rng, n, decades) * rng.choice([-1, 1], n) * (rng.random(n) < terminals)
        tail = rng.integers(0, n, m)
        head, capacities = (tail + rng.integers(1, 30, m)) % n, (amounts(rng, m, decades) for _ in range(2))
        network = Network(0.0, unary, np.zeros(n), np.ones(n), tail, head, *capacities)
        (finding,) = Cut(network).direct(Context())
        assert finding.proof.bound().value == pytest.approx(float(cost(network, finding.point)), rel=1e-12)


def test_a_flow_cut_short_by_the_clock_still_bounds(monkeypatch):
    monkeypatch.setattr("reformulate.transforms.cuts.max_flow.ROUND", 1)
    rng, n = np.random.default_rng(0), 200
    ends, capacities = rng.integers(0, n, (2, 3 * n)), rng.random((2, 3 * n))
    cut = Cut(Network(0.0, rng.normal(size=n), np.zeros(n), np.ones(n), *ends, *capacities))
    early, final = (next(cut.direct(Context(deadline=deadline))).proof.bound().value for deadline in (0, np.inf))
    assert -np.inf < early < final


@pytest.mark.parametrize("chunk", [7, 2**15])
def test_an_image_gets_the_value_of_its_linear_program(chunk, monkeypatch):
    monkeypatch.setattr("reformulate.arrays.CHUNK", chunk)
    plan = rf.reformulate(Segmentation(np.random.default_rng(0), 24).typed_with_abs())
    assert plan.solve().value == pytest.approx(plan.solve(solver="HIGHS").value, rel=1e-9)


def test_integers_between_fractional_limits():
    n = cp.Variable(2, integer=True, bounds=[np.array([0.5, 7]), np.array([1.5, 8])])
    proved(5 * (n[0] - 1) ** 2 + n[1], [], 7)


def test_two_values_far_from_the_origin():
    x = cp.Variable(2)
    a, b = x - NOW
    proved(a * b, [(a + 1) * (2 - a) == 0, (b + 1) * (1 - b) == 0], -2, ["max_cut"], slack=1e-5)


@pytest.mark.parametrize("penalty", [1e10, 1e18])
def test_a_huge_penalty_swallows_no_small_cost(penalty):
    x = cp.Variable(3, boolean=True)
    small = 0.3 * cp.abs(x[0] - x[1]) + 0.7 * x[1] + 0.2 * cp.abs(x[1] - x[2]) - 0.6 * x[2]
    proved(penalty * cp.square(x[0] - 1) + small, [], -0.1, ["min_cut"])


def test_a_huge_coefficient_excuses_no_other_corner_of_its_constraint():
    x = cp.Variable(2, boolean=True)
    proved(x[0] - 2 * x[1], [x[1] <= 1e14 * x[0]], -1, ["min_cut"])


def test_annealing_with_no_time_left_still_gives_signs_that_no_flip_improves():
    upper = np.triu(np.random.default_rng(0).normal(size=(8, 8)), 1)
    C = upper + upper.T
    (finding,) = SignQuadratic(sparse(C)).direct(Context(deadline=0))
    assert np.all(finding.point * (C @ finding.point) < 0)
    assert finding.proof.bound().value <= min((2 * x - 1) @ C @ (2 * x - 1) for x in corners(8))


@pytest.mark.parametrize(("forbidden", "gain", "most"), [(1e16, 1, 1), (-1e16, 1, 1), (-1e9, 1e-7, 10**6)])
def test_a_cycle_behind_forbidden_arcs_is_not_lost_in_their_rounding(forbidden, gain, most):
    incidence = np.zeros((4, 6))
    for arc, (tail, head) in enumerate([(0, 1), (0, 1), (2, 3), (3, 2), (0, 2), (0, 3)]):
        incidence[[tail, head], arc] = 1, -1
    flow = cp.Variable(6, integer=True, bounds=[0, most])
    costs = np.array([1, 2, gain, -2 * gain, forbidden, forbidden])  # nothing can leave the nodes 2 and 3
    result = quietly_solved(cp.Problem(cp.Minimize(costs @ flow), [incidence @ flow == [1, -1, 0, 0]]), time_limit=1)
    assert result.bound <= 1 - gain * most + 1e-12


def test_a_laplacian_that_is_declared_semidefinite_stays_sparse():
    n = 20_000
    steps = sp.eye_array(n - 1, n, k=1) - sp.eye_array(n - 1, n)
    x = cp.Variable(n, boolean=True)
    halves = np.arange(n) < n / 2
    proved(cp.sum_squares(x - halves) + cp.quad_form(x, steps.T @ steps, assume_PSD=True), [], 1)
