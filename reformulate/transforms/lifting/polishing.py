"""Newton's method on the factor, which goes on where an interior-point solver stalls.

On overlapping cones that is at five or six digits. Where X = V Vᴴ has the wanted rank, each step solves the problem
with X linear in the step, no semidefinite cone, and the curvature that the last dual gives. The dual that comes of it
is then shared out among the cliques.
"""

from dataclasses import dataclass, replace
from functools import cached_property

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


@dataclass(frozen=True, eq=False)
class Roomy:
    """The relaxation with a little taken off the cost of X's diagonal. Giving it back makes the dual matrix definite.

    margin  What the forms' errors take.
    sizes   The magnitudes of the terms on the dual matrix's diagonal.
    """

    relaxation: Relaxation
    gram: Gram
    margin: Array
    room: Array
    sizes: Array

    @classmethod
    def of(cls, relaxation: Relaxation, start: Iterate, context: Context) -> "Roomy | None":
        gram = relaxation.lifted
        if not isinstance(gram, Gram) or gram.order > LARGEST_ORDER:
            return None
        conic = relaxation.conic
        diagonal = relaxation.places(gram.diagonal)
        sizes = (np.abs(conic.q) + abs(conic.A).T @ np.abs(start.z))[diagonal]
        work = sizes @ np.abs(start.x[diagonal])
        if not (np.all(sizes > 0) and work > 0):
            return None
        affordable = ROOM * context.tolerance * relaxation.stake(start.x)
        margin = relaxation.margin(start.x, start.z)[1]
        return cls(relaxation, gram, margin, np.maximum(affordable * sizes / work, margin), sizes)

    @cached_property
    def conic(self) -> Conic:
        q = self.relaxation.conic.q.copy()
        q[self.relaxation.places(self.gram.diagonal)] -= 2 * self.margin + self.room
        return replace(self.relaxation.conic, q=q)

    @cached_property
    def is_outer(self) -> Array:
        """Which rows are not those of X's cones."""
        return ~np.isin(np.arange(len(self.conic.b)), self.relaxation.cone_rows)

    @cached_property
    def outer(self) -> Conic:
        return _with_rows(self.conic, self.is_outer)

    def prices(self, z: Array) -> Array:
        """Of X's entries, at this dual of the outer rows."""
        return (self.outer.q + self.outer.A.T @ z)[self.relaxation.places(self.gram.entries)]

    def completed(self, x: Array, z: Array) -> Iterate | None:
        """An iterate of the relaxation itself, if this dual of the outer rows leaves a definite matrix."""
        shares = self.gram.cone_duals(self.prices(z), self.margin + self.room / 2, self.room / 4)
        if shares is None:
            return None
        dual = np.zeros(len(self.is_outer))
        dual[self.is_outer] = z
        dual[self.relaxation.cone_rows] = shares
        return Iterate(x, dual)


def polished(relaxation: Relaxation, start: Iterate, F: Array, context: Context) -> Iterate | None:
    """An iterate of the relaxation whose X has the rank of F, if there is an optimal one near F."""
    roomy = Roomy.of(relaxation, start, context)
    if roomy is None:
        return None
    gram = roomy.gram
    sizes = roomy.sizes
    places = relaxation.places(gram.entries)
    diagonal = relaxation.places(gram.diagonal)
    units = replace(relaxation.conic.units, rows=relaxation.conic.units.rows[roomy.is_outer])
    x, z = start.x, start.z[roomy.is_outer]
    V = gram.with_corner(F, x[places])
    for count in range(MOST_STEPS + 1):
        if count and (sharp := roomy.completed(x, z)):
            return sharp
        prices = roomy.prices(z)
        unit = np.sqrt(sizes)
        least = np.linalg.eigvalsh(gram.dual_matrix(prices) / np.outer(unit, unit))[0]
        if least < -HOPELESS or count == MOST_STEPS or context.remaining <= 0:
            break
        prices[np.searchsorted(places, diagonal)] += max(-2 * least, LEAST_DAMPING) * sizes
        found = _step(roomy.outer, units, places, gram, V, prices, context)
        if found is None:
            break
        V, x, z = found
    return None


def solved_with_room(relaxation: Relaxation, start: Iterate, context: Context) -> Iterate | None:
    """An iterate with a definite dual matrix, whatever the rank of X."""
    roomy = Roomy.of(relaxation, start, context)
    if roomy is None or context.remaining <= 0:
        return None
    found = attempt(roomy.conic, relaxation.conic.units, "CLARABEL", context.without_solver())
    return roomy.completed(found.x, found.z[roomy.is_outer]) if found.hint == "solved" else None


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
