"""Exact mixed-integer forms, searched by an engine."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ..arrays import Array
from ..certificates.proof import Condition
from ..errors import NoReformulation
from ..forms.extremes import Extremes
from ..forms.graph import ONE, Nodes
from ..forms.mixed import MixedForm
from ..forms.model import Model
from ..forms.normal import simplify
from ..forms.ratio import as_ratio, divisors
from ..forms.signs import proof_of_positive
from ..forms.text import show
from ..programs.base import Context, Finding, Routine
from ..programs.conic import findings
from ..programs.engines import MixedConic
from .base import Refusal, Step, refuse_rewritten

MOST_NODES = 3_000_000


def search(model: Model) -> Step | Refusal:
    """Integers, counts, finite sets, and abs or max the wrong way round, as a mixed-integer convex program.

    Each big-M is a proved range, which may use the best point so far. The form is exact, and the bound is the engine's.
    """
    if refusal := refuse_rewritten(model):
        return refusal
    if model.graph.size > MOST_NODES:
        return Refusal("it is too large to search")
    model = model.normal
    trial = _assuming_ranges(model, model.objective)
    if isinstance(trial, str):
        return Refusal(trial, near=bool(model.integer.any()))
    if not trial.integer.any():
        return Refusal("there is nothing to branch on")

    def run(context: Context) -> Iterator[Finding]:
        extremes = Extremes(model, context)
        program = _built(model, model.objective, extremes)
        size = abs(extremes.ceiling - model.objective.offset()[0]) if np.isfinite(extremes.ceiling) else None
        x, bound = program.search(context, size)
        if _is_conclusive(program, model, extremes):
            yield Finding(proof=extremes.supporting(bound))
        yield from _points(program, x, len(model.variables), context)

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
    model, offset = model.normal, float(model.objective.offset()[0])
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
    limited = model.adding(floor.at_least - bottom)

    def run(context: Context) -> Iterator[Finding]:
        extremes = Extremes(limited, replace(context, incumbent=None))
        level = 0.0 if context.incumbent is None else model.at(top / bottom, context.incumbent).value.item()
        for count in range(50):
            program = _built(limited, top - level * bottom, extremes)
            x, bound = program.search(replace(context, tolerance=1e-9), 1e-2 * abs(level) * floor.at_least or None)
            least = offset + level + min(bound.value, 0) / floor.at_least if bound.value < np.inf else np.inf
            points = list(_points(program, x, len(model.variables), context))
            yield from points
            if not _is_conclusive(program, limited, extremes):
                return
            yield Finding(
                proof=extremes.supporting(replace(bound, value=least, resolution=bound.resolution / floor.at_least))
            )
            ratio = min(
                (model.at(top / bottom, found.point).value.item() for found in points if found.point is not None),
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
    if (
        np.all(terms.weight > 0)
        and np.isin(
            terms.node, np.append(ONE, model.variables.ids[model.integer & (model.ranges.of(model.variables)[0] > -1)])
        ).all()
    ):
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


def _built(model: Model, objective: Nodes, extremes: Extremes) -> MixedConic:
    program = MixedForm(model, extremes.of).program(objective)
    if isinstance(program, str):
        raise NoReformulation(f"An exact search needs finite ranges: {program}")
    return program


def _is_conclusive(program: MixedConic, model: Model, extremes: Extremes) -> bool:
    """Whether the engine's bound can be believed. Along a curve with no end, it stops where the slope gets small."""
    if program.conic.cones.is_polyhedral:
        return True
    curved = model.rows.at(model.expressions.terms().node)
    below = model.graph.below(
        np.concatenate([curved[~curved.is_affine()].ids, *(c.arguments.ids for c in model.memberships)])
    )
    return bool(np.isfinite(extremes.of(model.variables[np.isin(model.variables.ids, below)])).all())


def _points(program: MixedConic, x: Array | None, size: int, context: Context) -> Iterator[Finding]:
    """An engine's point is good to its own tolerance, so the continuous part is solved again, even a little late."""
    if x is not None:
        x = np.where(program.integer, np.round(x), x)
        yield Finding(x[:size])
        if not program.integer[:size].all():
            late = replace(context, deadline=context.deadline + 1)
            for found in islice(findings(program.fixed(x), late), 2):
                if found.point is not None:
                    yield Finding(np.where(program.integer, x, found.point)[:size])
