"""A graph of scalar operations, stored as one growing sparse matrix.

Row j lists the children of node j, each with a weight. An expression is an array of node numbers,
so indexing and reshaping are NumPy's, and scalars typed in a loop are no different from a vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import EPS, Array, Sparse, positions, product, spans, starts

ZERO, ONE = 0, 1  # the numbers of the two constant nodes


class Kind(IntEnum):
    ONE = 0
    VARIABLE = 1
    SUM = 2  # the weights are coefficients
    PRODUCT = 3  # the weights are exponents
    ABS = 4
    MAX = 5
    EXP = 6
    LOG = 7
    ENTROPY = 8  # a log(a / b), of two children in that order
    NONZERO = 9
    MAP = 10  # any other function of one number; the weight is its position in the graph's `functions`
    CALL = 11  # any other CVXPY atom; the nodes right after it are its outputs
    OUTPUT = 12


@dataclass(frozen=True, eq=False)
class Terms:
    """`size` lists of weighted nodes, flattened. `row` says which list each term is in, and never falls."""

    size: int
    row: Array
    node: Array
    weight: Array

    @classmethod
    def table(cls, nodes: Array, weights: Any = 1.0) -> "Terms":
        """One list for each row of a two-dimensional array."""
        flat = np.empty(nodes.shape)
        flat[...] = weights
        return cls(len(nodes), np.arange(len(nodes)).repeat(nodes.shape[1]), nodes.ravel(), flat.ravel())

    @classmethod
    def join(cls, parts: Sequence["Terms"]) -> "Terms":
        """Each list followed by its counterparts."""
        parts = [part for part in parts if len(part.row)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        row, node, weight = (np.concatenate([getattr(p, name) for p in parts]) for name in ("row", "node", "weight"))
        return cls(parts[0].size, row, node, weight)[np.argsort(row, kind="stable")]

    def __getitem__(self, which: Array | slice) -> "Terms":
        return Terms(self.size, self.row[which], self.node[which], self.weight[which])

    def with_nodes(self, node: Array, weight: Array | None = None) -> "Terms":
        return Terms(self.size, self.row, node, self.weight if weight is None else weight)

    def select(self, rows: Array) -> "Terms":
        """The lists with these numbers, or under this mask."""
        counts = self.counts
        index = spans(starts(counts)[rows], counts[rows])
        size = len(counts[rows])
        return Terms(size, np.arange(size).repeat(counts[rows]), self.node[index], self.weight[index])

    @cached_property
    def counts(self) -> Array:
        if len(self.row) > 8 * self.size:
            return np.diff(np.searchsorted(self.row, np.arange(self.size + 1)))
        return np.bincount(self.row, minlength=self.size)

    def total(self, values: Array) -> Array:
        """For each list, the sum of one value for each term."""
        return np.bincount(self.row, values, self.size)

    def all(self, holds: Array) -> Array:
        return np.bincount(self.row[~holds], minlength=self.size) == 0

    def any(self, holds: Array) -> Array:
        return ~self.all(~holds)

    def most(self, values: Array, initial: Any = 0) -> Array:
        result = np.full(self.size, initial, values.dtype)
        np.maximum.at(result, self.row, values)
        return result

    def merged(self) -> "Terms":
        """Sorted by node, with each node once in a list and no zero weight."""
        key = self.row * (int(self.node.max(initial=0)) + 1) + self.node
        terms = self
        if not np.all(key[1:] > key[:-1]):
            order = np.argsort(key, kind="stable")
            first = np.flatnonzero(np.diff(key[order], prepend=-1))
            total, size = (
                np.add.reduceat(weight, first) for weight in (self.weight[order], np.abs(self.weight[order]))
            )
            total[np.abs(total) < 2 * EPS * size] = 0  # what is left of 0.1 + 0.2 - 0.3 is not a term
            terms = Terms(self.size, self.row[order[first]], self.node[order[first]], total)
        return terms if terms.weight.all() else terms[terms.weight != 0]

    def matrix(self, columns: Array) -> Sparse:
        """The weights as a matrix over these sorted nodes, which must include every term's."""
        pointers = np.append(0, np.cumsum(self.counts))
        return sp.csr_array((self.weight, positions(columns, self.node), pointers), (self.size, len(columns)))

    @classmethod
    def of_matrix(cls, matrix: Any, columns: Array) -> "Terms":
        matrix = sp.csr_array(matrix)
        size = matrix.shape[0]
        return cls(size, np.arange(size).repeat(np.diff(matrix.indptr)), columns[matrix.indices], matrix.data)


