"""Quasiconvex objectives."""

import numpy as np

from ..arrays import Array
from ..certificates.cones import Conic
from ..certificates.proof import Condition
from ..forms.conic import ConicForm
from ..forms.epigraph import is_convex
from ..forms.graph import Nodes
from ..forms.model import Model
from ..forms.monotone import split_constant
from ..forms.rearranging import rearrange
from ..forms.text import show
from ..programs.bisection import Bisection
from .base import Refusal, Step, refuse_discrete


def bisection(model: Model) -> Step | Refusal:
    """Minimise f where each set {f <= t} rearranges into convex constraints, as for the largest of several ratios.

    Each level t is then one convex problem: either a point reaches it, or its dual shows that none does.
    """
    if refusal := refuse_discrete(model, memberships=True):
        return refusal
    model = model.normal
    objective, back = split_constant(model.objective)
    if is_convex(objective, model.ranges).all():
        return Refusal("the objective is convex")
    (least,), (most,) = model.ranges.of(objective)
    if all(_sublevel(model, objective, level) is None for level in trial_levels(least, most)):
        return Refusal("the objective's sublevel sets are not convex")
    form, size = ConicForm(model), len(model.variables)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True)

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
        Bisection(form.layout().feasible, violation, lambda x: model.at(objective, x[:size]).value.item(), least),
        "the objective is quasiconvex, so a search over its levels solves one convex problem for each",
        conditions=(Condition("the constraints and the objective's sublevel sets are convex"),),
        point_back=lambda x: x[:size],
        bound_back=back,
        changes=((model.goal(), f"find the least t for which {show(objective)} <= t, rearranged, is feasible"),),
    )


def trial_levels(least: float, most: float) -> list[float]:
    """Levels of both signs and several sizes within a range: a ratio's sublevel sets change shape with them."""
    inside = [level for level in (0.5, -0.5, 1e-9, -1e-9, 1e9, -1e9) if least < level < most]
    ends = np.clip([least, most], -1e300, 1e300)
    return inside or [float(ends.mean()) if np.isfinite(most - least) else 2 * float(ends[np.argmin(np.abs(ends))])]


def _sublevel(model: Model, objective: Nodes, level: float) -> Nodes | None:
    rearranged = rearrange(objective - level, np.zeros(1, bool), model.ranges)
    return rearranged.rows if rearranged.is_convex.all() else None
