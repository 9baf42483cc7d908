"""One ratio as the objective."""

from functools import partial

from ...certificates.proof import Condition
from ...convexity.conic_form import ConicForm
from ...convexity.epigraph import Epigraph, is_convex
from ...convexity.signs import sign_of
from ...forms.monotone import split_constant
from ...forms.ratio import as_ratio, divisors, over_one_denominator
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import simplify
from ...graph.text import oriented, show
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .charnes_cooper_program import Fractional
from .homogenising import homogenised
from .proof import Ratio

_CURVATURES = {"affine": 0, "convex": 1, "concave": -1}


@transform(Cost.REWRITE, needs=[continuous], is_pointwise=True)
def charnes_cooper(model: Model) -> Step | Refusal:
    """Minimise n(x) / d(x) over a convex set, with n convex and d > 0.

    With (y, s) = (x, 1) / d(x), this is to minimise s n(y / s) over the set's cone, at s d(y / s) = 1.
    That is convex, and exact, where d is affine; where d is concave and n >= 0; and where d is convex
    and some point has n <= 0. The last covers maximising a concave function over a convex one.

    A concave d is replaced by a variable below it. A negative n would drive that to zero and the ratio to -inf,
    so unless n >= 0 is proved, the step is only a relaxation.
    """
    objective, back = split_constant(model.normal.objective)
    if not _has_quotient(objective):
        return Refusal("the objective is not a ratio")
    if _has_many_divisors(objective):
        return Refusal("the common denominator has many factors, so it is neither convex nor concave", near=True)
    numerator, denominator = as_ratio(over_one_denominator(objective, model.ranges))
    if denominator.ids[0] == ONE:
        return Refusal("the objective is not a ratio")
    form = ConicForm(model)
    if obstacle := form.obstacle() or _obstacle_for_either_sign(model, numerator, denominator):
        return Refusal(obstacle, near=True)
    sign = sign_of(model, denominator)
    if not sign.value:
        finding = f"the denominator {show(oriented(denominator))} {sign.finding}"
        return Refusal(f"{finding}; add a constraint that fixes its sign", near=True, leads=True)
    numerator = simplify(sign.value * numerator)
    denominator = simplify(sign.value * denominator)
    built = _conic_ratio(model, form, numerator, denominator)
    if isinstance(built, str):
        return Refusal(built, near=True)
    ratio, shape = built
    conditions = [
        sign.condition("the denominator"),
        Condition(f"the denominator is {shape}, and the constraints are convex"),
    ]
    is_exact = True
    if shape == "concave":
        top_sign = sign_of(model, numerator)
        if top_sign.value < 0:
            return Refusal("a ratio over a concave denominator can be minimised where it is positive, not maximised")
        is_exact = top_sign.value > 0
        if is_exact:
            conditions.append(top_sign.condition("the numerator"))
    size = len(model.variables)
    return Step(
        Fractional(ratio),
        "dividing every variable by the ratio's denominator makes the problem convex",
        "equivalence" if is_exact else "relaxation",
        conditions=tuple(conditions),
        point_back=lambda x: x[:size],
        bound_back=back,
        keeps_domains=True,
        write=partial(homogenised, numerator=numerator, denominator=denominator, curvature=_CURVATURES[shape]),
    )


def _has_quotient(objective: Nodes) -> bool:
    if objective.is_affine().all():
        return False
    parts = objective.at(objective.graph.below(objective.ids))
    exponents = parts[parts.kind == Kind.PRODUCT].children().weight
    return bool((exponents < 0).any())


def _has_many_divisors(objective: Nodes) -> bool:
    """More affine ones than a quadratic or a geometric mean has. To clear n of them would take n² factors."""
    common = divisors(objective)
    exponents = common.weight[objective.at(common.node).is_affine()]
    return bool(len(exponents) > 2 and exponents.sum() > 2)


def _obstacle_for_either_sign(model: Model, numerator: Nodes, denominator: Nodes) -> str | None:
    """Where it would take solves to find the denominator's sign: what makes them pointless, if anything does."""
    if model.ranges.sign(denominator)[0]:
        return None
    for name, part in (("numerator", numerator), ("denominator", denominator)):
        rules = Epigraph(model.ranges)
        mark = rules.marks(rules.upper(part))[0]
        if mark >= 0 and not is_convex(simplify(-part), model.ranges).all():
            return f"the {name}, {show(oriented(part))}, is neither convex nor concave: {rules.explain(mark)}"
    return None


def _conic_ratio(model: Model, form: ConicForm, numerator: Nodes, denominator: Nodes) -> tuple[Ratio, str] | str:
    """The ratio with affine bounds in place of its parts, and the denominator's shape; or why that is not exact."""
    shape = "affine" if denominator.is_affine()[0] else "convex"
    top = form.upper(numerator)
    bottom = form.upper(denominator)
    if form.marks(bottom)[0] >= 0:
        shape = "concave"
        form = ConicForm(model)  # without the cones of the failed attempt
        top = form.upper(numerator)
        bottom = form.lower(denominator)
    if form.marks(top)[0] >= 0:
        why = form.explain(form.marks(top)[0])
        return f"the numerator, {show(oriented(numerator))}, has the wrong curvature: {why}"
    if form.marks(bottom)[0] >= 0:
        return f"the denominator {show(oriented(denominator))} is neither convex nor concave"
    if shape == "convex" and model.ranges.sign(numerator)[0] > 0:
        return "a ratio over a convex denominator can be maximised where it is positive, not minimised"
    layout = form.layout(top, bottom)
    return Ratio(layout.feasible, layout.vector(top), layout.vector(bottom)), shape
