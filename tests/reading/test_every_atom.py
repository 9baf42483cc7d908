"""CVXPY's whole list of atoms and constraints. One that a new version adds fails here until it has an example."""

import inspect

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.constraints import PowCone3DApprox
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize

import reformulate as rf
from reformulate.certificates.walking import subtrees

from ..support.units import quietly_solved

NO_ONE_TYPES = {"LogicExpression", "_NaryLogicExpression", "Wrap", "SymbolicQuadForm", "SvecPSD"}
x = cp.Variable(2, name="x")
X = cp.Variable((2, 2), symmetric=True, name="X")
s = cp.Variable(nonneg=True, name="s")
b = cp.Variable(2, boolean=True, name="b")
y = cp.Variable(2, pos=True, name="y")
member = cp.Variable(2)
AT = {
    x: np.array([0.3, 0.6]),
    y: np.array([2.0, 3.0]),
    X: np.array([[0.4, 0.1], [0.1, 0.3]]),
    s: 2.0,
    b: np.array([1.0, 0.0]),
}

OF_A_VECTOR = """abs ceil floor conj real cummax cumprod cumsum diag entr exp geo_mean huber length log log1p
log_sum_exp logistic max min norm1 norm_inf one_minus_pos prod sign sqrt sum_squares xexp"""
OF_A_MATRIX = """condition_number diag eye_minus_inv lambda_max log_det normNuc pf_eigenvalue sigma_max tr_inv trace
transpose upper_tri von_neumann_entr"""
SMOOTH = "asinh atan atanh cos normcdf sin sinh tan tanh"
WRAPS = "hermitian nonneg psd symmetric"

EXPRESSIONS = [
    *(getattr(cp, name)(x) for name in OF_A_VECTOR.split()),
    *(getattr(cp, name)(X) for name in OF_A_MATRIX.split()),
    *(getattr(cp.nlp, name)(x) for name in SMOOTH.split()),
    *(cp.nlp.atan2(x[0], x[1]), cp.huber(x, 0.4, s)),
    *(getattr(wraps, f"{name}_wrap")(X) for name in WRAPS.split()),
    *(wraps.nonpos_wrap(-x), wraps.nsd_wrap(-X), wraps.skew_symmetric_wrap(X - X.T)),
    *(cp.sum(x), x + 1, x / s, X @ x, cp.multiply(x, x), x[[1, 0]], cp.imag(1j * x), cp.broadcast_to(x, (2, 2))),
    *(cp.hstack([x, x]), cp.vstack([x, x]), cp.concatenate([x, x]), cp.vec(X, order="C"), cp.kron(np.eye(2), X)),
    *(~b, b & ~b, b | ~b, b ^ ~b),
    *(cp.geo_mean(x, approx=False), cp.pnorm(x, 3, approx=False), cp.pnorm(x, -2.3), cp.power(x, 1.5, approx=False)),
    *(cp.matrix_frac(x, X), cp.quad_form(x, np.eye(2) + 1), cp.gen_lambda_max(X, np.eye(2) + 1)),
    *(cp.conv([1, 2], x), cp.convolve([1, 2], x), cp.dotsort(x, [1, 2]), cp.gmatmul(np.eye(2) + 1, y)),
    *(cp.kl_div(x, s), cp.rel_entr(x, s), cp.maximum(x, 0.5), cp.minimum(x, 0.5)),
    *(cp.sum_largest(x, 1), cp.lambda_sum_largest(X, 1), cp.dist_ratio(x, np.zeros(2), np.ones(2))),
    *(cp.perspective(cp.sum_squares(x), s), cp.perspective(2 * x[0] + 1, s), cp.quantum_rel_entr(X, np.eye(2))),
    cp.suppfunc(member, [cp.norm(member) <= 1])(x),
]
CONSTRAINTS = [
    *(x == AT[x], x <= 1, cp.Zero(x - AT[x]), cp.NonNeg(x), cp.NonPos(-x), cp.FiniteSet(x, AT[x]), X >> 0),
    *(cp.SOC(s, x), cp.ExpCone(x[0], x[1], s), cp.RelEntrConeQuad(x[0], x[1], s, 3, 3)),
    *(cone(s, x[1], x[0], 0.3) for cone in (cp.PowCone3D, PowCone3DApprox)),
    *(cp.PowConeND(x, x[0], np.array([0.5, 0.5])), cp.OpRelEntrConeQuad(X, X, cp.Constant(np.eye(2)), 2, 2)),
    cp.RSOC(s, s, x),
]


