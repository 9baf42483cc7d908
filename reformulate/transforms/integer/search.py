"""Exact mixed-integer forms, searched by an engine."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.signs import floor_of
from ...forms.counts import Counts
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import factors, simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import elementwise
from .alternatives import has_only_products, without_products
from .cases import TOO_MANY_CASES, cases
from .mixed_conic import MixedConic
from .mixed_form import MixedForm
from .program import FEW_VARIABLES, Dinkelbach, Search, Searching, WithoutEngine, WithoutMultipliers
from .spatial import obstacle_to_scip
from .spatial_program import ExpressionsFirst, SpatialSearch
from .with_binaries import at_best_level, with_binaries

MOST_NODES = 3_000_000
_TOO_LARGE = Refusal("it is too large to search")
_NO_ENGINE = Refusal("no engine here searches over integers under a semidefinite constraint", near=True)
_NOT_SEMIDEFINITE = Refusal("it is not a semidefinite problem with integers or switches")
_NOT_COMPLEMENTARY = Refusal("it is not a linear program in which products must vanish")


@transform(Cost.SEARCH)
def search(model: Model) -> Step | Refusal:
    """Integers, counts, finite sets, and abs or max the wrong way round, as a mixed-integer convex program.

    Each big-M is a proved range, which may use the best point so far. The form is exact, and the bound is the engine's.
    """
    if model.size > MOST_NODES:
        return _TOO_LARGE
    normal = model.normal
    program: Searching = Search(model, needs_incumbent=False)
    if normal.expressions.is_affine().all() and not (model.memberships or len(model.domains)):
        has_branches = model.integer.any()
    else:
        form = _assuming_ranges(normal)
        trial = form.program(normal.objective)
        if isinstance(trial, str):
            return Refusal(trial, near=bool(model.integer.any()))
        has_branches = trial.integer.any()
        if has_branches and len(trial.conic.cones.psd):
            return _NO_ENGINE
        program = Search(model, not form.has_choices and _wants_a_point_first(normal, trial))
        if form.multiplies_integers and not obstacle_to_scip(model):
            program = ExpressionsFirst(SpatialSearch(model), program)
    if not has_branches:
        return Refusal("there is nothing to branch on")
    return Step(
        program,
        "it has an exact mixed-integer convex form, which an engine searches",
        conditions=(Condition("every term is convex, or switches between convex terms of finite range"),),
        write=with_binaries,
    )


@transform(Cost.TRIALS, needs=[elementwise])
def complementarity(model: Model) -> Step | Refusal:
    """A linear program in which some products must vanish or keep a sign, as the mixed-integer one of `search`.

    No rewrite removes such products, and a relaxation only leaves them out, so the search need not wait for those.
    """
    if model.size > MOST_NODES:
        return _TOO_LARGE
    normal = model.normal
    rows = normal.rows[~normal.rows.is_affine()]
    if not (len(rows) and normal.objective.is_affine().all() and has_only_products(rows).all()):
        return _NOT_COMPLEMENTARY
    terms = rows.terms()
    parts = factors(rows.at(terms.node))
    if not (np.all(parts.weight == 1) and rows.at(parts.node).is_affine().all()):
        return _NOT_COMPLEMENTARY
    choices = without_products(rows, normal.ranges)
    if np.any(choices.ids == rows.ids) or np.all(choices.ids == ZERO):
        return _NOT_COMPLEMENTARY
    return Step(
        WithoutMultipliers(model, needs_incumbent=False),
        "a binary variable for each product picks a factor to vanish, or the signs, and an engine searches those",
        conditions=(Condition("every other term is linear"),),
        multipliers_back=lambda multipliers: multipliers,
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
    trial = _assuming_ranges(normal).program(numerator)
    if isinstance(trial, str):
        return Refusal(trial)
    if not trial.integer.any():
        return Refusal("there is nothing to branch on")
    if len(trial.conic.cones.psd):
        return _NO_ENGINE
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


@transform(Cost.BOUND)
def every_case(model: Model) -> Step | Refusal:
    """The form of `search` under a semidefinite constraint, as one convex problem for each value of its integers.

    Always exact, and each case has a dual of its own.
    """
    if not (model.memberships or model.graph.calls):
        return _NOT_SEMIDEFINITE
    trial = _assuming_ranges(model.normal).program(model.normal.objective)
    if isinstance(trial, str) or not (trial.integer.any() and len(trial.conic.cones.psd)):
        return _NOT_SEMIDEFINITE
    if cases(trial) is None:
        return Refusal(TOO_MANY_CASES, near=True)
    return Step(
        WithoutEngine(model, needs_incumbent=False),
        "the integers have few values, and each leaves a convex problem",
        conditions=(Condition("every term is convex, or switches between convex terms"),),
    )


def _wants_a_point_first(model: Model, trial: MixedConic) -> bool:
    """Local improvement is good with counts and continuous curves. It pays on open ranges and in large models."""
    is_curved = not trial.conic.is_linear and not model.integer.any()
    counts = Counts.of(model)
    if not is_curved and (counts is None or not counts.zeros.size):
        return False
    return len(model.variables) > FEW_VARIABLES or bool(np.isinf(model.ranges.of(model.variables)).any())


def _assuming_ranges(model: Model) -> MixedForm:
    """The form with stand-in ranges. The real ones may have to wait for a good point."""

    def highest(nodes: Nodes) -> Array:
        low, high = model.ranges.of(nodes)
        return np.where(np.isfinite(high), high, np.maximum(low, 0) + 1)

    return MixedForm(model, highest)
