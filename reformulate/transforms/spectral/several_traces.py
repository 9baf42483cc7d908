"""A ratio, the worst or a weighted sum of several traces over one subspace."""

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition, Increasing, Proof, WithinRange
from ...forms.identities import is_polynomial, without_constant
from ...forms.maxima import peel_maximum
from ...forms.monotone import peel_until, polynomial_within
from ...forms.ratio import as_ratio
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.replacing import in_place_of, inner, named
from ...writing.trees import Tree, constant, signed, times, total
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, matrix_variable, nonlinear_equality, one_array, term
from .hulls import point_of_frames
from .polishing import orthonormalised
from .projection_program import fantope_of
from .proof import TraceProblem, mixture
from .several_traces_program import OrderedTraces, TraceRatio, WorstTrace, best_threshold
from .subspaces import Basis, has_no_other_constraint, subspace_of
from .traces import TraceObjective

_NEEDS = (continuous, one_array, matrix_variable, nonlinear_equality)
_NO_SUBSPACE = Refusal("the variable is neither a projection nor a matrix with orthonormal columns")


@transform(Cost.DIRECT, needs=_NEEDS)
def trace_ratio(model: Model) -> Step | Refusal:
    """Minimise trace(A Z) / trace(B Z) over projections Z, or over Z = V V' with orthonormal V.

    The ratio is at least r if trace((A - r B) Z) is never negative, which eigenvalues tell. Exact where the denominator
    keeps one sign and there are no other constraints; those are dropped.
    """
    not_a_ratio = Refusal("the objective is not a ratio of two traces")
    if not _divides(model.objective):
        return not_a_ratio
    subspace = subspace_of(model)
    if subspace is None:
        return _NO_SUBSPACE
    ratio, offset = without_constant(model.objective)
    numerator, denominator = as_ratio(ratio)
    top, bottom = map(subspace.trace_of, (numerator, denominator))
    if top is None or bottom is None:
        return not_a_ratio
    if bottom.offset + bottom.most * bottom.C.diagonal().mean() < 0:
        top, bottom = (mixture([each], [-1.0]) for each in (top, bottom))
        denominator = -denominator
    floor = _floor(top, bottom, denominator, model)
    if floor is None:
        return Refusal("the denominator may be zero on some subspace", near=True)
    back = (Increasing("shift", offset),)

    def write(draft: Draft) -> Draft:
        Z, _ = fantope_of(top)
        scale = cp.Variable(nonneg=True, name="scale")
        constraints = [
            scale * np.eye(len(top.C)) - Z >> 0,
            *_scaled_rank(top, cp.trace(Z), scale),
            _written_trace(bottom, Z, "B", scale=scale) == 1,
        ]
        objective = _written_trace(top, Z, "A", draft.users_sign, scale)
        return in_place_of(draft, objective, constraints, subspace.written_point(draft, Z / scale), back)

    return Step(
        TraceRatio(top, bottom, floor),
        "the objective is a ratio of linear functions of a projection, so the Fantope can replace the projections",
        "equivalence" if has_no_other_constraint(model, subspace) else "relaxation",
        conditions=(Condition("the denominator keeps its sign on every subspace"),),
        point_back=subspace.point,
        bound_back=back,
        write=write,
    )


def _floor(top: TraceProblem, bottom: TraceProblem, denominator: Nodes, model: Model) -> Proof | None:
    """For the denominator. It may touch zero under a positive numerator, since the least ratio is not there."""
    threshold = best_threshold(bottom)
    if threshold.bound().value > 0:
        return threshold
    is_pole_high = bottom.C.any() and best_threshold(top).bound().value > 0
    return WithinRange(0.0) if is_pole_high and model.ranges.sign(simplify(denominator))[0] > 0 else None


def _divides(objective: Nodes) -> bool:
    """As typed, which saves the normal form of an objective that is only a norm."""
    parts = objective.at(objective.graph.below(objective.ids))
    return bool(np.any(parts[parts.kind == Kind.PRODUCT].children().weight < 0))


def _scaled_rank(problem: TraceProblem, trace: Tree, scale: Tree) -> list[cp.Constraint]:
    if problem.fewest == problem.most:
        return [trace == problem.most * scale]
    return [trace >= problem.fewest * scale, trace <= problem.most * scale]


def _written_trace(problem: TraceProblem, Z: Tree, name: str, sign: int = 1, scale: Tree | None = None) -> Tree:
    offset = signed(sign * problem.offset, constant(abs(problem.offset)))
    return total([inner(named(sign * problem.C, name), Z), offset if scale is None else times(offset, scale)])


