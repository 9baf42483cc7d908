"""Newton steps, which go on where an interior-point solver stops."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..arrays import EPS, TINY, Array, Sparse, largest, rescaled
from ..certificates.conic import Conic
from ..certificates.units import Units
from ..compensated import accurate_affine
from . import contact
from .least_norm import least_squares

# Slack cones have no curvature of their own, and this much keeps them from drifting.
DAMPING = 1e-7
MOST_STEPS = 8
LARGEST_EXPONENT = 600  # a little short of overflow


@dataclass(frozen=True, eq=False)
class NewtonStep:
    """The program for the step from x, in which each exponential cone is its tangent plus its curvature.

    On those cones a solver often stalls at five or six digits, before it is clear which of them are tight.
    """

    conic: Conic
    units: Units
    x: Array
    _rows: Sparse  # the step's rows in terms of the original's
    _bending: Sparse  # what the curvature adds to the dual, for each unit of step

    @classmethod
    def at(cls, conic: Conic, x: Array, z: Array) -> "NewtonStep | None":
        cones = conic.cones
        units = conic.units
        slack = conic.b - conic.A @ x
        first, second, third = cones.triples("exp")
        has_tangent = (slack[second] > 0) & (slack[first] < LARGEST_EXPONENT * slack[second])
        if not cones.exp or not has_tangent.all():
            return None
        curve = contact.exponential(cones, slack, z, np.ones(cones.size, bool))
        curve = replace(curve, curvature=curve.curvature + DAMPING * units.cost / units.rows[second] / slack[second])
        every = sp.eye_array(cones.size, format="csr")
        linear = cones.zero + cones.nonneg
        rows = sp.vstack([every[:linear], curve.tangents, every[linear : first[0]], every[third[-1] + 1 :]], "csr")
        bending = curve.hessian @ conic.A
        P = sp.csr_array(conic.P + conic.A.T @ bending)
        with_tangents = replace(cones, nonneg=cones.nonneg + cones.exp, exp=0)
        step = Conic(P, conic.q + conic.P @ x, 0.0, rows @ conic.A, rows @ slack, with_tangents)
        return cls(step, replace(units, rows=abs(rows) @ units.rows), x, rows, bending)

    def taken(self, step: Array, z: Array) -> tuple[Array, Array]:
        return self.x + step, self._rows.T @ z + self._bending @ step


def polished(conic: Conic, x: Array, z: Array, is_idle: Array, is_tight: Array) -> tuple[Array, Array] | None:
    """The optimum to the last digit, given the rows whose dual is zero and those whose slack is.

    The other cones touch their boundaries. The optimality conditions are then smooth equations.
    """
    cones = conic.cones
    if cones.psd.max(initial=0) > contact.LARGEST_BLOCK:
        return None
    touches = ~is_idle & ~is_tight
    tight = sp.eye_array(cones.size, format="csr")[is_tight]
    for _ in range(MOST_STEPS):
        slack = accurate_affine(conic.b, (conic.A, -x))
        if not (np.isfinite(slack).all() and np.isfinite(z).all()):
            return None
        curves = _contacts(conic, slack, z, touches)
        held = sp.vstack([tight, *(curve.tangents for curve in curves)], format="csr")
        bending = sum(curve.hessian for curve in curves) @ conic.A
        found = _step(conic, x, slack, z, held, bending)
        if found is None:
            return None
        step, z = found
        x = x + step
        if largest(step / (np.abs(x) + conic.units.columns)) < np.sqrt(EPS) / 100:  # the next would be its square
            return x, z
    return None


def _contacts(conic: Conic, slack: Array, z: Array, touches: Array) -> list[contact.Contact]:
    cones = conic.cones
    units = conic.units
    contacts = [rule(cones, slack, z, touches) for rule in (contact.rotated, contact.exponential, contact.power)]
    for order, rows in cones.blocks:
        if touches[rows[0]]:
            to_units = sp.diags_array(1 / units.rows)
            block = contact.semidefinite(order, rows, slack / units.rows, z * units.rows / units.cost)
            curvature = block.curvature * units.cost
            contacts.append(contact.Contact(block.tangents @ to_units, block.across @ to_units, curvature))
    return contacts


def _step(conic: Conic, x: Array, slack: Array, z: Array, held: Sparse, bending: Sparse) -> tuple[Array, Array] | None:
    """The step that keeps held @ slack at zero, and the new dual. Neither moves where it need not."""
    units = conic.units
    held = rescaled(held, 1 / np.maximum(abs(held) @ units.rows, TINY), np.ones(len(slack)))
    B = rescaled(sp.csr_array(held @ conic.A), 1.0, units.columns)
    H = rescaled(sp.csr_array(conic.P + conic.A.T @ bending), units.columns / units.cost, units.columns)
    system = sp.block_array([[H, B.T], [B, None]], format="csr")
    if not np.isfinite(system.data).all():
        return None
    damping = sp.diags_array(np.repeat([1e-10, -1e-10], [len(x), B.shape[0]]))
    try:
        factors = splu(sp.csc_array(system + damping))
    except RuntimeError:  # rounding has swallowed the damping
        return None
    slope = accurate_affine(conic.q, (conic.P, x)) * units.columns / units.cost
    target = np.append(-slope, held @ slack)
    normals = rescaled(held.T.tocsr(), units.rows, np.ones(B.shape[0]))
    prices = least_squares(normals, z * units.rows / units.cost)
    unknowns = np.append(np.zeros(len(x)), prices)
    for _ in range(3):  # refinement takes the damping out again
        unknowns += factors.solve(accurate_affine(target, (system, -unknowns)))
    step = unknowns[: len(x)] * units.columns
    prices = unknowns[len(x) :]
    return step, held.T @ prices * units.cost + bending @ step
