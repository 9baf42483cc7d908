"""Schur complements and matrix changes of variable."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla
from cvxpy.atoms.affine.wraps import nonneg_wrap

import reformulate as rf
from problems.control import CovarianceSteering, StateFeedback
from problems.estimation import EnclosingEllipsoid
from problems.family import by_hand, symmetric_variable
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source
from reformulate.transforms.matrix.algebra import Algebra
from reformulate.transforms.matrix.definiteness import Definiteness, Sign, square_root

from ..support.matrices import DISCRETE, EYE, A, B, G, minimised, outcome, proved
from ..support.scripts import run_script
from ..support.units import quietly_solved


@pytest.fixture
def P():
    return symmetric_variable(4, "P")


@pytest.fixture
def K():
    return cp.Variable((2, 4), name="K")


# Words.

PRODUCTS = [
    "(A + B @ K) @ P @ (A - 2 * B @ K).T",
    "x @ (P / 3 - A) @ (x - A[0])",
    "cp.outer(x, A[0] - x)",
    "cp.multiply(x[:, None], x[None, :])",
    "cp.trace((A + K.T @ K) @ P)",
    "cp.trace(K.T @ K + P)",
    "cp.sum(cp.multiply((B.T - x) @ P, K), axis=1)",
    "cp.sum(cp.multiply(K, K @ P), axis=0)",
    "cp.sum(cp.multiply(x, P @ x))",
    "cp.vstack([A, K, x]) @ P @ cp.hstack([K.T, -A])",
    "cp.hstack([x, x]) @ cp.vstack([P, P])",
    "K[1] @ P @ K[::-1].T",
    "K[:, 2] @ K[:, 1:3] @ K",
    "K[0, 1:3] @ K @ x[::-1]",
    "P @ (A + B @ K).T @ G @ (A + B @ K) @ P",
    "cp.reshape(x, (1, 4), order='F') @ cp.reshape(K, (4, 2), order='F')",
]


@pytest.mark.parametrize("text", PRODUCTS)
def test_words_add_up_to_their_tree(text, P, K):
    x = cp.Variable(4)
    rng = np.random.default_rng(0)
    P.value, K.value, x.value = G, rng.normal(size=K.shape), rng.normal(size=4)
    tree = eval(text, globals() | {"P": P, "K": K, "x": x})
    algebra = Algebra(Statement.of(minimised(cp.sum(tree)), []))
    again = algebra.product(tree, {P.id, K.id, x.id}).tree()
    assert again.shape == tree.shape
    assert again.value == pytest.approx(tree.value)


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("[]", Sign.UNKNOWN),
        ("[P >> 0]", Sign.SEMIDEFINITE),
        ("[P >> B @ B.T]", Sign.SEMIDEFINITE),
        ("[2 * P >> 1e-12 * G]", Sign.DEFINITE),
        ("[P >> -1e-12 * G]", Sign.UNKNOWN),
        ("[P << G]", Sign.UNKNOWN),
        ("[P >> cp.diag(K[0] ** 2)]", Sign.SEMIDEFINITE),
        ("[P >> cp.diag(K[0] ** 3)]", Sign.UNKNOWN),
        ("[P >> K[0, 0] ** 3 * G]", Sign.UNKNOWN),
        ("[P >> cp.minimum(P**3, 0)]", Sign.UNKNOWN),
        ("[P >> K[0, 0] ** 2 * G]", Sign.SEMIDEFINITE),
        ("[P >> K[0, 0] * G]", Sign.UNKNOWN),
        ("[P >> -(K[0, 0] ** 2) * G]", Sign.UNKNOWN),
        ("[P >> K[0, 0] ** 2 * (A + A.T)]", Sign.UNKNOWN),
        ("[cp.bmat([[-2 * P, K.T], [K, -np.eye(2)]]) << 0]", Sign.SEMIDEFINITE),
        ("[cp.bmat([[G, P], [P, G]]) >> 0]", Sign.UNKNOWN),
        ("[P >> 0, A.T @ P + P @ A + K[0, 0] * P << -G]", Sign.DEFINITE),
        ("[P >> 0, A.T @ P + P @ A + K[0, 0] * (P + G) << -G]", Sign.SEMIDEFINITE),
        ("[P == K.T @ K + G]", Sign.DEFINITE),
        ("[P == G - K.T @ K]", Sign.UNKNOWN),
        ("[P == A @ P @ A.T + G]", Sign.UNKNOWN),
        ("[P >> 0, A.T @ P + P @ A << -G]", Sign.DEFINITE),
        ("[P >> 0, A.T @ P @ A << -G + P]", Sign.DEFINITE),
        ("[P >> 0, A.T @ P @ A >> G]", Sign.SEMIDEFINITE),
        ("[(P - G)[i, i] == 0 for i in range(4)]", Sign.UNKNOWN),
        ("[P[i] == G[i] for i in range(3)]", Sign.UNKNOWN),
    ],
)
def test_what_constraints_say_of_a_matrix(text, sign, P, K):
    constraints = eval(text, globals() | {"P": P, "K": K})
    algebra = Algebra(Statement.of(minimised(cp.trace(P), *constraints), []))
    assert Definiteness(algebra).of(P) == sign


def test_a_square_root_is_judged_in_each_entrys_units():
    units = np.array([1e-9, 1, 1e9, 1])
    assert square_root(B @ B.T * np.outer(units, units)).shape == (4, 2)
    assert square_root(np.diag([1e9, -1e-9])) is None
    assert square_root(np.array([[1e9, 1.000001], [1.000001, 1e-9]])) is None
    assert square_root(np.array([[0, 1e-20], [1e-20, 1]])) is None


# Schur complements.


@pytest.mark.parametrize("square", [lambda P: P @ P, lambda P: P**2, lambda P: P.T @ P, lambda P: cp.multiply(P, P)])
def test_a_square_in_one_dimension(square):
    P = symmetric_variable(1, "P")
    proved(minimised(-cp.trace(P), 2 * P + 1 - square(P) >> 0), -1 - np.sqrt(2))


@pytest.mark.parametrize("relate", [lambda X, square: X >> square, lambda X, square: square == X])
def test_a_matrix_above_an_outer_product(relate, P):
    m = cp.Variable(4)
    problem = minimised(cp.trace(G @ P) - 2 * A[0] @ m, relate(P, cp.outer(m, m)), P << 100 * EYE)
    proved(problem, -A[0] @ np.linalg.solve(G, A[0]))


def test_a_discrete_riccati_inequality(P):
    correction = A.T @ P @ B @ rf.inv(np.eye(2) + B.T @ P @ B) @ B.T @ P @ A
    proved(minimised(-cp.trace(P), A.T @ P @ A - P + EYE >> correction), -DISCRETE)


@pytest.mark.parametrize(
    "text",
    [
        "minimised(cp.trace(P), P @ P >> G)",
        "minimised(-cp.trace(P), rf.inv(P) >> G)",
        "minimised(cp.trace(np.diag([1, 1, 1, -1e-12]) @ rf.inv(P)), P << G)",
        "minimised(rf.inv(P)[0, 1], P << G)",
        "minimised(-cp.trace(P), P @ (np.diag([1, 1, 1, -1e-12]) @ P) << G)",
        "minimised(-cp.trace(P), A @ P @ P << G)",
        "minimised(-cp.trace(P), P @ P / (P[0, 0] - 1) << G)",
    ],
)
def test_a_term_without_the_right_sign_is_no_equivalence(text, P):
    assert isinstance(outcome("schur", eval(text, globals() | {"P": P})), rf.Refusal)


# Gains.


@pytest.mark.parametrize(
    "text",
    [
        "minimised(cp.trace(P + K.T @ K @ P), closed @ P @ closed.T + EYE << P, P >> 0)",
        "minimised(cp.trace(P) + sum(k @ P @ k for k in (K[0], K[1])), closed @ P @ closed.T + EYE == P, P >> 0)",
        "minimised(cp.trace(P), closed.T @ P @ closed + EYE + K.T @ K << P, P >> 0)",
        "minimised(cp.trace(P), cp.bmat([[P - EYE - K.T @ K, closed.T @ P], [P @ closed, P]]) >> 0, P >> EYE / 2)",
    ],
)
def test_discrete_feedback(text, P, K):
    problem = eval(text, globals() | {"P": P, "K": K, "closed": A + B @ K})
    reformulation = rf.reformulate(problem)
    proved(problem, DISCRETE)
    assert np.abs(np.linalg.eigvals(A + B @ K.value)).max() < 1
    assert run_script(reformulation)["value"] == pytest.approx(DISCRETE, rel=1e-5)


def test_symmetry_as_a_constraint(K):
    P = cp.Variable((4, 4))
    closed = A + B @ K
    cost = cp.trace(P) + cp.trace(K @ P @ K.T)
    constraints = [closed @ P @ closed.T + EYE << P, P >> 0]
    assert isinstance(outcome("matrix_product", minimised(cost, *constraints)), rf.Refusal)
    proved(minimised(cost, *constraints, P == P.T), DISCRETE)


@pytest.mark.parametrize("is_block", [True, False])
def test_the_least_h_infinity_gain(is_block, P, K):
    """Its optimum is far from unique, so the dual needs a margin."""
    level = cp.Variable(nonneg=True)
    Y = cp.Variable(K.shape)

    def bounded_real(drift, output):
        return cp.bmat([[drift + drift.T + EYE, output.T], [output, -level * np.eye(6)]]) << 0

    optimum = by_hand(cp.Minimize(level), [bounded_real(A @ P + B @ Y, cp.vstack([P, Y])), P >> 0.1 * EYE])
    drift, output = (A + B @ K) @ P, cp.vstack([EYE, K]) @ P
    limit = bounded_real(drift, output) if is_block else drift + drift.T + EYE + output.T @ output / level << 0
    proved(minimised(level, limit, P >> 0.1 * EYE), optimum)


def test_an_invariant_ellipsoid_for_several_plants(P, K):
    plants = [A, 1.05 * A, A + 0.02]
    Y = cp.Variable(K.shape)
    shrinks = [cp.bmat([[0.95 * P, a @ P + B @ Y], [(a @ P + B @ Y).T, P]]) >> 0 for a in plants]
    efforts = [cp.matrix_frac(Y[i], P) <= 0.3 for i in range(2)]
    optimum = by_hand(cp.Minimize(-cp.log_det(P)), [*shrinks, *efforts, cp.diag(P) <= 1])
    shrinks = [(a + B @ K) @ P @ (a + B @ K).T << 0.95 * P for a in plants]
    proved(minimised(-cp.log_det(P), *shrinks, cp.diag(K @ P @ K.T) <= 0.3, cp.diag(P) <= 1), optimum)


@pytest.mark.parametrize(
    "text",
    [
        "closed @ P @ closed.T << rate**2 * P",
        "closed.T @ P @ closed << rate**2 * P",
        "cp.bmat([[rate * P, closed.T @ P], [P @ closed, rate * P]]) >> 0",
        "cp.lambda_max(closed @ P @ closed.T - rate**2 * P) <= 0",
    ],
)
def test_the_best_contraction_is_that_of_the_mode_out_of_reach(text):
    P, K, rate = symmetric_variable(2, "P"), cp.Variable((1, 2)), cp.Variable(nonneg=True)
    closed = np.array([[2, 1], [0, 0.4]]) + np.array([[1], [0]]) @ K
    contracts = eval(text, globals() | {"P": P, "closed": closed, "rate": rate})
    proved(minimised(rate, contracts, P >> np.eye(2), P << 5 * np.eye(2)), 0.4)


def test_a_limit_on_the_input_over_an_ellipsoid(P, K):
    Y = cp.Variable(K.shape)
    drift = A @ P + B @ Y
    limits = [drift + drift.T << 0, cp.bmat([[np.eye(2), Y], [Y.T, P]]) >> 0, P << 4 * EYE]
    optimum = minimised(-cp.log_det(P), *limits).solve(solver=cp.CLARABEL)
    closed = A + B @ K
    proved(minimised(cp.log_det(P), closed.T @ P + P @ closed << 0, K.T @ K << P, P >> EYE / 4), optimum)


@pytest.mark.parametrize("relate", [lambda X, E: X == E, lambda X, E: 3 * E.T - 3 * X.T == 0])
def test_a_closed_loop_with_a_variable_of_its_own(relate, P, K):
    closed = cp.Variable((4, 4))
    cost = cp.trace(P) + cp.trace(K @ P @ K.T)
    problem = minimised(cost, relate(closed, A + B @ K), closed @ P @ closed.T + EYE << P, P >> 0)
    step = outcome("matrix_definition", problem)
    point = Source(Statement.of(problem, [])).point(step.point_back(np.arange(len(step.target.variables))))
    assert point[closed.id] == pytest.approx(A + B @ point[K.id])


@pytest.mark.parametrize("disguise", [lambda x: cp.inv_pos(cp.inv_pos(x)), lambda x: x + 0 * cp.log(x)])
def test_an_array_under_an_atom_is_not_defined(disguise):
    """Each is x once it is simplified, but has no value at zero."""
    x, y, Z = cp.Variable(2), cp.Variable(2, nonneg=True), symmetric_variable(2, "Z")
    problem = minimised(cp.trace(Z) - 2 * cp.sum(y), disguise(x) == y, Z >> cp.outer(x, x))
    assert isinstance(outcome("matrix_definition", problem), rf.Refusal)
    proved(problem, -2)


def test_the_inverse_of_data_outside_a_domain(P):
    X, y = cp.Variable((4, 4)), cp.Variable(4)
    problem = minimised(cp.trace(P) - cp.sum(cp.sqrt(-X)), G @ X == EYE, P >> cp.outer(y, y))
    assert isinstance(outcome("matrix_definition", problem), rf.Refusal)
    assert rf.reformulate(problem).solve().status == "infeasible"


def test_the_code_of_a_definition_that_rests_on_an_inverse(P):
    X, Y = cp.Variable((4, 4), name="X"), cp.Variable((4, 4), name="Y")
    problem = minimised(cp.trace(Y), P >> 0, P @ X == EYE, Y == 4 * X + P)
    assert run_script(rf.reformulate(problem))["problem"].value == pytest.approx(16, rel=1e-5)


def test_an_eigenvalue_under_an_infinite_limit(P, K):
    closed = A + B @ K
    image = closed @ P @ closed.T
    cost = cp.trace(P) + cp.trace(K @ P @ K.T)
    problem = minimised(cost, image + EYE << P, P >> 0, cp.lambda_max(image) <= np.inf)
    assert isinstance(outcome("eigenvalue_limit", problem), rf.Refusal)
    proved(problem, DISCRETE)


def test_a_column_that_equals_its_transpose():
    """That broadcasts, and makes the entries equal. So the cost is 2 (x - 1)² + 2 x."""
    x, Z = cp.Variable((2, 1)), symmetric_variable(2, "Z")
    proved(minimised(cp.trace(Z) + cp.sum(x), x == x.T, (x - 1) @ (x.T - 1) << Z), 1.5)


def test_a_plant_that_no_gain_stabilises(P, K):
    closed = EYE + B @ K
    assert rf.reformulate(minimised(0, closed @ P + P @ closed.T << -EYE, P >> EYE)).solve().status == "infeasible"


def test_a_singular_partner_makes_a_relaxation(K):
    """Y = K P is free where P is singular, although K P is not."""
    P = cp.Variable((4, 4), PSD=True)
    problem = minimised(cp.sum_squares(K @ P - 1), P[0, 0] == 0)
    assert outcome("matrix_product", problem).relation == "relaxation"
    result = quietly_solved(problem, time_limit=1)
    assert result.bound <= 2 <= result.value + 1e-9


def test_a_partner_that_is_free_too(K):
    """The sum G + G is not G. At G = I, the best K is 2/5 of the target."""
    G = cp.Variable((4, 4))
    problem = minimised(cp.sum_squares(K @ (G + G) - B.T) + cp.sum_squares(K @ G), G >> EYE, G << EYE, G == G.T)
    proved(problem, np.sum(B**2) / 5)


def test_a_gain_across_an_indefinite_matrix_is_refused(P, K):
    problem = minimised(cp.trace(K @ P @ K.T), P << G, P >> -G, K @ P == B.T)
    assert "not known to be symmetric and semidefinite" in outcome("matrix_product", problem).reason


@pytest.mark.parametrize("disguise", [lambda x: x**3, nonneg_wrap])
def test_a_negative_diagonal_that_cvxpy_calls_semidefinite(disguise):
    """A Schur complement on it would make the problem infeasible."""
    x, K = cp.Variable(2, bounds=[-1, -0.5]), cp.Variable((1, 2))
    P = cp.diag(disguise(x))
    problem = minimised(cp.trace(K @ P @ K.T), cp.abs(K @ P) <= 1, cp.diag(x) << 0)
    assert "not known to be symmetric and semidefinite" in outcome("matrix_product", problem).reason


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_noise_in_any_units(unit, P, K):
    closed = A + B @ K
    cost = cp.trace(P) + cp.trace(K @ P @ K.T)
    proved(minimised(cost, closed @ P @ closed.T + unit * EYE << P, P >> 0), unit * DISCRETE)


@pytest.mark.parametrize("distance", [1e3, 1e6, 1e9])
def test_an_ellipsoid_far_from_the_origin(distance):
    """Multiplied out about the origin, its squares would have no digits left."""
    instance = EnclosingEllipsoid(np.random.default_rng(0))
    instance.points = np.round(64 * instance.points) / 64
    optimum = instance.optimum()
    instance.points += distance
    result = quietly_solved(instance.typed_as_quadratic_forms(), time_limit=2)
    assert result.bound == pytest.approx(optimum, rel=1e-5)
    assert result.value == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_repair_keeps_the_final_covariance_under_its_limit(seed):
    rng = np.random.default_rng(seed)
    plant, B = np.eye(4) + 0.1 * rng.normal(size=(4, 4)), rng.normal(size=(4, 2))
    S = [4 * G] + [symmetric_variable(4, f"S{t}") for t in range(8)]
    K = [cp.Variable((2, 4)) for _ in range(8)]
    dynamics = [S[t + 1] == (plant + B @ K[t]) @ S[t] @ (plant + B @ K[t]).T + 0.01 * EYE for t in range(8)]
    cost = sum(cp.trace(K[t] @ S[t] @ K[t].T) + 0.1 * cp.trace(S[t + 1]) for t in range(8))
    problem = minimised(cost, *dynamics, S[8] << 0.5 * EYE)
    assert rf.reformulate(problem).solve(time_limit=5).status == "optimal"


def test_multipliers_are_those_of_the_typed_constraints():
    instance = StateFeedback(np.random.default_rng(0))
    cost_to_go = sla.solve_continuous_are(instance.A, instance.B, instance.I, instance.R)
    for problem in (instance.typed_with_the_closed_loop(), instance.typed_with_one_trace_and_an_equation()):
        rf.reformulate(problem).solve()
        assert problem.constraints[0].dual_value == pytest.approx(cost_to_go, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("relate", "factor"),
    [(lambda room: 2 * room >> 0, 0.5), (lambda room: room == 0, -1), (lambda room: -4 * room == 0, 0.25)],
)
def test_a_riccati_constraint_is_priced_by_the_closed_loops_covariance(relate, factor, P):
    constraint = relate(A.T @ P + P @ A + EYE - P @ B @ B.T @ P)
    reformulation = rf.reformulate(minimised(-cp.trace(P), constraint))
    reformulation.solve()
    covariance = sla.solve_continuous_lyapunov(A - B @ B.T @ P.value, -EYE)
    assert constraint.dual_value == pytest.approx(factor * covariance, rel=1e-3, abs=1e-4)
    assert len(reformulation.convex.constraints) == 1


def test_a_new_value_of_a_parameter_is_followed():
    instance = CovarianceSteering(np.random.default_rng(0))
    values = instance.W, 2 * instance.W
    instance.W = noise = cp.Parameter((2, 2), name="noise")
    problem = instance.problem()
    noise.value = values[0]
    reformulation = rf.reformulate(problem)
    for noise.value in values:
        assert reformulation.solve().value == pytest.approx(instance.optimum(), rel=1e-5)
        assert run_script(reformulation)["value"] == pytest.approx(instance.optimum(), rel=1e-5)


# The inverse.


def test_a_covariance_between_two_full_matrices(P):
    low, high = G / 2 + B @ B.T / 20, G / 2 + 0.6 * EYE
    T = symmetric_variable(4, "T")
    limits = [T << np.linalg.inv(low), T >> np.linalg.inv(high), cp.tr_inv(T) <= np.trace(low) + 1]
    optimum = by_hand(cp.Minimize(cp.trace(G @ T) - cp.log_det(T)), limits)
    loss = cp.log_det(P) + cp.trace(G @ rf.inv(P))
    proved(minimised(loss, P >> low, P << high, cp.trace(P) <= np.trace(low) + 1), optimum)


def test_a_limit_on_the_condition_number(P):
    """The eigenvalues 1 and 16 are drawn to s and 4 s, where s is the mean of 1, 1, 4 and 4."""
    loss = cp.log_det(P) + cp.trace(np.diag([1, 1, 16, 16]) @ rf.inv(P))
    proved(minimised(loss, cp.lambda_max(P) <= 4 * cp.lambda_min(P)), 2 * np.log(2.5 * 10) + 4)


def test_an_inverse_typed_as_a_product(P):
    Q = symmetric_variable(4, "Q")
    problem = minimised(cp.trace(P) + cp.trace(G @ Q), P @ Q == EYE, P >> 0)
    optimum = 2 * np.trace(sla.sqrtm(G))
    proved(problem, optimum)
    assert run_script(rf.reformulate(problem))["value"] == pytest.approx(optimum, rel=1e-5)
    assert isinstance(outcome("matrix_definition", minimised(cp.trace(P + Q), P @ Q == EYE, P << G)), rf.Refusal)


def test_a_matrix_that_may_be_singular_is_not_inverted(P, K):
    closed = A + B @ K
    assert isinstance(outcome("matrix_inverse", minimised(cp.trace(P), closed.T @ P << 0, P >> 0)), rf.Refusal)
