"""Two quadratic constraints over the complex numbers."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.quadric import Quadric
from ...certificates.rounding import is_rounding
from ...forms.affine import as_quadric
from ...forms.monotone import peel_until, without_roots
from ...graph.model import Model
from ...graph.normal import proportional
from ...graph.quadratic import is_quadratic
from ..contract import Cost, Refusal, Step, transform
from ..needs import complex_variables, continuous, elementwise
from .lifting import Lifted

MOST_VARIABLES = 100


@transform(Cost.TRIALS, needs=[complex_variables, continuous, elementwise])
def complex_s_lemma(model: Model) -> Step | Refusal:
    """Minimise z*Az + 2 Re b*z over complex z, under two constraints of that shape; three if none has a linear term.

    With Z in place of [1; z][1; z]*, it is a semidefinite program. That is exact given a strictly feasible
    point: a solution of rank r >= 2 leaves r² - 3 >= 1 Hermitian directions in which to lower its rank.
    """
    pairs = np.hstack(model.graph.complex_parts)
    if not pairs.size or not np.array_equal(np.sort(pairs, axis=None), model.variables.ids):
        return Refusal("every variable must be complex, and every constraint elementwise")
    if pairs.shape[1] > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES} complex variables")
    model = model.normal
    applies, squared = without_roots(model.rows, model.ranges)
    rows = model.rows.updated(applies, squared)
    peeled = peel_until(model.objective, model, is_quadratic)
    if peeled is None or not is_quadratic(rows):
        return Refusal("the problem is not quadratic")
    cores = rows.at(np.setdiff1d(proportional(rows)[1].ids, 0))
    if len(cores) > 3:
        return Refusal(f"it allows two constraints, and there are {len(cores)}")
    real, imag = np.searchsorted(model.variables.ids, pairs)
    lifted = Lifted.of(model.edited(objective=peeled[0], rows=rows))
    functions = [as_quadric(rows.at([node]), model.variables) for node in (*peeled[0].ids, *cores.ids)]
    forms = [_hermitian(function.restricted(lifted.centre), real, imag) for function in functions]
    if any(form is None for form in forms):
        return Refusal("a quadratic is not Hermitian: it has terms in z * z as well as conj(z) * z", near=True)
    matrices = np.array(forms)
    is_homogeneous = not matrices[:, 0, 1:].any()
    if len(cores) > 2 + is_homogeneous:
        return Refusal("it allows two constraints, or three without linear terms", near=True)
    to_complex = np.zeros((len(real) + 1, 2 * len(real) + 1), complex)
    to_complex[0, 0], to_complex[1:, real + 1], to_complex[1:, imag + 1] = 1, np.eye(len(real)), 1j * np.eye(len(real))

    def point_back(point: Array) -> Array:
        Z = to_complex @ lifted.matrix(point) @ to_complex.conj().T
        if is_homogeneous:
            z = _rank_one(Z[1:, 1:], matrices[1:, 1:, 1:])
        else:
            z = _rank_one(Z, np.array([np.diag(np.arange(len(Z)) == 0), *matrices[1:]]))
            z = z[1:] / z[0]
        x = np.zeros(2 * len(z))
        x[real], x[imag] = z.real, z.imag
        return lifted.centre + x

    return Step(
        lifted.model,
        "over the complex numbers, the semidefinite relaxation of so few constraints has a solution of rank one",
        conditions=(Condition("the objective and the constraints are Hermitian quadratics"),),
        point_back=point_back,
        bound_back=peeled[1],
    )


def _hermitian(form: Quadric, real: Array, imag: Array) -> Array | None:
    """M with the function equal to [1; z]* M [1; z], less its constant. The bound does not rest on this."""
    A, size = (each.A[np.ix_(real, real)] + 1j * each.A[np.ix_(imag, real)] for each in (form, form.magnitudes))
    twin = form.A[np.ix_(imag, imag)] - 1j * form.A[np.ix_(real, imag)]
    if not is_rounding(A - twin, len(form.weight) * np.abs(size)).all():
        return None
    b = form.b[real] + 1j * form.b[imag]
    return np.block([[np.zeros((1, 1)), b.conj()[None]], [b[:, None], A]])


def _rank_one(Z: Array, kept: Array) -> Array:
    """z such that z z* has the same inner products as Z with at most three Hermitian matrices."""
    if not np.isfinite(Z).all():
        return np.full(len(Z), np.nan)
    values, vectors = np.linalg.eigh(Z)
    V = (vectors * np.sqrt(np.maximum(values, 0)))[:, values >= 1e-9 * values[-1]]
    pauli = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]], [[0, 1j], [-1j, 0]]])
    while V.shape[1] > 1:  # merge the first two columns, along a direction that no kept product notices
        pair = V[:, :2] / np.linalg.norm(V[:, :2])
        effects = np.einsum("kij,pji->kp", pair.conj().T @ kept @ pair, pauli).real
        effects /= np.maximum(np.abs(effects).max(axis=1, keepdims=True), 1e-300)
        direction = np.tensordot(sla.svd(np.vstack([effects, np.zeros(4)]))[2][-1], pauli, 1)
        rates, axes = np.linalg.eigh(direction)
        steep = np.argmax(np.abs(rates))
        merged = V[:, :2] @ axes[:, 1 - steep] * np.sqrt(1 - rates[1 - steep] / rates[steep])
        V = np.column_stack([merged, V[:, 2:]])
    return V[:, 0] if V.size else np.zeros(len(Z))
