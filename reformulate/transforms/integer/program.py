"""The searches that an engine is asked for: one after another, each about the best point of the last."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Array
from ...certificates.proof import Proof
from ...certificates.rounding import least_sum
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...heuristics.improve import random_starts
from ...programs.contract import Context, Finding, Program
from .engines import ENGINES
from .incumbent import Incumbent
from .proof import EngineBound
from .search_form import SearchForm
from .unbounded import unbounded

MOST_SEARCHES = 3
MOST_LEVELS = 50
FEW_VARIABLES = 100  # With more, local improvement finds a good point sooner than an engine does.


class Searching(Program):
    """A program for the engines. Naming one of them picks it, and its options reach it."""

    narrows_gap = True
    engines: ClassVar[tuple[str, ...]] = tuple(ENGINES)

    def objection_to(self, solver: str) -> str | None:
        if solver in ENGINES:
            return None
        return f"This problem needs a search over integers, which only {' and '.join(ENGINES)} do here, not {solver}."

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        own = context.without_solver()
        if solver in self.engines:  # any other was named for convex problems
            own = replace(own, engine=solver, engine_options=context.options)
        for finding in self.direct(own):
            yield finding
            own.deadline = context.deadline  # which moves if the search has given way


@dataclass(eq=False)
class Search(Searching):
    """A better point narrows the ranges and sharpens the tolerances, so the search is repeated if it finds one."""

    model: Model
    needs_incumbent: bool

    def direct(self, context: Context) -> Iterator[Finding]:
        if not self.needs_incumbent:
            yield from self._search(Incumbent(), context, is_thorough=False)
            if context.remaining <= 0:
                return
            yield from unbounded(self.model.normal, context)
            if context.incumbent() is None:
                yield Finding(starts=tuple(random_starts(self.model, batch=0)))  # it does need one after all
        best = Incumbent.at(self.model.normal, context.incumbent())
        for count in range(MOST_SEARCHES):
            is_repeat = count > 0
            earlier = best
            best = yield from self._search(best, context, is_thorough=is_repeat)
            has_improved = best.ceiling < earlier.cost
            if context.remaining <= 0 or (is_repeat and not has_improved):
                return

    def _search(self, best: Incumbent, context: Context, is_thorough: bool) -> Generator[Finding, None, Incumbent]:
        """One run of the engine, below the best point's ceiling. Returns the best point after it."""
        model = self.model.normal
        form = SearchForm(self.model, context, best.ceiling, is_thorough)
        outcome, proof = form.search(model.objective, context, best)
        if proof.bound().value <= best.ceiling:  # otherwise the engine has lost the point that is known
            yield Finding(proof=form.supporting(proof))
        if outcome.x is None and best.ceiling == np.inf:
            yield from (Finding(proof=form.supporting(each)) for each in outcome.refutations(context))
        for finding in outcome.findings(context):
            yield finding
            assert finding.point is not None
            found = Incumbent.at(model, finding.point)
            if found.cost < best.cost and seems_feasible(model, finding.point):
                best = found
        return best


class WithoutEngine(Search):
    """Under a semidefinite constraint, the form solves every case itself."""

    def objection_to(self, solver: str) -> None:
        return None


class WithoutMultipliers(Search):
    """Where two factors vanish together, their product has no slope, and nothing prices its constraint."""

    def own_multipliers(self, proof: Proof, context: Context) -> Array:
        return np.full(len(self.model.rows), np.nan)


@dataclass(eq=False)
class Dinkelbach(Searching):
    """Minimise offset + numerator / denominator, where the model keeps the denominator at or above `floor` > 0."""

    model: Model
    offset: float
    numerator: Nodes
    denominator: Nodes
    floor: float

    def direct(self, context: Context) -> Iterator[Finding]:
        form = SearchForm(self.model, context, np.inf)
        start = context.incumbent()
        level = 0.0 if start is None else self._ratio_at(start)
        for count in range(MOST_LEVELS):
            is_reached = count > 0 or start is not None  # then some point costs zero
            best = Incumbent(0.0, 1e-2 * abs(level) * self.floor) if is_reached else Incumbent()
            excess = self.numerator - level * self.denominator
            outcome, proof = form.search(excess, replace(context, tolerance=1e-9), best)
            assert isinstance(proof, EngineBound)
            points = list(outcome.points(context))
            yield from map(Finding, points)
            if proof.value < np.inf:
                least = least_sum(np.array([self.offset, level, min(proof.value, 0) / self.floor]))
                yield Finding(proof=form.supporting(replace(proof, value=least)))
            elif not is_reached:
                yield Finding(proof=form.supporting(proof))
            ratios = [self._ratio_at(point) for point in points if seems_feasible(self.model.normal, point)]
            ratio = min(ratios, default=np.nan)
            was_too_low = count == 0 and ratio > level
            if context.remaining <= 0 or not (ratio < level or was_too_low):
                return
            level = ratio

    def best_ratio(self, context: Context) -> float:
        """The least that the iteration reaches, without the offset. Zero if it finds no point."""
        points = (found.point for found in self.direct(context) if found.point is not None)
        return min((self._ratio_at(x) for x in points if seems_feasible(self.model.normal, x)), default=0.0)

    def _ratio_at(self, x: Array) -> float:
        return self.model.at(self.numerator / self.denominator, x).value.item()


def seems_feasible(model: Model, x: Array) -> bool:
    """It only chooses the next ceiling, which needs no proof."""
    values = model.at(model.rows, x)
    misses = np.where(model.equal, np.abs(values.value), values.value)
    return bool(np.all(misses <= 1e-9 * (abs(values.jacobian) @ np.abs(x))))
