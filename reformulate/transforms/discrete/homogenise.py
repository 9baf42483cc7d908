"""One ratio as the objective, over a set that is not convex."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...convexity.faulty import faulty_terms
from ...convexity.signs import floor_of, sign_of
from ...forms.choices import Choices, has_members
from ...forms.monotone import split_constant
from ...forms.ratio import as_ratio, divisors, over_one_denominator
from ...forms.whole import booleans
from ...graph.dependence import involves
from ...graph.model import Evaluator, Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import discrete, term
from .perspectives import Homogeneous
from .scaled import LEAST_SCALE, least_scale, product_rows, too_wide

_KINKS = (Kind.NONZERO, Kind.ABS, Kind.MAX)


def _could_branch(model: Model) -> Refusal | None:
    return None if model.graph.has(*_KINKS) else discrete(model)


@dataclass(frozen=True)
class Scale:
    """The scale is `unit` over the denominator. It is at least `least`, and at most 1 if `is_capped`."""

    unit: float
    least: float
    is_capped: bool

    @classmethod
    def of(cls, model: Model, denominator: Nodes, floor: Condition | None) -> "Scale":
        _, (ceiling,) = model.ranges.of(denominator)
        if floor is None:
            return cls(ceiling, 1.0, False) if 0 < ceiling < np.inf else cls(1.0, 0.0, False)
        return cls(floor.at_least, float(least_scale(floor.at_least, ceiling)), True)


@transform(Cost.SEARCH, needs=[_could_branch, term(Kind.PRODUCT)])
def homogenise(model: Model) -> Step | Refusal:
    """Minimise n(x) / d(x) with d > 0, under integers, counts, finite sets, or abs and max the wrong way round.

    With (y, s) = (x, 1) δ / d(x), this is to minimise s n(y / s) / δ at s d(y / s) = δ, with each constraint times s.
    A count does not see the scale, and abs and max commute with it. An integer z stays, beside a variable for s z.

    The equality is loosened to the side on which it is convex. That is exact where d is affine; where d is convex
    and some point has n < 0; and where d is concave and n >= 0. Elsewhere the bound still holds.
    """
    model = model.normal
    objective, back = split_constant(model.objective)
    objective = over_one_denominator(objective, model.ranges)
    if not _is_one_ratio(objective):
        return Refusal("the objective is not a ratio")
    if is_convex(objective, model.ranges)[0]:
        return Refusal("the ratio is convex as it stands")
    if obstacle := _obstacle_in_rules(model):
        return Refusal(obstacle)
    numerator, denominator = as_ratio(objective)
    sign = sign_of(model, denominator)
    if not sign.value:
        return Refusal(f"the denominator {show(denominator)} {sign.finding}")
    numerator = simplify(numerator * sign.value)
    denominator = simplify(denominator * sign.value)
    model = model.edited(objective=numerator)
    if obstacle := _obstacle_in_curvature(model, denominator):
        return Refusal(obstacle)

    floor = _floor(model, denominator)
    scale = Scale.of(model, denominator, floor)
    if denominator.is_affine().all() and 0 < scale.least < LEAST_SCALE:  # a curved one goes to SCIP
        return too_wide(denominator)
    choices = Choices(model)
    counts = _penalised_counts(model, denominator) if scale.is_capped else numerator[:0]
    with_booleans = _with_switches(choices.completed(model), counts, *model.ranges.of(counts.inner()))
    target, meaning, forward = _homogenised(with_booleans.normal, denominator, scale)

    def point_forward(x: Array) -> Array:
        return forward(np.append(choices.point_forward(x), model.at(counts, x).value))

    is_exact = is_convex(denominator, model.ranges)[0] or model.ranges.sign(numerator)[0] > 0
    return Step(
        target,
        "dividing every variable by the denominator leaves a problem that can be searched",
        "equivalence" if is_exact else "relaxation",
        conditions=tuple(filter(None, [sign.condition("the denominator"), floor])),
        point_back=target.evaluator(meaning(choices.meanings)),
        point_forward=point_forward,
        bound_back=back,
        then=("search",),
    )


def _is_one_ratio(objective: Nodes) -> bool:
    """Whether every term has the same one divisor."""
    terms = objective.at(objective.terms().varying().node)
    return bool(divisors(objective).counts[0] == 1 and np.all(divisors(terms).counts == 1))


def _obstacle_in_rules(model: Model) -> str | None:
    parts = model.parts()
    if not model.is_discrete and not len(faulty_terms(model, parts[np.isin(parts.kind, _KINKS)])):
        return "there is nothing to branch on"
    if not all(cone.is_checked_cone or has_members(cone) for cone in model.memberships):
        return "a constraint is neither a cone nor a finite set of numbers"
    return None


def _obstacle_in_curvature(model: Model, denominator: Nodes) -> str | None:
    """The model's objective is the numerator."""
    if is_convex(-denominator, model.ranges)[0]:
        return None
    if not is_convex(denominator, model.ranges)[0]:
        return f"the denominator {show(denominator)} is neither convex nor concave"
    if model.ranges.sign(model.objective)[0] > 0:
        return "a ratio over a convex denominator can be maximised where it is positive, not minimised"
    return None


