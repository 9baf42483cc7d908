"""One ratio over a conic set, solved through its homogenisation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest, product, sparse
from ...certificates.conic import Conic
from ...certificates.duals import DualPoint
from ...certificates.rounding import is_rounding
from ...certificates.units import UnitFit
from ...programs.attempts import solutions
from ...programs.centring import Centred
from ...programs.conic import ConicProgram, evidence, feasible_point, findings, outward
from ...programs.contract import Context, Finding
from ...programs.solution import Iterate, Solution, recession
from .proof import LimitAlongRay, Ratio

# A point this many typical sizes away may be a solver's stand-in for infinity, so it is looked into.
FAR = 1e3
# Beyond the tolerance, the horizon ties with the optimum if it is within this share of a typical cost.
TIE = 1e-9
# Squares stay factored where multiplying them out would give this many times the entries.
FILL = 4


@dataclass(eq=False)
class Fractional(ConicProgram):
    """With (y, s) = (x, 1) / denominator: minimise the numerator of (y, s), at denominator 1 and s >= 0.

    The points with s = 0 are the horizon: directions at infinity, which the original does not contain.
    """

    ratio: Ratio
    earlier_fit: UnitFit | None = None

    @cached_property
    def conic(self) -> Conic:
        """The two new rows come after the old equalities: denominator == 1, and then s >= 0."""
        feasible = self.ratio.feasible
        unit_row = feasible.cones.zero
        rows = sp.hstack([feasible.A, sparse(-feasible.b[:, None])], format="csr")
        minus_s = np.append(np.zeros(self.width), -1.0)
        new_rows = sparse(np.array([self.ratio.denominator, minus_s]))
        A = sp.vstack([rows[:unit_row], new_rows, rows[unit_row:]], format="csr")
        b = np.zeros(A.shape[0])
        b[unit_row] = 1.0
        cones = replace(feasible.cones, zero=feasible.cones.zero + 1, nonneg=feasible.cones.nonneg + 1)
        return Conic.linear(self.ratio.numerator, 0.0, A, b, cones, self.earlier_fit)

    @property
    def width(self) -> int:
        return len(self.ratio.feasible.q)

    def substituted(self, basis: Sparse, origin: Array, earlier_fit: UnitFit | None) -> "Fractional":
        return Fractional(self.ratio.substituted(basis, origin), earlier_fit)

    def direct(self, context: Context) -> Iterator[Finding]:
        squares = _SquaredNorm.of(self.conic, self.ratio.denominator)
        solution = None if squares is None else squares.solve(context)
        if solution is not None:
            yield from self.interpret(solution, context)
        yield from super().direct(context)

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        if solution.hint != "solved":
            for found in evidence(self.conic, solution, context):
                yield Finding(proof=found.proof, path=self._off_the_horizon(found.path, context))
            return
        direction = self._tied_direction(solution, context)
        if direction is not None:
            yield Finding(proof=solution.dual)
            yield from self._settle_tie(solution.polished, direction, context)
        for found in evidence(self.conic, solution, context):
            if found.point is not None and found.point[-1] > 0:
                yield Finding(_unscaled(found.point), found.proof)
            else:
                yield Finding(proof=found.proof)

    def _off_the_horizon(self, path: tuple[Array, ...], context: Context) -> tuple[Array, ...]:
        """A homogeneous path as points of the original. Adding a real point keeps it off the horizon."""
        start = feasible_point(self.ratio.feasible, context).point if path else None
        if start is None:
            return ()
        anchor = np.append(start, 1)
        anchor = anchor / (abs(self.ratio.denominator @ anchor) or 1)
        return tuple(_unscaled(point + anchor) for point in path)

    def _tied_direction(self, solution: Solution, context: Context) -> Array | None:
        """A direction at infinity that is as good as the optimum, if the solution is far away and there is one."""
        conic = self.conic
        in_units = solution.x / conic.units.columns
        if FAR * in_units[-1] > largest(in_units):
            return None
        optimum = conic.cost(solution.x)
        margin = context.tolerance * abs(optimum) + TIE * conic.units.cost
        horizon = Conic.linear(conic.q[:-1], 0.0, conic.A[:, :-1], conic.b, conic.cones)
        for candidate in solutions(horizon, context):
            if candidate.hint == "infeasible" or horizon.cost(candidate.x) > optimum + margin:
                return None
            direction = recession(self.ratio.feasible, candidate.x)
            if direction is not None:
                return direction
        return None

    def _settle_tie(self, polished: Solution, direction: Array, context: Context) -> Iterator[Finding]:
        """The horizon is optimal. Then either no point exists, or none is as good, or one is."""
        ratio = self.ratio
        start = feasible_point(ratio.feasible, context)
        if start.point is None:
            yield start
            return
        direction = self._sharper(direction, polished)
        path = outward(ratio.feasible, start.point, direction)
        level = ratio.limit(direction)
        excess = ratio.excess(level)
        corrected = Solution(Centred.of(excess), Iterate(start.point, self._old_rows(polished.z))).dual
        yield Finding(proof=LimitAlongRay(ratio, direction, corrected.z), path=path)
        size = (np.abs(ratio.numerator) + np.abs(level * ratio.denominator)) @ np.append(np.abs(start.point), 1)
        for found in findings(excess, context):
            if found.point is None or not isinstance(found.proof, DualPoint):
                continue
            yield Finding(proof=LimitAlongRay(ratio, direction, found.proof.z), path=path)
            if is_rounding(max(excess.cost(found.point), 0), size):
                yield Finding(found.point)
        yield from map(Finding, path)  # the nearest that is good enough, since rounding grows with the distance

    def _sharper(self, direction: Array, polished: Solution) -> Array:
        """Any error in a direction's limit would leave some point below it, so the polished one is preferred."""
        other = recession(self.ratio.feasible, polished.x[:-1])
        if other is not None and self.ratio.limit(other) < self.ratio.limit(direction):
            return other
        return direction

    def _old_rows(self, z: Array) -> Array:
        unit_row = self.ratio.feasible.cones.zero
        return np.delete(z, [unit_row, unit_row + 1])


