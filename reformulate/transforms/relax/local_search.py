"""The last resorts: leave out what is in the way, and look for a good point."""

import numpy as np

from ...certificates.proof import Condition
from ...forms.big_m import loosened
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind
from ...heuristics.improve import obstacle
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import integers, term
from .program import LocalSearch


@transform(Cost.BOUND, needs=[term(Kind.NONZERO)])
def drop_counts(model: Model) -> Step | Refusal:
    """Leave out the constraints that count nonzeros. What remains is a relaxation, and its solution a start."""
    counts = involves(model.rows, model.parts(Kind.NONZERO))
    if not counts.any():
        return Refusal("no constraint counts nonzeros")
    relaxed = model.keeping(~counts).with_ranges_of(model)
    return Step(relaxed, f"{counted(int(counts.sum()), 'limit')} on nonzeros left out", "relaxation")


@transform(Cost.BOUND, needs=[integers])
def drop_integers(model: Model) -> Step | Refusal:
    """Let the integers take any value in their ranges. That is a relaxation, and its rounded solution a start."""
    if loosened(model) is not model:  # what is exact at whole values would be lost in rounding
        return Refusal("a big-M swallows digits of the constant beside it")
    relaxed = model.edited(integer=np.zeros_like(model.integer))
    return Step(relaxed, f"{counted(int(model.integer.sum()), 'integer')} made continuous", "relaxation")


@transform(Cost.BOUND)
def local_search(model: Model) -> Step | Refusal:
    """Local improvement from seeded starts. The only bound is the objective's range, by interval arithmetic."""
    if reason := obstacle(model):
        return Refusal(reason)

    return Step(
        LocalSearch(model),
        "no convex form was found, so local improvement looks for a good point",
        "relaxation",
        conditions=(Condition("every term has a value and a slope that can be computed"),),
    )
