"""Equalities between a convex and a concave side."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.rearranging import rearrange
from ...graph.model import Model
from ...graph.text import show_row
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
    curved = np.flatnonzero(model.equal & ~model.rows.is_affine())
    if not len(curved):
        return Refusal("there is no nonlinear equality")
    rows = model.rows[curved]
    nowhere = np.zeros(len(rows), bool)
    loosened, is_open = model.keeping(~np.isin(np.arange(len(model.rows)), curved)), ~nowhere
    for side in (1, -1):
        attempt = rearrange(side * rows[is_open], nowhere[is_open], model.ranges)
        works = attempt.all_convex(int(is_open.sum()))
        kept = works[attempt.source]
        loosened = loosened.adding(attempt.rows[kept], origin=model.origin[curved[is_open]][attempt.source[kept]])
        is_open[is_open] = ~works
    if is_open.any():
        return Refusal(f"{model.name(curved[is_open][0])} does not equate a convex side with a concave one", near=True)
    first = np.flatnonzero(loosened.origin == model.origin[curved[0]])
    first = first[first >= len(model.rows) - len(curved)][0]
    return Step(
        loosened.with_ranges_of(model),
        f"{counted(len(curved), 'equality', 'equalities')} loosened to convex <= concave",
        "relaxation",
        conditions=(Condition("one side is convex and the other concave"),),
        changes=((model.typed(curved[0]), show_row(loosened.rows[first])),),
    )
