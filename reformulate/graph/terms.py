"""Many lists of weighted nodes at once: the rows of a sparse matrix whose columns are a graph's nodes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, positions, repeated, spans, sparse, starts, where
from ..certificates.rounding import cancelled

ZERO, ONE = 0, 1  # the numbers of the two constant nodes
NARROW = 4  # Lists this short are quicker to take by column, since NumPy is slow to start on each.


class Terms:
    """`size` lists of weighted nodes, flattened. The arrays may be views of the graph's, so nothing writes to them."""

    def __init__(self, size: int, row: Array | None, node: Array, weight: Array, counts: Array | None = None) -> None:
        """Either `row` or `counts` says where the lists end. The other is worked out if it is asked for."""
        self.size = size
        self.node = node
        self.weight = weight
        self._row = row
        self._counts = counts
        self._width: int | None = None

    @classmethod
    def counted(cls, counts: Array, node: Array, weight: Array) -> "Terms":
        """Lists of these lengths."""
        return Terms(len(counts), None, node, weight, counts)

    @classmethod
    def single(cls, node: Array, weight: Array) -> "Terms":
        """One list."""
        return Terms.counted(np.array([len(node)]), node, weight)

    @classmethod
    def lone(cls, nodes: Array) -> "Terms":
        """A list for each node, of that alone."""
        return Terms.counted(repeated(1, len(nodes)), nodes, repeated(1.0, len(nodes)))

    @classmethod
    def table(cls, nodes: Array, weights: Any = 1.0) -> "Terms":
        """One list for each row of a two-dimensional array."""
        every_weight = np.empty(nodes.shape)
        every_weight[...] = weights
        return cls.counted(repeated(nodes.shape[1], len(nodes)), nodes.ravel(), every_weight.ravel())

    @classmethod
    def of_matrix(cls, matrix: Any, columns: Array) -> "Terms":
        """One list for each row of a matrix, whose columns stand for these nodes."""
        matrix = sparse(matrix)
        return cls.counted(np.diff(matrix.indptr).astype(int), columns[matrix.indices], matrix.data)

    @classmethod
    def stack(cls, parts: Sequence["Terms"]) -> "Terms":
        """The lists of one part after those of another."""
        if len(parts) == 1:
            return parts[0]
        counts = np.concatenate([part.counts for part in parts])
        node = np.concatenate([part.node for part in parts])
        return Terms.counted(counts, node, np.concatenate([part.weight for part in parts]))

    @classmethod
    def join(cls, parts: Sequence["Terms"]) -> "Terms":
        """Each list followed by its counterparts."""
        parts = [part for part in parts if len(part.node)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        if len(parts) == 2 and parts[0].size > 1:
            return parts[0]._followed_by(parts[1])
        node = np.concatenate([part.node for part in parts])
        weight = np.concatenate([part.weight for part in parts])
        if parts[0].size == 1:
            return Terms.single(node, weight)
        row = np.concatenate([part.row for part in parts])
        return Terms(parts[0].size, row, node, weight)[np.argsort(row, kind="stable")]

    def _followed_by(self, other: "Terms") -> "Terms":
        """`join` for two, which needs no sorting."""
        is_own = np.tile([True, False], self.size).repeat(np.column_stack([self.counts, other.counts]).ravel())
        is_other = ~is_own
        node = np.empty(len(is_own), int)
        node[is_own] = self.node
        node[is_other] = other.node
        weight = np.empty(len(is_own))
        weight[is_own] = self.weight
        weight[is_other] = other.weight
        return Terms.counted(self.counts + other.counts, node, weight)

    @property
    def row(self) -> Array:
        """Which list each term is in. It never falls."""
        if self._row is None:
            self._row = self.spread(np.arange(self.size))
        return self._row

    @property
    def counts(self) -> Array:
        """The length of each list."""
        if self._counts is None:
            self._counts = self._count_rows()
        return self._counts

    def _count_rows(self) -> Array:
        if len(self.row) > 8 * self.size:  # long lists are quicker to search than to count
            return np.diff(np.searchsorted(self.row, np.arange(self.size + 1)))
        return np.bincount(self.row, minlength=self.size)

    @property
    def width(self) -> int:
        """The length of every list, if they have the same; otherwise 0."""
        if self._width is None:
            width, rest = divmod(len(self.node), self.size or 1)
            is_table = not rest and (self.size < 2 or self.counts.max() == width)
            self._width = width if is_table else 0
        return self._width

    # Other lists.

    def __getitem__(self, which: Array | slice) -> "Terms":
        """The same lists, with only these terms."""
        if isinstance(which, np.ndarray) and which.dtype == bool:
            if which.all():
                return self
            if self.size == 1 and not which.any():
                return Terms.single(np.zeros(0, int), np.zeros(0))
            which = where(which)
        if self.size == 1:
            return Terms.single(self.node[which], self.weight[which])
        return Terms(self.size, self.row[which], self.node[which], self.weight[which])

    def select(self, rows: Array) -> "Terms":
        """The lists with these numbers, or under this mask."""
        if len(rows) == self.size and (rows if rows.dtype == bool else rows == np.arange(self.size)).all():
            return self
        counts = self.counts[rows]
        index = spans(starts(self.counts)[rows], counts)
        return Terms.counted(counts, self.node[index], self.weight[index])

    def column(self, place: int) -> tuple[Array, Array]:
        """The node and the weight at one place of each list, where all have the same length."""
        return self.node[place :: self.width], self.weight[place :: self.width]

    def grouped(self, outer: "Terms") -> "Terms":
        """With a list here for each of the outer terms, one for each of the outer lists."""
        if outer.width == 1:
            return self
        return Terms.counted(outer.total(self.counts).astype(int), self.node, self.weight)

    def varying(self) -> "Terms":
        """Sums without their constant terms."""
        return self[self.node != ONE]

    def with_nodes(self, node: Array, weight: Array | None = None) -> "Terms":
        terms = Terms(self.size, self._row, node, self.weight if weight is None else weight, self._counts)
        terms._width = self._width
        return terms

    def with_weights(self, weight: Array) -> "Terms":
        return self.with_nodes(self.node, weight)

    def negated(self) -> "Terms":
        return self.with_weights(-self.weight)

    def merged(self) -> "Terms":
        """Sorted by node, with each node once in a list and no zero weight."""
        terms = self if self._rises() else self._collected()
        return terms if terms.weight.all() else terms[terms.weight != 0]

    def _rises(self) -> bool:
        if self.size == 1:
            return bool((self.node[1:] > self.node[:-1]).all())
        width = self.width
        if 0 < width <= NARROW:
            return all((self.node[k::width] > self.node[k - 1 :: width]).all() for k in range(1, width))
        rises = np.ones(len(self.node) + 1, bool)
        np.greater(self.node[1:], self.node[:-1], out=rises[1:-1])
        rises[self.counts.cumsum()] = True  # where one list ends and the next begins
        return bool(rises.all())

    def _collected(self) -> "Terms":
        key = self.node if self.size == 1 else self.row * (int(self.node.max()) + 1) + self.node
        order = np.argsort(key, kind="stable")
        key = key[order]
        terms = self.with_nodes(self.node[order], self.weight[order])
        is_repeat = key[1:] == key[:-1]
        if not is_repeat.any():
            return terms
        first = np.flatnonzero(np.append(True, ~is_repeat))
        total = np.add.reduceat(terms.weight, first)
        size = np.add.reduceat(np.abs(terms.weight), first)
        return Terms(self.size, terms.row[first], terms.node[first], cancelled(total, size))

    # With a table that has an entry for each node of the graph, along its last axis.

    def take(self, table: Array) -> Array:
        """Each term's entry."""
        return table.take(self.node, axis=-1)

    def combine(self, table: Array) -> Array:
        """The weighted sum of each list's entries."""
        return self.fold(np.add, self.weight * self.take(table))

    def mark(self, table: Array) -> None:
        table[self.node] = True

    # Between one value for each list and one for each term.

    def spread(self, values: Array) -> Array:
        """For each term, its list's value."""
        return values.repeat(self.width or self.counts)

    def fold(self, operation: np.ufunc, values: Array) -> Array:
        """Reduce each list, none of them empty. `values` has one for each term along its last axis."""
        width = self.width
        if 0 < width <= NARROW:
            return reduce(operation, [values[..., k::width] for k in range(width)])
        return operation.reduceat(values, starts(self.counts), axis=-1)

    def total(self, values: Array) -> Array:
        """For each list, the sum of one value for each term."""
        if self.counts.all():
            return self.fold(np.add, values.astype(float, copy=False)).copy()
        return np.bincount(self.row, values, self.size)

    def most(self, values: Array, initial: Any = 0) -> Array:
        if self.counts.all():
            return np.maximum(self.fold(np.maximum, values), values.dtype.type(initial))
        result = np.full(self.size, initial, values.dtype)
        np.maximum.at(result, self.row, values)
        return result

    def all(self, holds: Array) -> Array:
        if holds.all():
            return np.ones(self.size, bool)
        if self.width:
            return self.fold(np.logical_and, holds).astype(bool)
        return np.bincount(self.row[~holds], minlength=self.size) == 0

    def any(self, holds: Array) -> Array:
        return ~self.all(~holds)

    def are_opposed_pairs(self) -> Array:
        """Which lists are two terms of opposite signs."""
        return (self.counts == 2) & (self.total(np.sign(self.weight)) == 0)

    def offset(self) -> Array:
        """The constant term of each sum."""
        is_constant = self.node == ONE
        if not is_constant.any():
            return np.zeros(self.size)
        constants = self[is_constant]
        return constants.total(constants.weight)

    def matrix(self, columns: Array) -> Sparse:
        """The weights as a matrix over these sorted nodes, which must include every term's."""
        pointers = np.zeros(self.size + 1, int)
        np.cumsum(self.counts, out=pointers[1:])
        return sp.csr_array((self.weight.copy(), positions(columns, self.node), pointers), (self.size, len(columns)))


def neighbours(row: Array) -> tuple[Array, Array]:
    """The positions of the first and of the second in each pair, when the terms of each list pair off in order."""
    place = np.arange(len(row)) - starts(np.bincount(row))[row]
    second = np.flatnonzero(place % 2 == 1)
    return second - 1, second
