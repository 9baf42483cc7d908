"""Least squares with a piecewise quadratic penalty on each coefficient, and a price for each that is not zero."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...certificates.pieces import Pieces
from ...kernels import kernel
from ...programs.contract import Context

MOST_ROUNDS = 200
MOST_SWEEPS = 2000  # in each round
FEWEST_JOINING = 5
LEAST_GAIN = 1e-12  # as a share of ‖y‖²
LEAST_MOVE = 1e-10  # as a share of the largest coefficient


class Penalties(NamedTuple):
    """As compiled code takes them. `pieces[j, k]` holds the fields of `Pieces` for coefficient j's k-th piece."""

    pieces: Array
    prices: Array
    at_zero: Array


def coordinate_descent(X: Array, y: Array, pieces: Pieces, prices: Array, context: Context) -> Array:
    """Minimise exactly over one coefficient at a time, in a working set that the most promising ones join."""
    squared_lengths = np.einsum("ij,ij->j", X, X)
    beta = np.zeros(X.shape[1])
    residual = y
    fields = np.array([pieces.low, pieces.high, pieces.anchor, pieces.value, pieces.slope, pieces.curvature])
    penalties = Penalties(np.ascontiguousarray(fields.T), prices, pieces(beta))
    for _ in range(MOST_ROUNDS):
        pull = residual @ X
        gains = _gains(*penalties, squared_lengths, pull) * (beta == 0)
        joining = np.argsort(-gains)[: max(FEWEST_JOINING, np.count_nonzero(beta) // 3)]
        joining = joining[gains[joining] > LEAST_GAIN * (y @ y)]
        if not len(joining) or context.remaining <= 0:
            break
        active = np.append(np.flatnonzero(beta), joining)
        columns = X[:, active]
        own_penalties = Penalties(*(array[active] for array in penalties))
        beta[active] = _settled(own_penalties, columns.T @ columns, pull[active], beta[active], context)
        residual = y - columns @ beta[active]
    return beta


def _settled(penalties: Penalties, gram: Array, pull: Array, beta: Array, context: Context) -> Array:
    for _ in range(MOST_SWEEPS):
        has_moved = _sweep(*penalties, gram, pull, beta)
        if not has_moved or context.remaining <= 0:
            break
    return beta


@kernel
def _sweep(pieces: Array, prices: Array, at_zero: Array, gram: Array, pull: Array, beta: Array) -> bool:
    """Move each coefficient to its best value, and keep `pull` at X'(y - Xβ). Returns whether any moved noticeably."""
    furthest = 0.0
    for j in range(len(beta)):
        new, _ = _proximal(pieces[j], prices[j], at_zero[j], gram[j, j], pull[j] + gram[j, j] * beta[j])
        move = new - beta[j]
        pull -= move * gram[j]
        beta[j] = new
        furthest = max(furthest, abs(move))
    return furthest > LEAST_MOVE * np.abs(beta).max()


@kernel
def _gains(pieces: Array, prices: Array, at_zero: Array, squared_lengths: Array, pull: Array) -> Array:
    """What each coefficient would save by leaving zero alone."""
    gains = np.empty(len(pull))
    for j in range(len(pull)):
        _, gains[j] = _proximal(pieces[j], prices[j], at_zero[j], squared_lengths[j], pull[j])
    return gains


@kernel
def _proximal(pieces: Array, price: float, at_zero: float, length: float, pull: float) -> tuple[float, float]:
    """The t that minimises length t² - 2 pull t + penalty(t), and how much it saves against zero."""
    best = 0.0
    saving = 0.0
    for low, high, anchor, value, slope, curvature in pieces:
        bend = length + curvature
        if bend > 0:
            vertex = min(max((pull + curvature * anchor - slope / 2) / bend, low), high)
            candidates = (vertex, vertex)  # compiled code needs one length for both cases
        else:
            candidates = (low, high)
        for t in candidates:
            cost = t * (length * t - 2 * pull) + value + (t - anchor) * (slope + (t - anchor) * curvature) + price
            if np.isfinite(t) and t != 0 and at_zero - cost > saving:
                best = t
                saving = at_zero - cost
    return best, saving
