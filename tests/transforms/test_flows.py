"""Network flows against SciPy's integer programming, and the route that each kind takes."""

import operator
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp

import reformulate as rf
from reformulate.transforms.cuts import network_flow_program
from reformulate.transforms.cuts.proof import Potentials

from ..support.solving import proved

UNITS = [1e-12, 1.0, 1e12]


@pytest.fixture
def no_conic_route(monkeypatch):
    monkeypatch.setattr(network_flow_program, "findings", lambda *_: pytest.fail("It took the conic route."))


@pytest.fixture
def no_simplex(monkeypatch, no_conic_route):
    monkeypatch.setattr(network_flow_program, "_by_simplex", lambda *_: pytest.fail("It took the simplex method."))


def incidence(ends: np.ndarray, nodes: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(ends)), (ends, np.arange(len(ends)))), (nodes, len(ends)))


def check(cost, A, low, high, most=1.0, unit=1.0):
    """The least cost of whole x with low <= Ax <= high and 0 <= x <= most."""
    low, high = (np.broadcast_to(limit, A.shape[0]) for limit in (low, high))
    optimum = milp(cost, integrality=1, bounds=(0, most), constraints=LinearConstraint(A, low, high)).fun
    x = cp.Variable(len(cost), integer=True)
    limits = [x >= 0, A @ x <= high, -3 * (A @ x) <= -3 * low]
    if np.all(np.isfinite(most)):
        limits.append(x <= most)
    return proved(unit * cost @ x, limits, unit * optimum, ["network_flow"])


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("shape", [(9, 9), (6, 11), (11, 6)])
@pytest.mark.parametrize("sign", [1, -1])
def test_dense_assignments(shape, sign, unit, no_simplex):
    C = sign * unit * np.random.default_rng(0).random(shape)
    X = cp.Variable(shape, boolean=True)
    sums = X.sum(axis=1), X.sum(axis=0)
    limits = [total == 1 if total.size == min(shape) else total <= 1 for total in sums]
    proved(cp.vdot(C, X), limits, C[linear_sum_assignment(C)].sum())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [8, 120])
@pytest.mark.parametrize("fewest", [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_sparse_assignments_with_ties_zeros_and_parallel_arcs(fewest, n, seed, no_simplex):
    rng = np.random.default_rng(seed)
    workers, jobs = (np.append(rng.permutation(n), rng.integers(0, n, 2 * n)) for _ in range(2))
    cost = rng.integers(-2, 9, 3 * n) * (0.1 if seed % 2 else 1)
    A = sp.vstack([incidence(workers, n), incidence(jobs, n)], format="csr")
    check(cost, A, np.repeat(fewest, n), 1, most=np.inf if seed == 3 else 1)


def test_near_ties_start_no_price_war(no_simplex):
    contested = np.array([[1, 1 + 1e-15, 5], [1, 1 + 2e-15, 5], [1, 1 + 3e-15, 5]])
    C = sp.block_diag([contested] * 30, format="coo")
    check(C.data, sp.vstack([incidence(C.row, 90), incidence(C.col, 90)], format="csr"), 1, 1)


def test_forbidden_pairs_at_a_huge_cost(no_simplex):
    rng = np.random.default_rng(0)
    C = np.where(rng.random((20, 20)) < 0.3, 1e15, rng.random((20, 20)))
    X = cp.Variable(C.shape, boolean=True)
    proved(cp.vdot(C, X), [X.sum(axis=0) == 1, X.sum(axis=1) == 1], C[linear_sum_assignment(C)].sum())


def network(seed: int, n: int = 30) -> tuple[np.ndarray, sp.csr_array, np.ndarray]:
    """Positive costs, the incidence matrix, and a supply of one unit from the first node to the last."""
    rng = np.random.default_rng(seed)
    tail = np.append(np.arange(n - 1), rng.integers(0, n, 3 * n))
    head = np.append(np.arange(1, n), rng.integers(0, n, 3 * n))
    return rng.uniform(1, 2, len(tail)), incidence(tail, n) - incidence(head, n), np.eye(n)[0] - np.eye(n)[-1]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("hills", [0, 5])
@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(-1)])
def test_shortest_paths(rows, hills, unit, no_simplex):
    cost, A, supply = network(0)
    cost = cost + hills * np.random.default_rng(1).normal(size=len(supply)) @ A
    check(cost, A[rows], 2 * supply[rows], 2 * supply[rows], most=2 if hills else np.inf, unit=unit)


@pytest.mark.parametrize("unit", UNITS)
def test_a_negative_cycle_is_no_shortest_path(unit, no_conic_route):
    cost, A, supply = network(1)
    check(cost - 1.6, A, supply, supply, unit=unit)


