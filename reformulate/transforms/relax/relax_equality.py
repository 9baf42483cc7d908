"""Equalities between a convex and a concave side."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.rearranging import rearrange
from ...graph.model import Model
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, nonlinear_equality


@transform(Cost.RELAXATION, needs=[continuous, nonlinear_equality], is_pointwise=True)
def relax_equality(model: Model) -> Step | Refusal:
    """g(x) == 0 becomes g(x) <= 0 where g is convex, and -g(x) <= 0 where it is concave. That may take
    some rearranging: x² + y² == u v loosens to a rotated cone.

    The optimum is always a bound. It is exact when the relaxed point, or a repair of it that costs
    nothing, meets the equalities; only the checker can say whether that happened.
    """
    model = model.normal
    is_curved = model.equal & ~model.rows.is_affine()
    if not is_curved.any():  # the normal form can cancel what was typed as nonlinear
        return Refusal("there is no nonlinear equality")
    curved = np.flatnonzero(is_curved)
    loosened = model.keeping(~is_curved)
    pending = curved
    for side in (1, -1):
        attempt = rearrange(side * model.rows[pending], np.zeros(len(pending), bool), model.ranges)
        has_worked = attempt.all_convex(len(pending))
        is_usable = has_worked[attempt.source]
        sources = pending[attempt.source[is_usable]]
        loosened = loosened.adding(attempt.rows[is_usable], origin=model.origin[sources])
        pending = pending[~has_worked]
    if len(pending):
        rule = "an equality must be affine, or equate a convex side with a concave one"
        return Refusal(f"{model.name(pending[0])}: {rule}", near=True, leads=True)
    return Step(
        loosened.with_ranges_of(model),
        f"{counted(len(curved), 'equality', 'equalities')} loosened to convex <= concave",
        "relaxation",
        conditions=(Condition("one side is convex and the other concave"),),
    )
