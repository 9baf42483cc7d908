"""Newton's method on the factor, which goes on where an interior-point solver stalls.

On overlapping cones that is at five or six digits. Where X = V Vᴴ has the wanted rank, each step solves the problem
with X linear in the step, no semidefinite cone, and the curvature that the last dual gives. The dual that comes of it
is then shared out among the cliques.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...arrays import TINY, Array, largest
from ...certificates.conic import Conic
from ...certificates.units import Units
from ...programs.contract import Context
from ...programs.solution import Iterate
from ...programs.solvers import attempt
from .gram import Gram
from .relaxation import Relaxation

MOST_STEPS = 6
LARGEST_ORDER = 2500
# The dual matrix is made definite at the price of this share of the tolerance.
ROOM = 0.2
# At unit diagonal, a dual matrix with an eigenvalue below minus this does not belong to an optimum.
HOPELESS = 1e-2
LEAST_DAMPING = 1e-10


def polished(relaxation: Relaxation, start: Iterate, F: Array, context: Context) -> Iterate | None:
    """An iterate of the relaxation whose X has the rank of F, if there is an optimal one near F."""
    gram = relaxation.lifted
    if not isinstance(gram, Gram) or gram.order > LARGEST_ORDER:
        return None
    places = relaxation.places(gram.entries)
    diagonal = relaxation.places(gram.diagonal)
    whole = relaxation.conic
    is_kept = ~np.isin(np.arange(len(whole.b)), relaxation.cone_rows)
    outer = _with_rows(whole, is_kept)
    x, z = start.x, start.z[is_kept]

    sizes = (np.abs(whole.q) + abs(whole.A).T @ np.abs(start.z))[diagonal]
    affordable = ROOM * context.tolerance * relaxation.stake(x)
    if not (np.all(sizes > 0) and sizes @ np.abs(x[diagonal]) > 0):
        return None
    margin = relaxation.margin(start.x, start.z)[1]
    room = np.maximum(affordable * sizes / (sizes @ np.abs(x[diagonal])), margin)
    q = outer.q.copy()
    q[diagonal] -= 2 * margin + room
    outer = replace(outer, q=q)

    units = replace(whole.units, rows=whole.units.rows[is_kept])
    V = gram.with_corner(F, x[places])
    for count in range(MOST_STEPS + 1):
        prices = (outer.q + outer.A.T @ z)[places]
        if count and (shares := gram.cone_duals(prices, margin + room / 2, room / 4)) is not None:
            dual = np.zeros(len(whole.b))
            dual[is_kept] = z
            dual[relaxation.cone_rows] = shares
            return Iterate(x, dual)
        unit = np.sqrt(sizes)
        least = np.linalg.eigvalsh(gram.dual_matrix(prices) / np.outer(unit, unit))[0]
        if least < -HOPELESS or count == MOST_STEPS or context.remaining <= 0:
            break
        prices[np.searchsorted(places, diagonal)] += max(-2 * least, LEAST_DAMPING) * sizes
        found = _step(outer, units, places, gram, V, prices, context)
        if found is None:
            break
        V, x, z = found
    return None


def _step(
    outer: Conic, units: Units, places: Array, gram: Gram, V: Array, prices: Array, context: Context
) -> tuple[Array, Array, Array] | None:
    """The next factor, and the point and the dual that go with it."""
    values, slopes = gram.linearised(V)
    columns = sp.eye_array(len(outer.q), format="csc")
    others = np.setdiff1d(np.arange(len(outer.q)), places)
    basis = sp.hstack([columns[:, others], columns[:, places] @ slopes], format="csr")
    conic = outer.substituted(basis, columns[:, places] @ values)
    bending = sp.block_diag([sp.csr_array((len(others),) * 2), gram.curvature(prices)], format="csr")
    conic = replace(conic, P=conic.P + bending)
    lengths = np.linalg.norm(V, axis=1)
    of_rows = np.repeat(lengths + np.median(lengths) * 1e-3 + TINY, gram.whole.place[0].size)
    found = attempt(
        conic, replace(units, columns=np.append(units.columns[others], of_rows)), "CLARABEL", context.without_solver()
    )
    if found.hint != "solved" or not largest(found.x) + largest(found.z) < np.inf:
        return None
    V = V + gram.whole.matrix(found.x[len(others) :])
    x = basis @ found.x
    x[places] = gram.linearised(V)[0]
    return V, x, found.z


def _with_rows(conic: Conic, is_kept: Array) -> Conic:
    """The program without some of its inequalities, rotated cones and semidefinite blocks."""
    cones = conic.cones
    psd = cones.psd[[bool(is_kept[rows[0]]) for _, rows in cones.blocks]] if len(cones.psd) else cones.psd
    fewer = replace(
        cones, nonneg=int(is_kept[cones.rows["nonneg"]].sum()), soc=cones.soc[is_kept[cones.heads]], psd=psd
    )
    return Conic(conic.P, conic.q, conic.c, conic.A[is_kept], conic.b[is_kept], fewer)
