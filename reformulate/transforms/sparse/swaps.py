"""Least squares with a limit on the nonzeros, by greedy additions and exchanges of columns."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...programs.contract import Context

LEAST_GAIN = 1e-12  # as a share of ‖y‖²
# A column with less than this share of its squared length outside the span of the support cannot join it.
LEAST_ROOM = 1e-10


def best_swaps(X: Array, y: Array, limit: int, context: Context) -> Array:
    """Add the column that helps most until there are `limit`, then make the best exchange while one helps."""
    support = _Support(X, y)
    while context.remaining > 0:
        is_full = len(support.columns) == limit
        gains = support.gains(must_exchange=is_full)
        if not gains.max(initial=0) > LEAST_GAIN * (y @ y):
            break
        leaving, joining = np.unravel_index(gains.argmax(), gains.shape)
        if is_full:
            support.remove(int(leaving))
        support.add(int(joining))
    return support.fit()


class _Support:
    """The columns of X that are in use."""

    def __init__(self, X: Array, y: Array) -> None:
        self.X = X
        self.y = y
        self.columns: list[int] = []
        self._overlaps: list[Array] = []  # X'x, for each column x in use
        self._squared_lengths = np.einsum("ij,ij->j", X, X)
        self._pulls = y @ X

    def add(self, column: int) -> None:
        self.columns.append(column)
        self._overlaps.append(self.X[:, column] @ self.X)

    def remove(self, position: int) -> None:
        del self.columns[position]
        del self._overlaps[position]

    def gains(self, must_exchange: bool) -> Array:
        """How far the loss falls if each column joins. For an exchange, there is a row for each that may leave."""
        Q, R = np.linalg.qr(self.X[:, self.columns])
        inverse = sla.solve_triangular(R, np.eye(len(R))) if self.columns else R
        # X and y in the basis Q.
        X_within = inverse.T @ np.reshape(self._overlaps, (len(self.columns), self.X.shape[1]))
        y_within = self.y @ Q
        # Of each column's part outside the span: its product with y, and its squared length.
        pull = (self._pulls - y_within @ X_within)[None]
        room = (self._squared_lengths - np.einsum("ij,ij->j", X_within, X_within))[None]
        lost = np.zeros((1, 1))
        if must_exchange:
            # Each row is the direction that the span loses with one column.
            directions = inverse / np.linalg.norm(inverse, axis=1, keepdims=True)
            freed = directions @ X_within
            lost = (directions @ y_within)[:, None]
            pull = pull + freed * lost
            room = room + freed**2
        gains = pull**2 / np.where(room > LEAST_ROOM * self._squared_lengths, room, np.inf) - lost**2
        gains[:, self.columns] = 0
        return gains

    def fit(self) -> Array:
        """The least-squares coefficients."""
        beta = np.zeros(self.X.shape[1])
        used = self.X[:, self.columns]
        units = np.sqrt(self._squared_lengths[self.columns])
        for _ in range(2):  # the second pass takes an exact fit down to rounding
            residual = self.y - used @ beta[self.columns]
            beta[self.columns] += np.linalg.lstsq(used / units, residual)[0] / units
        return beta