def classes_below(base):
    every = {base}.union(*map(classes_below, base.__subclasses__()))
    return {each for each in every if each.__module__.startswith("cvxpy") and not inspect.isabstract(each)}


def pinned(part):
    return [variable == AT[variable] for variable in AT if any(variable is own for own in part.variables())]


def test_each_has_an_example():
    used = {type(node) for node in (*subtrees(EXPRESSIONS), *CONSTRAINTS)}
    missing = (classes_below(Atom) | classes_below(cp.Constraint)) - used
    assert {each.__name__ for each in missing} <= NO_ONE_TYPES


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda expression: type(expression).__name__)
def test_an_atom_has_cvxpys_value(expression):
    for variable, value in AT.items():
        variable.value = value
    expected = np.sum(expression.value)
    sense = cp.Maximize if expression.is_concave() and not expression.is_convex() else cp.Minimize
    result = quietly_solved(cp.Problem(sense(cp.sum(expression)), pinned(expression)), time_limit=2)
    assert result.value == pytest.approx(expected, rel=1e-5, abs=1e-9)
    if expression.is_dcp() and not isinstance(expression, cp.quantum_rel_entr):
        assert result.status == "optimal"


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=lambda constraint: type(constraint).__name__)
def test_a_constraint_admits_a_point_that_meets_it(constraint):
    result = quietly_solved(cp.Problem(cp.Minimize(s), [constraint, *pinned(constraint), s == 2]), time_limit=2)
    assert result.value == pytest.approx(2)


def solved(objective, *constraints):
    result = rf.reformulate(cp.Problem(objective, list(constraints))).solve(time_limit=5)
    assert result.certificate.verify()
    return result.status, pytest.approx(result.value, rel=1e-6, abs=1e-9)


def distance_to_unit_interval(point):
    inner = cp.Variable()
    return partial_optimize(cp.Problem(cp.Minimize(cp.abs(point - inner)), [inner >= 0, inner <= 1]), [inner])


def test_inner_problems_join_the_outer_one():
    assert solved(cp.Minimize(s + indicator([s >= 2]))) == ("optimal", 2)
    assert solved(cp.Maximize(s), distance_to_unit_interval(s) <= 3) == ("optimal", 4)
    assert solved(cp.Minimize(distance_to_unit_interval(s) + (s + 8) / s), s >= 1) == ("optimal", 2 * np.sqrt(8))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda inner: cp.Problem(cp.Maximize(inner), [s <= 5]),
        lambda inner: cp.Problem(cp.Minimize(s), [inner == 1]),
        lambda inner: cp.Problem(cp.Minimize(cp.log(inner)), [s <= 5]),
        lambda inner: cp.Problem(cp.Minimize(inner), [inner >= 1]),
    ],
)
def test_an_inner_minimum_that_could_gain_by_rising_is_refused(misuse):
    with pytest.raises(rf.NoReformulation, match="partial_optimize"):
        rf.reformulate(misuse(distance_to_unit_interval(s)))


def test_an_approximation_proves_nothing():
    problem = cp.Problem(cp.Minimize(cp.quantum_rel_entr(X, np.eye(2), (5, 5))), [cp.trace(X) == 1])
    with pytest.warns(rf.GapWarning, match="only approximate"):
        result = rf.reformulate(problem).solve()
    assert (result.status, result.bound) == ("feasible", -np.inf)
    assert result.value == pytest.approx(-np.log(2), abs=1e-3)


