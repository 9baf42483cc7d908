"""A graph of scalar operations, each of which has a list of weighted children.

An expression is an array of node numbers, so indexing and reshaping are NumPy's, and scalars typed in a loop are no
different from a vector.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count, pairwise
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import cvxpy as cp
import numpy as np

from ..arrays import (
    MANY,
    Array,
    Run,
    Sparse,
    as_index,
    as_run,
    distinct,
    enlarged,
    product,
    repeated,
    require_room,
    spelled_out,
)
from .calls import Call
from .interning import Interned
from .memo import Memo
from .storage import SMALLEST_BLOCK, Block, Store
from .terms import ONE as ONE
from .terms import ZERO as ZERO
from .terms import Terms as Terms

if TYPE_CHECKING:
    from .phrases import Phrasebook
    from .quadratic import Squares


MOST_NODES = 2**31 - 1  # so that their numbers fit in 32 bits
MOST_TOTALS = 32  # So few sums in a list are worth opening one by one.
MOST_BROADCAST = 16  # NumPy broadcasts only so many arrays. Of more, the first must have the whole shape.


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


# NumPy would widen an array of kinds to compare it with the enum.
_ONE = np.int8(Kind.ONE)
_SUM = np.int8(Kind.SUM)


@dataclass(frozen=True, eq=False)
class PenaltyNodes:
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
        self._store = Store()
        # For each node, with room to spare.
        self.kind = np.zeros(64, np.int8)
        self.curved = np.zeros(64, bool)

        # What some nodes stand for.
        self.calls: dict[int, Call] = {}
        self.deferred: dict[int, Callable[[], Nodes]] = {}  # calls that the normal form spells out after all
        self.functions: list[Any] = []  # elementwise atoms, each applied to a scalar variable
        self.names: list[tuple[str, Array]] = []  # of arrays of variables; only ever printed
        self.phrasebook: Phrasebook | None = None  # only on a copy that is made to word a message

        # What the reader saw, and the nodes no longer show.
        self.penalties: list[PenaltyNodes] = []
        self.matrix_products: list[tuple[Nodes, Nodes, Nodes]] = []  # left, right and product, where both vary
        self.complex_parts = [np.zeros((2, 0), int)]  # the real and the imaginary parts of complex variables

        # Results that are kept. None depends on a constraint.
        self.normal = Memo()  # each node's normal form
        self.interned = Interned()  # the normal nodes
        self.squares: dict[tuple[bytes, bool], Squares] = {}  # what `as_squares` has found
        self._function_places: dict[tuple[Any, ...], int] = {}  # by the atom's type and data
        self._layered: deque[tuple[Array, list[tuple[Kind, Run]]]] = deque(maxlen=4)

        self._grow(Kind.SUM, Terms.table(np.array([[ONE]]), 0.0))
        self._grow(Kind.ONE, Terms.table(np.zeros((1, 0), int)))
        constants = np.array([ZERO, ONE])
        self.normal[constants] = constants

    # New nodes.

    def _grow(self, kind: Kind, terms: Terms) -> Array:
        first = self.size
        last = first + terms.size
        if last > len(self.kind):
            require_room(last, MOST_NODES)
            self.kind = enlarged(self.kind[:first], last)
            self.curved = enlarged(self.curved[:first], last)
        self._store.append(first, terms)
        self.kind[first:last] = kind
        self.curved[first:last] = kind > Kind.SUM or self._has_curved_child(terms)
        self.size = last
        return np.arange(first, last)

    def _has_curved_child(self, terms: Terms) -> Array | bool:
        is_curved = terms.take(self.curved)
        return terms.fold(np.logical_or, is_curved) if is_curved.any() else False

    def add(self, kind: Kind, terms: Terms) -> "Nodes":
        """A node for each list of children. An empty product is 1, and anything else empty is 0."""
        counts = terms.counts
        if counts.all():
            return Nodes(self, self._grow(kind, Terms.counted(counts, terms.node, terms.weight)))
        ids = np.full(terms.size, ONE if kind == Kind.PRODUCT else ZERO)
        ids[counts > 0] = self._grow(kind, Terms.counted(counts[counts > 0], terms.node, terms.weight))
        return Nodes(self, ids)

    def tabulate(self, kind: Kind, columns: Sequence[Any], weights: Sequence[Any] | None = None) -> "Nodes":
        """A node for each entry of these broadcast arrays of children."""
        width = len(columns)
        shape = np.broadcast(*columns, *(weights or ())).shape if width < MOST_BROADCAST else np.shape(columns[0])
        require_room(prod(shape) * width)
        if prod(shape) >= SMALLEST_BLOCK and width < MOST_BROADCAST:
            return self._block(kind, shape, columns, weights or [1.0] * width, shape)
        children = np.empty((*shape, width), np.int64)
        table = np.empty((*shape, width))
        for k, column in enumerate(columns):
            children[..., k] = column
            table[..., k] = 1.0 if weights is None else weights[k]
        terms = Terms.counted(repeated(width, prod(shape)), children.ravel(), table.ravel())
        return Nodes(self, self._grow(kind, terms).reshape(shape))

    def reduce(self, kind: Kind, ids: Array, weights: Any) -> "Nodes":
        """One node for all the entries along the last axis."""
        shape = ids.shape[:-1]
        table = ids.reshape(prod(shape), ids.shape[-1])
        if ids.size >= SMALLEST_BLOCK:
            return self._block(kind, shape, [table], [weights], table.shape)
        return self.add(kind, Terms.table(table, weights)).reshape(*shape)

    def _block(
        self, kind: Kind, shape: tuple[int, ...], columns: Sequence[Any], weights: Sequence[Any], full: tuple[int, ...]
    ) -> "Nodes":
        """Nodes in this shape. Their children and weights broadcast to the `full` one."""
        columns = [np.broadcast_to(column, full) for column in columns]
        weights = [np.broadcast_to(weight, full) for weight in weights]
        return Nodes(self, self._grow(kind, Block.of(prod(shape), columns, weights)).reshape(shape))

    def variables(self, size: int, name: str | None = None) -> "Nodes":
        """New variables. Messages show them under the name, with an index if there are several."""
        no_children = Block(size, [], []) if size >= SMALLEST_BLOCK else Terms.table(np.zeros((size, 0), int))
        ids = self._grow(Kind.VARIABLE, no_children)
        if name is not None:
            self.names.append((name, ids.squeeze()))
        return Nodes(self, ids)

    def variables_like(self, old: "Nodes", pattern: str) -> "Nodes":
        """A new variable for each old one. The pattern makes the name of each array from that of the old array."""
        new = self.variables(len(old))
        twin = np.zeros(self.size, int)
        twin[old.ids] = new.ids
        for name, ids in list(self.names):
            own = twin[ids]
            if own.any():
                self.names.append((pattern.replace("{}", name, 1), own if own.all() else own[own > 0].squeeze()))
        return new

    def variable_array(self, name: str, is_free: Array, is_mirrored: bool) -> "Nodes":
        """A new variable in each free entry, and zero elsewhere. A mirrored matrix repeats its upper triangle."""
        own = self.variables(int(np.count_nonzero(is_free))).ids
        if own.size == np.size(is_free):
            ids = own.reshape(np.shape(is_free))
        else:
            ids = np.full(np.shape(is_free), ZERO)
            ids[is_free] = own
        if is_mirrored:
            ids = np.maximum(ids, ids.swapaxes(-1, -2))
        self.names.append((name, ids))
        return Nodes(self, ids)

    def constants(self, values: Any) -> "Nodes":
        return self.tabulate(Kind.SUM, [ONE], [values])

    def call(self, call: Call, children: Array) -> "Nodes":
        """The outputs of a new call."""
        (node,) = self.reduce(Kind.CALL, children[None], 1.0).ids
        self.calls[int(node)] = call
        return self.tabulate(Kind.OUTPUT, [np.broadcast_to(node, call.template.shape)])

    def map(self, atom: Any, argument: "Nodes") -> "Nodes":
        """An elementwise atom of one argument, applied to other nodes."""
        data = (np.ravel(getattr(item, "value", item)).tolist() for item in atom.get_data() or ())
        key = (type(atom), *map(tuple, data))
        if key not in self._function_places:
            self._function_places[key] = len(self.functions)
            self.functions.append(atom.copy([cp.Variable()]))
        return self.tabulate(Kind.MAP, [argument.ids], [self._function_places[key]])

    # Reading them.

    def has(self, *kinds: Kind) -> bool:
        """Whether any node at all is of these kinds, which is quick to tell."""
        return any(np.int8(kind) in self.kind[: self.size] for kind in kinds)

    def concatenate(self, parts: Sequence["Nodes"]) -> "Nodes":
        return Nodes(self, np.concatenate([np.zeros(0, int), *(part.ids.ravel() for part in parts)]))

    def children(self, ids: Run) -> Terms:
        return self._store.children(ids)

    def inputs(self, node: int) -> Array:
        """The children of one node."""
        return self.children(range(node, node + 1)).node

    def opened(self, ids: Array, kind: Kind, empty: int) -> Terms:
        """For each node a list: its children if it is of this kind, nothing if it is `empty`, and otherwise itself."""
        is_listed = ids != empty
        opens = (self.kind[ids] == kind) & is_listed
        if opens.all():
            return self.children(ids)
        counts = is_listed.astype(int)
        if not opens.any():
            node = ids[is_listed]
            return Terms.counted(counts, node, np.ones(len(node)))
        inner = self.children(ids[opens])
        counts[opens] = inner.counts
        is_inner = opens.repeat(counts)
        node = ids.repeat(counts)
        node[is_inner] = inner.node
        weight = np.ones(len(node))
        weight[is_inner] = inner.weight
        return Terms.counted(counts, node, weight)

    def distinct(self, ids: Array) -> Array:
        """`np.unique`, without sorting when the ids are many."""
        if 50 * ids.size < self.size:
            return distinct(ids)
        seen = np.zeros(self.size, bool)
        seen[ids] = True
        return seen.nonzero()[0]

    def flatten(self, terms: Terms, only_constants: bool = False) -> Terms:
        """The same weighted sums, over nodes that are not sums."""
        done = []
        for level in count(1):
            is_sum = terms.take(self.kind) == _SUM
            if not is_sum.any():
                break
            if not is_sum.all():
                done.append(terms[~is_sum])
                terms = terms[is_sum]
            if self._store.has_blocks and terms.size == 1 and len(terms.node) <= MOST_TOTALS:
                totals, terms = self._flat_totals(terms)
                done += totals
            may_have_multiplied = level % 8 == 0 or self._store.count(terms.node) > 4 * len(terms.node) + 1000
            terms = self._through_matrices(terms) if may_have_multiplied else self._one_level(terms)
        parts = [*reversed(done), terms]
        if only_constants:
            parts = [part[part.take(self.kind) == _ONE] for part in parts]
        if terms.size == 1:  # most often, this leaves nothing to sort
            parts.sort(key=lambda part: part.node[:1].tolist())
        return Terms.join(parts).merged()

    def _flat_totals(self, sums: Terms) -> tuple[list[Terms], Terms]:
        """Of one list of sums: the terms of each that is a block with no sum in it, uncopied; and the other sums."""
        totals: list[Terms] = []
        is_left = np.ones(len(sums.node), bool)
        for place, node in enumerate(sums.node):
            own = self.children(range(node, node + 1))
            if isinstance(own, Block) and not (own.take(self.kind) == _SUM).any():
                totals.append(own.times(sums.weight[place]))
                is_left[place] = False
        return totals, sums[is_left]

    def _one_level(self, terms: Terms) -> Terms:
        inner = self.children(terms.node)
        if not (terms.weight == 1).all():
            weight = inner.spread(terms.weight.astype(float, copy=False))
            weight *= inner.weight
            inner = inner.with_weights(weight)
        return inner.grouped(terms)

    def _through_matrices(self, terms: Terms) -> Terms:
        """`_one_level`, adding up duplicates on the way: shared sums would otherwise multiply."""
        sums = self.distinct(terms.node)
        if len(sums) == len(terms.node):
            return self._one_level(terms)
        inner = self.children(sums)
        columns = self.distinct(inner.node)
        return Terms.of_matrix(product(terms.matrix(sums), inner.matrix(columns)), columns)

    def below(self, ids: Array) -> Array:
        """These nodes and all that they depend on, sorted."""
        return np.concatenate([np.zeros(0, int), *(spelled_out(nodes) for nodes, _ in self._reached(ids))])

    def _reached(self, ids: Run) -> list[tuple[Run, Array | None]]:
        seen = np.zeros(self.size, bool)
        seen[as_index(ids)] = True
        return self._store.reached(seen)

    def layers(self, ids: Array) -> list[tuple[Kind, Run]]:
        """The operations under these nodes, in batches of one kind, children first."""
        for roots, layers in self._layered:  # the same expressions are often walked several times
            if roots.shape == ids.shape and (roots == ids).all():
                return layers
        if not ids.size:
            return []
        batches = [
            batch for nodes, depths in self._reached(as_run(ids.ravel())) for batch in self._batches(nodes, depths)
        ]
        layers = [(Kind(self.kind[batch[0]]), batch) for batch in batches if self.kind[batch[0]] > Kind.VARIABLE]
        if ids.size <= sum(len(batch) for batch in batches if not isinstance(batch, range)):  # blocks are quick to find
            self._layered.appendleft((ids.copy(), layers))
        return layers

    def _batches(self, nodes: Run, depths: Array | None) -> list[Run]:
        if depths is None:
            return [nodes]
        nodes = spelled_out(nodes)
        key = depths * len(Kind) + self.kind[nodes]
        if (key[1:] < key[:-1]).any():
            order = np.argsort(key, kind="stable")
            nodes = nodes[order]
            key = key[order]
        ends = [0, *((key[1:] != key[:-1]).nonzero()[0] + 1).tolist(), len(nodes)]
        return [nodes[start:stop] for start, stop in pairwise(ends) if nodes[start] != ZERO]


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

    def distinct(self) -> "Nodes":
        """Each of them once, sorted."""
        return Nodes(self.graph, self.graph.distinct(self.ids))

    def without(self, others: "Nodes") -> "Nodes":
        return self[~np.isin(self.ids, others.ids)]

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
        if "_terms" not in self.__dict__:  # each transform asks this of the same objective and rows
            self.__dict__["_terms"] = self._flattened()
        return self.__dict__["_terms"]

    def _flattened(self) -> Terms:
        ids = self.ids.ravel()
        if self.graph.normal.keeps(ids):  # flat and merged already
            return self.graph.opened(ids, Kind.SUM, empty=ZERO)
        are_sums = (self.graph.kind.take(ids) == _SUM).all()
        are_distinct = are_sums and isinstance(as_run(ids), range)
        return self.graph.flatten(self.graph.children(ids) if are_distinct else Terms.lone(ids))

    def take(self, table: Array) -> Array:
        """Their entries in a table that has one for each node along its last axis."""
        run = as_run(self.ids) if self.ids.ndim == 1 and len(self.ids) > MANY else self.ids
        return table[..., as_index(run)].copy() if isinstance(run, range) else table.take(run, axis=-1)

    def is_affine(self) -> Array:
        """Which expressions have no nonlinear operation in them. Simplify first to see through x² - x²."""
        return ~self.graph.curved.take(self.ids.ravel())

    def offset(self) -> Array:
        """The constant terms."""
        if "_terms" in self.__dict__:
            return self.terms().offset()
        return self.graph.flatten(Terms.lone(self.ids.ravel()), only_constants=True).offset()

    def affine(self, variables: "Nodes") -> tuple[Sparse, Array]:
        """(A, b) with these expressions equal to A @ variables + b. The variables must be sorted."""
        terms = self.terms()
        return terms.varying().matrix(variables.ids), terms.offset()

    def apply(self, kind: Kind, *others: "Nodes") -> "Nodes":
        return self.graph.tabulate(kind, [self.ids, *(other.ids for other in others)])

    def reduce(self, kind: Kind = Kind.SUM, weights: Any = 1.0) -> "Nodes":
        """One node for all the entries along the last axis."""
        return self.graph.reduce(kind, self.ids, weights)

    def combined(self, matrix: Any) -> "Nodes":
        """matrix @ self, for a vector of nodes."""
        return self.graph.add(Kind.SUM, Terms.of_matrix(matrix, self.ids))

    def totals(self, row: Array, size: int, weights: Any = 1.0) -> "Nodes":
        """`size` weighted sums; `row` says, without ever falling, which one each entry belongs to."""
        return self.graph.add(Kind.SUM, Terms(size, row, self.ids, np.broadcast_to(weights, row.shape)))

    def sums(self, terms: Terms) -> "Nodes":
        """The sums that `terms` describes, with these nodes in place of its own."""
        return self.totals(terms.row, terms.size, terms.weight)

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

    __radd__ = __add__
    __rmul__ = __mul__
