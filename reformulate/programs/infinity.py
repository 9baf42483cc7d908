"""Finds out whether a conic program's optimum lies at infinity."""

import numpy as np
import scipy
import scipy.sparse as sp

from ..arrays import Array, Sparse, largest, rescaled, sparse
from ..certificates.cones import Cones
from ..certificates.conic import Conic
from ..certificates.infinity import Limit
from .contract import Context
from .correction import ConicEquations

# An entry this far from its typical size may be a solver's stand-in for zero or infinity, so it is looked into.
EXTREME = 1e5
# A lightly priced exponential fades less than that. With fewer rows than this, looking costs next to nothing.
SMALL = 1000
NO_PRICE = 1e-4  # as a share of the cost


def is_extreme(conic: Conic, x: Array, z: Array) -> bool:
    """Whether a solution shows signs of standing in for one at infinity."""
    cones = conic.cones
    units = conic.units
    sizes = np.abs(conic.b - conic.A @ x) / units.rows
    watched = sizes[cones.loosening > 0][cones.nonneg :]
    if not len(watched) or (cones.exp and cones.size < SMALL):
        prices = np.abs(z * units.rows)[cones.loosening != 0][cones.nonneg :]
        return bool(np.any(prices < NO_PRICE * units.cost))  # a row that loosens at no cost has no price
    is_lopsided = np.abs(np.log(sizes[cones.heads] / sizes[cones.heads + 1])) > np.log(EXTREME)
    others = watched[2 * len(cones.soc) :]
    is_moderate = (others > 1 / EXTREME) & (others < EXTREME)
    return bool(is_lopsided.any() or not is_moderate.all())


def limit_of(conic: Conic, context: Context) -> Limit | None:
    """A direction that costs nothing and loosens as many curved cones as possible, if it loosens any."""
    cones = conic.cones
    drift, is_fixed = _drift(conic)
    loosening = np.flatnonzero(cones.loosening)
    curved = loosening[loosening >= cones.zero + cones.nonneg]
    rough = _loosening_direction(drift, is_fixed, curved, context)
    direction = None if rough is None else _made_exact(rough, drift)
    if direction is None:
        return None
    limit = Limit(conic, direction * conic.units.columns)
    return limit if limit.moved is not None and limit.moved.any() else None


def _drift(conic: Conic) -> tuple[Sparse, Array]:
    """How much a direction, in typical units, loosens each row; and the rows that must not move at all.

    The rows of the cost come last, and are among those.
    """
    units = conic.units
    n = len(conic.q)
    rows = sp.vstack([conic.A, conic.P, sparse(conic.q[None])], format="csr")
    signs = np.append(conic.cones.loosening, np.zeros(n + 1))
    sizes = np.append(units.rows, np.full(n + 1, units.cost))
    rows = rescaled(rows, 1 / sizes, units.columns)
    peaks = np.maximum(abs(rows).max(axis=1).toarray(), 1e-300)
    is_fixed = signs == 0
    return rescaled(rows, np.where(is_fixed, 1 / peaks, -signs), np.ones(n)), is_fixed


def _loosening_direction(drift: Sparse, is_fixed: Array, curved: Array, context: Context) -> Array | None:
    """By a linear program in which each of the `curved` rows earns up to 1 for being loosened."""
    height, n = drift.shape
    count = len(curved)
    gains = sp.csr_array((-np.ones(count), (curved, np.arange(count))), (height, count))
    lower = np.append(np.full(n, -np.inf), np.zeros(count))
    upper = np.append(np.full(n, np.inf), np.ones(count))
    found = scipy.optimize.milp(
        np.append(np.zeros(n), -np.ones(count)),
        constraints=(sp.hstack([drift, gains], format="csr"), 0, np.where(is_fixed, 0, np.inf)),
        bounds=(lower, upper),
        options={"time_limit": max(context.remaining, 1e-3)},
    )
    loosens_some = found.success and found.fun <= -0.5
    return found.x[:n] if loosens_some else None


def _made_exact(direction: Array, drift: Sparse) -> Array | None:
    """The direction without its noise, corrected so that the rows which it hardly moves do not move."""
    direction = np.where(np.abs(direction) > 1e-12 * largest(direction), direction, 0)
    is_still = np.abs(drift @ direction) <= 1e-7 * (abs(drift) @ np.abs(direction))
    equations = ConicEquations(drift[is_still], np.zeros(is_still.sum()), Cones(), dual=False)
    return equations.solved(direction, holds_zeros=True)


def lifted(limit: Limit, x: Array) -> Array:
    """A point of the limiting program, moved along the direction until the loosened cones hold to rounding."""
    conic = limit.conic
    assert limit.moved is not None
    loosened = np.isin(conic.cones.owner, conic.cones.owner[limit.moved])
    fading = loosened & ~limit.moved & (conic.cones.loosening > 0)
    start = conic.b - conic.A @ x
    drift = -(conic.A @ limit.direction) * limit.moved
    start[fading] = np.maximum(start[fading], 1e-13 * conic.units.rows[fading])
    checked = loosened & (conic.cones.owner >= conic.cones.zero + conic.cones.nonneg)
    for steps in np.append(0, 2.0 ** np.arange(-2, 200)):
        slack = start + steps * drift
        if np.array_equal(conic.cones.member(slack)[checked], slack[checked]):
            break
    return x + steps * limit.direction
