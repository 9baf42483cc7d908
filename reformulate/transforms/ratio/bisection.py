"""Quasiconvex objectives."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...certificates.conic import Conic
from ...certificates.proof import Condition
from ...convexity.conic_form import ConicForm
from ...convexity.epigraph import is_convex
from ...convexity.rearranging import rearrange, trial_levels
from ...forms.monotone import split_constant
from ...forms.ratio import divisors
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.text import show_row
from ...programs.conic import feasible_point, findings
from ...programs.contract import Context, Finding
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .bisection_program import Bisection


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
    (least,), (most,) = model.ranges.of(objective)
    is_simple = (
        np.sum(model.graph.kind[objective.terms().node] > Kind.VARIABLE) <= 4 or divisors(objective).counts[0] == 1
    )
    if not is_simple or all(_sublevel(model, objective, level) is None for level in trial_levels(least, most)):
        return Refusal("the objective's sublevel sets are not convex")
    form, size = ConicForm(model), len(model.variables)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True)

    def cost(x: Array) -> float:
        return model.at(objective, x[:size]).value.item()

    # Only the levels below some feasible point's matter.
    feasible = form.layout().feasible
    for start in _starts(feasible):
        level = np.nan if start.point is None else cost(start.point)
        example = _sublevel(model, objective, level) if np.isfinite(level) else None
        if example or start.point is None:
            break
    else:
        return Refusal("the objective's sublevel sets are not convex at the values that it takes")

    def violation(level: float, x: Array) -> Conic | None:
        if (rows := _sublevel(model, objective, level)) is None:
            return None
        terms = rows.terms()
        scale = terms.total(np.abs(terms.weight * model.at(rows.at(terms.node), x[:size]).value))
        worst, form = model.graph.variables(1), ConicForm(model)
        form.add("nonneg", worst - form.upper(rows) / np.where((scale > 0) & (scale < np.inf), scale, 1))
        form.add("nonneg", worst + 1.0)
        built = form.minimise(worst)
        return None if isinstance(built, str) else built[0]

    return Step(
        Bisection(feasible, violation, cost, least, start),
        "the objective is quasiconvex, so a search over its levels solves one convex problem for each",
        conditions=(Condition("the constraints and the objective's sublevel sets are convex"),),
        point_back=lambda x: x[:size],
        bound_back=back,
        changes=((model.goal(), f"for each level, a test such as {show_row(example[0])}"),) if example else (),
    )


def _starts(feasible: Conic) -> Iterator[Finding]:
    """A central point, where the objective is most likely defined, and then random ones."""
    central = next(findings(feasible, Context()), Finding())
    yield central if central.point is None else Finding(central.point)
    for near in np.random.default_rng(0).normal(0.5, 1, (4, len(feasible.q))):
        yield feasible_point(feasible, Context(), near)


def _sublevel(model: Model, objective: Nodes, level: float) -> Nodes | None:
    rearranged = rearrange(objective - level, np.zeros(1, bool), model.ranges)
    return rearranged.rows if rearranged.is_convex.all() else None
