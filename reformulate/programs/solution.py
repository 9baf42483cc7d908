"""A solver's iterate, and the witnesses and points that are made from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, largest
from ..certificates.conic import Conic
from ..certificates.duals import DualPoint, Farkas, recedes
from ..certificates.rounding import rounding
from .centring import Centred
from .correction import ConicEquations
from .newton import polished

# Columns this near to dependent are sheared before a dual is checked. Rounding is then 1e-9 of a real residual.
NEARLY_DEPENDENT = 1e-6
# In typical units, a solver's iterate is below this where the optimum has a zero.
NEGLIGIBLE = 1e-5
# A bound within this share of the cost is not worth improving.
AFFORDABLE = 3e-7
MOST_PRUNINGS = 50


@dataclass(frozen=True, eq=False)
class Iterate:
    """What a solver ends with, in the program's own units. `hint` is its opinion, never evidence.

    With "infeasible" `z` is a candidate Farkas vector, and with "unbounded" `x` is a candidate ray.
    """

    x: Array
    z: Array
    hint: Literal["solved", "infeasible", "unbounded"] = "solved"


@dataclass(frozen=True, eq=False)
class Solution:
    """An iterate of a centred program. Its points and directions are in the variables that the program came in."""

    centred: Centred
    iterate: Iterate
    is_sharp: bool = False  # its zeros and its tight rows are meant exactly

    @property
    def hint(self) -> str:
        return self.iterate.hint

    @cached_property
    def x(self) -> Array:
        return self.centred.outward(self.iterate.x, is_point=self.hint == "solved")

    @property
    def z(self) -> Array:
        return self.iterate.z

    @cached_property
    def point(self) -> Array | None:
        """x, moved until it is feasible to rounding."""
        conic, y = self.centred.conic, self.iterate.x
        slack = conic.b - conic.A @ y
        if self.is_sharp:
            slack = np.where(self._is_tight, 0, slack)
        else:  # a little inside, since the user's own cones are evaluated with other rounding
            slack = conic.cones.member(slack) + 16 * rounding(abs(conic.A) @ np.abs(y)) * conic.cones.inward
        matrix = sp.hstack([conic.A, sp.eye_array(len(slack), format="csr")], format="csr")
        found = ConicEquations(matrix, -conic.b, conic.cones, False).solved(np.append(y, slack), self.is_sharp)
        return None if found is None else self.centred.outward(found[: len(y)])

    @cached_property
    def dual(self) -> DualPoint:
        """z, moved until its residual is rounding or small enough to pay for. Failing that, the best there is."""
        target = self.centred.conic.cost(self.iterate.x)
        best = DualPoint(self.centred.conic, self.iterate.x, np.full(len(self.z), np.nan))
        least = -np.inf
        for count, z in enumerate(self._duals()):
            centred = self.centred.sheared(self.iterate.x, z, NEARLY_DEPENDENT)
            y = centred.inward(self.iterate.x, self.centred)
            if (exact := _corrected_dual(centred, y, z, np.ones(len(y), bool), self.is_sharp)) is not None:
                return exact
            if count > 0:
                continue
            for charged in _charged_duals(centred, y, self.z):
                if (bound := charged.bound().value) > least:
                    best, least = charged, bound
                if least >= target - AFFORDABLE * abs(target):
                    return best
        return best

    @cached_property
    def bound(self) -> float:
        return self.dual.bound().value

    def _duals(self) -> Iterator[Array]:
        """A cone with room to spare has no price, and a solver leaves it a tiny one. So zero is tried first."""
        slacks, prices = self._sizes_by_cone
        conic = self.centred.conic
        work = self.z * (conic.b - conic.A @ self.iterate.x)
        is_at_wall = np.abs(conic.cones.totals(work)) < 1e-3 * conic.cones.totals(np.abs(work))
        is_idle = (prices < 1e-3 * slacks) & ~is_at_wall
        if is_idle.any():
            yield np.where(is_idle, 0, self.z)
        yield from without_noise(conic, self.z)

    @cached_property
    def _sizes_by_cone(self) -> tuple[Array, Array]:
        """For each row, the sizes of its cone's slack and dual in typical units."""
        conic = self.centred.conic
        cones, units = conic.cones, conic.units
        slacks = np.abs(conic.b - conic.A @ self.iterate.x) / units.rows
        slacks[: cones.zero] = 0
        return cones.totals(slacks), cones.totals(np.abs(self.z) * units.rows / units.cost)

    @property
    def _is_tight(self) -> Array:
        slacks, prices = self._sizes_by_cone
        return slacks < np.clip(1e-3 * prices, 1e-9, NEGLIGIBLE)

    def variants(self) -> Iterator["Solution"]:
        """This solution; and then, if it needs that, the same with its negligible entries held at zero.

        An optimum of zero needs it, since there a solver's ten digits are none at all.
        """
        yield self
        conic, y = self.centred.conic, self.iterate.x
        units = conic.units
        cost = conic.cost(y)
        if self.point is None or min(abs(cost), abs(cost - conic.c)) < NEGLIGIBLE * units.cost:
            y = np.where(np.abs(y) < NEGLIGIBLE * units.columns, 0, y)
            z = np.where(np.abs(self.z) * units.rows < NEGLIGIBLE * units.cost, 0, self.z)
            yield replace(self, iterate=Iterate(y, z), is_sharp=True)
            if self.polished is not self:
                yield self.polished

    @cached_property
    def polished(self) -> "Solution":
        """The same to the last digit, if it is clear which cones are tight. Otherwise it is this solution itself."""
        conic = self.centred.conic
        slacks, prices = self._sizes_by_cone
        is_linear = np.arange(conic.cones.size) < conic.cones.zero + conic.cones.nonneg
        margin = np.where(is_linear, 1, NEGLIGIBLE)
        found = polished(conic, self.iterate.x, self.z, prices < margin * slacks, slacks <= margin * prices)
        return self if found is None else replace(self, iterate=Iterate(*found), is_sharp=True)

    def farkas(self) -> Farkas | None:
        conic = self.centred.conic
        for z in without_noise(conic, self.z, (1e-8, 1e-4, 0)):
            sheared = self.centred.sheared(np.zeros(len(conic.q)), z, NEARLY_DEPENDENT).conic
            found = ConicEquations(sheared.A.T.tocsr(), np.zeros(len(conic.q)), conic.cones, True).solved(z)
            if found is None:
                continue
            proof = Farkas(sheared, found, 2 * self.centred.former_offsets @ np.abs(found))
            if proof.bound().value == np.inf:
                return proof
        return None


