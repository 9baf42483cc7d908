"""The last resorts: leave out what is in the way, and look for a good point."""

from collections.abc import Iterator

import numpy as np

from ...certificates.proof import Condition, WithinRange
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind
from ...heuristics.improve import obstacle, random_starts
from ...programs.contract import Context, Finding, Routine
from ..contract import Refusal, Step, counted, refuse_rewritten
from .curve_fit import levenberg_marquardt


def drop_counts(model: Model) -> Step | Refusal:
    """Leave out the constraints that count nonzeros. What remains is a relaxation, and its solution a start."""
    if refusal := refuse_rewritten(model):
        return refusal
    counts = involves(model.rows, model.parts(Kind.NONZERO))
    if not counts.any():
        return Refusal("no constraint counts nonzeros")
    return Step(model.keeping(~counts), f"{counted(int(counts.sum()), 'limit')} on nonzeros left out", "relaxation")


def drop_integers(model: Model) -> Step | Refusal:
    """Let the integers take any value in their ranges. That is a relaxation, and its rounded solution a start."""
    if refusal := refuse_rewritten(model):
        return refusal
    if not model.integer.any():
        return Refusal("no variable is an integer")
    relaxed = model.edited(integer=np.zeros_like(model.integer))
    return Step(relaxed, f"{counted(int(model.integer.sum()), 'integer')} made continuous", "relaxation")


def local_search(model: Model) -> Step | Refusal:
    """Local improvement from seeded starts. The only bound is the objective's range, by interval arithmetic."""
    if refusal := refuse_rewritten(model):
        return refusal
    if reason := obstacle(model):
        return Refusal(reason)

    def fitted(context: Context) -> Iterator[Finding]:
        if context.incumbent is not None and not model.integer.any():
            yield Finding(levenberg_marquardt(model, context.incumbent))

    def run(context: Context) -> Iterator[Finding]:
        (least,), _ = model.ranges.of(model.normal.objective)
        if np.isfinite(least):
            yield Finding(proof=WithinRange(float(least)))
        yield from fitted(context)
        yield Finding(starts=tuple(random_starts(model, batch=1)))
        yield from fitted(context)

    return Step(
        Routine(run),
        "no convex form was found, so local improvement looks for a good point",
        "relaxation",
        conditions=(Condition("every term has a value and a slope that can be computed"),),
    )