def _floor(model: Model, denominator: Nodes) -> Condition | None:
    (low,), _ = model.ranges.of(denominator)
    by_ranges = Condition(f"the denominator is at least {low:.3g}, by the ranges of its terms", None, low)
    return floor_of(model, denominator) or (by_ranges if low > 0 else None)


def _penalised_counts(model: Model, denominator: Nodes) -> Nodes:
    """The counts of affine expressions with finite ranges that are only ever wanted small."""
    terms = model.wanted_small.terms()
    atoms = model.rows.at(terms.node)
    is_penalty = (atoms.kind == Kind.NONZERO) & (terms.weight > 0)
    others = [
        atoms[~is_penalty],
        atoms[is_penalty].inner(),
        denominator,
        *(cone.arguments for cone in model.memberships),
    ]
    elsewhere = atoms.at(model.graph.below(model.graph.concatenate(others).ids))
    counts = atoms[is_penalty].distinct().without(elsewhere)
    low, high = model.ranges.of(counts.inner())
    return counts[counts.inner().is_affine() & np.isfinite(high - low)]


def _with_switches(model: Model, counts: Nodes, low: Array, high: Array) -> Model:
    """A boolean for each count. Its big-M is far smaller here than any that would hold after the scaling."""
    if not len(counts):
        return model
    on = model.graph.variables(len(counts), "held")
    entries = counts.inner()
    limits = model.graph.concatenate([entries - np.maximum(high, 0) * on, np.minimum(low, 0) * on - entries])
    return model.mapped(Substitution(counts, on)).extended(on, 0, 1, integer=True).adding(limits)


def _homogenised(model: Model, denominator: Nodes, scale: Scale) -> tuple[Model, Substitution, Evaluator]:
    """The target; what puts the old variables in terms of its own; and the map of a point to it."""
    graph = model.graph
    x = model.variables
    continuous = x[~model.integer]
    is_switch = booleans(model) & scale.is_capped
    y = graph.variables_like(x, "{}_scaled")
    s = graph.variables(1, "scale")
    limited = model.adding(simplify(model.limits_of(~is_switch)))
    rules = Homogeneous(graph.concatenate([limited.every_expression, denominator]), x, y, s, continuous)

    # Rows of counts and integers stay as they are. The linear ones are scaled as well, which shortens the search.
    staying = model.keeping(_is_free_of_scale(model.rows, continuous))
    scaling = limited.keeping(~_is_free_of_scale(limited.rows, continuous) | limited.rows.is_affine())
    target = model.with_variables(model.integer, y).edited(
        objective=rules.times_scale(model.objective) / scale.unit,
        rows=rules.times_scale(scaling.rows),
        equal=scaling.equal,
        origin=scaling.origin,
        memberships=tuple(replace(cone, arguments=rules.times_scale(cone.arguments)) for cone in model.memberships),
        domains=rules.form(model.domains),
        partial_atoms=rules.form(model.partial_atoms),
    )
    target = target.adding(rules.in_counts(staying.rows), staying.equal, staying.origin)

    side = 1.0 if is_convex(denominator, model.ranges)[0] else -1.0
    target = target.adding((rules.times_scale(denominator) - scale.unit) * side, equal=denominator.is_affine())
    target = target.adding(product_rows(y[is_switch], s, x[is_switch]))
    is_other = model.integer & ~is_switch  # the search finds the ranges that these products need
    target = target.adding(y[is_other] - s * x[is_other], equal=True)

    reciprocal = scale.unit / denominator
    meanings = graph.concatenate([x[model.integer], x * reciprocal, reciprocal])
    if not involves(target.every_expression, s).any():  # no constant is left, so any scale will do
        return target, Substitution(continuous, y[~model.integer]), model.evaluator(meanings[:-1])
    target = target.extended(s, scale.least, 1 if scale.is_capped else np.inf)
    return target, Substitution(continuous, y[~model.integer] / s), model.evaluator(meanings)


def _is_free_of_scale(rows: Nodes, continuous: Nodes) -> Array:
    """Which rows have these variables only within counts."""
    terms = rows.terms()
    atoms = rows.at(terms.node)
    return terms.all((atoms.kind == Kind.NONZERO) | ~involves(atoms, continuous))
