"""The optimality conditions of a problem that has been linearised at a point, solved on its tight rows.

A force is a term of the Lagrangian's gradient, and a price is a multiplier in the units used here. Each variable is
measured by the forces on it, so nothing depends on the units of any entry. Rows that cannot all be tight are told
apart by their slacks, however small those are beside their terms, so nothing depends on the origin either.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, largest, narrowed, rescaled
from ..certificates.rounding import rounding
from .equations import REDUNDANCY, StepEquations

MOST_EXCHANGES = 30
TYPICAL_GAP = 1e-8  # as a share of the cost's terms
NO_PRICE = 1e-9  # so small a share of the forces is what the equations' error leaves of zero
INVOLVED = 1e-3  # a row takes part in a clash if its leftover is this share of the largest


@dataclass(frozen=True, eq=False)
class Linearised:
    """Minimise slope @ d subject to J @ d <= slack, with equality where `equal`."""

    slope: Array
    J: Array | Sparse
    slack: Array
    sizes: Array  # of each slack's terms
    equal: Array


@dataclass(frozen=True, eq=False)
class TightRows:
    """How the point moves when the limits of its tight rows do."""

    equations: StepEquations
    which: Array
    equal: Array
    row_unit: Array
    step_unit: Array

    def response(self, shifts: Array) -> Array:
        """The step that follows the limits as nearly as any can."""
        return self.equations.step_to((shifts / self.row_unit)[self.which])[0] * self.step_unit

    def retreat(self, shifts: Array) -> Array | None:
        """A step that keeps within limits which have moved inward, or None if they contradict each other."""
        equations = self.equations
        levels = (shifts / self.row_unit)[self.which]
        equal = self.equal[self.which]
        for _ in range(MOST_EXCHANGES):
            step, leftover = equations.step_to(levels)
            if not largest(leftover) > 1e-6 * largest(levels):
                return step * self.step_unit
            kept = equal | (leftover <= INVOLVED * largest(leftover))
            if kept.all():
                break
            equations = StepEquations(equations.J[kept])
            levels = levels[kept]
            equal = equal[kept]
        return None


@dataclass(frozen=True, eq=False)
class Solved:
    """Multipliers, and the step that makes their rows tight."""

    multipliers: Array
    step: Array
    precision: Array  # to which each row then holds
    rows: TightRows
    least_share: float  # that any priced row has of the forces


class OptimalityConditions:
    """The conditions in units where each variable's forces, each row's length and the cost's terms are 1.

    `damping` is added to the Hessian's diagonal in those units, as the objective may be flat.
    """

    def __init__(
        self, local: Linearised, forces: Array, cost_size: float, hessian: Sparse | None = None, damping: float = 0.0
    ) -> None:
        self._H = None
        if hessian is not None:
            # So much force builds up while the cost changes by its size.
            forces = np.hypot(forces, np.sqrt(cost_size * np.abs(hessian.diagonal())))
            self._H = rescaled(hessian, 1 / forces, cost_size / forces) + damping * sp.eye_array(len(forces))
        J = _scaled(local.J, 1.0, 1 / forces)
        lengths = np.sqrt((J * J).sum(axis=1))
        self._varies = lengths > 0
        self._lengths = np.where(self._varies, lengths, 1.0)
        self._row_unit = cost_size * self._lengths
        self._step_unit = cost_size / forces
        self._J = _scaled(J, 1 / self._lengths, np.ones(len(forces)))
        self._slope = local.slope / forces
        self._slack = local.slack / self._row_unit
        self._noise = rounding(local.sizes) / self._row_unit
        self._equal = local.equal
        self._room = np.where(local.equal, 0, np.maximum(self._slack, 0))

    def estimate(self) -> Array:
        """Rough multipliers by least squares, where each row pays for its slack."""
        is_near = self._room <= 1e-5
        prices = np.zeros(len(is_near))
        equations = StepEquations(self._J[is_near], give=1e3 * self._room[is_near])
        _, prices[is_near] = equations.solve(force=-self._slope)
        return np.where(self._equal, prices, np.maximum(prices, 0)) / self._lengths

    def solve(self, multipliers: Array) -> Solved | None:
        """The solution nearest to these multipliers. Rows are exchanged until prices and slacks have their signs."""
        prices = multipliers * self._lengths
        tight = self._likely_tight(prices)
        was_negative = np.zeros(len(tight), bool)
        has_clashed = False
        for _ in range(MOST_EXCHANGES):
            equations = StepEquations(self._J[tight], H=self._H)
            step, leftover = equations.step_to(self._slack[tight])
            if not np.isfinite(step).all():
                return None
            is_involved = np.abs(leftover) > INVOLVED * largest(leftover)
            noise = np.linalg.norm(self._noise[tight][is_involved])
            if largest(leftover) > noise:
                # These rows cannot all be tight. Price passes from the looser to the others until some have none.
                is_loose = is_involved & (leftover > 0) & ~self._equal[tight]
                if is_loose.any():
                    loses_price = _earliest(prices[tight], leftover, is_loose)
                    tight = narrowed(tight, ~loses_price)
                    has_clashed = True
                    continue
                if largest(leftover) > 10 * noise:
                    return None
            if self._H is None:
                prices = self._fitted(prices, tight & ~was_negative, equations)
            else:
                step, prices = self._balanced(step, prices, tight, equations)
            prices[np.abs(prices) <= NO_PRICE] = 0
            is_negative = ~self._equal & (prices < 0)
            rise = self._J @ step
            precision = 10 * self._noise + 1e-9 * largest(step)
            is_crossed = ~tight & (rise > self._room + precision)
            if is_negative.any():
                prices[is_negative] = 0
                was_negative |= is_negative
                tight &= ~is_negative
            elif is_crossed.any():
                tight |= _earliest(self._room, rise, is_crossed) if has_clashed else is_crossed
            else:
                precision[tight] += np.abs(leftover)
                return self._in_given_units(prices, step, precision, equations, tight)
        return None

    def _in_given_units(
        self, prices: Array, step: Array, precision: Array, equations: StepEquations, tight: Array
    ) -> Solved:
        return Solved(
            multipliers=prices / self._lengths,
            step=step * self._step_unit,
            precision=precision * self._row_unit,
            rows=TightRows(equations, tight, self._equal, self._row_unit, self._step_unit),
            least_share=np.abs(prices[prices != 0]).min(initial=1.0),
        )

    def _likely_tight(self, prices: Array) -> Array:
        """The rows that keep their prices through a Newton step towards price * slack = 0 (Tapia's indicator)."""
        rows = (self._equal | (prices > 0)) & self._varies
        prices = prices[rows]
        room = self._room[rows]
        has_room = room > 0
        if not has_room.any():
            return rows
        # Only the slacks' ratios count. They are put well above the give that every row has.
        room = room * TYPICAL_GAP / max(largest(prices * room), rounding(1.0))
        give = np.where(has_room, np.maximum(room / prices, 100 * REDUNDANCY), 0)
        J = self._J[rows]
        _, change = StepEquations(J, give).solve(-self._slope - prices @ J, give * prices)
        keeps_price = prices + change > 0.1 * prices + NO_PRICE
        return narrowed(rows, ~has_room | keeps_price)

    def _fitted(self, prices: Array, rows: Array, equations: StepEquations) -> Array:
        """The nearest prices on these rows that balance the slope in least squares. Without curvature no step helps."""
        if rows.sum() < equations.count:
            equations = StepEquations(self._J[rows])
        prices = prices * rows
        for _ in range(2):
            prices[rows] += equations.solve(-self._slope - prices[rows] @ equations.J)[1]
        return prices

    def _balanced(self, step: Array, prices: Array, rows: Array, equations: StepEquations) -> tuple[Array, Array]:
        """The step along these rows, and the prices on them, that balance the slope."""
        levels = equations.J @ step
        prices = prices * rows
        for _ in range(2):
            force = self._slope + self._H @ step + prices[rows] @ equations.J
            move, change = equations.solve(-force, levels - equations.J @ step)
            step = step + move
            prices[rows] += change
        return step, prices


def _earliest(distances: Array, speeds: Array, is_moving: Array) -> Array:
    """Those that arrive first, or nearly so."""
    times = np.where(is_moving, distances / speeds, np.inf)
    return is_moving & (times <= 2 * times.min(initial=np.inf))


def _scaled(matrix: Array | Sparse, rows: Array | float, columns: Array) -> Array | Sparse:
    if sp.issparse(matrix):
        return rescaled(matrix, rows, columns)
    return matrix * np.reshape(rows, (-1, 1)) * columns