def _unscaled(point: Array) -> Array:
    """The x of a homogeneous point (y, s)."""
    return point[:-1] / point[-1]


@dataclass(frozen=True, eq=False)
class _SquaredNorm:
    """A homogenisation whose denominator is `weight` times one column, which is only a bound on a norm ‖Fy‖.

    Over a cone, minimising q'y at ‖Fy‖ = 1 and minimising q'y + ‖Fy‖²/2 give the same ray and duals.
    The second is several times faster for a dense or a wide F, as in a Sharpe ratio.

    unit_row   Where the denominator is set to 1.
    cone_rows  The norm's rotated cone: the column twice, and then F.
    """

    conic: Conic
    column: int
    weight: float
    unit_row: int
    cone_rows: slice

    @classmethod
    def of(cls, conic: Conic, denominator: Array) -> "_SquaredNorm | None":
        columns = np.flatnonzero(denominator)
        if len(columns) != 1 or conic.q[columns].any():
            return None
        rows = conic.A[:, columns].tocoo().row
        if len(rows) != 3:
            return None
        unit_row, head, second = rows
        is_head = conic.cones.heads == head
        if not is_head.any() or second != head + 1 or not np.array_equal(conic.A[rows[1:]].data, [-1, -1]):
            return None
        cone_rows = slice(head, head + conic.cones.soc[is_head].item())
        return cls(conic, columns.item(), denominator[columns].item(), unit_row, cone_rows)

    def solve(self, context: Context) -> Solution | None:
        """A solution of the homogenisation, from one of the quadratic program."""
        conic = self.conic
        head = self.cone_rows.start
        F = conic.A[head + 2 : self.cone_rows.stop]
        kept = np.r_[: self.unit_row, self.unit_row + 1 : head, self.cone_rows.stop : conic.cones.size]
        cones = replace(conic.cones, zero=conic.cones.zero - 1, soc=conic.cones.soc[conic.cones.heads != head])
        linear = Conic.linear(conic.q, 0.0, conic.A[kept], conic.b[kept], cones)
        found = next(solutions(_plus_squares(linear, F), context), None)
        if found is None or found.hint != "solved":
            return None
        x = found.x[: len(conic.q)].copy()
        image = F @ x
        norm = np.linalg.norm(image)
        if not norm > 0:
            return None
        x[self.column] = norm
        z = np.zeros(conic.cones.size)
        z[kept] = found.z[len(found.z) - len(kept) :]
        z[self.unit_row] = norm / self.weight
        z[self.cone_rows] = np.r_[norm / 2, norm / 2, image]
        return Solution(Centred.of(conic), Iterate(x / (norm * self.weight), z))


def _plus_squares(linear: Conic, F: Sparse) -> Conic:
    """The program with ‖Fy‖²/2 added to its cost.

    The F'F of a factor model is dense, so each factor gets a variable instead. Those come last, and their rows first.
    """
    lengths = np.diff(F.indptr).astype(int)
    if lengths.max(initial=0) ** 2 <= FILL * F.nnz:
        return replace(linear, P=product(F.T.tocsr(), F))
    factors = F[lengths > 1]
    singles = F[lengths <= 1]
    count = factors.shape[0]
    identity = sp.eye_array(count)
    return Conic(
        P=sp.block_diag([singles.T @ singles, identity], format="csr"),
        q=np.append(linear.q, np.zeros(count)),
        c=0.0,
        A=sp.block_array([[factors, -identity], [linear.A, None]], format="csr"),
        b=np.append(np.zeros(count), linear.b),
        cones=replace(linear.cones, zero=linear.cones.zero + count),
    )
