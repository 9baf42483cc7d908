"""Local minimisation of a smooth problem, over some of its variables. This file chooses the method."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..arrays import Array
from ..clock import OutOfTime
from ..errors import TooLarge
from ..forms.piecewise import box
from ..graph.model import Model
from ..programs.contract import Context
from .polar_steps import MOST_STEPS, PolarSteps
from .smooth_methods import Subproblem, augmented_lagrangian, sequential_quadratic

# Dense Newton-type steps are used up to this many variables times nodes and constraints.
DENSE_WORK = 4e6
FEW_STEPS = 20
ACTIVE = 1e-7  # the slack within which a constraint may balance the gradient


class Descent:
    """The `ignored` constraints count nonzeros: the caller honours them by the variables that it lets move."""

    def __init__(self, model: Model, context: Context, ignored: Array | None = None) -> None:
        self.context = context
        lower, upper, is_limit = box(model)
        kept = ~is_limit if ignored is None else ~is_limit & ~ignored
        self.low, high = model.ranges.of(model.variables)
        self.high = np.maximum(self.low, high)
        self._equal = model.equal[kept]
        cost_and_rows = model.graph.concatenate([model.objective, model.rows[kept]])
        self._values = model.at(cost_and_rows, np.zeros(len(self.low)))
        is_open = np.isinf(lower).all() and np.isinf(upper).all()
        self._polar = PolarSteps.of(model, kept, context) if is_open and kept.any() else None

    def __call__(self, start: Array, is_free: Array, to_beat: float = np.inf) -> Array:
        """A method may give up on a start that will not cost less than `to_beat`."""
        x = np.where(is_free, np.clip(start, self.low, self.high), start)
        can_move = is_free & (self.low < self.high)
        if self._polar:
            return self._polar(x, can_move, to_beat=to_beat)
        if not can_move.any():
            return x
        free = np.flatnonzero(can_move)
        try:
            problem = Subproblem(self._values, self._equal, x, free, (self.low, self.high), self.context)
        except TooLarge:
            return x
        with suppress(OutOfTime):
            is_solved = self._suits_dense_steps(len(free)) and sequential_quadratic(problem)
            if not is_solved:
                augmented_lagrangian(problem)
        return problem.x

    def stages(self, start: Array, is_free: Array) -> Iterator[Array]:
        """Points on the way to a local solution, for a caller that may need only a rough one."""
        if not self._polar:
            yield self(start, is_free)
            return
        x = start
        for _ in range(MOST_STEPS // FEW_STEPS):
            x = self._polar(x, is_free, FEW_STEPS)
            yield x

    def violation_and_cost(self, x: Array) -> tuple[float, float]:
        """The largest violation comes first, so that the better of two points has the smaller pair."""
        if self._polar:
            return self._polar.violation_and_cost(x)
        values = self._values.moved(x).value
        if not np.isfinite(values).all():
            return np.inf, np.inf
        misses = np.where(self._equal, np.abs(values[1:]), values[1:])
        return float(misses.max(initial=0)), float(values[0])

    def lagrangian_slope(self, x: Array, is_free: Array) -> Array:
        """The objective's gradient, less what the active constraints balance in the free variables."""
        if self._polar:
            return self._polar.tangent_slope(x)
        values = self._values.moved(x)
        active = np.flatnonzero(self._equal | (values.value[1:] > -ACTIVE))
        slopes = np.nan_to_num(values.jacobian[np.append(0, 1 + active)].toarray())
        inside = np.flatnonzero(is_free & (self.low < x) & (x < self.high))
        multipliers = np.linalg.lstsq(slopes[1:, inside].T, slopes[0, inside])[0]
        return slopes[0] - multipliers @ slopes[1:]

    def _suits_dense_steps(self, variables: int) -> bool:
        constraints = len(self._equal)
        work = variables * (constraints + variables * 10 + self._values.size / 10)
        return constraints > 0 and work < DENSE_WORK
