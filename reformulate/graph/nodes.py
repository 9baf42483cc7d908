"""A graph of scalar operations, stored as one growing sparse matrix.

Row j lists the children of node j, each with a weight. An expression is an array of node numbers,
so indexing and reshaping are NumPy's, and scalars typed in a loop are no different from a vector.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import cvxpy as cp
import numpy as np

from ..arrays import Array, Sparse, chunks, product, require_room, spans, starts
from .terms import ONE as ONE
from .terms import ZERO as ZERO
from .terms import Terms as Terms

if TYPE_CHECKING:
    from .quadratic import Squares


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
class Call:
    """A CVXPY atom or cone that is used as it is. Its arguments are data, or else the next children.

    A complex argument takes its real parts and then its imaginary parts.
    """

    template: Any
    data: tuple[Any, ...]  # None for an argument that varies

    def widths(self) -> list[int]:
        pairs = zip(self.template.args, self.data)
        return [0 if given is not None else arg.size * (1 + arg.is_complex()) for arg, given in pairs]

    def by_argument(self, flat: Array) -> list[Array]:
        """One value for each child, split by the argument that the child is in."""
        return np.split(flat, np.cumsum(self.widths())[:-1])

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


@dataclass(frozen=True, eq=False)
class Penalties:
    """Nodes that are the MCP or the SCAD penalty of each x. Their other spelling is in reading/penalties.py."""

    nodes: "Nodes"
    x: "Nodes"
    lam: Array
    gamma: float
    knee: int


class Graph:
    """Only ever grows, so every model in a chain shares one and a node's number never changes."""

    def __init__(self) -> None:
        self.size = 0
        self.kind, self.depth, self.curved = np.zeros(64, np.int8), np.zeros(64, np.int32), np.zeros(64, bool)
        self._end, self._child, self._weight = np.zeros(64, np.int64), np.zeros(64, np.int64), np.zeros(64)
        self.calls: dict[int, Call] = {}
        self.deferred: dict[int, Callable[[], Nodes]] = {}  # calls that the normal form spells out after all
        self.functions: list[Any] = []  # elementwise atoms, each applied to a scalar variable
        self._function_places: dict[tuple[Any, ...], int] = {}  # by the atom's type and data
        self.names: list[tuple[str, Array]] = []  # of arrays of variables; only ever printed
        self.penalties: list[Penalties] = []
        self.matrix_products: list[tuple[Nodes, Nodes, Nodes]] = []  # left, right and product, where both vary
        self.complex_parts = [np.zeros((2, 0), int)]  # the real and the imaginary parts of complex variables
        self.normal = Memo()  # see normal.py
        self.interned: dict[int, int] = {}
        self.squares: dict[tuple[bytes, bool], Squares] = {}  # what `as_squares` has found
        self._layered: deque[tuple[Array, list[tuple[Kind, Array]]]] = deque(maxlen=4)
        self._grow(Kind.SUM, Terms.table(np.array([[ONE]]), 0.0))
        self._grow(Kind.ONE, Terms.table(np.zeros((1, 0), int)))
        self.normal[np.arange(2)] = np.arange(2)

    def _grow(self, kind: Kind, terms: Terms) -> Array:
        first, last = self.size, self.size + terms.size
        start, stop = self._end[first], self._end[first] + len(terms.node)
        if last >= len(self.kind):
            self.kind, self.depth, self.curved, self._end = (
                _enlarged(array[: first + 1], last) for array in (self.kind, self.depth, self.curved, self._end)
            )
        if stop > len(self._child):
            self._child, self._weight = _enlarged(self._child[:start], stop), _enlarged(self._weight[:start], stop)
        self.kind[first:last] = kind
        self.depth[first:last] = self.depth[terms.node].max(initial=-1) + 1
        self._end[first + 1 : last + 1] = start + terms.counts.cumsum()
        if kind > Kind.SUM:
            self.curved[first:last] = True
        elif (curved := self.curved[terms.node]).any():
            self.curved[first:last] = terms.fold(np.logical_or, curved)
        self._child[start:stop], self._weight[start:stop] = terms.node, terms.weight
        self.size = last
        return np.arange(first, last)

    def add(self, kind: Kind, terms: Terms) -> "Nodes":
        """A node for each list of children. An empty product is 1, and anything else empty is 0."""
        counts = terms.counts
        if counts.all():
            return Nodes(self, self._grow(kind, terms))
        ids = np.full(terms.size, ONE if kind == Kind.PRODUCT else ZERO)
        ids[counts > 0] = self._grow(kind, Terms.counted(counts[counts > 0], terms.node, terms.weight))
        return Nodes(self, ids)

    def tabulate(self, kind: Kind, columns: Sequence[Any], weights: Sequence[Any] | None = None) -> "Nodes":
        """A node for each entry of these broadcast arrays of children."""
        shape = np.broadcast(*columns, *(weights or ())).shape if len(columns) < 16 else np.shape(columns[0])
        require_room(prod(shape) * len(columns))
        children, table = np.empty((*shape, len(columns)), np.int64), np.empty((*shape, len(columns)))
        for k, column in enumerate(columns):
            children[..., k], table[..., k] = column, 1.0 if weights is None else weights[k]
        counts = np.full(children.size // len(columns), len(columns))
        return Nodes(self, self._grow(kind, Terms.counted(counts, children.ravel(), table.ravel())).reshape(shape))

    def variables(self, count: int, name: str | None = None) -> "Nodes":
        """New variables. Messages show them under the name, with an index if there are several."""
        ids = self._grow(Kind.VARIABLE, Terms.table(np.zeros((count, 0), int)))
        if name is not None:
            self.names.append((name, ids.squeeze()))
        return Nodes(self, ids)

    def variable_array(self, name: str, is_free: Array, is_mirrored: bool) -> "Nodes":
        """A new variable in each free entry, and zero elsewhere. A mirrored matrix repeats its upper triangle."""
        ids = np.full(np.shape(is_free), ZERO)
        ids[is_free] = self.variables(int(is_free.sum())).ids
        if is_mirrored:
            ids = np.maximum(ids, ids.swapaxes(-1, -2))
        self.names.append((name, ids))
        return Nodes(self, ids)

    def constants(self, values: Any) -> "Nodes":
        return self.tabulate(Kind.SUM, [ONE], [values])

    def call(self, call: Call, children: Array) -> "Nodes":
        (node,) = self.add(Kind.CALL, Terms.table(children[None])).ids
        self.calls[int(node)] = call
        return self.tabulate(Kind.OUTPUT, [np.full(call.template.shape, node)])

    def map(self, atom: Any, argument: "Nodes") -> "Nodes":
        """An elementwise atom of one argument, applied to other nodes."""
        data = (np.ravel(getattr(item, "value", item)).tolist() for item in atom.get_data() or ())
        key = (type(atom), *map(tuple, data))
        if key not in self._function_places:
            self._function_places[key] = len(self.functions)
            self.functions.append(atom.copy([cp.Variable()]))
        return self.tabulate(Kind.MAP, [argument.ids], [self._function_places[key]])

    def has(self, *kinds: Kind) -> bool:
        """Whether any node at all is of these kinds, which is quick to tell."""
        return any(kind in self.kind[: self.size] for kind in kinds)

    def concatenate(self, parts: Sequence["Nodes"]) -> "Nodes":
        return Nodes(self, np.concatenate([np.zeros(0, int), *(part.ids.ravel() for part in parts)]))

    def children(self, ids: Array) -> Terms:
        if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (ids[1:] > ids[:-1]).all():  # a range needs no copy
            ends = self._end[ids[0] : ids[-1] + 2]
            node, weight = self._child[ends[0] : ends[-1]], self._weight[ends[0] : ends[-1]]
            node.flags.writeable = weight.flags.writeable = False
            return Terms.counted(ends[1:] - ends[:-1], node, weight)
        first = self._end[ids]
        counts = self._end[ids + 1] - first
        index = spans(first, counts)
        return Terms.counted(counts, self._child[index], self._weight[index])

    def opened(self, ids: Array, kind: Kind, rows: Array, size: int) -> Terms:
        """Lists with these rising numbers: the children of the nodes of this kind, and any other node itself."""
        opens, first = self.kind[ids] == kind, self._end[ids]
        if opens.all() and len(ids) == size:
            return self.children(ids)
        counts = np.where(opens, self._end[ids + 1] - first, 1)
        index = spans(first * opens, counts)
        node, weight, place = self._child[index], self._weight[index], starts(counts)[~opens]
        node[place], weight[place] = ids[~opens], 1.0
        return Terms.counted(np.bincount(rows, counts, size).astype(int), node, weight)

    def distinct(self, ids: Array) -> Array:
        """`np.unique`, without sorting when the ids are many."""
        if 50 * ids.size < self.size:
            ids = np.sort(ids, axis=None)
            return np.append(ids[:1], ids[1:][ids[1:] != ids[:-1]])
        seen = np.zeros(self.size, bool)
        seen[ids] = True
        return np.flatnonzero(seen)

    def flatten(self, terms: Terms) -> Terms:
        """The same weighted sums, over nodes that are not sums."""
        done, level = [], 0
        while (is_sum := self.kind[terms.node] == Kind.SUM).any():
            if not is_sum.all():
                done.append(terms[~is_sum])
                terms = terms[is_sum]
            level += 1
            work = (self._end[terms.node + 1] - self._end[terms.node]).sum()
            if work > 4 * len(terms.node) + 1000 or level % 8 == 0:
                terms = self._through_matrices(terms, work)
            else:
                terms = self._one_level(terms)
        return Terms.join([terms, *done][::-1]).merged()

    def _one_level(self, terms: Terms) -> Terms:
        inner = self.children(terms.node)
        counts = terms.total(inner.counts).astype(int)
        return Terms.counted(counts, inner.node, inner.spread(terms.weight) * inner.weight)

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
        return np.concatenate(self._below_by_chunk(ids))

    def _below_by_chunk(self, ids: Array) -> list[Array]:
        """A child is older than its parent, so one sweep from the newest chunk to the oldest finds them all."""
        seen, found = np.zeros(self.size, bool), []
        seen[ids] = True
        for chunk in reversed(chunks(self.size)):
            front = chunk.start + np.flatnonzero(seen[chunk])
            while len(front):
                children = self.children(front).node
                near = children[children >= chunk.start]
                front = self.distinct(near[~seen[near]])
                seen[children] = True
            found.append(chunk.start + np.flatnonzero(seen[chunk]))
        return found[::-1]

    def layers(self, ids: Array) -> list[tuple[Kind, Array]]:
        """The operations under these nodes, in batches of one kind, children first."""
        for roots, layers in self._layered:  # the same expressions are often walked several times
            if np.array_equal(ids, roots):
                return layers
        if self.kind[ids].max(initial=0) <= Kind.VARIABLE:
            return []
        layers = [layer for nodes in self._below_by_chunk(ids) if len(nodes) for layer in self._batches(nodes)]
        self._layered.appendleft((ids.copy(), layers))
        return layers

    def _batches(self, nodes: Array) -> list[tuple[Kind, Array]]:
        nodes = nodes[1:] if nodes[0] == ZERO else nodes
        key = self.depth[nodes] * len(Kind) + self.kind[nodes]
        if (key[1:] < key[:-1]).any():
            order = np.argsort(key, kind="stable")
            nodes, key = nodes[order], key[order]
        batches = np.split(nodes, np.flatnonzero(key[1:] != key[:-1]) + 1)
        return [(Kind(self.kind[batch[0]]), batch) for batch in batches if self.kind[batch[0]] > Kind.VARIABLE]


def _enlarged(array: Array, size: int) -> Array:
    larger = np.zeros(4 * size, array.dtype)  # untouched pages cost nothing
    larger[: len(array)] = array
    return larger


class Memo:
    """A node for each node, or -1 where none is recorded."""

    def __init__(self) -> None:
        self._known = np.zeros(64, np.int64)  # one more than the node; the last is always 0

    def __getitem__(self, ids: Array) -> Array:
        return self._known.take(ids, mode="clip") - 1

    def __setitem__(self, ids: Array, nodes: Any) -> None:
        if (size := int(ids.max(initial=0)) + 2) > len(self._known):
            self._known = _enlarged(self._known, size)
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

    def inner(self) -> "Nodes":
        """The children of all these nodes, end to end."""
        return self.at(self.children().node)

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
