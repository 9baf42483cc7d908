"""Constraints that only need rearranging."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity import rearranging
from ...convexity.advice import missing_signs
from ...forms.ratio import magnitudes
from ...graph.model import Model
from ...graph.nodes import Kind
from ...graph.ranges import Ranges
from ..contract import Cost, Refusal, Step, counted, transform


@transform(Cost.REWRITE, is_pointwise=True)
def rearrange(model: Model) -> Step | Refusal:
    """Clear denominators of known sign, invert monotone functions, split maxima, and take roots of both sides.

    So a / d <= c becomes a <= c d, and x y >= 1 becomes sqrt(x y) >= 1. Exact wherever the constraint is defined.
    """
    model = model.normal
    new = rearranging.rearrange(model.rows, model.equal, model.ranges)
    changed = np.flatnonzero(new.rows.ids != model.rows.ids[new.source])
    if not len(changed):
        return _obstacle(model, new)
    equal = model.equal[new.source]
    origin = model.origin[new.source]
    return Step(
        model.edited(rows=new.rows, equal=equal, origin=origin).with_ranges_of(model),
        f"{counted(len(np.unique(new.source[changed])), 'constraint')} rearranged",
        conditions=(Condition("each factor that is divided out or rooted has a known sign"),),
    )


def _obstacle(model: Model, new: rearranging.Rearranged) -> Refusal:
    """If the first row that is not convex has one product, the sign that it lacks."""
    atoms = model.rows.at(new.rows[~new.is_convex][:1].terms().node)
    products = atoms[atoms.kind == Kind.PRODUCT]
    no_gain = Refusal("no constraint gains from rearranging")
    if len(products) != 1 or magnitudes(products, model.ranges).is_known.all():
        return no_gain
    row = new.source[~new.is_convex][0]

    def is_cured(ranges: Ranges) -> bool:
        return bool(rearranging.rearrange(model.rows[[row]], model.equal[[row]], ranges).is_convex.all())

    advice = missing_signs(products, model.ranges, is_cured)
    return Refusal(f"in {model.name(row)}, {advice}", near=True, leads=True) if advice else no_gain
