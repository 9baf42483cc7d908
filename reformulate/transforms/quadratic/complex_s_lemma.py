"""Two quadratic constraints over the complex numbers."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition, Increasing
from ...certificates.quadric import Quadric
from ...certificates.rounding import is_rounding
from ...forms.affine import as_quadric
from ...forms.monotone import peel_until, without_roots
from ...graph.model import Model
from ...graph.nodes import ZERO
from ...graph.normal import proportional
from ...graph.quadratic import is_quadratic
from ...writing.draft import Draft
from ..contract import Cost, Refusal, Step, transform
from ..needs import complex_variables, continuous, elementwise
from .lifting import ShorRelaxation
from .one_constraint import ends_of
from .rank_one import RankReduction
from .semidefinite import lifted_hermitian

MOST_VARIABLES = 100


@transform(Cost.TRIALS, needs=[complex_variables, continuous, elementwise])
def complex_s_lemma(model: Model) -> Step | Refusal:
    """Minimise z*Az + 2 Re b*z over complex z, under two constraints of that shape; three if none has a linear term.

    With Z in place of [1; z][1; z]*, it is a semidefinite program. That is exact given a strictly feasible
    point: a solution of rank r >= 2 leaves r² - 3 >= 1 Hermitian directions in which to lower its rank.
    """
    parts = np.hstack(model.graph.complex_parts)
    if not np.array_equal(np.sort(parts, axis=None), model.variables.ids):
        return Refusal("every variable must be complex")
    real, imag = np.searchsorted(model.variables.ids, parts)
    if len(real) > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES} complex variables")
    model = model.normal
    applies, squared = without_roots(model.rows, model.ranges)
    rows = model.rows.updated(applies, squared)
    scales, cores, offsets = proportional(rows)
    limited = np.setdiff1d(cores.ids, ZERO)
    if len(limited) > 3:
        return Refusal(f"it allows two constraints, and there are {len(limited)}")
    peeled = peel_until(model.objective, model, is_quadratic)
    if peeled is None or not is_quadratic(rows):
        return Refusal("the problem is not quadratic")
    objective, back = peeled
    functions = [as_quadric(rows.at([node]), model.variables) for node in (*objective.ids, *limited)]
    if not all(_is_hermitian(function, real, imag) for function in functions):
        return Refusal("a quadratic is not Hermitian: it has terms in z * z as well as conj(z) * z", near=True)
    lifted = ShorRelaxation.of(model.edited(objective=objective, rows=rows))
    centred = [function.restricted(lifted.centre) for function in functions]
    matrices = np.array([_hermitian_matrix(function, real, imag) for function in centred])
    is_homogeneous = not matrices[:, 0, 1:].any()
    if len(limited) == 3 and not is_homogeneous:
        return Refusal("it allows two constraints, or three without linear terms", near=True)
    reduction = RankReduction(lifted, real, imag, matrices[1:], is_homogeneous)

    def write(draft: Draft) -> Draft:
        cost, *constrained = centred
        ends = []
        for core, function in zip(limited, constrained):
            own = cores.ids == core
            low, high = ends_of(scales[own], offsets[own], model.equal[own])
            ends.append((low - function.c, high - function.c))
        return lifted_hermitian(draft, reduction, matrices[0], ends, (Increasing("shift", cost.c), *back))

    return Step(
        lifted.model,
        "over the complex numbers, the semidefinite relaxation of so few constraints has a solution of rank one",
        conditions=(Condition("the objective and the constraints are Hermitian quadratics"),),
        point_back=reduction.point,
        bound_back=back,
        then=("convex",),
        write=write,
    )


def _is_hermitian(function: Quadric, real: Array, imag: Array) -> bool:
    """Whether the imaginary parts' columns tell of the same complex matrix as the real parts' do.

    The bound does not rest on this.
    """
    from_real = _complex_matrix(function.A, real, imag)
    from_imag = function.A[np.ix_(imag, imag)] - 1j * function.A[np.ix_(real, imag)]
    size = np.abs(_complex_matrix(function.magnitudes.A, real, imag))
    return bool(is_rounding(from_real - from_imag, len(function.weight) * size).all())


def _complex_matrix(A: Array, real: Array, imag: Array) -> Array:
    return A[np.ix_(real, real)] + 1j * A[np.ix_(imag, real)]


def _hermitian_matrix(function: Quadric, real: Array, imag: Array) -> Array:
    """M with the function equal to [1; z]* M [1; z], less its constant."""
    A = _complex_matrix(function.A, real, imag)
    b = function.b[real] + 1j * function.b[imag]
    return np.block([[np.zeros((1, 1)), b.conj()[None]], [b[:, None], A]])
