"""Least squares with few nonzeros: ‖y - Xβ‖² with a limit on their number, or with a penalty on each."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.pieces import Pieces
from ...kernels import kernel
from ...programs.contract import Context


def best_swaps(X: Array, y: Array, limit: int, context: Context) -> Array:
    """Add the column that helps most until there are `limit`, then make the best exchange while one helps."""
    lengths, pulls = np.einsum("ij,ij->j", X, X), y @ X
    support: list[int] = []
    overlaps: list[Array] = []  # X' x, for each column x of the support
    while context.remaining > 0:
        Q, R = np.linalg.qr(X[:, support])
        inverse = sla.solve_triangular(R, np.eye(len(R))) if support else R
        Z, fit = inverse.T @ np.reshape(overlaps, (len(support), len(pulls))), y @ Q
        pull, room, lost = (pulls - fit @ Z)[None], (lengths - np.einsum("ij,ij->j", Z, Z))[None], np.zeros(1)
        if is_full := len(support) == limit:
            # Each row is the direction that the span loses with one column.
            leaving = inverse / np.linalg.norm(inverse, axis=1, keepdims=True)
            freed, lost = leaving @ Z, leaving @ fit
            pull, room = pull + freed * lost[:, None], room + freed**2
        gains = pull**2 / np.where(room > 1e-10 * lengths, room, np.inf) - lost[:, None] ** 2
        gains[:, support] = 0
        if not gains.max(initial=0) > 1e-12 * (y @ y):
            break
        old, new = np.unravel_index(gains.argmax(), gains.shape)
        if is_full:
            del support[old], overlaps[old]
        support.append(int(new))
        overlaps.append(X[:, new] @ X)
    beta = np.zeros(len(pulls))
    units = np.sqrt(lengths[support])
    for _ in range(2):  # the second pass takes an exact fit down to rounding
        beta[support] += np.linalg.lstsq(X[:, support] / units, y - X[:, support] @ beta[support])[0] / units
    return beta


def coordinate_descent(X: Array, y: Array, penalties: Pieces, prices: Array, context: Context) -> Array:
    """Minimise exactly over one coefficient at a time, in a working set that the most promising ones join."""
    lengths, beta, residual = np.einsum("ij,ij->j", X, X), np.zeros(X.shape[1]), y
    table = np.ascontiguousarray(np.array(list(vars(penalties).values())).T)
    at_zero = penalties(beta)
    for _ in range(200):
        pull = residual @ X
        gains = _gains(table, prices, at_zero, lengths, pull) * (beta == 0)
        joining = np.argsort(-gains)[: max(5, np.count_nonzero(beta) // 3)]
        joining = joining[gains[joining] > 1e-12 * (y @ y)]
        if not len(joining) or context.remaining <= 0:
            break
        active = np.append(np.flatnonzero(beta), joining)
        columns = X[:, active]
        beta[active] = _sweeps(
            table[active], prices[active], at_zero[active], columns.T @ columns, pull[active], beta[active]
        )
        residual = y - columns @ beta[active]
    return beta


@kernel
def _proximal(pieces: Array, price: float, at_zero: float, length: float, pull: float) -> tuple[float, float]:
    """The t that minimises length t² - 2 pull t + penalty(t), and how much it saves against zero."""
    best, saving = 0.0, 0.0
    for low, high, anchor, value, slope, curvature in pieces:
        bend = length + curvature
        vertex = min(max((pull + curvature * anchor - slope / 2) / bend, low), high) if bend > 0 else low
        for t in (vertex, vertex if bend > 0 else high):
            cost = t * (length * t - 2 * pull) + value + (t - anchor) * (slope + (t - anchor) * curvature) + price
            if np.isfinite(t) and t != 0 and at_zero - cost > saving:
                best, saving = t, at_zero - cost
    return best, saving


@kernel
def _gains(table: Array, prices: Array, at_zero: Array, lengths: Array, pull: Array) -> Array:
    return np.array([_proximal(table[j], prices[j], at_zero[j], lengths[j], pull[j])[1] for j in range(len(pull))])


@kernel
def _sweeps(table: Array, prices: Array, at_zero: Array, gram: Array, pull: Array, beta: Array) -> Array:
    for _ in range(2000):
        moved = 0.0
        for j in range(len(beta)):
            new = _proximal(table[j], prices[j], at_zero[j], gram[j, j], pull[j] + gram[j, j] * beta[j])[0]
            pull -= (new - beta[j]) * gram[j]
            moved, beta[j] = max(moved, abs(new - beta[j])), new
        if moved <= 1e-10 * np.abs(beta).max():
            break
    return beta
