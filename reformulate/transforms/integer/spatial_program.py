"""SCIP's search of a smooth model: in spells, after each of which it may start afresh or give up."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

import numpy as np

from ...arrays import Array
from ...convexity.extremes import Extremes
from ...errors import NoReformulation
from ...forms.big_m import loosened
from ...graph.model import Model
from ...graph.narrowing import narrow_ranges
from ...heuristics.improve import random_starts
from ...heuristics.repair import repairs
from ...programs.contract import Context, Finding
from .doubts import doubt, doubt_after_search, transcendental_arguments
from .expressions import loaded_scip
from .incumbent import Incumbent
from .program import FEW_VARIABLES, MOST_SEARCHES, Searching
from .proof import EngineBound
from .scaled_graph import ScaledGraph
from .scaling import COST, SMALLEST, ZERO
from .scip import FIRST_SPELL, LONGEST_TRIAL, would_close
from .search_form import MOST_SOLVED
from .smooth_form import SmoothForm
from .unbounded import unbounded_from

# A gap often closes all at once. One within this share of the cost gets a second chance, after the next method.
NEAR = 0.2
SECOND_CHANCE = 5.0  # Its pace then counts for this many times as much.
GAP_SHARE = 0.5  # of the tolerance, that SCIP is asked for. Its last digits take longest.
LEAST_COST = COST / 30  # in SCIP's units; below it, a fresh start in sharper units pays


class Ending(Enum):
    FINISHED = auto()
    OUTDATED = auto()  # its first point gives better units or ranges than it had
    GIVEN_UP = auto()


@dataclass(eq=False)
class SpatialSearch(Searching):
    """A better point narrows the ranges and sharpens the tolerances, so the search is repeated if it leaves a gap."""

    model: Model
    engines = ("SCIP",)

    def __post_init__(self) -> None:
        self.model = loosened(self.model, least_share=0.0).normal
        self.needs_incumbent = len(self.model.variables) > FEW_VARIABLES

    def objection_to(self, solver: str) -> None:
        return None

    def direct(self, context: Context) -> Iterator[Finding]:
        attempt = _Attempt(self.model, context, Incumbent.at(self.model, context.incumbent()))
        ending = yield from attempt.spells()
        if attempt.engine.bound == -np.inf and (x := context.incumbent()) is not None:
            yield from unbounded_from(self.model, x, context)
        for _ in range(MOST_SEARCHES - 1):
            best = Incumbent.at(self.model, context.incumbent()).without_noise(attempt.zero)
            is_nothing_new = best.ceiling >= attempt.best.cost and (attempt.only_proves or best.cost == np.inf)
            if ending is Ending.GIVEN_UP or is_nothing_new:
                break
            attempt = _Attempt(self.model, context, best, only_proves=ending is Ending.FINISHED)
            ending = yield from attempt.spells()
        if attempt.doubt:
            raise NoReformulation(f"SCIP's search gives no bound, since {attempt.doubt}.")


@dataclass(eq=False)
class ExpressionsFirst(Searching):
    """SCIP is several times faster with products of integers as they are than any engine is with them made linear."""

    expressions: SpatialSearch
    linearised: Searching

    def __post_init__(self) -> None:
        self.needs_incumbent = self.expressions.needs_incumbent

    def direct(self, context: Context) -> Iterator[Finding]:
        if context.engine != "HIGHS":
            with suppress(NoReformulation):
                yield from takewhile(lambda found: not found.gives_way, self.expressions.direct(context))
        if context.remaining > 0:
            yield from self.linearised.direct(context)


class _Attempt:
    """One run of SCIP, in the ranges and the units that the best point so far gives.

    If it `only_proves`, SCIP's heuristics are off. Their points use up its tolerance, and lower the bound with them.
    """

    def __init__(self, model: Model, context: Context, best: Incumbent, only_proves: bool = False) -> None:
        self.model = model
        self.context = context
        self.best = best
        self.only_proves = only_proves
        self.extremes = Extremes(model, context, best.ceiling)
        form = SmoothForm(model, self.extremes.highest)
        found = form.lifted()
        if isinstance(found, str):
            raise NoReformulation(found)
        self.smooth, self.clearances = found
        start = np.full(len(self.smooth.variables), np.nan)
        if best.cost < np.inf:
            start[: len(model.variables)] = context.incumbent()
        self.scaled = ScaledGraph(self.smooth, best, start)
        if doubt(self.scaled) and (limited := self._with_solved_limits()):
            self.scaled = ScaledGraph(limited, best, start)
        self.doubt = doubt(self.scaled)
        self.engine = loaded_scip(self.scaled, form.exclusive, context, has_heuristics=not only_proves)

    @property
    def zero(self) -> float:
        """The cost that SCIP takes for nothing."""
        return ZERO * self.scaled.cost.units.item()

    def _with_solved_limits(self) -> Model | None:
        """With limits from convex solves, where interval arithmetic leaves open a range that SCIP's word needs."""
        smooth = self.smooth
        ranges = narrow_ranges(smooth, self.best.ceiling_for_ranges)
        arguments = transcendental_arguments(smooth.parts())
        below = smooth.graph.below(arguments.ids[np.isinf(ranges.of(arguments)).any(axis=0)])
        is_open = np.isinf(ranges.of(smooth.variables)).any(axis=0)
        is_solved = is_open & np.isin(smooth.variables.ids, np.intersect1d(below, self.model.variables.ids))
        if not 0 < is_solved.sum() <= MOST_SOLVED:
            return None
        lower = smooth.lower.copy()
        upper = smooth.upper.copy()
        lower[is_solved], upper[is_solved] = self.extremes.of(smooth.variables[is_solved])
        return smooth.edited(lower=lower, upper=upper)

    def spells(self) -> Generator[Finding, None, Ending]:
        context = self.context
        gap = self.best.gap(GAP_SHARE * context.tolerance, float(self.scaled.model.objective.offset()[0]))
        seconds = FIRST_SPELL
        bound = -np.inf
        hope = 1.0
        while context.remaining > 0:
            earlier = bound
            self.engine.run(gap, min(seconds, context.remaining))
            bound = self.scaled.bound(self.engine.bound)
            self.doubt = self.doubt or doubt_after_search(self.scaled, self.engine.farthest, bound)
            yield from self._findings(bound)
            best = Incumbent.at(self.model, context.incumbent())
            if not self.engine.can_go_on:
                return Ending.FINISHED if context.remaining > 0 else Ending.GIVEN_UP
            if self._is_outdated_by(best):
                return Ending.OUTDATED
            is_past_trial = seconds > LONGEST_TRIAL
            if self.doubt and (is_past_trial or best.cost < np.inf):
                break
            if is_past_trial and not would_close(best.cost, earlier, bound, hope * context.remaining / seconds):
                if hope > 1 or best.cost - bound > NEAR * best.size:
                    break
                hope = SECOND_CHANCE
                yield Finding(gives_way=True)
            seconds *= 2
        return Ending.GIVEN_UP

    def _is_outdated_by(self, best: Incumbent) -> bool:
        is_first = best.cost < self.best.cost == np.inf
        has_blunt_units = best.size < LEAST_COST * self.scaled.cost.units.item()
        return is_first and (has_blunt_units or self.doubt is not None) and self.context.remaining > 0

    def _findings(self, bound: float) -> Iterator[Finding]:
        y = self.engine.point
        if y is None and self.best.cost == np.inf and not self.engine.can_go_on:  # a point would refute "infeasible"
            yield Finding(starts=tuple(random_starts(self.model, batch=0)))
        if not self.doubt and bound <= self.best.ceiling:  # otherwise SCIP has lost the point that is known
            yield Finding(proof=self.extremes.supporting(EngineBound("SCIP", bound)))
        if y is not None:
            points = list(self._versions(y))
            yield from map(Finding, points)
            yield Finding(starts=(points[0],))

    def _versions(self, y: Array) -> Iterator[Array]:
        """SCIP's point is good to its tolerance: it has noise for zeros, and may lie on the wrong side of a jump."""
        size = len(self.model.variables)
        x = self.scaled.point(np.where(np.abs(y) < SMALLEST, 0, y))
        yield x[:size]
        yield self.scaled.point(y)[:size]
        if self.clearances.any():
            clear = self.smooth.edited(rows=self.smooth.rows + self.clearances)
            yield from (point[:size] for point in repairs(clear, x, self.context))
