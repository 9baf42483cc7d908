"""A number times a matrix, and the local method for other bilinear matrix inequalities."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import eigvals, solve_continuous_lyapunov
from scipy.optimize import minimize

import reformulate as rf
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source
from reformulate.transforms.ratio.floors import is_kept_semidefinite
from reformulate.transforms.ratio.pencils import symmetric_part

pytestmark = pytest.mark.filterwarnings("ignore::reformulate.errors.GapWarning")

A = np.array([[-1.0, 2.0], [0.0, -3.0]])
IDENTITY = np.eye(2)


def decay(system, *limits):
    P, rate = cp.Variable((2, 2), symmetric=True), cp.Variable()
    rules = [system.T @ P + P @ system + 2 * rate * P << 0, P >> IDENTITY]
    return cp.Problem(cp.Maximize(rate), [*rules, *(limit(rate) for limit in limits)])


def is_first_kept_semidefinite(*cones):
    """By the others."""
    model = Source(Statement.of(cp.Problem(cp.Minimize(0), list(cones)), [])).model
    matrix, *floors = (symmetric_part(cone.matrix) for cone in model.memberships)
    return is_kept_semidefinite(matrix, floors, model.edited(memberships=model.memberships[1:]).ranges)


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


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_descriptor_system(unit):
    E = unit * np.array([[1.1, -0.3], [0.7, 0.9]])
    P, rate = cp.Variable((2, 2), symmetric=True), cp.Variable()
    rules = [A.T @ P @ E + E.T @ P @ A + 2 * rate * E.T @ P @ E << 0, P >> IDENTITY]
    result = rf.reformulate(cp.Problem(cp.Maximize(rate), rules), ["pencil"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(-eigvals(A, E).real.max(), rel=2e-6))


def test_a_congruence_is_seen_although_its_terms_cancel():
    E = np.random.default_rng(0).normal(size=(12, 9))
    P = cp.Variable((12, 12), symmetric=True)
    assert is_first_kept_semidefinite(0.3 * E.T @ P @ E >> 0, P >> np.eye(12))


def test_a_complex_system():
    system = A + np.array([[1j, 0.5j], [0, -2j]])
    P, rate = cp.Variable((2, 2), hermitian=True), cp.Variable()
    rules = [system.conj().T @ P + P @ system + 2 * rate * P << 0, P >> IDENTITY, P << 100 * IDENTITY]
    result = rf.reformulate(cp.Problem(cp.Maximize(rate), rules), ["pencil"]).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(1, rel=2e-6))


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("A.T @ P @ A + 2 * Q - IDENTITY", True),
        ("A.T @ P @ A + 2 * Q - 3 * IDENTITY", False),
        ("A.T @ P @ A - 1e-12 * Q", False),
        ("A.T @ P + P @ A", False),
        ("cp.multiply(np.array([[1, 1 + 1e-12], [1 + 1e-12, 1]]), P)", False),
        ("A @ cp.diag(mass) @ A.T + P", True),
        ("(3 - mass[0]) * A @ A.T", True),
        ("(2.999999 - mass[0]) * A @ A.T", False),
        ("mass[0] * (A + A.T + 4 * IDENTITY) + Q", False),
    ],
)
def test_which_multipliers_are_seen_to_be_semidefinite(text, is_kept):
    P, Q = (cp.Variable((2, 2), symmetric=True) for _ in range(2))
    mass = cp.Variable(2, bounds=[0, 3])
    multiplier = eval(text, globals() | {"P": P, "Q": Q, "mass": mass})
    assert is_first_kept_semidefinite(multiplier >> 0, P >> 0, Q >> IDENTITY) == is_kept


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


def test_a_limit_on_an_eigenvalue_gets_a_stabilising_gain():
    plant = OutputFeedback()
    closed = plant.closed(plant.K)
    rules = [cp.lambda_max(closed.T @ plant.P + plant.P @ closed) <= -1, plant.P >> 0]
    assert rf.reformulate(cp.Problem(cp.Minimize(0), rules)).solve(time_limit=5).status == "optimal"
    assert plant.abscissa(plant.K.value) < 0


def test_a_start_outside_the_costs_domain_still_leads_to_a_point():
    P, k = cp.Variable((2, 2), symmetric=True), cp.Variable(bounds=[-1, 1])
    closed = A + k * np.ones((2, 2))
    rules = [closed.T @ P + P @ closed << -IDENTITY, P << 3 * IDENTITY]
    result = rf.reformulate(cp.Problem(cp.Maximize(cp.log_det(P)), rules), ["local_search"]).solve(time_limit=1)
    assert result.value == pytest.approx(np.log(9))


def test_output_feedback_gets_a_local_minimum():
    plant = OutputFeedback()
    problem = cp.Problem(cp.Minimize(cp.trace(plant.P) + cp.sum_squares(plant.K)), plant.rules)
    result = rf.reformulate(problem, ["local_search"]).solve()

    def cost(gains):
        K = gains.reshape(2, 2)
        return np.trace(solve_continuous_lyapunov(plant.closed(K).T, -np.eye(4))) + gains @ gains

    assert (result.status, result.bound) == ("feasible", 0)
    assert result.value == pytest.approx(minimize(cost, plant.K.value.ravel(), method="Nelder-Mead").fun, rel=1e-3)
