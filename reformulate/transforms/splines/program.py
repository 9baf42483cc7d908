"""Splines by conic programs with more and more knots."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...certificates.duals import DualPoint
from ...graph.model import Model
from ...programs.contract import Context, Finding, Program
from .proof import AllKnots, Knots
from .stages import Stage, Unknown

MOST_ROUNDS = 40
# A knot is added if its gain exceeds its price by the tolerance divided by this.
SHARPNESS = 30


@dataclass(eq=False)
class Splines(Program):
    """The model is convex in the functions' values and measures, and says nothing of how those are related."""

    model: Model
    unknowns: Sequence[Unknown]

    @cached_property
    def _first(self) -> Stage:
        knots = {each.key: each.first_knots() for each in self.unknowns if not each.is_rough}
        return Stage(self.model, self.unknowns, knots)

    def direct(self, context: Context) -> Iterator[Finding]:
        """Add a knot wherever the dual says that one would pay, until none would."""
        stage = self._first
        for _ in range(MOST_ROUNDS):
            knots = yield from self._until_knots_pay(stage, stage.program.run(context), context)
            if knots is None or context.remaining <= 0:
                return
            stage = Stage(self.model, self.unknowns, knots)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        """Each stage takes the solver from the context."""
        return self.direct(context)

    def last_stage(self, context: Context) -> Stage:
        """The one to which no knot is worth adding."""
        stage = self._first
        for _ in range(MOST_ROUNDS if stage.prices else 0):
            duals = (found.proof for found in stage.program.run(context) if isinstance(found.proof, DualPoint))
            dual = next(duals, None)
            knots = None if dual is None else _with_paying_knots(stage, dual, context.tolerance)
            if knots is None:
                break
            stage = Stage(self.model, self.unknowns, knots)
        return stage

    def _until_knots_pay(
        self, stage: Stage, findings: Iterator[Finding], context: Context
    ) -> Generator[Finding, None, dict[int, Knots] | None]:
        """What a stage's findings say of the whole problem. Returns the next stage's knots, if it needs more."""
        for found in findings:
            dual = found.proof
            if found.point is None or not isinstance(dual, DualPoint):
                yield Finding(proof=None if stage.prices else found.proof)  # other knots might be feasible
                continue
            proof = self._over_all_knots(dual, stage) if stage.prices else dual
            yield Finding(found.point, proof, functions=stage.functions(found.point))
            if knots := _with_paying_knots(stage, dual, context.tolerance):
                return knots
        return None

    def _over_all_knots(self, dual: DualPoint, stage: Stage) -> AllKnots:
        model = self.model
        least, _ = model.ranges.of(model.objective)
        floor = least.item()
        ceiling = max(dual.bound().value, floor, -1e300)
        measures = model.graph.concatenate([each.measure for each in self.unknowns if each.key in stage.prices])
        _, variations = model.adding(model.objective - ceiling).ranges.of(measures)
        return AllKnots(dual, tuple(stage.prices.values()), floor, ceiling, np.maximum(variations, 0))


def _with_paying_knots(stage: Stage, dual: DualPoint, tolerance: float) -> dict[int, Knots] | None:
    """The stage's knots and those that would gain more than they cost. None if there are none of those."""
    if not stage.prices or not np.isfinite(dual.bound().value):
        return None
    grown = {}
    for key, prices in stage.prices.items():
        peaks, gains = prices.peaks(dual.z)
        pays = gains > dual.z[prices.price_row] * (1 + tolerance / SHARPNESS)
        is_between_inputs = peaks.distance % prices.gaps[peaks.gap] > 0
        added = peaks[pays & is_between_inputs]
        if len(added):
            grown[key] = stage.knots[key].joined(added)
    return {**stage.knots, **grown} if grown else None
