"""One ratio over a conic set, solved through its homogenisation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest, product
from ...certificates.conic import Conic
from ...certificates.duals import DualPoint
from ...certificates.rounding import is_rounding
from ...certificates.units import UnitFit
from ...programs.attempts import solutions
from ...programs.centring import Centred
from ...programs.conic import ConicProgram, evidence, feasible_point, findings, outward
from ...programs.contract import Context, Finding
from ...programs.solution import Iterate, Solution, recession
from .proof import Horizon, Ratio

# A point this many typical sizes away may be a solver's stand-in for infinity, so it is looked into.
FAR = 1e3


@dataclass(eq=False)
class Fractional(ConicProgram):
    """With (y, s) = (x, 1) / denominator: minimise the numerator of (y, s), at denominator 1 and s >= 0.

    The points with s = 0 are the horizon: directions at infinity, which the original does not contain.
    """

    ratio: Ratio
    earlier_fit: UnitFit | None = None

    @cached_property
    def conic(self) -> Conic:
        ratio, feasible = self.ratio, self.ratio.feasible
        rows, zero = sp.hstack([feasible.A, -feasible.b[:, None]], format="csr"), feasible.cones.zero
        nonnegative = np.append(np.zeros(len(feasible.q)), -1.0)
        A = sp.vstack([rows[:zero], ratio.denominator[None], nonnegative[None], rows[zero:]])
        cones = replace(feasible.cones, zero=zero + 1, nonneg=feasible.cones.nonneg + 1)
        return Conic.linear(ratio.numerator, 0.0, A, 1.0 * (np.arange(A.shape[0]) == zero), cones, self.earlier_fit)

    @property
    def width(self) -> int:
        return len(self.ratio.feasible.q)

    def substituted(self, basis: Sparse, origin: Array, earlier_fit: UnitFit | None) -> "Fractional":
        return Fractional(self.ratio.substituted(basis, origin), earlier_fit)

    def direct(self, context: Context) -> Iterator[Finding]:
        if (solution := self._as_quadratic_program(context)) is not None:
            yield from self.interpret(solution, context)
        yield from super().direct(context)

    def _as_quadratic_program(self, context: Context) -> Solution | None:
        """Over a cone, minimising q'y at ‖Fy‖ = 1 and minimising q'y + ‖Fy‖²/2 give the same ray and duals.

        The second is several times faster for a dense F, as in a Sharpe ratio.
        """
        conic, cones, norm = self.conic, self.conic.cones, np.flatnonzero(self.ratio.denominator)
        rows = conic.A[:, norm].tocoo().row
        if len(norm) != 1 or len(rows) != 3 or rows[1] not in cones.heads or conic.q[norm].any():
            return None
        unit_row, head, length = rows[0], rows[1], cones.soc[cones.heads == rows[1]].item()
        if rows[2] != head + 1 or not np.array_equal(conic.A[rows[1:]].data, [-1, -1]):
            return None
        F, kept = conic.A[head + 2 : head + length], np.r_[:unit_row, unit_row + 1 : head, head + length : cones.size]
        others = replace(cones, zero=cones.zero - 1, soc=cones.soc[cones.heads != head])
        program = Conic(product(F.T.tocsr(), F), conic.q, 0.0, conic.A[kept], conic.b[kept], others)
        found = next(solutions(program, context), None)
        if found is None or found.hint != "solved" or not (size := np.linalg.norm(F @ found.x)) > 0:
            return None
        weight, x, z = self.ratio.denominator[norm].item(), found.x.copy(), np.zeros(cones.size)
        x[norm] = size
        z[kept], z[unit_row], z[head : head + length] = found.z, size / weight, np.r_[size / 2, size / 2, F @ found.x]
        return Solution(Centred.of(conic), Iterate(x / (size * weight), z))

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        found = evidence(self.conic, solution, context)
        if solution.hint != "solved":
            for each in found:
                yield Finding(proof=each.proof, path=tuple(self._interior(each.path, context)))
            return
        scaled = solution.x / self.conic.units.columns
        direction = None if FAR * scaled[-1] > largest(scaled) else self._tied_direction(solution, context)
        if direction is not None:
            yield Finding(proof=solution.dual)
            yield from self._settle_tie(solution.polished, direction, context)
        for each in found:
            y = each.point
            yield Finding(None if y is None or not y[-1] > 0 else y[:-1] / y[-1], each.proof)

    def _interior(self, path: tuple[Array, ...], context: Context) -> Iterator[Array]:
        """A homogeneous path as points of the original; adding a real point keeps it off the horizon."""
        start = feasible_point(self.ratio.feasible, context).point if path else None
        if start is not None:
            anchor = np.append(start, 1) / (abs(self.ratio.denominator @ np.append(start, 1)) or 1)
            yield from ((point + anchor)[:-1] / (point + anchor)[-1] for point in path)

    def _tied_direction(self, solution: Solution, context: Context) -> Array | None:
        """A direction at infinity that is as good as the optimum, if there is one."""
        conic = self.conic
        horizon = Conic.linear(conic.q[:-1], 0.0, conic.A[:, :-1], conic.b, conic.cones)
        for candidate in solutions(horizon, context):
            value = conic.cost(solution.x)
            margin = context.tolerance * abs(value) + 1e-9 * conic.units.cost
            if candidate.hint == "infeasible" or horizon.cost(candidate.x) > value + margin:
                return None
            if (direction := recession(self.ratio.feasible, candidate.x)) is not None:
                return direction
        return None

    def _settle_tie(self, solution: Solution, direction: Array, context: Context) -> Iterator[Finding]:
        """The horizon is optimal. Then either no point exists, or none is as good, or one is."""
        ratio, feasible = self.ratio, self.ratio.feasible
        start = feasible_point(feasible, context)
        if start.point is None:
            yield start
            return
        # Any error in the direction's limit would leave some point below it, so the polished one is preferred.
        if (sharper := recession(feasible, solution.x[:-1])) is not None and ratio.limit(sharper) < ratio.limit(
            direction
        ):
            direction = sharper
        path, level = outward(feasible, start.point, direction), ratio.limit(direction)
        dual = np.delete(solution.z, [feasible.cones.zero, feasible.cones.zero + 1])
        excess = ratio.excess(level)
        corrected = Solution(Centred.of(excess), Iterate(start.point, dual)).dual
        yield Finding(proof=Horizon(ratio, direction, corrected.z), path=path)
        size = (np.abs(ratio.numerator) + np.abs(level * ratio.denominator)) @ np.append(np.abs(start.point), 1)
        for found in findings(excess, context):
            if found.point is not None and isinstance(found.proof, DualPoint):
                yield Finding(proof=Horizon(ratio, direction, found.proof.z), path=path)
                if is_rounding(max(excess.cost(found.point), 0), size):
                    yield Finding(found.point)
        yield from map(Finding, path)  # the nearest that is good enough, since rounding grows with the distance
