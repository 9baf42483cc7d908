"""From a spline's states to the packed pieces that a `Function` holds."""

import numpy as np
from scipy.special import factorial

from ...arrays import Array
from ...atoms.functions import pack
from .proof import Knots, taylor


def natural_spline(inputs: Array, states: Array, costates: Array) -> Array:
    """The packed spline with these states, whose next derivative is Σ costate (distance to the gap's end)ʲ / j!."""
    order = states.shape[1]
    signs = (-1.0) ** np.arange(order)
    higher = np.zeros_like(states)
    higher[:-1] = _carried(costates[:, ::-1], np.diff(inputs)) * signs
    return _packed(inputs, np.hstack([states, higher]), states[0])


def adaptive_spline(inputs: Array, states: Array, knots: Knots, jumps: Array) -> Array:
    """The packed spline with these states, and these jumps of its top derivative at the knots."""
    gap = knots.gap
    places = inputs[gap + 1] - knots.distance
    inner = np.flatnonzero((inputs[gap] < places) & (places < inputs[gap + 1]))
    inner = inner[np.argsort(places[inner])]
    places = places[inner]
    at_knots = _states_at_knots(inputs, states, gap[inner], places, jumps[inner])
    # Of knots in one place, the last has had all the jumps. `unique` keeps the first, so they are reversed.
    breaks, kept = np.unique(np.append(inputs, places[::-1]), return_index=True)
    return _packed(breaks, np.vstack([states, at_knots[::-1]])[kept], states[0])


def _states_at_knots(inputs: Array, states: Array, gap: Array, places: Array, jumps: Array) -> Array:
    """For sorted knots: the first of every gap at once, then the second, and so on."""
    found = np.zeros((len(gap), states.shape[1]))
    turns = np.arange(len(gap)) - np.searchsorted(gap, gap)
    for turn in range(turns.max(initial=-1) + 1):
        own = np.flatnonzero(turns == turn)
        if turn == 0:
            found[own] = _carried(states[gap[own]], places[own] - inputs[gap[own]])
        else:
            found[own] = _carried(found[own - 1], places[own] - places[own - 1])
        found[own, -1] += jumps[own]
    return found


def _carried(states: Array, distances: Array) -> Array:
    return np.einsum("ijk,ik->ij", taylor(distances, states.shape[1]), states)


def _packed(breaks: Array, derivatives: Array, first_state: Array) -> Array:
    """Add a piece at each end, on which the function goes on as a polynomial."""
    size = derivatives.shape[1]
    step = np.ptp(breaks) / len(breaks) or 1 + abs(breaks[0])
    before = np.zeros(size)
    before[: len(first_state)] = taylor(np.array([-step]), len(first_state))[0] @ first_state
    coefficients = np.vstack([before, derivatives]) / factorial(np.arange(size))
    return pack(np.concatenate([breaks[:1] - step, breaks, breaks[-1:] + step]), coefficients.T)
