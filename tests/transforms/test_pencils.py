"""A number times a matrix, and the local method for other bilinear matrix inequalities."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import minimize

import reformulate as rf

pytestmark = pytest.mark.filterwarnings("ignore::reformulate.errors.GapWarning")

A = np.array([[-1.0, 2.0], [0.0, -3.0]])
IDENTITY = np.eye(2)


def decay(system, *limits):
    P, rate = cp.Variable((2, 2), symmetric=True), cp.Variable()
    rules = [system.T @ P + P @ system + 2 * rate * P << 0, P >> IDENTITY]
    return cp.Problem(cp.Maximize(rate), [*rules, *(limit(rate) for limit in limits)])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_decay_rate_in_any_unit_of_time(unit):
    result = rf.reformulate(decay(unit * A), ["pencil"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(unit, rel=2e-6))


def test_a_limit_that_binds():
    result = rf.reformulate(decay(A, lambda rate: rate <= 0.25), ["pencil"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(0.25))


def test_a_rate_that_is_out_of_reach():
    assert rf.reformulate(decay(A, lambda rate: rate >= 2), ["pencil"]).solve().status == "infeasible"


@pytest.mark.parametrize("floor", [[], [-1.0]])
def test_a_multiplier_that_may_be_indefinite_is_refused(floor):
    P, rate = cp.Variable((2, 2), symmetric=True), cp.Variable()
    rules = [A.T @ P + P @ A + 2 * rate * P << 0, cp.trace(P) == 1, *(P >> least * IDENTITY for least in floor)]
    with pytest.raises(rf.NoReformulation, match="not known to be semidefinite"):
        rf.reformulate(cp.Problem(cp.Maximize(rate), rules), ["pencil"]).solve()


def test_a_pencil_that_tightens_with_the_cost_is_refused():
    problem = decay(A)
    with pytest.raises(rf.NoReformulation, match="of the right sign"):
        rf.reformulate(cp.Problem(cp.Minimize(problem.objective.expr), problem.constraints), ["pencil"]).solve()


def test_a_dual_without_an_interior_still_proves_the_rate():
    """With no ceiling on P, the dual has to be the eigenvector's square to the last digit."""
    system = np.random.default_rng(0).normal(size=(6, 6))
    P, rho = cp.Variable((6, 6), symmetric=True), cp.Variable(nonneg=True)
    rules = [cp.bmat([[rho * P, system.T @ P], [P @ system, rho * P]]) >> 0, P >> np.eye(6)]
    result = rf.reformulate(cp.Problem(cp.Minimize(rho), rules), ["pencil"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(max(abs(np.linalg.eigvals(system))), rel=2e-6))


class OutputFeedback:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.A = rng.normal(size=(4, 4)) - 0.2 * np.eye(4)
        self.B, self.C = rng.normal(size=(4, 2)), rng.normal(size=(2, 4))
        self.P, self.K = cp.Variable((4, 4), symmetric=True), cp.Variable((2, 2))
        closed = self.closed(self.K)
        self.rules = [closed.T @ self.P + self.P @ closed << -np.eye(4), self.P >> 0]

    def closed(self, K):
        return self.A + self.B @ K @ self.C

    def abscissa(self, K):
        return np.linalg.eigvals(self.closed(K)).real.max()


def test_output_feedback_gets_a_stabilising_gain():
    plant = OutputFeedback()
    assert plant.abscissa(np.zeros((2, 2))) > 0
    result = rf.reformulate(cp.Problem(cp.Minimize(0), plant.rules)).solve(time_limit=5)
    assert result.status == "optimal"
    assert plant.abscissa(plant.K.value) < 0


def test_output_feedback_gets_a_local_minimum():
    plant = OutputFeedback()
    problem = cp.Problem(cp.Minimize(cp.trace(plant.P) + cp.sum_squares(plant.K)), plant.rules)
    result = rf.reformulate(problem, ["local_search"]).solve()

    def cost(gains):
        K = gains.reshape(2, 2)
        return np.trace(solve_continuous_lyapunov(plant.closed(K).T, -np.eye(4))) + gains @ gains

    assert (result.status, result.bound) == ("feasible", 0)
    assert result.value == pytest.approx(minimize(cost, plant.K.value.ravel(), method="Nelder-Mead").fun, rel=1e-3)
