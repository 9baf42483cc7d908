"""A local method for problems whose only constraints are that some matrices are orthonormal."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..arrays import Array, largest
from ..forms.frames import find_frame
from ..forms.matrices import Matrices
from ..graph.model import Model
from ..programs.contract import Context
from .quadratic_cost import QuadraticCost

TOO_MANY_MATRICES = 20
MOST_STEPS = 400
CONVERGED = 1e-8  # the steps end once the slope is this share of the first
MEMORY = 8  # a step may cost as much as the worst of so many before it
STALL = 1e-14  # the steps end once those costs differ by no more than this share
HOPE = 30  # what is left to gain is taken to be at most so many times that difference

Cost: TypeAlias = Callable[[Array], tuple[float, Array]]  # with its gradient


class PolarSteps:
    """Gradient steps of Barzilai–Borwein length, each followed by the nearest orthonormal matrices.

    `places` says where those matrices stand among the variables.
    """

    def __init__(self, model: Model, places: list[Array], context: Context) -> None:
        self._places = places
        self._context = context
        self._quadratic = QuadraticCost.of(model)
        self._objective = model.at(model.objective, np.zeros(len(model.variables)))
        self._reach = self._reaches(len(model.variables))

    @classmethod
    def of(cls, model: Model, rows: Array, context: Context) -> "PolarSteps | None":
        """None unless all that these rows say is that some matrices are orthonormal."""
        matrices = Matrices.of(model)
        if not matrices or len(matrices.places) >= TOO_MANY_MATRICES:
            return None
        frames = [frame for place in matrices.places if (frame := find_frame(matrices, place, is_plain=True))]
        if not frames:
            return None
        is_explained = np.any([frame.rows for frame in frames], axis=0)
        return cls(model, [frame.place for frame in frames], context) if is_explained[rows].all() else None

    def __call__(self, start: Array, is_free: Array, steps: int = MOST_STEPS, to_beat: float = np.inf) -> Array:
        """The steps end early once they gain too slowly to bring the cost below `to_beat`."""
        x = self._orthonormalised(start, is_free)
        function = self._cost_among(is_free | (x != 0))
        cost, slope = self._with_tangent_slope(function, x, is_free)
        costs = [cost]
        first_slope = largest(slope * self._reach)
        length = 0.1 / (first_slope or 1)
        for _ in range(steps):
            direction = slope * self._reach
            if not np.isfinite(length * direction).all():  # as outside the cost's domain
                break
            is_converged = largest(direction) <= CONVERGED * first_slope
            if is_converged or _is_stalled(costs, to_beat) or self._context.remaining <= 0:
                break
            trial = self._orthonormalised(x - length * direction, is_free)
            cost, trial_slope = self._with_tangent_slope(function, trial, is_free)
            worst = max(costs[-MEMORY:])
            if not cost <= worst + STALL * abs(worst):
                length /= 4
                continue
            turn = trial_slope - slope
            length = abs((trial - x) @ turn) / (turn @ (turn * self._reach) or 1) or length
            x = trial
            slope = trial_slope
            costs.append(cost)
        return x

    def violation_and_cost(self, x: Array) -> tuple[float, float]:
        cost, _ = self._cost_among(x != 0)(x)
        misses = [largest(x[place].T @ x[place] - np.eye(place.shape[1])) for place in self._places]
        return (max(misses), float(cost)) if np.isfinite(cost) else (np.inf, np.inf)

    def tangent_slope(self, x: Array) -> Array:
        everything = np.ones(len(x), bool)
        _, slope = self._with_tangent_slope(self._cost_among(everything), x, everything)
        return slope

    def _reaches(self, count: int) -> Array:
        """How far a unit of slope moves each variable. Each block has its own curvature, and so its own units."""
        if self._quadratic is None:
            return np.ones(count)
        curvatures = self._quadratic.curvatures()
        for place in self._places:  # entries of one matrix must move alike, or the step would leave the tangent
            curvatures[place] = curvatures[place].mean()
        return 1 / curvatures if curvatures.all() else np.ones(count)

    def _cost_among(self, is_live: Array) -> Cost:
        return self._general_cost if self._quadratic is None else self._quadratic.among(is_live)

    def _general_cost(self, x: Array) -> tuple[float, Array]:
        values = self._objective.moved(x)
        return values.value[0], values.gradient()

    def _orthonormalised(self, x: Array, is_free: Array) -> Array:
        x = x.copy()
        for place in self._places:
            left, _, right = np.linalg.svd(x[place], full_matrices=False)
            x[place] = left @ right * is_free[place]
        return x

    def _with_tangent_slope(self, function: Cost, x: Array, is_free: Array) -> tuple[float, Array]:
        cost, slope = function(x)
        slope *= is_free
        for place in self._places:
            inner = x[place].T @ slope[place]
            slope[place] -= x[place] @ (inner + inner.T) / 2
        return cost, slope


def _is_stalled(costs: list[float], to_beat: float) -> bool:
    recent = costs[-MEMORY:]
    gain = max(recent) - min(recent)
    return len(costs) > MEMORY and gain <= max(STALL * abs(costs[-1]), (min(recent) - to_beat) / HOPE)
