"""Functions of at most two boolean variables, as truth tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, chunks, where
from ...certificates.rounding import charged_sum, rounding
from ...forms.whole import constant_sizes
from ...graph.dependence import support
from ...graph.expanding import expand
from ...graph.folding import fold
from ...graph.nodes import ONE, ZERO, Graph, Kind, Nodes, Terms
from ...graph.normal import simplify
from ...graph.operations import operate
from ...graph.quadratic import Quadratic
from ...graph.text import show

Operation = Callable[[Graph, Kind, Terms, Array], Array]

# The corners of a truth table, named by the variables that are 1 there.
NEITHER, ONLY_SECOND, ONLY_FIRST, BOTH = range(4)

# The tables of another variable, the first, the second, both at once, and the constant 1.
_LEAVES = np.array([[np.nan] * 4, [0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]]).T.copy()

_UNDEFINED = "the objective is undefined at some boolean points"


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
    def of(cls, nodes: Nodes, weights: Array | float = 1.0, operation: Operation = operate) -> "Tables":
        graph = nodes.graph
        first, second = support(nodes)
        values = np.empty((4, len(nodes)))
        for chunk in chunks(len(nodes)):
            values[:, chunk] = _tabulate(graph, nodes.ids[chunk], first[chunk], second[chunk], operation)
        values *= weights
        return cls(first, second, values)

    @classmethod
    def of_limits(cls, nodes: Nodes) -> "Tables":
        """With zero wherever a value is only the rounding of its own terms, by which a point may miss a limit."""
        tables = cls.of(nodes)
        sizes = cls.of(nodes, operation=_operate_on_sizes).values + constant_sizes(nodes)
        tables.values[np.abs(tables.values) <= rounding(np.nan_to_num(sizes, posinf=0))] = 0
        return tables

    @classmethod
    def join(cls, parts: Sequence["Tables"]) -> "Tables":
        return cls(
            np.concatenate([part.first for part in parts]),
            np.concatenate([part.second for part in parts]),
            np.hstack([part.values for part in parts]),
        )

    def __getitem__(self, which: Array | slice) -> "Tables":
        return Tables(self.first[which], self.second[which], self.values[:, which])

    @cached_property
    def is_known(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=0))

    def least_total(self, values: Array) -> float:
        """At most the sum of one value from each table. A constant is a datum, which has no rounding to pay for."""
        is_constant = self.second == ZERO
        return float(values[is_constant].sum()) + charged_sum(np.where(is_constant, 0, values))

    @property
    def floor(self) -> float:
        """The sum if each expression is least."""
        return self.least_total(self.values.min(axis=0))


def _operate_on_sizes(graph: Graph, kind: Kind, children: Terms, sizes: Array) -> Array:
    if kind == Kind.SUM:
        children = children.with_nodes(children.node, np.abs(children.weight))
    return np.abs(operate(graph, kind, children, sizes))


def _tabulate(graph: Graph, ids: Array, first: Array, second: Array, operation: Operation) -> Array:
    """Each node's table in its own two variables. A shared node gets one for each use, since those may differ."""
    kinds = np.maximum(graph.kind[ids], np.int8(Kind.VARIABLE))  # ONE is a leaf like the variables
    if len(ids) and (kinds == kinds[0]).all():
        return _tabulate_kind(graph, Kind(kinds[0]), ids, first, second, operation)
    values = np.empty((4, len(ids)))
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        chosen = np.flatnonzero(kinds == kind)
        values[:, chosen] = _tabulate_kind(graph, Kind(kind), ids[chosen], first[chosen], second[chosen], operation)
    return values


def _tabulate_kind(graph: Graph, kind: Kind, ids: Array, first: Array, second: Array, operation: Operation) -> Array:
    if kind == Kind.VARIABLE:
        leaf = (ids == first) + np.uint8(2) * (ids == second) + np.uint8(4) * (ids == ONE)
        return _LEAVES.take(leaf, axis=1)
    if kind >= Kind.CALL:
        return np.full((4, len(ids)), np.nan)
    children = Nodes(graph, ids).terms() if kind == Kind.SUM else graph.children(ids)
    inner = _tabulate(graph, children.node, children.spread(first), children.spread(second), operation)
    has_children = children.counts > 0
    if has_children.all():
        return operation(graph, kind, children, inner)
    values = np.zeros((4, len(ids)))
    values[:, has_children] = operation(graph, kind, children.select(has_children), inner)
    return values


def _expanded_size(atoms: Nodes, weights: Array) -> float:
    """The sum of the magnitudes of a polynomial's terms, multiplied out but not yet collected."""
    graph = atoms.graph
    atoms = simplify(atoms)
    sizes = np.ones(graph.size)
    sizes[ZERO] = 0
    own = fold(atoms, sizes, otherwise=lambda layer, inner: _operate_on_sizes(graph, layer.kind, layer.children, inner))
    return float(np.abs(weights) @ own)


class Pairwise:
    """An objective's terms, to be turned into truth tables."""

    def __init__(self, objective: Nodes) -> None:
        self._graph = objective.graph
        self._terms = objective[:].terms()  # of a copy, so that the model does not hold on to millions of them
        self._first, self._second = support(objective.at(self._terms.node))

    @property
    def pair_count(self) -> int:
        """Of the terms in more than one variable. Multiplying some out can give more."""
        return int(np.count_nonzero(self._first != self._second))

    def tabulate(self, take: Callable[[Tables], None]) -> str | None:
        """Hand over the tables, a chunk at a time. Returns why some terms have none, if so."""
        terms = self._terms
        is_known = np.empty(len(terms.node), bool)
        for chunk in chunks(len(terms.node)):
            first = self._first[chunk]
            second = self._second[chunk]
            values = _tabulate(self._graph, terms.node[chunk], first, second, operate)
            tables = Tables(first, second, values * terms.weight[chunk])
            is_known[chunk] = tables.is_known
            known = tables[where(tables.is_known)]
            if not np.isfinite(known.values).all():
                return _UNDEFINED
            take(known)
        if is_known.all():
            return None
        expanded = _multiplied_out(self._graph, terms[~is_known])
        if isinstance(expanded, str):
            return expanded
        tables = Tables.join(expanded)
        if not np.isfinite(tables.values).all():
            return _UNDEFINED
        take(tables)
        return None


def _multiplied_out(graph: Graph, wide: Terms) -> list[Tables] | str:
    """Terms in many variables, as their products of two, the rest, and a charge for what expanding them rounds."""
    quadratic = Quadratic.of(graph.add(Kind.SUM, wide))
    products = _products(quadratic)
    terms = expand(quadratic.without_curvature()).terms()
    rest = Tables.of(Nodes(graph, terms.node), terms.weight)
    if not rest.is_known.all():
        culprit = Nodes(graph, terms.node[~rest.is_known][:1])
        return f"{show(culprit)} cannot be written with pairs of booleans"
    charge = rounding(_expanded_size(Nodes(graph, wide.node), wide.weight))
    return [products, rest, Tables.of(graph.constants([-charge]))]


def _products(quadratic: Quadratic) -> Tables:
    H, _, node = quadratic.gram(np.zeros(1, int))
    H = sp.triu(H + sp.triu(H, 1), format="coo")
    values = np.zeros((4, H.nnz))
    values[BOTH] = H.data
    is_square = H.row == H.col
    values[ONLY_FIRST, is_square] = H.data[is_square]
    return Tables(node[H.row], node[H.col], values)
