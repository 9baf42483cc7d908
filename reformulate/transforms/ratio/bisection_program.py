"""A quasiconvex objective, minimised by searching over its convex sublevel sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.conic import Conic
from ...certificates.proof import WithinRange
from ...programs.attempts import solutions
from ...programs.contract import Context, Finding, Program
from ...programs.solvers import ConicProblem
from .proof import EmptyLevelSet

MOST_LEVELS = 120


@dataclass(eq=False)
class Bisection(Program):
    """`violation(level, x)` minimises the worst violation of {objective <= level}, scaled as at the point x."""

    feasible: Conic
    violation: Callable[[float, Array], Conic | None]
    objective: Callable[[Array], float]
    least: float
    start: Finding  # a feasible point, or the proof that there is none

    def write(self) -> cp.Problem:
        """One of the sequence of convex problems: the first level's."""
        x = self.start.point
        conic = (x is not None and self.violation(self.objective(x), x)) or self.feasible
        return ConicProblem(conic, conic.units).problem

    def direct(self, context: Context) -> Iterator[Finding]:
        """Dinkelbach's step, to just under the best value, improves or proves it; bisection keeps it safe."""
        yield self.start
        if (x := self.start.point) is None:
            return
        low, high = self.least, self.objective(x)
        size = stride = abs(high) or 1.0
        if np.isfinite(low):
            yield Finding(proof=WithinRange(low))
        for count in range(MOST_LEVELS):
            margin = 0.3 * context.tolerance * abs(high) + 1e-11 * size
            if count % 3 < 2:
                level = high - margin
            else:
                level, stride = max(high - stride, (low + high) / 2), 4 * stride
            if context.remaining <= 0 or not level > low or (conic := self.violation(level, x)) is None:
                return
            for solution in solutions(conic, context):
                if solution.hint != "solved":
                    continue
                value = np.inf if solution.point is None else self.objective(solution.point)
                is_better = value < high
                if solution.point is not None and is_better:
                    x, high = solution.point, value
                    yield Finding(x)
                if solution.bound > 0:
                    low = level
                    yield Finding(proof=EmptyLevelSet(level, solution.dual))
                if low == level or (is_better and value < level + margin / 2):
                    break
            else:
                return  # neither side can be shown
