"""Unconstrained variables within squares, such as a shift or a mean, beside a matrix with orthonormal columns."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, Sparse, dense, require_room
from ...certificates.proof import Condition
from ...forms.identities import degrees
from ...forms.monotone import polynomial_within
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, matrix_variable, nonlinear_equality
from .kronecker import distinct_columns
from .squares import Squares, pseudo_inverse, with_open_domains

MOST_USES = 1_000_000  # With more, projecting them out takes seconds, and leaves dense residuals.


@transform(Cost.DIRECT, needs=[continuous, matrix_variable, nonlinear_equality])
def best_shift(model: Model) -> Step | Refusal:
    """In ‖g(x) + F t‖² + h(x), a variable t that nothing else mentions is best at -F⁺ g(x). That is exact.

    What is left is the part of g outside the span of F. For a shift, that centres the data. Where t is multiplied by
    x, as the mean is in (X - mean) @ V @ V.T, each such product counts as free, which is a relaxation.
    """
    model = with_open_domains(model)
    is_free = _is_unconstrained(model)
    if not is_free.any():
        return Refusal("every variable is constrained")
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return Refusal("the objective is not a polynomial")
    polynomial, outer_functions = peeled
    squares = Squares.in_any_metric(polynomial)
    is_free &= _occur_in(squares.bases, model) & ~_occur_in(squares.rest, model)
    typed = squares.bases.at(squares.bases.terms().node)
    if np.isin(typed.ids, model.variables.ids[is_free]).sum() > MOST_USES:
        return Refusal(f"the unconstrained variables occur more than {MOST_USES:,} times")
    is_plain = is_free & ~_occur_in(typed[typed.kind > Kind.VARIABLE], model)
    is_exact = bool(is_plain.any())
    is_free = is_plain if is_exact else is_free & ~_is_scalar(model)
    free = model.variables[is_free]
    if not len(free) or not (is_exact or np.all(degrees(squares.bases, free) <= 1)):
        return Refusal("no unconstrained variable occurs only within squares, and linearly there")

    terms = expand(squares.bases).terms()
    is_own = involves(free.at(terms.node), free)
    monomials = free.at(terms.node[~is_own]).distinct()
    g = terms[~is_own].matrix(monomials.ids)
    F = terms[is_own].matrix(free.ids if is_exact else np.unique(terms.node[is_own]))
    span = F if is_exact else distinct_columns(F)
    best = None if span is None or span.shape[1] >= span.shape[0] else _best(span, g, squares)
    if span is None or best is None:
        return Refusal("the squares do not clearly determine the unconstrained variables")
    residuals = monomials.combined(g + span @ best)

    parts = model.graph.concatenate([residuals**2, squares.rest])
    objective = parts.reduce(weights=np.append(squares.weights, squares.rest_weights)).reshape(1) + squares.constant
    target = model.with_variables(~is_free, free[:0]).edited(objective=objective)
    meaning = monomials.combined(best) if is_exact else _best_at_zero(terms, free, squares)
    if meaning is None:
        point_back = _by_least_squares(model, is_free, squares)
    else:
        point_back = target.evaluator(model.variables.updated(is_free, meaning))
    return Step(
        target,
        f"{counted(len(free), 'unconstrained variable')} replaced by the least-squares value",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition("each occurs only within the objective's squares, and linearly there"),),
        point_back=point_back,
        bound_back=outer_functions,
        then=("best_scale", "orthonormal", "fantope"),
    )


def _occur_in(nodes: Nodes, model: Model) -> Array:
    """Which of the model's variables."""
    return np.isin(model.variables.ids, model.graph.below(nodes.ids))


def _is_unconstrained(model: Model) -> Array:
    cones = [cone.arguments for cone in model.memberships]
    mentions = model.graph.concatenate([model.rows, model.domains, model.partial_atoms, *cones])
    return ~_occur_in(mentions, model) & np.isinf(model.lower) & np.isinf(model.upper)


def _is_scalar(model: Model) -> Array:
    """A scalar that multiplies the matrix is a case for `best_scale`."""
    return np.isin(model.variables.ids, [array.ids.item() for array in model.arrays if array.ids.size == 1])


def _best(F: Sparse, g: Sparse, squares: Squares) -> Sparse | None:
    """The T with the least weighted squares in each column of g + F T."""
    inverse = pseudo_inverse(squares.weighted(F))
    if inverse is None:
        return None
    best = -inverse @ squares.weighted(g)
    require_room(np.bincount(F.indices, minlength=F.shape[1]) @ np.diff(best.indptr))
    return best - inverse @ squares.weighted(g + F @ best)  # far from the origin, one pass leaves a visible error


def _best_at_zero(terms: Terms, free: Nodes, squares: Squares) -> Nodes | None:
    """The best values where all other variables are zero, if that settles them. A mean is best everywhere."""
    F = terms[np.isin(terms.node, free.ids)].matrix(free.ids)
    best = _best(F, terms[terms.node == ONE].matrix(np.array([ONE])), squares)
    return None if best is None else free.graph.constants(dense(best).ravel())


def _by_least_squares(model: Model, is_free: Array, squares: Squares) -> Callable[[Array], Array]:
    def point_back(others: Array) -> Array:
        x = np.zeros(len(is_free))
        x[~is_free] = others
        values = model.at(squares.bases, x)
        slopes = dense(squares.weighted(values.jacobian[:, is_free]))
        x[is_free] = np.linalg.lstsq(slopes, -np.sqrt(squares.weights) * values.value)[0]
        return x

    return point_back