@pytest.mark.parametrize("unit", UNITS)
def test_negative_arcs_without_limits(unit):
    cost, A, supply = network(0)
    check(cost + 5 * np.random.default_rng(1).normal(size=len(supply)) @ A, A, supply, supply, np.inf, unit)


def test_a_flow_that_no_one_path_can_carry(no_conic_route):
    cost, A, supply = network(2, n=6)
    check(cost, A, 2 * supply, 2 * supply)


@pytest.mark.parametrize("seats", [1, 2])
def test_near_assignments(seats, no_conic_route):
    """Both sides are partly optional, or a job has two seats."""
    cost = np.random.default_rng(0).normal(size=36)
    A = sp.vstack([incidence(np.arange(36) // 6, 6), incidence(np.arange(36) % 6, 6)], format="csr")
    check(cost, A, np.arange(12) % 2, np.repeat([1, seats], 6))


def test_no_potentials_prove_too_much():
    cost, A, supply = network(3)
    result = check(cost, A, supply, supply, most=np.inf)
    proof = result.certificate.argument.proof
    assert isinstance(proof, Potentials)
    noise = np.random.default_rng(0).normal(size=len(proof.y))
    for y in (1.001 * proof.y, proof.y + 1e-3 * noise, proof.y + 1e17, np.nan * noise):
        assert replace(proof, y=y).bound().value <= result.value


def test_an_unbounded_circulation():
    x = cp.Variable(3, integer=True)
    problem = cp.Problem(cp.Maximize(cp.sum(x)), [x == x[[1, 2, 0]], x >= 0])
    assert rf.reformulate(problem, ["network_flow"]).solve().status == "unbounded"


def continuous_flow(kind):
    """Costs, sums with their limits, and the most on an arc."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices((24, 30)).reshape(2, -1)
    if kind == "path":
        A = incidence(rows, 30) - incidence(columns, 30)
        supply = np.eye(30)[0] - np.eye(30)[-1]
        return rng.random(720), A, supply, supply, np.inf
    A = sp.vstack([incidence(rows, 24), incidence(columns, 30)])
    if kind == "assignment":
        return rng.random(720), A, np.arange(54) < 24, np.ones(54), np.inf
    return rng.normal(size=720), A, np.full(54, 3), np.full(54, 9), 2 if kind == "capacities" else np.inf


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("kind", ["path", "assignment", "transport", "capacities"])
def test_a_continuous_flow_gets_multipliers_that_prove_its_value(kind, is_declared, solver, monkeypatch):
    monkeypatch.setattr("reformulate.sensitivity.multipliers.MOST_ROWS", 0)
    cost, A, low, high, most = continuous_flow(kind)
    optimum = milp(cost, bounds=(0, most), constraints=LinearConstraint(A, low, high)).fun
    x = cp.Variable(720, nonneg=is_declared)
    limits = [2 * A @ x <= 2 * high, A @ x >= low, A @ x <= high + 1, 3 * x <= 3 * min(most, 99)]
    limits += [] if is_declared else [x >= 0]
    result = rf.reformulate(cp.Problem(cp.Minimize(cost @ x), limits)).solve(solver=solver)
    assert (result.status, [step.name for step in result.steps]) == ("optimal", ["network_flow"])
    assert result.value == pytest.approx(optimum)

    above, below, slack, full, *empty = (limit.dual_value for limit in limits)
    reduced = cost + (2 * above - below) @ A + 3 * full
    assert min(above.min(), below.min(), full.min(), reduced.min()) >= -1e-9
    assert not slack.any()
    assert is_declared or empty[0] == pytest.approx(reduced, abs=1e-9)
    assert below @ low - 2 * above @ high - 3 * min(most, 99) * full.sum() == pytest.approx(optimum)


def test_a_continuous_flow_with_fractional_limits_is_not_rounded():
    cost, A, low, high, _ = continuous_flow("assignment")
    x = cp.Variable(720, nonneg=True)
    optimum = milp(cost, constraints=LinearConstraint(A, 0.7 * low, 0.9 * high)).fun
    proved(cost @ x, [A @ x >= 0.7 * low, A @ x <= 0.9 * high], optimum)


@pytest.mark.parametrize(("relation", "status"), [(operator.eq, "infeasible"), (operator.ge, "unbounded")])
def test_a_continuous_flow_without_an_optimum(relation, status):
    X = cp.Variable((24, 30), nonneg=True)
    limits = [relation(X.sum(axis=0), 1), relation(X.sum(axis=1), 1)]
    result = rf.reformulate(cp.Problem(cp.Maximize(cp.sum(X)), limits)).solve()
    assert result.status == status
    assert result.certificate.verify()
