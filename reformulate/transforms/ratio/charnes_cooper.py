"""One ratio as the objective."""

from ...certificates.proof import Condition
from ...convexity.conic_form import ConicForm
from ...convexity.signs import sign_of
from ...forms.monotone import split_constant
from ...forms.ratio import as_ratio, over_one_denominator
from ...graph.model import Model
from ...graph.nodes import ONE
from ...graph.normal import simplify
from ...graph.text import show, show_goal
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .charnes_cooper_program import Fractional
from .proof import Ratio


@transform(Cost.REWRITE, needs=[continuous], is_pointwise=True)
def charnes_cooper(model: Model) -> Step | Refusal:
    """Minimise n(x) / d(x) over a convex set, with n convex and d > 0.

    With (y, s) = (x, 1) / d(x), this is to minimise s n(y / s) over the set's cone, at s d(y / s) = 1.
    That is convex, and exact, where d is affine; where d is concave and n >= 0; and where d is convex
    and some point has n <= 0. The last covers maximising a concave function over a convex one.
    """
    objective, back = split_constant(model.normal.objective)
    numerator, denominator = as_ratio(over_one_denominator(objective, model.ranges))
    if denominator.ids[0] == ONE:
        return Refusal("the objective is not a ratio")
    sign = sign_of(model, denominator)
    if not sign.value:
        return Refusal(f"the denominator {sign.condition.text}; add a constraint that fixes its sign", near=True)
    numerator, denominator = simplify(sign.value * numerator), simplify(sign.value * denominator)
    form = ConicForm(model)
    top, bottom = form.upper(numerator), form.upper(denominator)
    is_concave = denominator.is_affine()[0] or form.marks(bottom)[0] >= 0
    if form.marks(bottom)[0] >= 0:
        form = ConicForm(model)
        top, bottom = form.upper(numerator), form.lower(denominator)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True)
    if form.marks(top)[0] >= 0:
        return Refusal(f"the numerator has the wrong curvature: {form.explain(form.marks(top)[0])}", near=True)
    if form.marks(bottom)[0] >= 0:
        return Refusal(f"the denominator {show(denominator)} is neither convex nor concave", near=True)
    if not is_concave and model.ranges.sign(numerator)[0] > 0:
        return Refusal(
            "a ratio over a convex denominator can be maximised where it is positive, not minimised", near=True
        )
    shape = "affine" if denominator.is_affine()[0] else "concave" if is_concave else "convex"
    layout, size = form.layout(top, bottom), len(model.variables)
    return Step(
        Fractional(Ratio(layout.feasible, layout.vector(top), layout.vector(bottom))),
        "dividing every variable by the ratio's denominator makes the problem convex",
        conditions=(sign.condition, Condition(f"the denominator is {shape}, and the constraints are convex")),
        point_back=lambda x: x[:size],
        bound_back=back,
        keeps_domains=True,
        changes=(
            (
                model.goal(),
                f"{show_goal(numerator)} at {show(denominator)} == 1, with every constant times a new scale s >= 0",
            ),
        ),
    )
