"""A number that multiplies matrices."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.conic_form import ConicForm
from ...forms.monotone import split_constant
from ...forms.semidefinite import with_real_cones
from ...graph.dependence import involves
from ...graph.model import Membership, Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import proportional, simplify
from ...graph.text import show
from ...programs.attempts import solutions
from ...programs.contract import Context, Finding
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous, term
from .bisection_program import starting_points
from .levels import loosest_at_level
from .pencil_levels import PencilLevels, PencilSearch
from .pencils import slope_of, symmetric_part

MOST_PENCILS = 500
RISES = (1.0, 1e2, 1e4, 1e8)  # of the level, in the search for a first point


@transform(Cost.TRIALS, needs=[continuous, atom(cp.PSD), term(Kind.PRODUCT)])
def pencil(model: Model) -> Step | Refusal:
    """Minimise t subject to A(x) + Σ f(t) B(x) >> 0, for affine A and B, each f rising and each B semidefinite.

    A larger t only loosens such a constraint. So each level is one convex problem: either some x meets it, or the dual
    shows that none does, there or below. It is the generalised eigenvalue problem, and always exact.
    """
    model = with_real_cones(model.normal)
    objective, back = split_constant(model.objective)
    _, t, _ = proportional(objective)
    if t.kind[0] != Kind.VARIABLE:
        return Refusal("the objective is not one variable")
    cones = [cone for cone in model.memberships if involves(cone.arguments, t).any()]
    if all(cone.arguments.is_affine().all() for cone in cones):
        return Refusal(f"{show(t)} multiplies no matrix")
    is_joint = involves(model.rows, t) & (proportional(model.rows)[1].ids != t.ids)
    is_too_many = len(cones) + is_joint.sum() > MOST_PENCILS
    if is_too_many or model.equal[is_joint].any() or involves(model.partial_atoms, t).any():
        return Refusal(f"{show(t)} must occur only in inequalities, of which there may be {MOST_PENCILS}", near=True)
    pencils = _matrices(cones)
    if len(pencils) < len(cones):
        return Refusal(f"{show(t)} occurs in a cone that is not one semidefinite matrix", near=True)
    pencils += [simplify(-model.rows[[[row]]]) for row in np.flatnonzero(is_joint)]
    floors = _matrices(cone for cone in model.memberships if cone.arguments.is_affine().all())
    slopes = []
    for each in pencils:
        slope = slope_of(each, objective, model, floors)
        if isinstance(slope, str):
            return Refusal(slope, near=True)
        slopes.append(slope)

    rest = _without(model, t, is_joint)
    if obstacle := ConicForm(rest).obstacle():
        return Refusal(obstacle, near=True)
    (least,), (most,) = model.ranges.of(objective)
    sublevels = PencilLevels(rest, objective, pencils, slopes, least, most)
    start = _opening(sublevels)
    if start is None:
        return Refusal(f"no point was found at any {show(t)}", near=True)
    program = PencilSearch(sublevels, least, start)
    return Step(
        program,
        f"at a fixed {show(t)} the problem is convex, so a search over its values solves one for each",
        conditions=(Condition(f"each matrix that {show(t)} multiplies is semidefinite"),),
        point_back=sublevels.completed,
        bound_back=back,
        write=lambda draft: loosest_at_level(draft, program, sublevels),
    )


def _matrices(cones: Iterable[Membership]) -> list[Nodes]:
    return [symmetric_part(cone.matrix) for cone in cones if cone.matrix is not None]


def _without(model: Model, t: Nodes, is_joint: Array) -> Model:
    """With no constraint on t but its limits."""
    return model.keeping(~is_joint).edited(
        memberships=tuple(cone for cone in model.memberships if not involves(cone.arguments, t).any()),
        domains=model.domains[~involves(model.domains, t)],
    )


def _opening(sublevels: PencilLevels) -> Finding | None:
    """A point that meets the pencils at some level, or else a proof that there is none."""
    context = Context.for_planning()
    start = next(starting_points(ConicForm(sublevels.model).layout().feasible, context))
    x = start.point
    if x is None or sublevels.cost(x) < np.inf:
        return start
    base = np.clip(0.0, sublevels.least, sublevels.most)
    for level in [sublevels.most] if sublevels.most < np.inf else base + np.array(RISES):
        check_clock()
        violation = sublevels.violation(level, x)
        for solution in islice(solutions(violation, context), 2) if violation else ():
            if solution.hint == "solved" and solution.point is not None and sublevels.cost(solution.point) < np.inf:
                return Finding(solution.point)
    proof = sublevels.refutation(sublevels.most, x, context) if sublevels.most < np.inf else None
    return None if proof is None else Finding(proof=replace(proof, level=np.inf))
