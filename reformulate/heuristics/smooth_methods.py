"""Two local methods for smooth constraints: SLSQP, which is dense, and an augmented Lagrangian, which is not."""

from functools import partial

import numpy as np
import scipy

from ..arrays import Array, largest
from ..clock import OutOfTime
from ..graph.values import Values
from ..programs.contract import Context

# What SciPy is told at a point outside a domain.
HUGE_LEVEL = 1e10
HUGE_MERIT = 1e20
SINGULAR = (2, 5, 6, 7)  # the statuses with which SLSQP gives up on its linear algebra
MOST_ROUNDS = 8  # of the augmented Lagrangian


class Subproblem:
    """A cost and then rows, in y = x[free] / unit. Each is divided by its `size`, its largest slope at the start.

    `x` is the point that was last evaluated. It is a method's result, also where the clock cuts the method short.
    """

    def __init__(
        self, values: Values, equal: Array, x: Array, free: Array, ends: tuple[Array, Array], context: Context
    ) -> None:
        self.equal = equal
        self.x = x
        self._values = values
        self._free = free
        self._context = context
        self._at_x: Values | None = None
        self._slopes_at_x: Array | None = None

        low, high = (end[free] for end in ends)
        magnitudes = np.abs(x[free])
        self._unit = np.minimum(high - low, np.maximum(magnitudes, np.median(magnitudes) or 1.0))
        self.limits = np.c_[low, high] / self._unit[:, None]
        steepest = self._steepest_slopes(values.moved(x))
        self._sizes = np.where(steepest > 0, steepest, 1.0)

    @property
    def y(self) -> Array:
        return self.x[self._free] / self._unit

    def move_to(self, y: Array) -> Values:
        if self._context.remaining <= 0:
            raise OutOfTime
        if self._at_x is None or not np.array_equal(y * self._unit, self.x[self._free]):
            self.x = self.x.copy()
            self.x[self._free] = y * self._unit
            self._at_x = self._values.moved(self.x)
            self._slopes_at_x = None
        return self._at_x

    def levels(self, y: Array) -> Array:
        return self.move_to(y).value / self._sizes

    def slopes(self, y: Array) -> Array:
        """The dense Jacobian of the levels."""
        values = self.move_to(y)
        if self._slopes_at_x is None:
            self._slopes_at_x = values.dense_jacobian(self._free) * self._unit / self._sizes[:, None]
        return self._slopes_at_x

    def gradient(self, y: Array, weights: Array) -> Array:
        """That of a weighted sum of the levels."""
        return self.move_to(y).gradient(weights / self._sizes)[self._free] * self._unit

    def _steepest_slopes(self, values: Values) -> Array | float:
        if not len(self.equal):
            return largest(values.gradient()[self._free] * self._unit)
        return (abs(values.jacobian[:, self._free]) * self._unit).max(axis=1).toarray()


def sequential_quadratic(problem: Subproblem) -> bool:
    """Whether SLSQP got anywhere. If not, the problem is back at its start."""
    if np.count_nonzero(problem.equal) > len(problem.y):  # it would give up, but may first write past its workspace
        return False
    constraints = []
    for kind, is_of_kind in (("eq", problem.equal), ("ineq", ~problem.equal)):
        rows = 1 + np.flatnonzero(is_of_kind)
        if len(rows):
            slacks = partial(_slacks, problem, rows)
            slopes = partial(_slopes_of_slacks, problem, rows)
            constraints.append({"type": kind, "fun": slacks, "jac": slopes})
    start = problem.y
    found = scipy.optimize.minimize(
        lambda y: _finite_levels(problem, y)[0],
        start,
        jac=lambda y: problem.slopes(y)[0].copy(),
        method="SLSQP",
        bounds=problem.limits,
        constraints=constraints,
        options={"maxiter": 150, "ftol": 1e-13},
    )
    has_failed = found.status in SINGULAR or not np.isfinite(found.x).all()
    problem.move_to(start if has_failed else found.x)
    return not has_failed


def _finite_levels(problem: Subproblem, y: Array) -> Array:
    return np.nan_to_num(problem.levels(y), nan=HUGE_LEVEL, posinf=HUGE_LEVEL, neginf=-HUGE_LEVEL)


def _slacks(problem: Subproblem, rows: Array, y: Array) -> Array:
    return -_finite_levels(problem, y)[rows]


def _slopes_of_slacks(problem: Subproblem, rows: Array, y: Array) -> Array:
    return -problem.slopes(y)[rows]


def augmented_lagrangian(problem: Subproblem) -> None:
    """Rounds of L-BFGS-B, each with new multipliers and a heavier penalty. Without constraints, one long round."""
    is_constrained = len(problem.equal) > 0
    options = {"maxiter": 100 if is_constrained else 500, "ftol": 1e-14, "gtol": 1e-10}
    multipliers = np.zeros(len(problem.equal))
    weight = 10.0
    y = problem.y
    for _ in range(MOST_ROUNDS if is_constrained else 1):
        merit = partial(_merit, problem, multipliers, weight)
        y = scipy.optimize.minimize(merit, y, jac=True, method="L-BFGS-B", bounds=problem.limits, options=options).x
        updated = _updated_multipliers(problem, multipliers, weight, problem.levels(y))
        if largest(updated - multipliers) <= 1e-9 * weight:
            break
        multipliers = updated
        weight *= 4


def _updated_multipliers(problem: Subproblem, multipliers: Array, weight: float, levels: Array) -> Array:
    least = np.where(problem.equal, -np.inf, 0)
    return np.maximum(multipliers + weight * levels[1:], least)


def _merit(problem: Subproblem, multipliers: Array, weight: float, y: Array) -> tuple[float, Array]:
    """The augmented Lagrangian and its gradient."""
    levels = problem.levels(y)
    updated = _updated_multipliers(problem, multipliers, weight, levels)
    merit = levels[0] + (updated @ updated - multipliers @ multipliers) / (2 * weight)
    if not np.isfinite(merit):
        return HUGE_MERIT, 0 * y
    return merit, problem.gradient(y, np.append(1, updated))
