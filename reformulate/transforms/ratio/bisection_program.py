"""A quasiconvex objective, minimised by searching over its convex sublevel sets."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.conic import Conic
from ...certificates.proof import WithinRange
from ...programs.attempts import solutions
from ...programs.conic import feasible_point, findings
from ...programs.contract import Context, Finding, Program
from .proof import EmptyLevelSet
from .sublevels import Sublevels

MOST_LEVELS = 120
RANDOM_STARTS = 4
# A level that is written down is found more sharply than a solve's, since its point has errors of its own.
LEVEL_TOLERANCE = 1e-8
# Dinkelbach's level is under the best value by this share of the tolerance, so that its proof closes the gap.
MARGIN = 0.3
# Near a value of zero the tolerance is nothing, so this share of the first value is added to the margin.
LEAST_MARGIN = 1e-11


@dataclass
class Bracket:
    """No point costs less than `low`, and the point `best` costs `high`."""

    low: float
    high: float
    best: Array

    def __post_init__(self) -> None:
        self.size = abs(self.high) or 1.0

    def margin(self, cost: float, context: Context) -> float:
        return MARGIN * context.tolerance * abs(cost) + LEAST_MARGIN * self.size

    def offer(self, x: Array, cost: float) -> bool:
        """Keep the point if it is the best so far."""
        is_better = cost < self.high
        if is_better:
            self.best = x
            self.high = cost
        return is_better


@dataclass(eq=False)
class Bisection(Program):
    """`least` is the lower end of the objective's range. `start` is a feasible point, or a proof that there is none."""

    sublevels: Sublevels
    least: float
    start: Finding

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        """Each level takes the solver from the context."""
        return self.direct(context)

    def best_level(self) -> float | None:
        """The least cost that the search reaches, if it has a point."""
        x = self.start.point
        if x is None:
            return None
        bracket = Bracket(self.least, self.sublevels.cost(x), x)
        for _ in self.narrow(bracket, Context(tolerance=LEVEL_TOLERANCE)):
            pass
        return bracket.high

    def direct(self, context: Context) -> Iterator[Finding]:
        yield self.start
        x = self.start.point
        if x is None:
            return
        if np.isfinite(self.least):
            yield Finding(proof=WithinRange(self.least))
        yield from self.narrow(Bracket(self.least, self.sublevels.cost(x), x), context)

    def narrow(self, bracket: Bracket, context: Context) -> Iterator[Finding]:
        """Dinkelbach's step, to just under the best value, improves or proves it. Every third step bisects, for safety.

        The bracket may have no lower end, so a bisection goes down by no more than a stride, which grows.
        """
        stride = bracket.size
        for count in range(1, MOST_LEVELS + 1):
            margin = bracket.margin(bracket.high, context)
            if count % 3:
                level = bracket.high - margin
            else:
                level = max(bracket.high - stride, (bracket.low + bracket.high) / 2)
                stride *= 4
            if context.remaining <= 0 or not level > bracket.low:
                return
            is_decided = yield from self._decide(level, margin, bracket, context)
            if not is_decided:
                return

    def _decide(
        self, level: float, margin: float, bracket: Bracket, context: Context
    ) -> Generator[Finding, None, bool]:
        """Move an end of the bracket to the level, or past it. False if neither side can be shown."""
        violation = self.sublevels.violation(level, bracket.best)
        if violation is None:
            return False
        for solution in solutions(violation, context):
            if solution.hint != "solved":
                continue
            is_reached = False
            x = solution.point
            cost = np.inf if x is None else self.sublevels.cost(x)
            if x is not None and bracket.offer(x, cost):
                is_reached = cost < level + margin / 2
                yield Finding(x)
            if not cost < level and solution.bound > 0:
                bracket.low = level
                yield Finding(proof=EmptyLevelSet(level, solution.dual))
                return True
            if is_reached:
                return True
        return False


def starting_points(feasible: Conic, context: Context) -> Iterator[Finding]:
    """A central point, where the objective is most likely defined, and then random ones."""
    central = next(findings(feasible, context), Finding())
    yield central if central.point is None else Finding(central.point)
    for near in np.random.default_rng(0).normal(0.5, 1, (RANDOM_STARTS, len(feasible.q))):
        yield feasible_point(feasible, context, near)
