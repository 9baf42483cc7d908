"""Quasiconvex objectives."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ...certificates.conic import Conic
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.conic_form import ConicForm
from ...convexity.epigraph import is_convex
from ...convexity.rearranging import rearrange, trial_levels
from ...forms.branches import branches_of
from ...forms.monotone import split_constant
from ...forms.ratio import divisors
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...programs.contract import Context, Finding
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .bisection_program import Bisection, starting_points
from .dinkelbach import Dinkelbach
from .levels import level_test
from .sublevels import Sublevels
from .worst_ratio import WorstRatio

# A longer sum is not rearranged, unless its terms have one denominator.
MOST_NONLINEAR_TERMS = 4
SAMPLED_BRANCHES = 2


@transform(Cost.TRIALS, needs=[continuous])
def bisection(model: Model) -> Step | Refusal:
    """Minimise f where each set {f <= t} rearranges into convex constraints, as for the largest of several ratios.

    Each level t is then one convex problem: either a point reaches it, or its dual shows that none does.
    The largest of several ratios is compiled once, and its levels are chosen by Dinkelbach's iteration.
    """
    model = model.normal
    if not model.rows[model.equal].is_affine().all() and not model.graph.calls:
        return Refusal("an equality is not affine")
    objective, back = split_constant(model.objective)
    sublevels = Sublevels(model, objective)
    (least,), (most,) = model.ranges.of(objective)
    if is_convex(objective, model.ranges).all():
        return Refusal("the objective is convex")
    ratios = WorstRatio.of(model, objective)
    feasible = _feasible_set(sublevels, trial_levels(least, most)) if ratios is None else ratios.feasible
    if isinstance(feasible, Refusal):
        return feasible
    try:
        start = _opening(sublevels, feasible, sublevels.rows if ratios is None else ratios.rows)
    except cp.SolverError:
        check_clock()
        return Refusal("the solver found no point that meets the constraints", near=True)
    if start is None:
        return Refusal("the objective's sublevel sets are not convex at the values that it takes")
    size = len(model.variables)
    search = (sublevels, least, start)
    program = Bisection(*search) if ratios is None else Dinkelbach(*search, ratios)
    return Step(
        program,
        "the objective is quasiconvex, so a search over its levels solves one convex problem for each",
        conditions=(Condition("the constraints and the objective's sublevel sets are convex"),),
        point_back=lambda x: x[:size],
        bound_back=back,
        write=lambda draft: level_test(draft, program, back),
    )


def _feasible_set(sublevels: Sublevels, levels: list[float]) -> Conic | Refusal:
    """The constraints in conic form, if they are convex and so is the sublevel set of one of these levels."""
    if not _is_short(sublevels.objective) or not _is_some_level_convex(sublevels, levels):
        return Refusal("the objective's sublevel sets are not convex")
    form = ConicForm(sublevels.model)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True)
    return form.layout().feasible


def _is_short(objective: Nodes) -> bool:
    kinds = objective.at(objective.terms().node).kind
    return bool(np.sum(kinds > Kind.VARIABLE) <= MOST_NONLINEAR_TERMS or divisors(objective).counts[0] == 1)


def _is_some_level_convex(sublevels: Sublevels, levels: list[float]) -> bool:
    """One pass over all the levels rules out most objectives. Of a maximum, a few branches are enough for that."""
    branches = branches_of(sublevels.objective)
    sample = branches[:SAMPLED_BRANCHES]
    rows = (sample - np.array(levels)[:, None]).reshape(-1)
    fits = rearrange(rows, np.zeros(len(rows), bool), sublevels.model.ranges).all_convex(len(rows))
    hopeful = np.array(levels)[fits.reshape(len(levels), -1).all(axis=1)]
    return any(len(sample) == len(branches) or sublevels.rows(level) is not None for level in hopeful)


def _opening(sublevels: Sublevels, feasible: Conic, rows_at: Callable[[float], Nodes | None]) -> Finding | None:
    """A feasible point whose own sublevel set is convex, or else a finding without a point.

    Only the levels below some feasible point's matter, so it takes a solve to tell whether the transform applies.
    """
    for start in starting_points(feasible, Context.for_planning()):
        check_clock()
        if start.point is None:
            return start
        level = sublevels.cost(start.point)
        if np.isfinite(level) and rows_at(level):
            return start
    return None
