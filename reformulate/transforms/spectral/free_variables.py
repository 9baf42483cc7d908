"""Shifts and scales that have a best value in closed form, whatever the matrix beside them is."""

import numpy as np

from ...arrays import require_room
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import cancelled, rounding
from ...forms.frames import find_frame
from ...forms.identities import degrees
from ...forms.matrices import Matrices
from ...forms.monotone import polynomial_within
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise, matrix_variable, nonlinear_equality
from .squares import Squares, is_unconstrained, pseudo_inverse
from .traces import TraceObjective

_NOT_SQUARES = Refusal("the objective is not a sum of squares")
_NO_SCALE = Refusal("the variables are not one matrix with orthonormal columns and one scale")


@transform(Cost.DIRECT, needs=[continuous, matrix_variable, nonlinear_equality])
def best_shift(model: Model) -> Step | Refusal:
    """In ‖g(x) + F t‖² + h(x), a variable t that nothing else mentions is best at -F⁺ g(x). Always exact.

    What is left is the part of g outside the span of F. For a shift, that centres the data.
    """
    is_free = is_unconstrained(model)
    if not is_free.any():
        return Refusal("every variable is constrained")
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return _NOT_SQUARES
    polynomial, outer_functions = peeled
    squares = Squares.of(polynomial)
    typed = squares.bases.at(squares.bases.terms().node)
    elsewhere = model.graph.concatenate([typed[typed.kind > Kind.VARIABLE], squares.rest])
    is_free &= np.isin(model.variables.ids, typed.ids) & ~np.isin(model.variables.ids, model.graph.below(elsewhere.ids))
    if not is_free.any():
        return Refusal("no unconstrained variable occurs only as a term within squares")

    free = model.variables[is_free]
    terms = expand(squares.bases).terms()
    is_own = np.isin(terms.node, free.ids)
    monomials = free.at(terms.node[~is_own]).distinct()
    F = terms[is_own].matrix(free.ids)
    g = terms[~is_own].matrix(monomials.ids)
    inverse = pseudo_inverse(squares.weighted(F))
    if inverse is None:
        return Refusal("the squares do not clearly determine the unconstrained variables", near=True)
    best = -inverse @ squares.weighted(g)
    require_room(np.diff(F.tocsc().indptr) @ np.diff(best.indptr))
    best -= inverse @ squares.weighted(g + F @ best)  # far from the origin, the first pass leaves a visible error
    residuals = monomials.combined(g + F @ best)

    parts = model.graph.concatenate([residuals**2, squares.rest])
    objective = parts.reduce(weights=np.append(squares.weights, squares.rest_weights)).reshape(1) + squares.constant
    target = model.with_variables(~is_free, free[:0]).edited(objective=objective)
    return Step(
        target,
        f"{counted(len(free), 'unconstrained variable')} replaced by the least-squares value",
        conditions=(Condition("each occurs only as a term within the objective's squares"),),
        point_back=target.evaluator(model.variables.updated(is_free, monomials.combined(best))),
        bound_back=outer_functions,
        then=("best_scale", "orthonormal", "fantope"),
    )


@transform(Cost.DIRECT, needs=[continuous, elementwise, matrix_variable, nonlinear_equality])
def best_scale(model: Model) -> Step | Refusal:
    """Minimise ‖s h(V) + g(V)‖² over a scalar s and orthonormal V, where ‖h‖² = a and ‖g‖² = c at every such V.

    With b = <h, g>, the best s >= 0 leaves c - min(b, 0)² / a, so it is enough to minimise b. If b is linear, -V does
    for a negative s what V does for a positive one. Exact unless s has other limits, which are dropped.
    """
    scalars = [array.reshape(1) for array in model.arrays if array.ids.size == 1]
    if len(model.arrays) != 2 or len(scalars) != 1:
        return _NO_SCALE
    (s,) = scalars
    is_scale = model.variables.ids == s.ids
    without_scale = model.with_variables(~is_scale, s[:0])
    is_limit = involves(without_scale.rows, s)
    target = without_scale.keeping(~is_limit).edited(objective=s.graph.constants(np.zeros(1)))
    matrices = Matrices.of(target)
    frame = matrices and find_frame(matrices, matrices.places[0])
    if frame is None or involves(model.domains, s).any():
        return _NO_SCALE
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return _NOT_SQUARES
    polynomial, outer_functions = peeled
    squares = Squares.of(polynomial)
    if len(squares.rest) or not len(squares.bases) or not np.all(degrees(squares.bases, s) <= 1):
        return Refusal("the objective is not a sum of squares of expressions that are linear in the scale")

    g, at_one = (Substitution(s, s.graph.constants(np.full(1, value)))(squares.bases) for value in (0.0, 1.0))
    h = simplify(at_one - g)
    a, b, c = ((left * right).reduce(weights=squares.weights).reshape(1) for left, right in ((h, h), (h, g), (g, g)))
    least_a, least_c = (TraceObjective(each, target, [frame]).least_if_constant() for each in (a, c))
    if least_a is None or least_c is None or least_a <= 0:
        return Refusal("the length of what the scale multiplies, or of the rest, depends on the matrix", near=True)

    b = simplify(b)
    low, high = (end.item() for end in model.ranges.of(s))
    limits = without_scale.rows[is_limit]
    is_exact = low in (0, -np.inf) and high == np.inf and not involves(limits, target.variables).any()
    is_exact = is_exact and bool(limits.is_affine().all())
    if low < 0:
        if not b.is_affine().all() or cancelled(b.offset(), np.sqrt(least_a * abs(least_c))).any():
            return Refusal("the scale may be negative, and the objective is not symmetric in its sign", near=True)
        is_exact = is_exact and bool(frame.rows.all()) and not len(target.limits)
        unlimited = np.full(len(target.variables), np.inf)
        target = target.keeping(frame.rows).edited(lower=-unlimited, upper=unlimited)
    target = target.edited(objective=b)
    return Step(
        target,
        "the best scale has a closed form, which leaves a correlation to maximise",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition("over orthonormal columns, only the cross term of the squares varies"),),
        point_back=target.evaluator(model.variables.updated(is_scale, _clipped(b / -least_a, low, high))),
        bound_back=(
            Increasing("cap", 0.0),
            Increasing("power", 2, mirrored=True),
            Increasing("scale", 1 / least_a),
            Increasing("shift", least_c - rounding(abs(least_c))),
            Increasing("shift", squares.constant),
            *outer_functions,
        ),
        then=("orthonormal",),
    )


def _clipped(node: Nodes, low: float, high: float) -> Nodes:
    if low > -np.inf:
        node = node.apply(Kind.MAX, node.graph.constants(np.full(1, low)))
    if high < np.inf:
        node = -(-node).apply(Kind.MAX, node.graph.constants(np.full(1, -high)))
    return node