@dataclass(frozen=True, eq=False)
class Call:
    """A CVXPY atom or cone that is used as it is. Its arguments are data, or else the next children.

    A complex argument takes its real parts and then its imaginary parts.
    """

    template: Any
    data: tuple[Any, ...]  # None for an argument that varies

    def widths(self) -> list[int]:
        pairs = zip(self.template.args, self.data)
        return [0 if given is not None else arg.size * (1 + arg.is_complex()) for arg, given in pairs]

    def arguments(self, flat: Any) -> list[Any]:
        """The arguments, given the children as a NumPy vector or as a CVXPY one."""
        found = []
        for arg, given, start in zip(self.template.args, self.data, starts(np.array(self.widths()))):
            if given is None:
                given = flat[start : start + arg.size]
                if arg.is_complex():
                    given = given + 1j * flat[start + arg.size : start + 2 * arg.size]
                given = given.reshape(arg.shape, order="C")
            found.append(cp.Expression.cast_to_const(given) if isinstance(flat, cp.Expression) else given)
        return found


class Graph:
    """Only ever grows, so every model in a chain shares one and a node's number never changes."""

    def __init__(self) -> None:
        self.size = 0
        self.kind, self.depth, self.curved = np.zeros(64, np.int8), np.zeros(64, np.int32), np.zeros(64, bool)
        self._end, self._child, self._weight = np.zeros(65, np.int64), np.zeros(64, np.int64), np.zeros(64)
        self.calls: dict[int, Call] = {}
        self.functions: list[Any] = []  # elementwise atoms, each applied to a scalar variable
        self.names: list[tuple[str, Array]] = []  # of arrays of variables
        self.complex_parts = [np.zeros((2, 0), int)]  # the real and the imaginary parts of complex variables
        self.normal = Memo()  # see normal.py
        self.interned: dict[int, int] = {}
        self.cache: dict[Any, Any] = {}  # for forms that are costly and depend on no constraint
        self._grow(Kind.SUM, np.ones(1, int), np.array([ONE]), np.zeros(1))
        self._grow(Kind.ONE, np.zeros(1, int), np.zeros(0, int), np.zeros(0))
        self.normal[np.arange(2)] = np.arange(2)

    def _grow(self, kind: Kind, counts: Array, children: Array, weights: Array) -> Array:
        first, last = self.size, self.size + len(counts)
        start, stop = self._end[first], self._end[first] + len(children)
        self.kind, self.depth, self._end = _room(self.kind, last), _room(self.depth, last), _room(self._end, last + 1)
        self._child, self._weight = _room(self._child, stop), _room(self._weight, stop)
        self.kind[first:last] = kind
        self.depth[first:last] = self.depth[children].max(initial=-1) + 1
        self._end[first + 1 : last + 1] = start + counts.cumsum()
        self.curved = _room(self.curved, last)
        if kind > Kind.SUM:
            self.curved[first:last] = True
        elif (curved := self.curved[children]).any():
            self.curved[first:last] = np.logical_or.reduceat(curved, self._end[first:last] - start)
        self._child[start:stop], self._weight[start:stop] = children, weights
        self.size = last
        return np.arange(first, last)

    def add(self, kind: Kind, terms: Terms) -> "Nodes":
        """A node for each list of children. An empty product is 1, and anything else empty is 0."""
        counts = terms.counts
        if counts.all():
            return Nodes(self, self._grow(kind, counts, terms.node, terms.weight))
        ids = np.full(terms.size, ONE if kind == Kind.PRODUCT else ZERO)
        ids[counts > 0] = self._grow(kind, counts[counts > 0], terms.node, terms.weight)
        return Nodes(self, ids)

    def tabulate(self, kind: Kind, columns: Sequence[Any], weights: Sequence[Any] | None = None) -> "Nodes":
        """A node for each entry of these broadcast arrays of children."""
        shape = np.broadcast(*columns, *(weights or ())).shape if len(columns) < 16 else np.shape(columns[0])
        children, table = np.empty((*shape, len(columns)), np.int64), np.ones((*shape, len(columns)))
        for k, column in enumerate(columns):
            children[..., k] = column
            if weights is not None:
                table[..., k] = weights[k]
        counts = np.full(children.size // len(columns), len(columns))
        return Nodes(self, self._grow(kind, counts, children.ravel(), table.ravel()).reshape(shape))

    def variables(self, count: int) -> "Nodes":
        return Nodes(self, self._grow(Kind.VARIABLE, np.zeros(count, int), np.zeros(0, int), np.zeros(0)))

    def constants(self, values: Any) -> "Nodes":
        return self.tabulate(Kind.SUM, [ONE], [values])

    def call(self, call: Call, children: Array) -> "Nodes":
        (node,) = self.add(Kind.CALL, Terms.table(children[None])).ids
        self.calls[int(node)] = call
        return self.tabulate(Kind.OUTPUT, [np.full(call.template.shape, node)])

    def map(self, atom: Any, argument: "Nodes") -> "Nodes":
        """An elementwise atom of one argument, applied to other nodes."""
        data = [getattr(item, "value", item) for item in atom.get_data() or ()]
        if (key := (type(atom), repr(data))) not in self.cache:
            self.cache[key] = len(self.functions)
            self.functions.append(atom.copy([cp.Variable()]))
        return self.tabulate(Kind.MAP, [argument.ids], [self.cache[key]])

    def concatenate(self, parts: Sequence["Nodes"]) -> "Nodes":
        return Nodes(self, np.concatenate([np.zeros(0, int), *(part.ids.ravel() for part in parts)]))

    def children(self, ids: Array) -> Terms:
        first = self._end[ids]
        counts = self._end[ids + 1] - first
        index = spans(first, counts)
        return Terms(len(ids), np.arange(len(ids)).repeat(counts), self._child[index], self._weight[index])

    def opened(self, ids: Array, kind: Kind, rows: Array, size: int) -> Terms:
        """Lists with these numbers: the children of the nodes of this kind, and any other node itself."""
        opens, first = self.kind[ids] == kind, self._end[ids]
        counts = np.where(opens, self._end[ids + 1] - first, 1)
        index = spans(first * opens, counts)
        node, weight, place = self._child[index], self._weight[index], starts(counts)[~opens]
        node[place], weight[place] = ids[~opens], 1.0
        return Terms(size, rows.repeat(counts), node, weight)

    def distinct(self, ids: Array) -> Array:
        """`np.unique`, without sorting when the ids are many."""
        if 200 * len(ids) < self.size:
            return np.unique(ids)
        seen = np.zeros(self.size, bool)
        seen[ids] = True
        return np.flatnonzero(seen)

    def flatten(self, terms: Terms) -> Terms:
        """The same weighted sums, over nodes that are not sums."""
        done = []
        while (is_sum := self.kind[terms.node] == Kind.SUM).any():
            done.append(terms[~is_sum])
            terms = terms[is_sum]
            work = (self._end[terms.node + 1] - self._end[terms.node]).sum()
            if work > 4 * len(terms.node) + 1000 or len(done) % 8 == 0:
                terms = self._through_matrices(terms, work)
            else:
                terms = self._one_level(terms)
        return Terms.join([terms, *done][::-1]).merged()

    def _one_level(self, terms: Terms) -> Terms:
        inner = self.children(terms.node)
        return Terms(terms.size, terms.row[inner.row], inner.node, terms.weight[inner.row] * inner.weight)

    def _through_matrices(self, terms: Terms, work: int) -> Terms:
        """`_one_level`, adding up duplicates on the way: shared sums would otherwise multiply."""
        sums = self.distinct(terms.node)
        if len(sums) == len(terms.node):
            return self._one_level(terms)
        inner = self.children(sums)
        columns = self.distinct(inner.node)
        return Terms.of_matrix(product(terms.matrix(sums), inner.matrix(columns)), columns)

    def below(self, ids: Array) -> Array:
        """These nodes and all that they depend on, sorted."""
        seen, front = np.zeros(self.size, bool), self.distinct(ids.ravel())
        while len(front):
            seen[front] = True
            first = self._end[front]
            front = self._child[spans(first, self._end[front + 1] - first)]
            front = self.distinct(front[~seen[front]])
        return np.flatnonzero(seen)

    def layers(self, ids: Array) -> Iterator[tuple[Kind, Array]]:
        """The operations under these nodes, in batches of one kind, children first."""
        nodes = self.below(ids)
        nodes = nodes[(self.kind[nodes] > Kind.VARIABLE) & (nodes != ZERO)]
        key = self.depth[nodes] * len(Kind) + self.kind[nodes]
        order = np.argsort(key, kind="stable")
        for batch in np.split(nodes[order], np.flatnonzero(np.diff(key[order])) + 1) if len(nodes) else ():
            yield Kind(self.kind[batch[0]]), batch


def _room(array: Array, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.zeros(4 * size, array.dtype)  # untouched pages cost nothing
    larger[: len(array)] = array
    return larger


class Memo:
    """A node for each node, or -1 where none is recorded."""

    def __init__(self) -> None:
        self._known = np.zeros(64, np.int64)

    def __getitem__(self, ids: Array) -> Array:
        self._known = _room(self._known, int(ids.max(initial=0)) + 1)
        return self._known[ids] - 1

    def __setitem__(self, ids: Array, nodes: Any) -> None:
        self._known = _room(self._known, int(ids.max(initial=0)) + 1)
        self._known[ids] = nodes + 1


Operand: TypeAlias = "Nodes | Array | float"


@dataclass(frozen=True, eq=False)
class Nodes:
    """An array of scalar expressions, with NumPy's indexing and arithmetic."""

    graph: Graph
    ids: Array

    __array_ufunc__ = None  # so that `array * nodes` comes here

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, key: Any) -> "Nodes":
        return Nodes(self.graph, np.asarray(self.ids[key]))

    def at(self, ids: Any) -> "Nodes":
        """Other nodes of the same graph."""
        return Nodes(self.graph, np.asarray(ids))

    def updated(self, key: Any, nodes: "Nodes") -> "Nodes":
        ids = self.ids.copy()
        ids[key] = nodes.ids
        return Nodes(self.graph, ids)

    def reshape(self, *shape: int) -> "Nodes":
        return Nodes(self.graph, self.ids.reshape(shape))

    @property
    def kind(self) -> Array:
        return self.graph.kind[self.ids]

    def children(self) -> Terms:
        return self.graph.children(self.ids.ravel())

    def terms(self) -> Terms:
        """Each expression as a weighted sum of nodes that are not sums. The constant term is ONE's."""
        graph, ids = self.graph, self.ids.ravel()
        if np.array_equal(graph.normal[ids], ids):  # flat and merged already
            return graph.opened(ids[ids != ZERO], Kind.SUM, np.flatnonzero(ids != ZERO), len(ids))
        return graph.flatten(Terms.table(ids[:, None]))

    def is_affine(self) -> Array:
        """Which expressions have no nonlinear operation in them. Simplify first to see through x² - x²."""
        return ~self.graph.curved[self.ids.ravel()]

    def offset(self) -> Array:
        terms = self.terms()
        return terms.total(terms.weight * (terms.node == ONE))

    def affine(self, variables: "Nodes") -> tuple[Sparse, Array]:
        """(A, b) with these expressions equal to A @ variables + b. The variables must be sorted."""
        terms = self.terms()
        return terms[terms.node != ONE].matrix(variables.ids), terms.total(terms.weight * (terms.node == ONE))

    def apply(self, kind: Kind, *others: "Nodes") -> "Nodes":
        return self.graph.tabulate(kind, [self.ids, *(other.ids for other in others)])

    def reduce(self, kind: Kind = Kind.SUM, weights: Any = 1.0) -> "Nodes":
        """One node for all the entries along the last axis."""
        table = Terms.table(self.ids.reshape(int(np.prod(self.ids.shape[:-1])), self.ids.shape[-1]), weights)
        return self.graph.add(kind, table).reshape(*self.ids.shape[:-1])

    def combined(self, matrix: Any) -> "Nodes":
        """matrix @ self, for a vector of nodes."""
        return self.graph.add(Kind.SUM, Terms.of_matrix(matrix, self.ids))

    def totals(self, row: Array, size: int, weights: Any = 1.0) -> "Nodes":
        """`size` weighted sums; `row` says, without ever falling, which one each entry belongs to."""
        return self.graph.add(Kind.SUM, Terms(size, row, self.ids, np.broadcast_to(weights, row.shape)))

    def _plus(self, sign: float, other: Operand, other_sign: float) -> "Nodes":
        if isinstance(other, Nodes):
            return self.graph.tabulate(Kind.SUM, [self.ids, other.ids], [sign, other_sign])
        return self.graph.tabulate(Kind.SUM, [ONE, self.ids], [other_sign * other, sign])

    def __add__(self, other: Operand) -> "Nodes":
        return self._plus(1.0, other, 1.0)

    def __sub__(self, other: Operand) -> "Nodes":
        return self._plus(1.0, other, -1.0)

    def __rsub__(self, other: Operand) -> "Nodes":
        return self._plus(-1.0, other, 1.0)

    def __mul__(self, other: Operand) -> "Nodes":
        if isinstance(other, Nodes):
            return self.apply(Kind.PRODUCT, other)
        return self.graph.tabulate(Kind.SUM, [self.ids], [other])

    def __truediv__(self, other: Operand) -> "Nodes":
        if isinstance(other, Nodes):
            return self.graph.tabulate(Kind.PRODUCT, [self.ids, other.ids], [1.0, -1.0])
        return self * (1 / other)

    def __rtruediv__(self, other: Array | float) -> "Nodes":
        return self**-1.0 * other

    def __pow__(self, exponent: Array | float) -> "Nodes":
        return self.graph.tabulate(Kind.PRODUCT, [self.ids], [exponent])

    def __neg__(self) -> "Nodes":
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__
