"""Checks a conic dual as the multipliers of a smooth problem, in which rows stand for the cones."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, largest
from ..certificates.cones import Cones
from ..certificates.conic import Conic
from ..certificates.rounding import rounding
from ..graph.nodes import Graph, Nodes
from ..graph.values import Values
from .balance import Solved
from .newton import Smooth, settled
from .walls import ConeRows, by_cone

# On a smooth wall the terms of slack @ dual cancel to less than this share. At a tip they do not cancel.
CANCELLED = 1e-4
# The rest are shares of a cone's size.
NEAR = 1e-3  # to its tip, or to where its plane touches; the square is how far outside it a point may lie
TOUCHING = 1e-8  # from its plane to the point; the tilt of the plane is about the root of this
INWARD = 1e-8  # a step into it
ALONG = 1e-4  # the most that its slack may move meanwhile
VAGUE = 1e-2  # the least that an entry of its dual counts for


@dataclass(frozen=True, eq=False)
class SmoothConic:
    """Minimise a smooth `objective` subject to smooth `slacks` in `cones`."""

    variables: Nodes
    objective: Nodes
    slacks: Nodes
    cones: Cones

    @classmethod
    def of(cls, conic: Conic) -> "SmoothConic":
        x = Graph().variables(len(conic.q))
        is_squared = np.diff(conic.P.indptr) > 0
        squares = x[is_squared] * x.combined(conic.P[is_squared] / 2) if is_squared.any() else x[:0]
        weights = np.append(conic.q, np.ones(len(squares)))
        objective = x.graph.concatenate([x, squares]).reduce(weights=weights).reshape(1)
        return cls(x, objective, conic.b - x.combined(conic.A), conic.cones)


def checked_dual(problem: SmoothConic, x: Array, z: Array, row_units: Array) -> Array | None:
    """The dual, refined and with exact zeros on the slack cones; None if x and z are not near an optimal pair."""
    cones = problem.cones
    if cones.is_polyhedral:
        smooth = Smooth(problem.variables, problem.objective, -problem.slacks, np.arange(cones.size) < cones.zero)
        found = settled(smooth.at(x), z)
        return None if found is None else found.multipliers
    pair = _Pair(problem, x, cones.member(z, dual=True), row_units)
    walls = pair.smooth_walls()
    dual = pair.checked(walls)
    # Walls sharpen the dual. But beside planes, which lack their cones' curvature, the steps may drift.
    has_planes = not walls[cones.zero + cones.nonneg :].all()
    if dual is None and walls.any() and has_planes:
        return pair.checked(np.zeros_like(walls))
    return dual


class _Pair:
    """A point and a dual that are nearly complementary.

    For each cone, `work` is the size of the terms of slack @ dual, and `clearance` is what they cancel to. `worth`
    is the work with each entry of the slack at its typical size, from `sizes`.
    """

    def __init__(self, problem: SmoothConic, x: Array, z: Array, row_units: Array) -> None:
        cones = problem.cones
        self.problem = problem
        self.cones = cones
        self.x = x
        self.z = z
        self.slacks = Values(problem.slacks, problem.variables, x)
        slack = self.slacks.value
        self.is_curved = np.arange(cones.owner[-1] + 1) >= cones.zero + cones.nonneg
        self.work = by_cone(cones, np.abs(z * slack)) * self.is_curved
        self.clearance = np.abs(by_cone(cones, z * slack))
        self.noise = rounding(self.slacks.value_sizes)

        self.sizes = cones.balanced(np.abs(slack) + row_units * self._share_of(row_units)[cones.owner])
        self.worth = by_cone(cones, np.abs(z) * self.sizes) * self.is_curved

    def _share_of(self, row_units: Array) -> Array:
        """An entry at zero needs a unit, but far from the origin typical ones are too large. This much of them is used.

        No cone is made worth more than the one that does most work. Only one at an edge, which does none, may go by
        its own slack instead.
        """
        cones = self.cones
        typical_worth = by_cone(cones, np.abs(self.z) * row_units)
        own = by_cone(cones, np.abs(self.slacks.value) / row_units) / np.bincount(cones.owner)
        at_edge = own * (self.clearance >= CANCELLED * self.work)
        share = np.fmin(np.fmax(at_edge, largest(self.work) / typical_worth), 1)
        return np.where(share > 0, share, 1)

    def smooth_walls(self) -> Array:
        is_wall = self.is_curved & (self.clearance < CANCELLED * self.work) & (self.work > NEAR * self.worth)
        is_wall[self.cones.owner[self.cones.rows["psd"]]] = False
        return is_wall

    def checked(self, is_wall: Array) -> Array | None:
        """A cone that its plane does not describe may still be at its tip."""
        dual, is_doubtful = self._refined(is_wall, np.zeros_like(is_wall))
        if is_doubtful.any() and not is_wall[is_doubtful].any():
            dual, is_doubtful = self._refined(is_wall, is_doubtful)
        return None if is_doubtful.any() else dual

    def _refined(self, is_wall: Array, is_tip: Array) -> tuple[Array | None, Array]:
        """The dual if Newton's steps settle, and the cones for which their rows then do not stand."""
        cones = self.cones
        count = len(is_wall)
        rows = ConeRows(cones, self.slacks.value, self.z, is_wall, is_tip)
        has_row = self.is_curved & ~is_tip
        unit_worth = np.where(has_row, self.worth / rows.multipliers[:count], 0)  # at a multiplier of 1
        found = self._settled(rows, unit_worth)
        if found is None:
            return None, np.zeros(count, bool)
        landed = self.slacks.moved(self.x + found.step).value
        dual = rows.dual(landed, found.multipliers)

        is_priced = has_row & (found.multipliers[:count] != 0)
        has_room = self._has_room(found, landed, is_priced & ~is_wall, unit_worth)
        is_right = has_room & (is_wall | self._is_tangent(landed))
        is_outside = np.abs(cones.member(dual, dual=True) - dual) > NEAR**2 * np.abs(dual)
        is_at_tip = self._is_short(landed, NEAR**2) & (by_cone(cones, is_outside) == 0)
        return dual, (is_priced & ~is_right) | (is_tip & ~is_at_tip)

    def _settled(self, rows: ConeRows, unit_worth: Array) -> Solved | None:
        problem = self.problem
        start = Smooth(problem.variables, problem.objective, rows.rows(problem.slacks), rows.equal).at(self.x)
        most_worth = max(largest(self.work), start.cost.value_sizes[0])

        def least_forces(multipliers: Array) -> Array:
            worth = np.minimum(unit_worth * multipliers[: len(unit_worth)], most_worth)
            return self.slacks.gradient_sizes(VAGUE * worth[self.cones.owner] / self.sizes)

        return settled(start, rows.multipliers, least_forces)

    def _has_room(self, found: Solved, landed: Array, is_priced_plane: Array, unit_worth: Array) -> Array:
        """Whether each cone's slack stays near during a short step into all of them.

        Where the cones leave no room inside them, a dual can close the gap by growing without end. Then a short step
        into them is a long one along them.
        """
        moves = (landed - self.slacks.value) / self.sizes
        drift = largest(moves[is_priced_plane[self.cones.owner]])
        depth = max(INWARD, VAGUE * drift)  # the further a point has slid along a plane, the more room it takes
        at_tips = np.zeros(len(found.multipliers) - len(unit_worth))
        inward = found.rows.retreat(np.append(-depth * unit_worth, at_tips))
        if inward is None:
            return np.zeros(len(unit_worth), bool)
        inside = self.slacks.moved(self.x + found.step + inward).value
        return self._is_short(inside - landed, ALONG)

    def _is_tangent(self, landed: Array) -> Array:
        """Whether each plane touches its cone at the point, and the steps have stayed near there."""
        slack = self.slacks.value
        is_inside = self._is_short(self.cones.member(slack) - slack, NEAR**2)
        is_touching = self.clearance <= TOUCHING * self.worth + by_cone(self.cones, np.abs(self.z) * self.noise)
        return is_inside & is_touching & self._is_short(landed - slack, NEAR) & ~self._is_vertical(landed)

    def _is_vertical(self, landed: Array) -> Array:
        """Whether an exponential cone is held where y log y has no slope. Planes come near, but none touches."""
        x, y, _ = self.cones.triples("exp")
        is_held = landed[y] <= NEAR**2 * np.abs(self.slacks.value[y]) + self.noise[y]
        is_priced = np.abs(self.z[x]) * self.sizes[x] > NEAR * self.worth[self.cones.owner[x]]
        return np.isin(np.arange(len(self.worth)), self.cones.owner[x[is_held & is_priced]])

    def _is_short(self, move: Array, share: float) -> Array:
        return by_cone(self.cones, np.abs(move) > share * self.sizes + self.noise) == 0
