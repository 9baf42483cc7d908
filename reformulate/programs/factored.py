"""Newton steps in the factors L of semidefinite blocks L L', which therefore stay semidefinite.

Where a block has low rank and its equations leave it no other room, a linear step is undone by the projection that
follows it. These steps are dense and slower, but go along the edge. They also serve for nearly dependent linear rows.
"""

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, Sparse
from ..certificates.cones import unfolded, unfolding

MOST_WORK = 2e9  # operations in one step
RANK_CUTOFF = 1e-12


def is_affordable(equations: int, units: Array, blocks: list[tuple[int, Array]]) -> bool:
    unknowns = int(_is_plain(units, blocks).sum()) + sum(len(rows) for _, rows in blocks)
    return equations**2 * (2 * unknowns + equations) <= MOST_WORK


def without_faint_axes(w: Array, units: Array, blocks: list[tuple[int, Array]], share: float) -> Array:
    """With no eigenvalue below this share of its block's largest. Newton's steps would only halve its factor."""
    w = w.copy()
    for order, rows in blocks:
        L = _factor(unfolded(order, w[rows]), _roots(order, units[rows]), share)
        w[rows] = unfolding(order).T @ (L @ L.T).ravel()
    return w


def factored_step(
    matrix: Sparse, target: Array, w: Array, units: Array, blocks: list[tuple[int, Array]], share: float
) -> Array:
    """A move of w, about as short as can be, that changes matrix @ w by the target.

    `blocks` are the orders and the places of its semidefinite blocks. A unit of zero holds an entry where it is.
    """
    is_plain = _is_plain(units, blocks)
    factors = []
    slopes = []
    for order, rows in blocks:
        roots = _roots(order, units[rows])
        L = _factor(unfolded(order, w[rows]), roots, share)
        coefficients = (unfolding(order) @ matrix[:, rows].toarray().T).T.reshape(-1, order, order)
        factors.append((L, roots))
        slopes.append((2 * roots * (coefficients @ L)).reshape(len(target), -1))
    jacobian = np.hstack([matrix[:, is_plain].toarray() * units[is_plain], *slopes])
    solution = sla.lstsq(jacobian, target, cond=RANK_CUTOFF, lapack_driver="gelsy", check_finite=False)[0]
    plain, *changes = np.split(solution, np.cumsum([is_plain.sum(), *(L.size for L, _ in factors[:-1])]))
    move = np.zeros(len(w))
    move[is_plain] = plain * units[is_plain]
    for (order, rows), (L, roots), change in zip(blocks, factors, changes):
        D = roots * change.reshape(L.shape)
        move[rows] = unfolding(order).T @ (D @ L.T + L @ D.T + D @ D.T).ravel()
    return move


def _is_plain(units: Array, blocks: list[tuple[int, Array]]) -> Array:
    """Which entries may move, outside the blocks."""
    is_plain = units > 0
    for _, rows in blocks:
        is_plain[rows] = False
    return is_plain


def _roots(order: int, units: Array) -> Array:
    return np.sqrt(unfolded(order, units).diagonal())[:, None]


def _factor(block: Array, roots: Array, share: float) -> Array:
    """Without the columns below this share. At a share of zero none is quite zero, or it could not grow."""
    divisors = np.where(roots > 0, roots, np.inf)
    values, vectors = np.linalg.eigh(block / divisors / divisors.T)
    values = np.maximum(values, EPS / 10 * abs(values[-1]))
    return (roots * vectors * np.sqrt(values))[:, values >= share * values[-1]]
