"""Functions of at most two boolean variables, as truth tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, chunks
from .dependence import support
from .expanding import expand
from .graph import ONE, Graph, Kind, Nodes
from .quadratic import Quadratic
from .text import show
from .values import operate

# The tables of another variable, the first, the second, both at once, and the constant 1.
_LEAVES = np.array([[np.nan] * 4, [0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]]).T.copy()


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
    def of(cls, nodes: Nodes, weights: Array | float = 1.0) -> "Tables":
        graph = nodes.graph
        first, second = support(nodes)
        values = np.empty((4, len(nodes)))
        for chunk in chunks(len(nodes)):
            values[:, chunk] = _tabulate(graph, nodes.ids[chunk], first[chunk], second[chunk])
        values *= weights
        return cls(first, second, values)

    @classmethod
    def join(cls, parts: Sequence["Tables"]) -> "Tables":
        names = ("first", "second", "values")
        return cls(*(np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names))

    def __getitem__(self, which: Array) -> "Tables":
        return Tables(self.first[which], self.second[which], self.values[:, which])

    @cached_property
    def is_known(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=0))


def _tabulate(graph: Graph, ids: Array, first: Array, second: Array) -> Array:
    kinds = np.maximum(graph.kind[ids], np.int8(Kind.VARIABLE))  # ONE is a leaf like the variables
    if len(ids) and (kinds == kinds[0]).all():
        return _tabulate_kind(graph, Kind(kinds[0]), ids, first, second)
    values = np.empty((4, len(ids)))
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        chosen = np.flatnonzero(kinds == kind)
        values[:, chosen] = _tabulate_kind(graph, Kind(kind), ids[chosen], first[chosen], second[chosen])
    return values


def _tabulate_kind(graph: Graph, kind: Kind, ids: Array, first: Array, second: Array) -> Array:
    if kind == Kind.VARIABLE:
        return _LEAVES.take((ids == first) + 2 * (ids == second) + 4 * (ids == ONE), axis=1)
    if kind >= Kind.CALL:
        return np.full((4, len(ids)), np.nan)
    children = Nodes(graph, ids).terms() if kind == Kind.SUM else graph.children(ids)
    inner = _tabulate(graph, children.node, children.spread(first), children.spread(second))
    if (live := children.counts > 0).all():
        return operate(graph, kind, children, inner)
    values = np.zeros((4, len(ids)))
    values[:, live] = operate(graph, kind, children.select(live), inner)
    return values


def pairwise(objective: Nodes) -> Tables | str:
    """The objective's terms as truth tables. Wide quadratics are multiplied out first."""
    terms = objective.terms()
    tables = Tables.of(objective.at(terms.node), terms.weight)
    if not (known := tables.is_known).all():
        quadratic = Quadratic.of(objective.graph.add(Kind.SUM, terms[~known]))
        H, _, node = quadratic.gram(np.zeros(1, int))
        H = sp.triu(H + sp.triu(H, 1), format="coo")
        values = np.outer([0, 0, 0, 1], H.data)
        values[2, H.row == H.col] = H.data[H.row == H.col]
        terms = expand(quadratic.without_curvature()).terms()
        rest = Tables.of(objective.at(terms.node), terms.weight)
        if not rest.is_known.all():
            return f"{show(objective.at(terms.node[~rest.is_known][:1]))} cannot be written with pairs of booleans"
        tables = Tables.join([tables[known], Tables(node[H.row], node[H.col], values), rest])
    return tables if np.isfinite(tables.values).all() else "the objective is undefined at some boolean points"
