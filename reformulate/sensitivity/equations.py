"""The linear equations of a step and its multipliers, factored once."""

from collections.abc import Callable

import numpy as np
import qdldl
import scipy.linalg as sla
import scipy.sparse as sp

from ..arrays import Array, Sparse, dense, largest
from ..certificates.rounding import rounding

# Every row gives way by this share of its multiplier, so that rows may be redundant.
REDUNDANCY = 1e-11
FULL = 0.2  # a matrix with this share of its entries in use is faster to treat as dense


class StepEquations:
    """H d + J'z = force and J d - give * z = levels, for rows J of unit length. H is the identity by default."""

    def __init__(self, J: Array | Sparse, give: Array | float = 0.0, H: Sparse | None = None) -> None:
        self.J = J
        self.count, self.width = J.shape
        diagonal = np.zeros(self.width + self.count)
        if H is None:
            diagonal[: self.width] = 1
        diagonal[self.width :] = -give - REDUNDANCY
        entries = 2 * J.size + (0 if H is None else H.size)
        is_sparse = sp.issparse(J) and entries < FULL * len(diagonal) ** 2
        self._solve = _sparse_solver(J, H, diagonal) if is_sparse else _dense_solver(J, H, diagonal)

    def solve(self, force: Array | float = 0.0, levels: Array | float = 0.0) -> tuple[Array, Array]:
        """d and z."""
        target = np.empty(self.width + self.count)
        target[: self.width] = force
        target[self.width :] = levels
        both = self._solve(target)
        return both[: self.width], both[self.width :]

    def step_to(self, levels: Array) -> tuple[Array, Array]:
        """The shortest step that raises the rows by so much, and what no step can give them."""
        step = np.zeros(self.width)
        leftover = levels
        for _ in range(3):
            step = step + self.solve(levels=leftover)[0]
            previous = leftover
            leftover = levels - self.J @ step
        has_stalled = np.abs(leftover - previous) <= 0.01 * np.abs(leftover)
        is_real = np.abs(leftover) > rounding(largest(step))
        return step, leftover * (has_stalled & is_real)


def _dense_solver(J: Array | Sparse, H: Sparse | None, diagonal: Array) -> Callable[[Array], Array]:
    width = J.shape[1]
    system = np.diag(diagonal)
    system[width:, :width] = dense(J)
    system[:width, width:] = system[width:, :width].T
    if H is not None:
        system[:width, :width] += H.toarray()
    factors, pivots, _ = sla.lapack.dgetrf(system)
    return lambda target: sla.lapack.dgetrs(factors, pivots, target)[0]


def _sparse_solver(J: Sparse, H: Sparse | None, diagonal: Array) -> Callable[[Array], Array]:
    rows = J.tocoo()
    bends = sp.coo_array((1, 1)) if H is None else sp.triu(H, format="coo")
    each = np.arange(len(diagonal))
    places = np.r_[rows.col, bends.row, each], np.r_[J.shape[1] + rows.row, bends.col, each]
    upper_triangle = sp.csc_array((np.r_[rows.data, bends.data, diagonal], places))
    try:
        return qdldl.Solver(upper_triangle, upper=True).solve
    except RuntimeError:  # rounding has emptied a pivot
        return lambda target: np.full(len(target), np.nan)
