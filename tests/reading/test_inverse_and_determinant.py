"""The atoms inv, det and tr_inv."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg as sla

import reformulate as rf
from reformulate.certificates.point_check import PointCheck
from reformulate.certificates.statement import Statement

from ..support.matrices import A, G, minimised, proved

ROOT = np.linalg.det(G) ** 0.25


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        ("minimised(-rf.det(X), cp.trace(G @ X) <= 4)", -(ROOT**-4)),
        ("minimised(-rf.det(X) ** 0.25, cp.trace(G @ X) <= 4)", -1 / ROOT),
        ("minimised(cp.trace(G @ X) - cp.log(rf.det(X)))", 4 + 4 * np.log(ROOT)),
        ("minimised(cp.trace(G @ X) + cp.log_det(rf.inv(X)))", 4 + 4 * np.log(ROOT)),
        ("minimised(cp.trace((G + A - A.T) @ X), rf.det(X) >= 1)", 4 * ROOT),
        ("minimised(cp.trace(G @ X), rf.det(X) == 1)", 4 * ROOT),
        ("minimised(cp.trace((np.eye(4) + A - A.T) @ X) + cp.trace(G @ rf.inv(X)))", 2 * np.trace(sla.sqrtm(G))),
        ("minimised(A[0] @ rf.inv(X) @ A[0], X << G)", A[0] @ np.linalg.solve(G, A[0])),
        ("minimised(cp.trace(X), rf.inv(X) << G)", np.trace(np.linalg.inv(G))),
    ],
)
@pytest.mark.parametrize("is_declared_symmetric", [True, False])
def test_the_atoms_are_proved(text, optimum, is_declared_symmetric):
    X = cp.Variable((4, 4), symmetric=is_declared_symmetric)
    proved(eval(text, globals() | {"X": X}), optimum)


@pytest.mark.parametrize(("atom", "function"), [(rf.inv, np.linalg.inv), (rf.det, np.linalg.det)])
def test_an_atom_has_a_value_only_in_its_domain(atom, function):
    X = cp.Variable((4, 4), name="X")
    X.value = G
    copy = pickle.loads(pickle.dumps(atom(X)))
    assert str(copy) == f"{atom.__name__}(X)"
    assert copy.value == pytest.approx(function(G))
    statement = Statement.of(minimised(cp.sum(atom(X))), [])
    assert PointCheck(statement, {X.id: G}).fault is None
    for outside in (-G, np.diag([1.0, 1, 1, 0]), G + np.tri(4)):
        X.value = outside
        assert np.isnan(atom(X).value).all()
        assert PointCheck(statement, {X.id: outside}).fault
    assert PointCheck(statement, {X.id: G + 1e-9 * np.tri(4)}).fault


@pytest.mark.parametrize("atom", [rf.inv, rf.det])
def test_an_atom_needs_a_real_square_matrix(atom):
    for argument in (cp.Variable(3), cp.Variable((2, 3)), cp.Variable((2, 2), hermitian=True)):
        with pytest.raises(ValueError, match="needs a"):
            atom(argument)


def test_tr_inv_of_a_complex_matrix_is_refused_with_advice():
    Q = cp.Variable((2, 2), hermitian=True)
    with pytest.raises(rf.NoReformulation, match="tr_inv takes no complex matrix"):
        rf.reformulate(cp.Problem(cp.Minimize(cp.tr_inv(Q)), [Q << np.eye(2)])).solve()


def test_so_is_tr_inv_of_complex_data():
    """It is 4 / 3, and CVXPY's value is 1."""
    x, H = cp.Variable(), cp.Constant(np.array([[2, 1j], [-1j, 2]]))
    with pytest.raises(rf.NoReformulation, match="tr_inv takes no complex matrix"):
        rf.reformulate(cp.Problem(cp.Minimize(x**2 + cp.tr_inv(H)))).solve()
