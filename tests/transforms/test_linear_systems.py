"""Variables that a linear system determines, in trusses and networks."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.family import by_hand
from problems.trusses import Truss

from ..support.matrices import minimised, outcome, proved


@pytest.fixture
def truss():
    return Truss(np.random.default_rng(0), 4, 3)


def stiffness(truss, a):
    return truss.B @ cp.diag(a / truss.length) @ truss.B.T


def test_bars_may_vanish(truss):
    """The least compliance is then the square of a linear program's optimum, over the volume."""
    a, u = truss.variables()
    forces = cp.Variable(a.size)
    least = by_hand(cp.Minimize(truss.length @ cp.abs(forces)), [truss.B @ forces == truss.f])
    proved(minimised(truss.f @ u, stiffness(truss, a) @ u == truss.f, a >= 0, truss.length @ a <= 10), least**2 / 10)


def test_steel_in_si_units(truss):
    a, u = truss.variables()
    balance = 2e11 * stiffness(truss, a) @ u == 1e5 * truss.f
    proved(minimised(1e5 * truss.f @ u, balance, *truss.limits(1e4 * a)), 500 * truss.optimum())


def test_the_cost_as_an_energy(truss):
    a, u = truss.variables()
    K = stiffness(truss, a)
    proved(minimised(u @ K @ u / 2, K @ u == truss.f, *truss.limits(a)), truss.optimum() / 2)


def test_supports_as_constraints(truss):
    a, _ = truss.variables()
    u = cp.Variable(len(truss.f) + 1)
    B = np.vstack([np.full(a.size, 0.3), truss.B])
    forces = B @ cp.diag(a / truss.length) @ B.T @ u
    proved(minimised(np.r_[7, truss.f] @ u, forces[1:] == truss.f, u[0] == 0, *truss.limits(a)), truss.optimum())


@pytest.mark.parametrize("is_grounded", [True, False])
def test_a_resistor_network(is_grounded):
    """All of the conductance goes to the shorter side of a ring of five, which has two edges."""
    incidence = np.eye(5) - np.roll(np.eye(5), 1, axis=0)
    current = np.array([1.0, 0, -1, 0, 0])
    g, v = cp.Variable(5, nonneg=True), cp.Variable(5)
    ground = [v[2] == 0] if is_grounded else []
    proved(minimised(v[0] - v[2], incidence @ cp.diag(g) @ incidence.T @ v == current, cp.sum(g) <= 1, *ground), 4)


def test_a_truss_too_large_to_multiply_out_in_full():
    truss = Truss(np.random.default_rng(0), 14, 7)
    proved(truss.problem(), truss.optimum())


@pytest.mark.parametrize(
    "text",
    [
        "minimised(u[0], K @ u == f, a >= 0.1, a <= 1)",
        "minimised(f @ u, K @ u == f, a >= -0.1, a <= 1)",
        "minimised(f @ u, K @ u == f, a >= 0.1, a <= 1, u <= 3)",
        "minimised(f @ u, (K - 1e-9 * np.eye(len(f))) @ u == f, a >= 0.1, a <= 1)",
        "minimised(f @ u, (K + 1e-9 * np.tri(len(f))) @ u == f, a >= 0.1, a <= 1)",
        "minimised(u @ (K + 1e-9 * np.eye(len(f))) @ u, K @ u == f, a >= 0.1, a <= 1)",
    ],
)
def test_systems_that_only_look_alike_are_refused(text, truss):
    a, u = truss.variables()
    problem = eval(text, globals() | {"a": a, "u": u, "K": stiffness(truss, a), "f": truss.f})
    assert isinstance(outcome("linear_system", problem), rf.Refusal)


def test_the_softest_truss_is_only_relaxed(truss):
    a, u = truss.variables()
    problem = minimised(-truss.f @ u, stiffness(truss, a) @ u == truss.f, *truss.limits(a))
    assert outcome("linear_system", problem).relation == "relaxation"
