"""The largest of several ratios, minimised by Crouzeix, Ferland and Schaible's form of Dinkelbach's iteration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, largest
from ...certificates.conic import Conic
from ...programs.attempts import solutions
from ...programs.centring import Centred
from ...programs.contract import Context, Finding
from ...programs.solution import Solution
from .bisection_program import Bisection, Bracket
from .proof import EmptyLevelSet
from .simplex import WarmSimplex
from .worst_ratio import WorstRatio

MOST_STEPS = 30


@dataclass(eq=False)
class Dinkelbach(Bisection):
    """Each step minimises the worst of (top - level * bottom) / (that bottom at the last point).

    That converges faster than linearly where the optimum is attained. Where it stalls, bisection takes over.
    """

    ratios: WorstRatio

    def narrow(self, bracket: Bracket, context: Context) -> Iterator[Finding]:
        yield from self._iterate(bracket, context)
        yield from super().narrow(bracket, context)

    def _iterate(self, bracket: Bracket, context: Context) -> Iterator[Finding]:
        """Only the last point and the last dual are corrected, since the others only steer."""
        x = bracket.best
        cost = bracket.high
        simplex = None
        best = None
        proof = None
        for _ in range(MOST_STEPS):
            weights = self._weights(x, cost)
            if context.remaining <= 0 or not np.all((weights > 0) & (weights < np.inf)):
                break
            level = cost - bracket.margin(cost, context)
            violation = self.ratios.violation(level, weights)
            if simplex is None and violation.cones.is_polyhedral and context.solver is None:
                simplex = WarmSimplex(violation.units, context)
            solution = _solved(violation, simplex, context)
            if solution is None:
                break
            reached = self.sublevels.cost(solution.x)
            is_better = reached < cost
            if is_better:
                best = solution
                x = solution.x
                cost = reached
            if solution.x[-1] > 0:
                proof = EmptyLevelSet(level, solution.dual)
            if proof is not None or not is_better:
                break
        if best is not None and best.point is not None:
            bracket.offer(best.point, self.sublevels.cost(best.point))
            yield Finding(best.point)
        yield Finding(proof=proof)

    def _weights(self, x: Array, cost: float) -> Array:
        """The bottoms at x, times a typical ratio."""
        tops = self.sublevels.values(self.ratios.tops, x)
        bottoms = self.sublevels.values(self.ratios.bottoms, x)
        with np.errstate(all="ignore"):
            return bottoms * (largest(np.append(tops / bottoms, cost)) or 1.0)


def _solved(violation: Conic, simplex: WarmSimplex | None, context: Context) -> Solution | None:
    vertex = None if simplex is None else simplex.solve(violation)
    if vertex is not None:
        return Solution(Centred.of(violation), vertex)
    solution = next(solutions(violation, context), None)
    return solution if solution is not None and solution.hint == "solved" else None
