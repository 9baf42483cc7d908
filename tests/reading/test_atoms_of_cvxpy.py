"""Every convex atom, attribute and cone of CVXPY's gives the value that CVXPY itself finds."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import reformulate as rf

rng = np.random.default_rng(0)
A, B, P = rng.normal(size=(3, 3)), rng.normal(size=(2, 3)), np.eye(3) + 0.3
LONG = rng.normal(size=1200)

OF_A_VECTOR = {
    "huber": lambda x: cp.sum(cp.huber(A @ x, 0.3)),
    "kl_div": lambda x: cp.sum(cp.kl_div(x, x[::-1] + 1)),
    "rel_entr": lambda x: cp.sum(cp.rel_entr(x, cp.sqrt(x[0]))),
    "xexp": lambda x: cp.sum(cp.xexp(cp.pos(x))),
    "geo_mean": lambda x: -cp.geo_mean(x, [1, 2, 3]),
    "harmonic_mean": lambda x: -cp.harmonic_mean(x),
    "inv_prod": lambda x: cp.inv_prod(x),
    "three_norm": lambda x: cp.pnorm(A @ x, 3),
    "half_norm": lambda x: -cp.pnorm(x, 0.5),
    "root_of_half_norm": lambda x: -cp.sqrt(cp.pnorm(x, 0.5)),
    "norm_of_convex": lambda x: cp.norm(cp.hstack([cp.inv_pos(x[0]), cp.exp(x[1]), x[2] ** 2])),
    "norm_cubed": lambda x: cp.norm(A @ x) ** 3,
    "norm_inf": lambda x: cp.norm_inf(A @ x),
    "quad_over_lin": lambda x: cp.quad_over_lin(B @ x, cp.sqrt(x[0])),
    "quad_form_squared": lambda x: cp.square(cp.quad_form(x, P)),
    "quad_form_in_its_matrix": lambda x: cp.quad_form(np.ones(3), cp.diag(x)),
    "matrix_frac": lambda x: cp.matrix_frac(np.ones(3), cp.diag(x) + P),
    "sum_largest": lambda x: cp.sum_largest(cp.abs(A @ x), 2),
    "sum_smallest": lambda x: -cp.sum_smallest(cp.log(x), 2),
    "dotsort": lambda x: cp.dotsort(x, [1.0, 2.0]),
    "cummax": lambda x: cp.sum(cp.cummax(x)),
    "cumsum": lambda x: cp.norm(cp.cumsum(x)),
    "long_cumsum": lambda x: cp.sum_squares(cp.cumsum(LONG * x[0] + x[1] / 1000)) / 1000,
    "convolve": lambda x: cp.norm(cp.convolve([1.0, -2.0], x)),
    "variance": lambda x: cp.var(x) + cp.std(A @ x) + cp.ptp(x),
    "log_normcdf": lambda x: -cp.sum(cp.log_normcdf(x)),
    "loggamma": lambda x: cp.sum(cp.loggamma(x)),
    "sparse_data": lambda x: cp.norm1(sp.csr_array(B) @ x) + cp.sum(cp.multiply(sp.eye_array(3), cp.outer(x, A[0]))),
}
OF_A_MATRIX = {
    "sigma_max": lambda X: cp.sigma_max(B @ X),
    "nuclear": lambda X: cp.normNuc(X),
    "log_det": lambda X: -cp.log_det(X),
    "tr_inv": lambda X: cp.tr_inv(X),
    "lambda_sum_largest": lambda X: cp.lambda_sum_largest(X + X.T, 2),
    "mixed_norm": lambda X: cp.mixed_norm(X @ B.T, 2, 1),
    "axes": lambda X: cp.sum(cp.log_sum_exp(X, axis=0)) + cp.sum(cp.max(X, axis=1, keepdims=True)),
    "kron": lambda X: cp.norm(cp.kron(B, X) - 1, "fro") + cp.norm1(cp.kron(X, B)),
    "shapes": lambda X: cp.norm(cp.bmat([[X, X.T], [B @ X, B]])[1:, ::2], "fro") + cp.sum(cp.upper_tri(X)),
    "three_axes": lambda X: cp.sum_squares(cp.sum(cp.stack([X, 2 * X.T]), axis=(0, 2))),
    "total_variation": cp.tv,
    "partial_trace": lambda X: cp.sum_squares(cp.partial_trace(cp.kron(np.eye(2), X), (2, 3), 0)),
}
ATTRIBUTES = ["nonneg", "nonpos", "symmetric", "diag", "PSD", "NSD", "complex", "hermitian", "imag"]


def assert_agrees(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    expected = problem.solve(solver=cp.CLARABEL, canon_backend="SCIPY")
    result = rf.reformulate(problem).solve()
    assert (result.status, [step.name for step in result.steps]) == ("optimal", ["convex"])
    assert result.value == pytest.approx(expected, rel=2e-5)
    assert problem.objective.value == pytest.approx(result.value)


@pytest.mark.parametrize("name", OF_A_VECTOR)
def test_atoms_of_a_vector(name):
    x = cp.Variable(3)
    assert_agrees(OF_A_VECTOR[name](x) + cp.sum_squares(x - [1, 2, 3]))


@pytest.mark.parametrize("name", OF_A_MATRIX)
def test_atoms_of_a_matrix(name):
    X = cp.Variable((3, 3), symmetric=name in ("log_det", "tr_inv"))
    assert_agrees(OF_A_MATRIX[name](X) + cp.sum_squares(X - A))


@pytest.mark.filterwarnings("ignore:Reading from a sparse")
@pytest.mark.parametrize(
    "attributes",
    [*({name: True} for name in ATTRIBUTES), {"bounds": [0, 0.3]}, {"sparsity": ([0, 2], [1, 1])}],
    ids=str,
)
def test_attributes(attributes):
    X = cp.Variable((3, 3), **attributes)
    assert_agrees(cp.sum_squares(X - (A + 1j * P.cumsum(0) if X.is_complex() else A)))


def test_cones():
    x = cp.Variable(3)
    cones = [
        cp.ExpCone(*x),
        cp.PowCone3D(x[0], x[1], x[2], 0.3),
        cp.SOC(x[0], x[1:]),
        cp.PowConeND(x[:2], x[2], np.array([0.4, 0.6])),
    ]
    for cone in cones:
        assert_agrees(cp.sum_squares(x - [1, 2, 3]), [cone])


def test_complex_semidefinite():
    X, H = cp.Variable((3, 3), hermitian=True), A + A.T + 1j * (A - A.T)
    assert_agrees(cp.real(cp.trace(H @ X)) + 0.1 * cp.lambda_max(X), [X >> 0, cp.trace(X) == 1])


def test_perspective():
    x, s = cp.Variable(2), cp.Variable(nonneg=True)
    assert_agrees(cp.perspective(cp.sum_squares(x) + 1, s), [x >= 1, s <= 1])


def test_a_problem_without_variables():
    assert rf.reformulate(cp.Problem(cp.Minimize(3))).solve().value == 3


EXPONENTS = np.array([[1, -2], [0.3, 1]])


@pytest.mark.parametrize(
    "cost",
    [
        lambda X: cp.exp(X[0, 0] * X[0, 1] + 1 / X[1, 1]) / X[0, 0],
        lambda X: cp.xexp(X[0, 0] / X[0, 1]) + X[0, 1] * X[1, 1],
        lambda X: X[0, 0] * X[0, 1] / cp.log(X[1, 1] / X[1, 0] ** 4),
        lambda X: cp.sum(cp.gmatmul(EXPONENTS, X)),
        lambda X: cp.sum(cp.cumprod(X, axis=1)) + 1 / X[0, 0],
        cp.pf_eigenvalue,
        lambda X: cp.trace(cp.eye_minus_inv(X)) + cp.eye_minus_inv(X)[0, 1],
    ],
)
def test_cvxpys_geometric_atoms(cost):
    X = cp.Variable((2, 2), pos=True)
    problem = cp.Problem(cp.Minimize(cost(X)), [X >= 0.05, X <= 0.4, X[0, 0] * X[1, 1] * X[0, 1] >= 0.01])
    expected = problem.solve(gp=True, solver=cp.CLARABEL)
    result = rf.reformulate(problem).solve()
    assert (result.status, result.value) == ("optimal", pytest.approx(expected, rel=1e-5))