@transform(Cost.DIRECT, needs=[continuous, one_array, term(Kind.MAX), nonlinear_equality])
def worst_trace(model: Model) -> Step | Refusal:
    """Minimise the largest of several traces trace(Cᵢ Z) over projections Z, or over Z = V V', as in fair PCA.

    Over the Fantope that is convex, and its dual asks for the mixture of the Cᵢ whose least eigenvalues are largest.
    A relaxation: it is tight for two traces, and wherever that mixture has a gap after those eigenvalues.
    """
    subspace = subspace_of(model)
    if subspace is None:
        return _NO_SUBSPACE
    not_the_worst = Refusal("the objective is not the worst of several traces")
    peeled = peel_until(model.objective, model, lambda node: _branches(node) is not None)
    if peeled is None:
        return not_the_worst
    worst, back = peeled
    branches = _branches(worst)
    assert branches is not None
    if not is_polynomial(branches).all() and (rooted := peel_maximum(simplify(worst))):
        branches = _branches(rooted[0])
        back = (*rooted[1], *back)
    if branches is None:
        return not_the_worst
    problems = []
    for place in range(len(branches)):
        problem = subspace.trace_of(branches[[place]])
        if problem is None:
            return not_the_worst
        problems.append(problem)

    def write(draft: Draft) -> Draft:
        Z, constraints = fantope_of(problems[0])
        sign = draft.users_sign
        traces = cp.hstack([_written_trace(each, Z, "C", sign) for each in problems])
        objective = cp.max(traces) if sign > 0 else cp.min(traces)
        return in_place_of(draft, objective, constraints, subspace.written_point(draft, Z), back)

    return Step(
        WorstTrace(problems),
        f"each of the {len(problems)} terms is linear in a projection, and the Fantope takes the projections' place",
        "relaxation",
        conditions=(Condition("each term equals its trace there, and the bound allows for any difference"),),
        point_back=subspace.point,
        bound_back=back,
        write=write,
    )


def _branches(objective: Nodes) -> Nodes | None:
    """Of a maximum, each with whatever is added to that."""
    terms = objective.terms()
    is_max = objective.at(terms.node).kind == Kind.MAX
    if is_max.sum() != 1 or terms.weight[is_max] < 0:
        return None
    others = objective.graph.add(Kind.SUM, terms[~is_max])
    return objective.at(terms.node[is_max]).inner() * terms.weight[is_max] + others


@transform(Cost.DIRECT, needs=_NEEDS)
def ordered_traces(model: Model) -> Step | Refusal:
    """Minimise Σ wⱼ vⱼ'A vⱼ over orthonormal columns vⱼ, which is Brockett's trace(V'AV diag(w)).

    Summing by parts makes it a positive sum of traces over nested subspaces, and A's eigenvectors, in order, are best
    for all of those at once. Any symmetric matrix of weights is diagonal once the columns are turned.
    Exact without other constraints; those are dropped.
    """
    basis = Basis.of(model)
    if basis is None:
        return _NO_SUBSPACE
    not_weighted = Refusal("the objective is not one quadratic form of each column, with a weight for each")
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return not_weighted
    polynomial, outer_functions = peeled
    varying, offset = without_constant(polynomial)
    found = TraceObjective(varying, model, [basis.frame]).weighted_columns()
    if found is None:
        return not_weighted
    program = OrderedTraces(found.form, found.weights)
    turn = found.turn
    back = (Increasing("shift", found.offset), Increasing("shift", offset), *outer_functions)

    def write(draft: Draft) -> Draft:
        A = named(draft.users_sign * program.form.C, "A")
        weighted = []
        constraints = []
        for step, problem in program.layers():
            Z, limits = fantope_of(problem)
            weighted.append(signed(step, times(constant(abs(step)), Z)))
            constraints += limits
        mix = total(weighted)
        V: Tree = Computed(eigenvectors_at, (len(program.form.C), len(program.weights)), mix, program.places())
        if turn is not None:
            V = V @ named(turn.T, "turn")
        return in_place_of(draft, inner(A, mix), constraints, point_of_frames(draft, [basis.frame], [V]), back)

    return Step(
        program,
        "the weighted columns add up to traces over nested subspaces, so a Fantope can replace each",
        "equivalence" if has_no_other_constraint(model, basis) else "relaxation",
        conditions=(Condition("each column has a multiple of the same quadratic form"),),
        point_back=basis.point if turn is None else lambda V: basis.point(orthonormalised(V @ turn.T)),
        bound_back=back,
        write=write,
    )


@standalone
def eigenvectors_at(Z: Array, places: Array) -> Array:
    return np.linalg.eigh(-Z)[1][:, places.astype(int)]
