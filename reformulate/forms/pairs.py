"""Functions of at most two boolean variables, as truth tables."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .dependence import support
from .graph import Graph, Kind, Nodes
from .values import operate

_FIRST, _SECOND = np.array([[0.0], [0], [1], [1]]), np.array([[0.0], [1], [0], [1]])


@dataclass(frozen=True, eq=False)
class Tables:
    """values[:, k] is the k-th expression at (first[k], second[k]) = (0, 0), (0, 1), (1, 0) and (1, 1).

    With one variable, the two are the same and the middle values repeat their neighbours'. With
    none, both are ZERO. With more than two, or an atom that cannot be tabulated, the values are NaN.
    """

    first: Array
    second: Array
    values: Array

    @classmethod
    def of(cls, nodes: Nodes) -> "Tables":
        graph = nodes.graph
        first, second = support(nodes)
        return cls(first, second, _tabulate(graph, nodes.ids, first, second))

    def __getitem__(self, which: Array) -> "Tables":
        return Tables(self.first[which], self.second[which], self.values[:, which])

    @property
    def is_known(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=0))


def _tabulate(graph: Graph, ids: Array, first: Array, second: Array) -> Array:
    kinds, values = graph.kind[ids], np.full((4, len(ids)), np.nan)
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        chosen = np.flatnonzero(kinds == kind)
        own, i, j = ids[chosen], first[chosen], second[chosen]
        if kind == Kind.ONE:
            values[:, chosen] = 1.0
        elif kind == Kind.VARIABLE:
            values[:, chosen] = np.where(own == i, _FIRST, np.where(own == j, _SECOND, np.nan))
        elif kind < Kind.CALL:
            children = Nodes(graph, own).terms() if kind == Kind.SUM else graph.children(own)
            live = children.counts > 0
            inner = _tabulate(graph, children.node, i[children.row], j[children.row])
            values[:, chosen[~live]] = 0.0
            if live.any():
                values[:, chosen[live]] = operate(
                    graph, Kind(kind), children if live.all() else children.select(live), inner
                )
    return values
