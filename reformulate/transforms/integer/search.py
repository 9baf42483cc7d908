"""Exact mixed-integer forms, searched by an engine."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.signs import floor_of
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from .mixed_conic import NO_SEMIDEFINITE_ENGINE, MixedConic
from .mixed_form import MixedForm
from .program import Dinkelbach, Search
from .with_binaries import at_best_level, with_binaries

MOST_NODES = 3_000_000


@transform(Cost.SEARCH)
def search(model: Model) -> Step | Refusal:
    """Integers, counts, finite sets, and abs or max the wrong way round, as a mixed-integer convex program.

    Each big-M is a proved range, which may use the best point so far. The form is exact, and the bound is the engine's.
    """
    if model.size > MOST_NODES:
        return Refusal("it is too large to search")
    is_linear = model.normal.expressions.is_affine().all()  # then no big-M needs a range, and the engine finds points
    has_branches = model.integer.any()
    if model.memberships or len(model.domains) or not is_linear:
        trial = _assuming_ranges(model.normal, model.normal.objective)
        if isinstance(trial, str):
            return Refusal(trial, near=bool(model.integer.any()))
        has_branches = trial.integer.any()
        if has_branches and len(trial.conic.cones.psd):
            return Refusal(NO_SEMIDEFINITE_ENGINE, near=True)
    if not has_branches:
        return Refusal("there is nothing to branch on")
    return Step(
        Search(model, needs_incumbent=not is_linear),
        "it has an exact mixed-integer convex form, which an engine searches",
        conditions=(Condition("every term is convex, or switches between convex terms of finite range"),),
        write=with_binaries,
    )


@transform(Cost.SEARCH)
def integer_ratio(model: Model) -> Step | Refusal:
    """Minimise n / d over a mixed-integer convex set, with d affine and at least some δ > 0.

    Dinkelbach's iteration: at the best ratio t so far, search for the least of n - t d. If that is
    at least -e, no ratio is below t - e / δ.
    """
    normal = model.normal
    if divisors(normal.objective).counts[0] != 1:
        return Refusal("the objective is not a ratio")
    offset = float(normal.objective.offset()[0])
    numerator, denominator = as_ratio(normal.objective - offset)
    side = -1 if normal.ranges.sign(denominator)[0] < 0 else 1
    numerator = simplify(numerator * side)
    denominator = simplify(denominator * side)
    if not denominator.is_affine().all():
        return Refusal("the denominator is not affine")
    trial = _assuming_ranges(normal, numerator)
    if isinstance(trial, str):
        return Refusal(trial)
    if not trial.integer.any():
        return Refusal("there is nothing to branch on")
    floor = floor_of(normal, denominator)
    if floor is None:
        return Refusal(f"the denominator {show(denominator)} is not known to stay away from zero", near=True)
    limited = model.adding(floor.at_least - denominator)
    program = Dinkelbach(limited, offset, numerator, denominator, floor.at_least)
    return Step(
        program,
        "the ratio over integers is found by Dinkelbach's iteration, with one search for each step",
        conditions=(floor,),
        write=lambda draft: at_best_level(draft, program),
    )


def _assuming_ranges(model: Model, objective: Nodes) -> MixedConic | str:
    """The form with stand-in ranges. The real ones may have to wait for a good point."""

    def ends(nodes: Nodes) -> tuple[Array, Array]:
        low, high = model.ranges.of(nodes)
        finite_low = np.where(np.isfinite(low), low, np.minimum(high, 0) - 1)
        finite_high = np.where(np.isfinite(high), high, np.maximum(low, 0) + 1)
        return finite_low, finite_high

    return MixedForm(model, ends).program(objective)
