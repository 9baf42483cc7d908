"""Quasiconvex objectives."""

import cvxpy as cp
import numpy as np

from ...certificates.conic import Conic
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.conic_form import ConicForm
from ...convexity.epigraph import is_convex
from ...convexity.rearranging import trial_levels
from ...forms.monotone import split_constant
from ...forms.ratio import divisors
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.text import show_row
from ...programs.contract import Context, Finding
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .bisection_program import Bisection, starting_points
from .sublevels import Sublevels

# A longer sum is not rearranged, unless its terms have one denominator.
MOST_NONLINEAR_TERMS = 4


@transform(Cost.TRIALS, needs=[continuous])
def bisection(model: Model) -> Step | Refusal:
    """Minimise f where each set {f <= t} rearranges into convex constraints, as for the largest of several ratios.

    Each level t is then one convex problem: either a point reaches it, or its dual shows that none does.
    """
    model = model.normal
    if not model.rows[model.equal].is_affine().all() and not model.graph.calls:
        return Refusal("an equality is not affine")
    objective, back = split_constant(model.objective)
    if is_convex(objective, model.ranges).all():
        return Refusal("the objective is convex")
    sublevels = Sublevels(model, objective)
    (least,), (most,) = model.ranges.of(objective)
    if not _is_short(objective) or not _is_some_level_convex(sublevels, trial_levels(least, most)):
        return Refusal("the objective's sublevel sets are not convex")
    form = ConicForm(model)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True)
    feasible = form.layout().feasible
    try:
        opening = _opening(sublevels, feasible)
    except cp.SolverError:
        check_clock()
        return Refusal("the solver found no point that meets the constraints", near=True)
    if opening is None:
        return Refusal("the objective's sublevel sets are not convex at the values that it takes")
    start, rows = opening
    size = len(model.variables)
    return Step(
        Bisection(sublevels, feasible, least, start),
        "the objective is quasiconvex, so a search over its levels solves one convex problem for each",
        conditions=(Condition("the constraints and the objective's sublevel sets are convex"),),
        point_back=lambda x: x[:size],
        bound_back=back,
        changes=((model.goal(), f"for each level, a test such as {show_row(rows[0])}"),) if rows else (),
    )


def _is_short(objective: Nodes) -> bool:
    kinds = objective.at(objective.terms().node).kind
    return bool(np.sum(kinds > Kind.VARIABLE) <= MOST_NONLINEAR_TERMS or divisors(objective).counts[0] == 1)


def _is_some_level_convex(sublevels: Sublevels, levels: list[float]) -> bool:
    for level in levels:
        check_clock()
        if sublevels.rows(level) is not None:
            return True
    return False


def _opening(sublevels: Sublevels, feasible: Conic) -> tuple[Finding, Nodes | None] | None:
    """A feasible point whose own sublevel set is convex, with that set's rows; or else a finding without a point.

    Only the levels below some feasible point's matter, so it takes a solve to tell whether the transform applies.
    """
    for start in starting_points(feasible, Context.for_planning()):
        check_clock()
        if start.point is None:
            return start, None
        level = sublevels.cost(start.point)
        rows = sublevels.rows(level) if np.isfinite(level) else None
        if rows:
            return start, rows
    return None
