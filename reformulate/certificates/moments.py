"""The bound of a moment relaxation."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, largest
from .conic import DualPoint
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class MomentDual(Proof):
    """A dual point of a moment relaxation. The residual of a moment that lies in [-1, 1] is charged in full.

    Any other monomial can grow without end, so its residual must be mere rounding beside its own terms.
    """

    dual: DualPoint
    is_boxed: Array  # for each moment
    resolution: float

    recomputes = "the bound, from a sum-of-squares dual of the moment relaxation"

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.is_boxed.all() else ("that changing coefficients in their eighth digit does not matter",)

    def bound(self) -> Bound:
        conic, is_open = self.dual.conic, ~self.is_boxed
        if not (np.isfinite(self.dual.z).all() and np.isfinite(self.dual.x).all()):
            return Bound()
        z = conic.cones.member(self.dual.z, dual=True)
        sizes, weakest = np.abs(z), np.abs(z)
        for order, rows in conic.cones.blocks:
            i, j = np.tril_indices(order)
            diagonal = np.maximum(z[rows[..., i == j]], 0)
            sizes[rows] = np.sqrt(diagonal[..., i] * diagonal[..., j])
            weakest[rows] = np.minimum(diagonal[..., i], diagonal[..., j])
        # What should be zero comes out as noise. Dropping whole rows and columns keeps a matrix semidefinite.
        for noise in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
            kept = weakest >= noise * largest(z)
            residual, terms = (
                np.abs(conic.q + conic.A.T @ (z * kept)),
                np.abs(conic.q) + abs(conic.A.T) @ (sizes * kept),
            )
            value, drift = -conic.b @ (z * kept), 2 * residual[is_open] @ (np.abs(self.dual.x[is_open]) + 1)
            if np.all(residual[is_open] <= 1e-8 * terms[is_open]) and drift <= 1e-6 * abs(value) + self.resolution:
                least = conic.c + value - drift - residual[self.is_boxed].sum()
                return Bound(float(least), self.resolution, asymptotic=bool(is_open.any()))
        return Bound()
