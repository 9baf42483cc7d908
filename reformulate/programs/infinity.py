"""Finds out whether a conic program's optimum lies at infinity."""

import numpy as np
import scipy
import scipy.sparse as sp

from ..arrays import Array, largest, rescaled, sparse
from ..certificates.cones import Cones
from ..certificates.conic import Conic
from ..certificates.infinity import Limit
from .contract import Context
from .correction import ConicEquations

# An entry this far from its typical size may be a solver's stand-in for zero or infinity, so it is looked into.
EXTREME = 1e5
# A lightly priced exponential fades less than that. With fewer rows than this, looking costs next to nothing.
SMALL = 1000


def is_extreme(conic: Conic, x: Array, z: Array) -> bool:
    cones, sizes = conic.cones, np.abs(conic.b - conic.A @ x) / conic.units.rows
    watched = sizes[cones.loosening > 0][cones.nonneg :]
    if not len(watched) or (cones.exp and cones.size < SMALL):
        prices = np.abs(z * conic.units.rows)[cones.loosening != 0][cones.nonneg :]
        return bool(np.any(prices < 1e-4 * conic.units.cost))  # a row that loosens at no cost has no price
    is_lopsided = np.abs(np.log(sizes[cones.heads] / sizes[cones.heads + 1])) > np.log(EXTREME)
    others = watched[2 * len(cones.soc) :]
    return bool(is_lopsided.any() or not np.all((others > 1 / EXTREME) & (others < EXTREME)))


def limit_of(conic: Conic, context: Context) -> Limit | None:
    """A direction that costs nothing and loosens as many curved cones as possible, if it loosens any."""
    units, signs = conic.units, conic.cones.loosening
    n, is_curved = len(conic.q), (signs != 0) & (np.arange(len(signs)) >= conic.cones.zero + conic.cones.nonneg)
    # Each row may move only the way that loosens it; the cost's rows, like the others, not at all.
    signs, sizes = np.append(signs, np.zeros(n + 1)), np.append(units.rows, np.full(n + 1, units.cost))
    drift = rescaled(sp.vstack([conic.A, conic.P, sparse(conic.q[None])], format="csr"), 1 / sizes, units.columns)
    peaks = np.maximum(abs(drift).max(axis=1).toarray(), 1e-300)
    drift, count = rescaled(drift, np.where(signs == 0, 1 / peaks, -signs), np.ones(n)), int(is_curved.sum())
    gains = sp.csr_array((-np.ones(count), (np.flatnonzero(is_curved), np.arange(count))), (len(signs), count))
    found = scipy.optimize.milp(
        np.append(np.zeros(n), -np.ones(count)),
        constraints=(sp.hstack([drift, gains], format="csr"), 0, np.where(signs == 0, 0, np.inf)),
        bounds=np.repeat([[-np.inf, 0], [np.inf, 1]], [n, count], axis=1),
        options={"time_limit": max(context.remaining, 1e-3)},
    )
    if not found.success or found.fun > -0.5:
        return None
    rough = np.where(np.abs(found.x[:n]) > 1e-12 * largest(found.x[:n]), found.x[:n], 0)
    still = drift[np.abs(drift @ rough) <= 1e-7 * (abs(drift) @ np.abs(rough))]
    direction = ConicEquations(still, np.zeros(still.shape[0]), Cones(), False).solved(rough, holds_zeros=True)
    if direction is None:
        return None
    limit = Limit(conic, direction * units.columns)
    return limit if limit.moved is not None and limit.moved.any() else None


def lifted(limit: Limit, x: Array) -> Array:
    """A point of the limiting program, moved along the direction until the loosened cones hold to rounding."""
    conic = limit.conic
    assert limit.moved is not None
    loosened = np.isin(conic.cones.owner, conic.cones.owner[limit.moved])
    fading = loosened & ~limit.moved & (conic.cones.loosening > 0)
    start, drift = conic.b - conic.A @ x, -(conic.A @ limit.direction) * limit.moved
    start[fading] = np.maximum(start[fading], 1e-13 * conic.units.rows[fading])
    checked = loosened & (conic.cones.owner >= conic.cones.zero + conic.cones.nonneg)
    for steps in np.append(0, 2.0 ** np.arange(-2, 200)):
        slack = start + steps * drift
        if np.array_equal(conic.cones.member(slack)[checked], slack[checked]):
            break
    return x + steps * limit.direction
