"""Exact mixed-integer forms, searched by an engine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition, WithinRange
from ...certificates.rounding import cancelled, least_sum
from ...convexity.signs import proof_of_positive
from ...forms.ratio import as_ratio, divisors
from ...forms.whole import whole_range
from ...graph.model import Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import simplify
from ...graph.text import show
from ...programs.contract import Context, Finding, Routine
from ..contract import Refusal, Step, refuse_rewritten
from .mixed_conic import Incumbent, MixedConic
from .mixed_form import MixedForm
from .search_form import SearchForm

MOST_NODES = 3_000_000
MOST_SEARCHES = 3


def search(model: Model) -> Step | Refusal:
    """Integers, counts, finite sets, and abs or max the wrong way round, as a mixed-integer convex program.

    Each big-M is a proved range, which may use the best point so far. The form is exact, and the bound is the engine's.
    """
    if refusal := refuse_rewritten(model):
        return refusal
    if model.graph.size > MOST_NODES:
        return Refusal("it is too large to search")
    typed, model = model, model.normal
    trial = _assuming_ranges(model, model.objective)
    if isinstance(trial, str):
        return Refusal(trial, near=bool(model.integer.any()))
    if not trial.integer.any():
        return Refusal("there is nothing to branch on")

    def run(context: Context) -> Iterator[Finding]:
        (least,), _ = model.ranges.of(model.objective)
        if np.isfinite(least):  # no tolerance has to be paid for this one, which matters at zero
            yield Finding(proof=WithinRange(float(least)))
        best = _incumbent(model, context.incumbent)
        for count in range(MOST_SEARCHES):  # a better point narrows the ranges and sharpens the tolerances
            form = SearchForm(typed, context, best.ceiling, is_thorough=count > 0)
            x, bound = form.search(model.objective, context, best)
            if bound.value <= best.ceiling:  # otherwise the engine has lost the point that is known
                yield Finding(proof=form.supporting(bound))
            before = best
            for point in form.points(x, context):
                yield Finding(point)
                if (found := _incumbent(model, point)).cost < best.cost and _seems_feasible(model, point):
                    best = found
            if context.remaining <= 0 or (count > 0 and not best.ceiling < before.cost):
                return

    return Step(
        Routine(run),
        "it has an exact mixed-integer convex form, which an engine searches",
        conditions=(Condition("every term is convex, or switches between convex terms of finite range"),),
    )


def integer_ratio(model: Model) -> Step | Refusal:
    """Minimise n / d over a mixed-integer convex set, with d affine and at least some δ > 0.

    Dinkelbach's iteration: at the best ratio t so far, search for the least of n - t d. If that is
    at least -e, no ratio is below t - e / δ.
    """
    if refusal := refuse_rewritten(model):
        return refusal
    typed, model = model, model.normal
    offset = float(model.objective.offset()[0])
    if divisors(model.objective).counts[0] != 1:
        return Refusal("the objective is not a ratio")
    top, bottom = as_ratio(model.objective - offset)
    side = -1 if model.ranges.sign(bottom)[0] < 0 else 1
    top, bottom = simplify(top * side), simplify(bottom * side)
    trial = _assuming_ranges(model, top) if bottom.is_affine().all() else "the denominator is not affine"
    if isinstance(trial, str) or not trial.integer.any():
        return Refusal(trial if isinstance(trial, str) else "there is nothing to branch on")
    if (floor := _floor(model, bottom)) is None:
        return Refusal(f"the denominator {show(bottom)} is not known to stay away from zero", near=True)
    limited = typed.adding(floor.at_least - bottom)

    def run(context: Context) -> Iterator[Finding]:
        form = SearchForm(limited, context, np.inf)
        level = 0.0 if context.incumbent is None else model.at(top / bottom, context.incumbent).value.item()
        for count in range(50):
            is_reached = count > 0 or context.incumbent is not None  # then some point costs zero
            best = Incumbent(0.0, 1e-2 * abs(level) * floor.at_least) if is_reached else Incumbent()
            x, bound = form.search(top - level * bottom, replace(context, tolerance=1e-9), best)
            points = list(form.points(x, context))
            yield from map(Finding, points)
            if bound.value < np.inf:
                least = least_sum(np.array([offset, level, min(bound.value, 0) / floor.at_least]))
                yield Finding(proof=form.supporting(replace(bound, value=least)))
            elif not is_reached:
                yield Finding(proof=form.supporting(bound))
            ratio = min(
                (model.at(top / bottom, point).value.item() for point in points if _seems_feasible(model, point)),
                default=np.nan,
            )
            if context.remaining <= 0 or not (ratio < level or (count == 0 and ratio > level)):
                return
            level = ratio

    return Step(
        Routine(run),
        "the ratio over integers is found by Dinkelbach's iteration, with one search for each step",
        conditions=(floor,),
    )


def _floor(model: Model, node: Nodes) -> Condition | None:
    """That an affine expression is at least some positive number wherever it is not zero."""
    terms = node.terms()
    is_count = model.integer & (whole_range(*model.ranges.of(model.variables))[0] >= 0)
    if np.all(terms.weight > 0) and np.isin(terms.node, np.append(ONE, model.variables.ids[is_count])).all():
        least = float(node.offset()[0] or terms.weight.min())
        return Condition(f"{show(node)} adds up nonnegative integers, so it is 0 or at least {least:.3g}", None, least)
    return proof_of_positive(model, node)


def _assuming_ranges(model: Model, objective: Nodes) -> MixedConic | str:
    """The form with stand-in ranges. The real ones may have to wait for a good point."""

    def ends(nodes: Nodes) -> tuple[Array, Array]:
        low, high = model.ranges.of(nodes)
        return np.where(np.isfinite(low), low, np.minimum(high, 0) - 1), np.where(
            np.isfinite(high), high, np.maximum(low, 0) + 1
        )

    return MixedForm(model, ends).program(objective)


def _incumbent(model: Model, x: Array | None) -> Incumbent:
    """The gap is judged against the cost with or without its constant, whichever is less."""
    if x is None:
        return Incumbent()
    terms = model.objective.terms()
    values = terms.weight * model.at(model.rows.at(terms.node), x).value
    if not np.isfinite(values).all():
        return Incumbent()
    varying = values[terms.node != ONE]
    part = float(cancelled(varying.sum(), np.abs(varying).sum()))
    cost = float(cancelled(part + values[terms.node == ONE].sum(), np.abs(values).sum()))
    return Incumbent(cost, min(abs(cost), abs(part)))


def _seems_feasible(model: Model, x: Array) -> bool:
    """It only chooses the next ceiling, which needs no proof."""
    values = model.at(model.rows, x)
    misses = np.where(model.equal, np.abs(values.value), values.value)
    return bool(np.all(misses <= 1e-9 * (abs(values.jacobian) @ np.abs(x))))