def _corrected_dual(centred: Centred, x: Array, z: Array, columns: Array, holds_zeros: bool) -> DualPoint | None:
    """The dual with no residual in these columns."""
    conic = centred.conic
    matrix = conic.stationarity if columns.all() else conic.stationarity[columns]
    found = ConicEquations(matrix, conic.q[columns], conic.cones, dual=True).solved(np.append(x, z), holds_zeros)
    if found is None:
        return None
    x, z = np.split(found, [len(x)])
    return DualPoint(conic, x, z, centred.former_size(x, z), centred.given.units.cost)


def _charged_duals(centred: Centred, x: Array, z: Array) -> Iterator[DualPoint]:
    """Duals that leave some slopes to be charged over their ranges.

    Where costs fade below a solver's accuracy, as in a discounted plan, no correction finds their prices.
    """
    for share in (0.03, 0.01):
        pruned, is_charged = _pruned(centred.conic, x, z, share)
        if is_charged.any() and (dual := _corrected_dual(centred, x, pruned, ~is_charged, False)) is not None:
            yield dual


def _pruned(conic: Conic, x: Array, z: Array, share: float) -> tuple[Array, Array]:
    """z without the prices that tilt a slope toward a far limit; and the slopes to charge.

    A slope above this share of its terms is taken as beyond correction.
    """
    entries, magnitudes = conic.A.tocoo(), abs(conic.stationarity)
    for _ in range(MOST_PRUNINGS):
        both = np.append(x, z)
        slope = conic.q + conic.stationarity @ both
        is_lost = np.abs(slope) > share * (np.abs(conic.q) + magnitudes @ np.abs(both))
        if not is_lost.any():
            return z, is_lost
        distance = np.abs(np.where(slope > 0, *conic.ranges) - x)
        is_costly = is_lost & (distance > 3 * (np.abs(x) + conic.units.columns))
        tilts = is_costly[entries.col] & (entries.data * z[entries.row] * slope[entries.col] > 0)
        if not tilts.any():
            break
        z = z * (conic.cones.totals(np.bincount(entries.row[tilts], minlength=len(z))) == 0)
    return z, is_lost & np.isfinite(distance)


def recession(conic: Conic, rough: Array) -> Array | None:
    """A direction near this one in which the constraints allow any step, and the cost has no curvature."""
    matrix = sp.block_array([[conic.A, sp.eye_array(len(conic.b))], [conic.P, None]], format="csr")
    equations = ConicEquations(matrix, np.zeros(matrix.shape[0]), conic.cones, False)
    start = np.append(rough, -conic.A @ rough)
    sizes = np.append(np.abs(rough) / conic.units.columns, conic.cones.weakest(conic.A @ rough / conic.units.rows))
    for cleaned in _above(start, sizes, (1e-8, 1e-4, 0)):
        found = equations.solved(cleaned, holds_zeros=True)
        if found is not None and (direction := found[: len(rough)]).any() and recedes(conic, direction):
            return direction
    return None


def without_noise(conic: Conic, z: Array, levels: tuple[float, ...] = (0, 1e-9, 1e-6, 1e-4)) -> Iterator[Array]:
    """What should be zero comes out as noise, so drop what is below each of these shares of the largest entry."""
    return _above(z, conic.cones.weakest(z * conic.units.rows), levels)


def _above(vector: Array, sizes: Array, levels: tuple[float, ...]) -> Iterator[Array]:
    counts = set()
    for level in levels:
        kept = sizes >= level * largest(sizes)
        if kept.sum() not in counts:
            counts.add(kept.sum())
            yield np.where(kept, vector, 0)
