"""A conic program as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from .cones import Cones
from .units import UnitFit, Units


@dataclass(frozen=True, eq=False)
class Conic:
    """Minimise x'Px/2 + q'x + c subject to b - Ax in `cones`.

    Fitting units is a large part of a small solve, so those of an `earlier_fit` serve while the data resemble its own.
    """

    P: Sparse
    q: Array
    c: float
    A: Sparse
    b: Array
    cones: Cones
    earlier_fit: UnitFit | None = None

    @classmethod
    def linear(
        cls, q: Array, c: float, A: Sparse, b: Array, cones: Cones, earlier_fit: UnitFit | None = None
    ) -> "Conic":
        no_curvature = sp.csr_array((len(q), len(q)))
        return cls(no_curvature, q, c, sp.csr_array(A), b, cones, earlier_fit)

    def cost(self, x: Array) -> float:
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.c)

    def substituted(self, basis: Sparse, origin: Array, earlier_fit: UnitFit | None = None) -> "Conic":
        """The program in y, where x = basis @ y + origin."""
        width = basis.shape[1]
        P = sp.csr_array(basis.T @ self.P @ basis) if self.P.nnz else sp.csr_array((width, width))
        q = (self.q + self.P @ origin) @ basis
        b = self.b - self.A @ origin
        return Conic(P, q, self.cost(origin), self.A @ basis, b, self.cones, earlier_fit)

    @cached_property
    def empty_rows(self) -> Array:
        """The linear rows that have no variable."""
        return np.flatnonzero(abs(self.A).sum(axis=1)[: self.cones.linear] == 0)

    @property
    def idle_rows(self) -> Array:
        """The empty rows that hold, such as those under an infinite limit."""
        rows = self.empty_rows
        return rows[np.where(rows < self.cones.zero, self.b[rows] == 0, self.b[rows] >= 0)]

    @property
    def is_linear(self) -> bool:
        return self.cones.is_polyhedral and not self.P.nnz

    @property
    def is_plainly_infeasible(self) -> bool:
        return len(self.idle_rows) < len(self.empty_rows)

    @cached_property
    def stationarity(self) -> Sparse:
        """The slope of the Lagrangian is q plus this times (x, z)."""
        return sp.hstack([self.P, self.A.T.tocsr()], format="csr")

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        """Limits on each variable that hold at every feasible point."""
        from .propagation import implied_ranges  # numba is slow to import, and most duals need no range

        return implied_ranges(self.b, self.A, self.cones)

    @cached_property
    def fit(self) -> UnitFit:
        own = UnitFit(self.P, self.q, self.A, self.b, self.cones)
        if self.earlier_fit is not None and own.resembles(self.earlier_fit):
            return self.earlier_fit
        return own

    @property
    def units(self) -> Units:
        return self.fit.units
