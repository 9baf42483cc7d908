"""The two spellings of MCP and SCAD: one that cancels nothing, and one that shows how far from convex they are."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..graph.nodes import ZERO, Kind, Memo, Nodes
from ..graph.normal import simplify
from ..graph.ranges import Ranges


@dataclass(frozen=True, eq=False)
class _Reading:
    nodes: Nodes
    x: Nodes
    lam: Array
    gamma: float
    knee: int

    def as_difference(self, chosen: Array) -> Nodes:
        """These penalties as convex functions less x² / (2 (gamma - knee))."""
        x, lam = self.x[chosen], self.lam[chosen]
        size = x.apply(Kind.ABS)
        bend = _positive_part(size - self.gamma * lam) ** 2 - x**2
        if self.knee:
            start = self.knee * lam
            bend += x.graph.map(cp.huber(cp.Variable()), x / start) * start**2
        return size * lam + bend / (2 * (self.gamma - self.knee))


def _positive_part(nodes: Nodes) -> Nodes:
    return nodes.apply(Kind.MAX, nodes.at(ZERO))


def folded(x: Nodes, lam: Array, gamma: float, knee: int) -> Nodes:
    """The penalty of each entry, as a function of min(|x|, gamma lam), which is accurate at any size of x."""
    lam = np.broadcast_to(lam, x.ids.shape)
    acts = lam > 0
    inner, lam = x[acts], lam[acts]
    size = -(-inner.apply(Kind.ABS)).apply(Kind.MAX, x.graph.constants(-gamma * lam))
    excess = _positive_part(size - knee * lam) if knee else size
    # The outer maximum changes no value. It shows the sign, and makes the penalty one node that can be respelled.
    nodes = _positive_part(size * lam - excess**2 / (2 * (gamma - knee)))
    x.graph.cache.setdefault(_Reading, []).append(_Reading(nodes, inner, lam, gamma, knee))
    return x.at(np.full(x.ids.shape, ZERO)).updated(acts, nodes)


def weakly_convex(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """A penalty is a convex function less a square, which the other squares in its sum may outweigh."""
    readings, spelling = atoms.graph.cache.get(_Reading, []), Memo()
    simplify(atoms.graph.concatenate([reading.nodes for reading in readings]))  # in one batch, however many they are
    for reading in readings:
        ids = atoms.graph.normal[reading.nodes.ids]
        if (chosen := np.isin(ids, atoms.ids)).any():
            spelling[ids[chosen]] = reading.as_difference(chosen).ids
    found = spelling[atoms.ids]
    return found >= 0, atoms.at(found[found >= 0])