def test_a_coarse_cone_stands_for_the_exact_one():
    cone = cp.RelEntrConeQuad(x[0], x[1], s, 1, 1)
    assert solved(cp.Minimize(s), cone, x == [50, 1]) == ("optimal", 50 * np.log(50))


def test_a_perspective_of_an_affine_function_is_affine():
    assert solved(cp.Maximize(cp.perspective(2 * x[0] + 1, s)), x <= 1, s <= 3) == ("optimal", 5)


def test_weights_over_two_axes_go_in_cvxpys_order():
    block, top = cp.Variable((2, 3, 2)), np.arange(1.0, 13).reshape(2, 3, 2)
    ours, known = (cp.sum(cp.geo_mean(each, [1, 2, 3, 4], axis=(0, 2))) for each in (block, cp.Constant(top)))
    assert solved(cp.Maximize(ours), block <= top) == ("optimal", known.value)


def test_a_cone_without_variables_holds_or_does_not():
    assert solved(cp.Minimize(s), s >= 1, cp.Constant(np.eye(2)) >> 0) == ("optimal", 1)
    assert solved(cp.Minimize(s), s >= 1, cp.Constant(np.diag([1, -1e-9])) >> 0) == ("infeasible", np.inf)


def test_infinite_limits_bind_nothing():
    ceiling = cp.Parameter(2, value=[1, np.inf])
    limits = [x <= ceiling, x >= -np.inf]
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(x - 3) + 1), limits))
    for ceiling.value, least, prices in [([1, np.inf], 5, [4, 0]), ([2, 1], 6, [2, 4]), ([np.inf, 2], 2, [0, 2])]:
        assert reformulation.solve().value == pytest.approx(least)
        assert limits[0].dual_value == pytest.approx(prices, rel=1e-3)


@pytest.mark.parametrize("constraint", [x == np.inf, x >= np.inf, x <= np.array([np.inf, np.nan]), np.inf * x <= 1])
def test_other_infinities_are_errors(constraint):
    with pytest.raises(ValueError, match="NaN or"):
        rf.reformulate(cp.Problem(cp.Minimize(0), [constraint]))


def test_a_complex_symmetric_matrix_is_not_conjugated():
    Z = cp.Variable((2, 2), complex=True, symmetric=True)
    assert solved(cp.Minimize(cp.sum_squares(Z - np.array([[1j, 1j], [3j, 2]])))) == ("optimal", 2)


def test_noise_in_an_imaginary_part_is_no_constraint():
    Z = cp.Variable((2, 2), hermitian=True)
    weights = np.diag([1 + 1e-16j, 2 + 3e-16j])
    assert solved(cp.Maximize(cp.real(cp.trace(Z))), cp.trace(weights @ Z) == 1, Z >> 0) == ("optimal", 1)


class Cosh(Elementwise):
    """An atom of the user's own. It is declared convex, but CVXPY has no cones for it."""

    def numeric(self, values):
        return np.cosh(values[0])

    def sign_from_args(self):
        return True, False

    def is_atom_convex(self):
        return True

    def is_atom_concave(self):
        return False

    def is_incr(self, place):
        return False

    is_decr = is_incr

    def _grad(self, values):
        raise NotImplementedError


def test_an_atom_without_cones_is_left_to_local_search():
    result = quietly_solved(cp.Problem(cp.Minimize(Cosh(s - 2))), time_limit=1)
    assert (result.status, result.value) == ("feasible", pytest.approx(1))


def test_a_small_imaginary_part_counts_where_it_is_asked_for():
    lopsided = 1e9 + 1e-7j
    needs_it = [[cp.imag(lopsided * s) == 1], [lopsided * s - 1e9 * x[0] == 1j]]
    for constraints in needs_it:
        result = quietly_solved(cp.Problem(cp.Minimize(s), constraints), time_limit=1)
        assert result.bound <= 1e7 * (1 + 1e-6)
    result = quietly_solved(cp.Problem(cp.Maximize(cp.imag(lopsided * s)), [s <= 5e9]), time_limit=1)
    assert result.bound >= 500 * (1 - 1e-6)
