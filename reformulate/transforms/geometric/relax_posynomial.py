"""Posynomial equalities in a geometric program."""

from dataclasses import replace

import numpy as np

from ...graph.model import Model
from ...graph.text import show_row
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise, equality
from .log_change import log_change


@transform(Cost.RELAXATION, needs=[continuous, elementwise, equality], is_pointwise=True)
def relax_posynomial(model: Model) -> Step | Refusal:
    """posynomial == monomial becomes posynomial <= monomial, and the geometric program is solved in logarithms.

    The optimum is always a bound. It is exact when the loosened constraints are tight there, or can be made so.
    """
    model = model.normal
    terms = model.rows.terms()
    above, below = terms.total(terms.weight > 0), terms.total(terms.weight < 0)
    loose = np.flatnonzero(model.equal & (np.minimum(above, below) == 1) & (terms.counts > 2))
    if not len(loose):
        return Refusal("no posynomial is set equal to a monomial")
    rows = model.rows.updated(loose, model.rows[loose] * np.where(below[loose] == 1, 1.0, -1.0))
    relaxed = model.edited(rows=rows, equal=model.equal & ~np.isin(np.arange(len(rows)), loose))
    step = log_change(relaxed.with_ranges_of(model))
    if isinstance(step, Refusal):
        return replace(step, near=False)
    return replace(
        step,
        summary=f"with {counted(len(loose), 'posynomial equality', 'posynomial equalities')} loosened, {step.summary}",
        relation="relaxation",
        changes=((model.typed(loose[0]), show_row(rows[loose[0]])),),
    )
