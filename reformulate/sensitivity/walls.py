"""Smooth rows that stand for cones near one point."""

import numpy as np

from ..arrays import Array, starts
from ..certificates.cones import Cones
from ..graph.nodes import Graph, Kind, Nodes
from ..graph.values import Values


def by_cone(cones: Cones, values: Array) -> Array:
    return np.bincount(cones.owner, values)


class ConeRows:
    """A row for each cone: its wall, or else the tangent plane that the dual z names. Linear rows stay as they are.

    A cone that is held at its tip has an equality for each entry instead; those come last.
    """

    def __init__(self, cones: Cones, slack: Array, z: Array, is_wall: Array, is_tip: Array) -> None:
        self.cones = cones
        self.is_wall = is_wall
        linear = cones.zero + cones.nonneg
        self._is_held = is_tip[cones.owner]
        self._normals = np.append(np.ones(linear), (z * ~self._is_held)[linear:])
        self.equal = np.append(np.arange(len(is_wall)) < cones.zero, np.ones(self._is_held.sum(), bool))

        entries = Graph().variables(cones.size)
        self._values = Values(self.rows(entries), entries, slack)
        # A wall's multiplier makes its gradient do as much work as the cone's dual does.
        scales = by_cone(cones, np.abs(z * slack)) / by_cone(cones, np.abs(self._values.gradient() * slack))
        of_curved = np.where(is_wall, scales, ~is_tip)[linear:]
        self.multipliers = np.concatenate([z[:linear], of_curved, z[self._is_held]])

    def dual(self, slack: Array, multipliers: Array) -> Array:
        return -self._values.moved(slack).gradient(multipliers)

    def rows(self, slacks: Nodes) -> Nodes:
        """Expressions that must not be positive."""
        cones = self.cones
        rows = slacks.totals(cones.owner, len(self.is_wall), -self._normals)
        first_entries = {
            _quadratic_walls: cones.heads,
            _exponential_walls: cones.triples("exp")[0],
            _power_walls: cones.triples("power")[0],
        }
        for walls, first in first_entries.items():
            is_wall = self.is_wall[cones.owner[first]]
            if is_wall.any():
                rows = rows.updated(cones.owner[first[is_wall]], walls(slacks, cones)[is_wall])
        return rows.graph.concatenate([rows, -slacks[self._is_held]])


def _quadratic_walls(slacks: Nodes, cones: Cones) -> Nodes:
    owner = np.arange(len(cones.soc)).repeat(cones.soc)
    is_tail = np.arange(len(owner)) - starts(cones.soc)[owner] >= 2
    squares = slacks[cones.rows["soc"][is_tail]] ** 2.0
    return squares.totals(owner[is_tail], len(cones.soc)) - slacks[cones.heads] * slacks[cones.heads + 1]


def _exponential_walls(slacks: Nodes, cones: Cones) -> Nodes:
    x, y, z = (slacks[rows] for rows in cones.triples("exp"))
    return x + y.apply(Kind.ENTROPY, z)


def _power_walls(slacks: Nodes, cones: Cones) -> Nodes:
    x, y, z = (slacks[rows] for rows in cones.triples("power"))
    return z.apply(Kind.ABS) - x**cones.power * y ** (1 - cones.power)
