"""A variable that stands for the objective."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.signs import proof_of_positive
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ...graph.normal import Substitution, factors, simplify
from ...graph.ranges import Ranges
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform

MOST_SOLVES = 20


@transform(Cost.TRIALS, is_pointwise=True)
def drop_epigraph(model: Model) -> Step | Refusal:
    """Minimising t subject to a(x) t >= b(x), for several a > 0 and b, is minimising the largest b / a.

    Constraints that limit t from the other side stay, on that maximum. Always exact.
    """
    original = model.normal
    terms = original.objective.terms()
    goal = terms[terms.node != ONE]
    is_goal = np.isin(original.variables.ids, goal.node) & ~original.integer
    t = original.variables[is_goal]
    if len(goal.node) != 1 or len(t) != 1 or any(involves(cone.arguments, t).any() for cone in original.memberships):
        return Refusal("the objective is not a single variable")
    side = np.sign(goal.weight[0])
    original = _with_reciprocals_turned(original, t)
    model = original.with_variables(~is_goal, added=t[:0])
    limiting = np.flatnonzero(involves(model.rows, t))
    rows = expand(model.rows[limiting], 100_000)
    if model.equal[limiting].any() or not _is_linear_in(rows, t) or involves(model.domains, t).any():
        return Refusal(f"{show(t)} does not enter its constraints as an epigraph variable does")
    rest = Substitution(t, t * 0.0)(model.rows[limiting])
    slope = simplify(Substitution(t, t.at([ONE]))(model.rows[limiting]) - rest)
    pushing = _pushing_rows(original, side * slope)
    if pushing is None:
        return Refusal(f"a coefficient of {show(t)} is not known to stay away from zero")
    pushes, proofs = pushing
    candidates = simplify(-rest[pushes] / slope[pushes] * side)
    if candidates.is_affine().all():
        return Refusal(f"{show(t)} bounds only linear expressions")
    # A constant limit on t, such as t >= 0, matters only if the other candidates can fall below it.
    floor, ceiling = original.ranges.of(candidates)
    matters = ~candidates.is_affine() | (ceiling > floor[~candidates.is_affine()].max())
    substitution = Substitution(t, candidates[matters].reduce(Kind.MAX).reshape(1) * side)
    new = model.keeping(~np.isin(np.arange(len(model.rows)), limiting[pushes])).mapped(substitution)
    return Step(
        new,
        f"{show(t)} only stands for the objective",
        conditions=(
            Condition(f"{show(t)} enters every constraint linearly, with a coefficient of known sign"),
            *proofs,
        ),
        point_back=new.evaluator(substitution(original.variables)),
    )


def _with_reciprocals_turned(model: Model, t: Nodes) -> Model:
    """For t >= 0 and a g that is never negative, 1 / t <= g is 1 / g <= t, as in a limit on a filter's ripple."""
    if model.ranges.sign(t)[0] <= 0:
        return model
    reciprocal = simplify(t**-1.0)
    terms = model.rows.terms()
    weight = terms.total(terms.weight * (terms.node == reciprocal.ids[0]))
    chosen = np.flatnonzero((weight > 0) & ~model.equal)
    g = simplify(reciprocal - model.rows[chosen] / weight[chosen])
    fits = ~involves(g, t) & (Ranges(t[:0], t[:0]).sign(g) > 0) & (g.ids != ZERO)
    if not fits.any():
        return model
    rows = model.rows.updated(chosen[fits], simplify(g[fits] ** -1.0 - t))
    return model.edited(rows=rows, domains=model.domains.without(t))  # the new rows keep t positive


def _pushing_rows(model: Model, slopes: Nodes) -> tuple[Array, list[Condition]] | None:
    """Which slopes stay below zero, and the solves that show it. None unless some do, and the rest are nonnegative."""
    low, high = model.ranges.of(slopes)
    pushes = high < 0
    proofs = []
    for k in np.flatnonzero((low < 0) & ~pushes)[:MOST_SOLVES]:
        if proof := proof_of_positive(model, -slopes[[k]]):
            pushes[k] = True
            proofs.append(proof)
    is_settled = pushes | (low >= 0)
    return (pushes, proofs) if pushes.any() and is_settled.all() else None


def _is_linear_in(rows: Nodes, t: Nodes) -> bool:
    parts = factors(rows.at(rows.terms().node))
    return bool(np.all((parts.node == t.ids[0]) & (parts.weight == 1) | ~involves(rows.at(parts.node), t)))
