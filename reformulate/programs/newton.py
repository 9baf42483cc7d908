"""Newton steps for exponential cones, on which interior-point solvers often stall at five or six digits."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..certificates.cones import Conic, Units

# Slack cones have no curvature of their own, and this much keeps them from drifting.
DAMPING = 1e-7


@dataclass(frozen=True, eq=False)
class NewtonStep:
    """The program for the step from x, in which each exponential cone is its tangent plus its curvature."""

    conic: Conic
    units: Units
    x: Array
    _rows: Sparse  # the step's rows in terms of the original's
    _bending: Sparse  # what the curvature adds to the dual, for each unit of step

    @classmethod
    def at(cls, conic: Conic, x: Array, z: Array) -> "NewtonStep | None":
        """With r = s₁/s₂, the cone s₂ exp(r) <= s₃ has the tangent eʳ (s₁ + (1 - r) s₂) <= s₃."""
        cones, units, slack = conic.cones, conic.units, conic.b - conic.A @ x
        first, second, third = cones.triples("exp")
        r = slack[first] / slack[second]
        if not (cones.exp and np.all(slack[second] > 0) and np.all(r < 600) and np.isfinite(z).all()):
            return None
        every = sp.eye_array(cones.size, format="csr")
        across = every[first] - sp.diags_array(r) @ every[second]
        tangents = every[third] - sp.diags_array(np.exp(r)) @ (across + every[second])
        curvature = (np.maximum(z[third], 0) * np.exp(r) + DAMPING * units.cost / units.rows[second]) / slack[second]
        linear = cones.zero + cones.nonneg
        rows = sp.vstack([every[:linear], tangents, every[linear : first[0]], every[third[-1] + 1 :]], format="csr")
        bending = sp.csr_array(across.T @ sp.diags_array(curvature) @ across @ conic.A)
        P, flat = sp.csr_array(conic.P + conic.A.T @ bending), replace(cones, nonneg=cones.nonneg + cones.exp, exp=0)
        step = Conic(P, conic.q + conic.P @ x, 0.0, rows @ conic.A, rows @ slack, flat)
        return cls(step, replace(units, rows=abs(rows) @ units.rows), x, rows, bending)

    def taken(self, step: Array, z: Array) -> tuple[Array, Array]:
        return self.x + step, self._rows.T @ z + self._bending @ step
