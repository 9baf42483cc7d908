"""A small plant, and the checks that the tests of the matrix transforms share."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from problems.family import covariance
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source

RNG = np.random.default_rng(3)
A = 0.6 * RNG.normal(size=(4, 4))
B = RNG.normal(size=(4, 2))
G = covariance(RNG, 4) + np.eye(4)
EYE = np.eye(4)
DISCRETE = np.trace(sla.solve_discrete_are(A, B, EYE, np.eye(2)))


def minimised(cost, *constraints):
    return cp.Problem(cp.Minimize(cost), list(constraints))


def proved(problem, optimum):
    result = rf.reformulate(problem).solve(time_limit=20)
    assert (result.status, result.value) == ("optimal", pytest.approx(optimum, rel=3e-6))
    assert result.certificate.verify()
    return result


def outcome(name, problem):
    return rf.registry[name](Source(Statement.of(problem, [])).model)
