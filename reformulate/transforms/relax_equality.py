"""Equalities between a convex and a concave side."""

import numpy as np

from ..certificates.proof import Condition
from ..forms.epigraph import is_convex
from ..forms.model import Model
from ..forms.text import show_row
from .base import Refusal, Step, counted, refuse_discrete


def relax_equality(model: Model) -> Step | Refusal:
    """g(x) == 0 becomes g(x) <= 0 where g is convex, and -g(x) <= 0 where it is concave.

    The optimum is always a bound. It is exact when the relaxed point, or a repair of it that costs
    nothing, meets the equalities; only the checker can say whether that happened.
    """
    if refusal := refuse_discrete(model, memberships=True):
        return refusal
    model = model.normal
    curved = np.flatnonzero(model.equal & ~model.rows.is_affine())
    if not len(curved):
        return Refusal("there is no nonlinear equality")
    rows = model.rows[curved]
    side = np.where(is_convex(rows, model.ranges), 1, np.where(is_convex(-rows, model.ranges), -1, 0))
    if not side.all():
        return Refusal(
            f"{model.name(curved[side == 0][0])} does not equate a convex side with a concave one", near=True
        )
    equal = model.equal.copy()
    equal[curved] = False
    return Step(
        model.edited(rows=model.rows.updated(curved, side * rows), equal=equal),
        f"{counted(len(curved), 'equality', 'equalities')} loosened to convex <= concave",
        "relaxation",
        conditions=(Condition("one side is convex and the other concave"),),
        changes=((show_row(rows[0], equal=True), show_row(side[0] * rows[0])),),
    )
