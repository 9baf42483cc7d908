"""A local method for problems whose only constraints are that some matrices are orthonormal."""

import numpy as np
import scipy.linalg as sla

from ..arrays import Array, largest
from ..forms.frames import find_frame
from ..forms.matrices import Matrices
from ..graph.model import Model
from ..graph.values import Values
from ..programs.contract import Context

TOO_MANY_MATRICES = 20
MOST_STEPS = 400
MEMORY = 8  # a step may cost as much as the worst of so many before it


def orthonormal_places(model: Model, rows: Array) -> list[Array]:
    """Where the matrices that must be orthonormal stand among the variables, if that is all that these rows say."""
    matrices = Matrices.of(model)
    if not matrices or len(matrices.places) >= TOO_MANY_MATRICES:
        return []
    found = [find_frame(matrices, place) for place in matrices.places]
    frames = [frame for frame in found if frame and np.allclose(frame.whitener, np.eye(*frame.whitener.shape))]
    if not frames:
        return []
    is_explained = np.any([frame.rows for frame in frames], axis=0)
    return [frame.place for frame in frames] if is_explained[rows].all() else []


def polar_steps(values: Values, places: list[Array], start: Array, is_free: Array, context: Context) -> Array:
    """Gradient steps of Barzilai–Borwein length, each followed by the nearest orthonormal matrices.

    The first of the `values` is the cost.
    """
    x = _orthonormalised(start, places, is_free)
    cost, slope = _cost_and_tangent_slope(values, places, x, is_free)
    costs = [cost]
    first_slope = largest(slope)
    length = 0.1 / (first_slope or 1)
    for _ in range(MOST_STEPS):
        if largest(slope) <= 1e-8 * first_slope or context.remaining <= 0:
            break
        trial = _orthonormalised(x - length * slope, places, is_free)
        cost, trial_slope = _cost_and_tangent_slope(values, places, trial, is_free)
        if not cost <= max(costs[-MEMORY:]):
            length /= 4
            continue
        turn = trial_slope - slope
        length = abs((trial - x) @ turn) / (turn @ turn or 1) or length
        x = trial
        slope = trial_slope
        costs.append(cost)
    return x


def _orthonormalised(x: Array, places: list[Array], is_free: Array) -> Array:
    x = x.copy()
    for place in places:
        x[place] = sla.polar(x[place])[0] * is_free[place]
    return x


def _cost_and_tangent_slope(values: Values, places: list[Array], x: Array, is_free: Array) -> tuple[float, Array]:
    values = values.moved(x)
    is_cost = np.arange(len(values.value)) == 0
    slope = values.gradient(is_cost) * is_free
    for place in places:
        inner = x[place].T @ slope[place]
        slope[place] -= x[place] @ (inner + inner.T) / 2
    return values.value[0], slope
