"""A quasiconvex objective, minimised by searching over its convex sublevel sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.cones import Conic
from ..certificates.conic import DualPoint, EmptyLevelSet
from ..certificates.proof import WithinRange
from ..errors import NoReformulation
from .base import Context, Finding, Program
from .conic import feasible_point, findings
from .solvers import Written

MOST_LEVELS = 120


@dataclass(eq=False)
class Bisection(Program):
    """`violation(level, x)` minimises the worst violation of {objective <= level}, scaled as at the point x."""

    feasible: Conic
    violation: Callable[[float, Array], Conic | None]
    objective: Callable[[Array], float]
    least: float

    def write(self) -> cp.Problem:
        """One of the sequence of convex problems: the first level's."""
        start = self._start(Context()).point
        conic = self.feasible if start is None else self.violation(self.objective(start), start)
        if conic is None:
            raise NoReformulation("The objective's sublevel sets are not convex at the levels that it takes.")
        return Written(conic, conic.units).problem

    def _start(self, context: Context) -> Finding:
        """An interior-point solver's idea of a central point, where the objective is most likely defined."""
        central = next(findings(self.feasible, context), Finding())
        if central.point is not None and np.isfinite(self.objective(central.point)):
            return Finding(central.point)
        return feasible_point(self.feasible, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        """Dinkelbach's step, to just under the best value, improves or proves it; bisection keeps it safe."""
        start = self._start(context)
        yield start
        if start.point is None:
            return
        x, low = start.point, self.least
        high = self.objective(x) if np.isfinite(self.objective(x)) else np.inf
        size = stride = abs(high) if 0 < abs(high) < np.inf else 1.0
        if np.isfinite(low):
            yield Finding(proof=WithinRange(low, 1e-9 * size))
        for count in range(MOST_LEVELS):
            margin = 0.3 * context.tolerance * abs(high) + 1e-11 * size
            if high == np.inf:
                level, stride = max(low, 0) + stride, 4 * stride
            elif count % 3 < 2:
                level = high - margin
            else:
                level, stride = max(high - stride, (low + high) / 2), 4 * stride
            if context.remaining <= 0 or not level > low or (conic := self.violation(level, x)) is None:
                return
            for found in findings(conic, context):
                if isinstance(found.proof, DualPoint) and found.point is not None:
                    proof, value = EmptyLevelSet(level, found.proof, 1e-9 * size), self.objective(found.point)
                    if is_better := value < high:
                        x, high = found.point, value
                        yield Finding(x)
                    if proof.bound().value == level:
                        low = level
                        yield Finding(proof=proof)
                    if low == level or (is_better and value < level + margin / 2):
                        break
            else:
                if high < np.inf:  # neither side can be shown
                    return
