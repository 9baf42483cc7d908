"""The two spellings of MCP and SCAD: one that cancels nothing, and one that shows how far from convex they are."""

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..graph.memo import Memo
from ..graph.nodes import ZERO, Kind, Nodes, PenaltyNodes
from ..graph.normal import simplify
from ..graph.ranges import Ranges


def _positive_part(nodes: Nodes) -> Nodes:
    return nodes.apply(Kind.MAX, nodes.at(ZERO))


def folded(x: Nodes, lam: Array, gamma: float, knee: int) -> Nodes:
    """The penalty of each entry, as a function of min(|x|, gamma lam), which is accurate at any size of x."""
    lam = np.broadcast_to(lam, x.ids.shape)
    acts = lam > 0
    inner = x[acts]
    lam = lam[acts]
    size = -(-inner.apply(Kind.ABS)).apply(Kind.MAX, x.graph.constants(-gamma * lam))
    excess = _positive_part(size - knee * lam) if knee else size
    # The outer maximum changes no value. It shows the sign, and makes the penalty one node that can be respelled.
    nodes = _positive_part(size * lam - excess**2 / (2 * (gamma - knee)))
    x.graph.penalties.append(PenaltyNodes(nodes, inner, lam, gamma, knee))
    return x.at(np.full(x.ids.shape, ZERO)).updated(acts, nodes)


def weakly_convex(atoms: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """A penalty is a convex function less a square, which the other squares in its sum may outweigh."""
    graph = atoms.graph
    simplify(graph.concatenate([penalties.nodes for penalties in graph.penalties]))  # one batch for them all
    spelling = Memo()
    for penalties in graph.penalties:
        ids = graph.normal[penalties.nodes.ids]
        chosen = np.isin(ids, atoms.ids)
        if chosen.any():
            spelling[ids[chosen]] = _as_difference(penalties, chosen).ids
    found = spelling[atoms.ids]
    return found >= 0, atoms.at(found[found >= 0])


def _as_difference(penalties: PenaltyNodes, chosen: Array) -> Nodes:
    """The chosen penalties as convex functions less x² / (2 (gamma - knee))."""
    x = penalties.x[chosen]
    lam = penalties.lam[chosen]
    size = x.apply(Kind.ABS)
    bend = _positive_part(size - penalties.gamma * lam) ** 2 - x**2
    if penalties.knee:
        start = penalties.knee * lam
        bend += x.graph.map(cp.huber(cp.Variable()), x / start) * start**2
    return size * lam + bend / (2 * (penalties.gamma - penalties.knee))
