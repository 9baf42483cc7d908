"""Posynomial equalities in a geometric program."""

from dataclasses import replace

import numpy as np

from ...graph.model import Model
from ...writing.following import following
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise, equality
from .in_logarithms import in_logarithms
from .log_change import log_change


@transform(Cost.RELAXATION, needs=[continuous, elementwise, equality], is_pointwise=True)
def relax_posynomial(model: Model) -> Step | Refusal:
    """posynomial == monomial becomes posynomial <= monomial, and the geometric program is solved in logarithms.

    The optimum is always a bound. It is exact when the loosened constraints are tight there, or can be made so.
    """
    model = model.normal
    terms = model.rows.terms()
    added = terms.total(terms.weight > 0)
    subtracted = terms.total(terms.weight < 0)
    is_loosened = model.equal & (np.minimum(added, subtracted) == 1) & (terms.counts > 2)
    if not is_loosened.any():
        return Refusal("no posynomial is set equal to a monomial")
    orientation = np.where(subtracted[is_loosened] == 1, 1.0, -1.0)  # the monomial is to be the larger side
    rows = model.rows.updated(is_loosened, model.rows[is_loosened] * orientation)
    relaxed = model.edited(rows=rows, equal=model.equal & ~is_loosened)
    relaxed = replace(relaxed.with_ranges_of(model), spelling=model.spelling)  # it is as geometric as it was typed
    step = log_change(relaxed)
    if isinstance(step, Refusal):
        return replace(step, near=False)
    equalities = counted(int(is_loosened.sum()), "posynomial equality", "posynomial equalities")
    return replace(
        step,
        summary=f"with {equalities} loosened, {step.summary}",
        relation="relaxation",
        write=lambda draft: in_logarithms(following(draft, relaxed)),
    )
