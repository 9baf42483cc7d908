"""Where the nodes' children are kept: a large array operation as one block, and all else as rows of a sparse matrix."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from ..arrays import CHUNK, Array, Run, as_index, as_run, chunks, enlarged, repeated, spans, spelled_out
from .terms import Terms

SMALLEST_BLOCK = CHUNK  # in children. Smaller operations are better batched with others.


class Block(Terms):
    """Lists of one length, kept by column. Their flat arrays are made only for those who ask.

    Either each column gives every list one term, or there is one column, which the lists share out in order.
    A column of consecutive nodes is a `range`, and a node or a weight that repeats is stored once.
    """

    def __init__(self, size: int, columns: Sequence[Run], weights: Sequence[Array], share: int = 1) -> None:
        self.size = size
        self._columns = columns
        self._weights = weights
        self._share = share
        self._width = share * len(columns)
        self._row = None
        self._counts = repeated(self._width, size)

    @classmethod
    def of(cls, size: int, columns: Sequence[Array], weights: Sequence[Array]) -> "Block":
        """From arrays of one shape, which are copied."""
        share = columns[0].size // size if columns else 1
        runs = [_compact(column, np.int32) for column in columns]
        return cls(size, runs, [spelled_out(_compact(weight, float)) for weight in weights], share)

    @cached_property
    def node(self) -> Array:  # type: ignore[override]
        return self._interleaved([spelled_out(column) for column in self._columns], int)

    @cached_property
    def weight(self) -> Array:  # type: ignore[override]
        return self._interleaved(self._weights, float)

    def _interleaved(self, columns: Sequence[Array], dtype: Any, rows: tuple[int, ...] = ()) -> Array:
        shape = (*rows, self.size * self._share)
        if len(columns) == 1:
            only = columns[0].astype(dtype, copy=False)
            return only if only.shape == shape else np.broadcast_to(only, shape)
        table = np.empty((*shape, len(columns)), dtype)
        for k, column in enumerate(columns):
            table[..., k] = column
        return table.reshape(*rows, -1)

    def lists(self, rows: Run) -> "Block":
        share = self._share
        if isinstance(rows, range):
            places: Any = slice(rows.start * share, rows.stop * share)
        else:
            places = (share * rows[:, None] + np.arange(share)).ravel()
        columns = [_part(column, places) for column in self._columns]
        return Block(len(rows), columns, [weight[places] for weight in self._weights], share)

    def lengths(self, rows: Run) -> Array:
        return repeated(self.width, len(rows))

    def times(self, factor: float) -> "Block":
        weights = [np.broadcast_to(factor * _once(weight), weight.shape) for weight in self._weights]
        return Block(self.size, self._columns, weights, self._share)

    def column(self, place: int) -> tuple[Array, Array]:
        if self._share > 1:
            return super().column(place)
        return spelled_out(self._columns[place]).astype(int, copy=False), self._weights[place]

    def merged(self) -> Terms:
        """Most often, the order that sorts the first list sorts them all."""
        if self._share > 1 or not self.size:
            return super().merged()
        order = np.argsort([column[0] for column in self._columns])
        columns = [self._columns[place] for place in order]
        weights = [self._weights[place] for place in order]
        is_merged = all(starmap(_is_below, pairwise(columns))) and all(_once(weight).all() for weight in weights)
        return Block(self.size, columns, weights) if is_merged else super().merged()

    def take(self, table: Array) -> Array:
        columns = [_looked_up(table, column) for column in self._columns]
        return self._interleaved(columns, table.dtype, table.shape[:-1])

    def combine(self, table: Array) -> Array:
        if self._share > 1:
            return super().combine(table)
        pairs = zip(self._weights, self._columns)
        return reduce(np.add, (weight * _looked_up(table, column) for weight, column in pairs))

    def mark(self, table: Array) -> None:
        for column in self._columns:
            table[as_index(_once(column))] = True


def _compact(array: Array, dtype: Any) -> Run:
    if not any(stride for stride, length in zip(array.strides, array.shape) if length > 1):
        return np.broadcast_to(dtype(array.flat[0]), array.size)
    run = array.ravel() if dtype is float else as_run(array.ravel())
    return run if isinstance(run, range) else run.astype(dtype)


def _is_below(left: Run, right: Run) -> bool:
    if isinstance(left, range) and isinstance(right, range):
        return left.start < right.start
    return bool((spelled_out(left) < spelled_out(right)).all())


def _once(column: Any) -> Any:
    """A node or a weight that repeats, by itself."""
    return column[:1] if isinstance(column, np.ndarray) and not column.strides[0] else column


def _looked_up(table: Array, column: Run) -> Array:
    column = _once(column)
    if not isinstance(column, range):
        return table.take(column, axis=-1)
    view = table[..., as_index(column)]
    view.setflags(write=False)
    return view


def _part(column: Any, places: slice | Array) -> Any:
    if isinstance(column, range) and not isinstance(places, slice):
        return column.start + places
    return column[places]


class Rows:
    """Lists of any lengths, to which more are added. List j runs from _end[j] to _end[j + 1]."""

    def __init__(self, first: int) -> None:
        self.size = 0
        self.depth = np.zeros(64, np.int32)  # more than that of any child among these rows
        self._first = first
        self._end = np.zeros(64, np.int64)
        self._child = np.zeros(64, np.int64)
        self._weight = np.zeros(64)

    def append(self, terms: Terms) -> None:
        first = self.size
        last = first + terms.size
        start = int(self._end[first])
        stop = start + len(terms.node)
        if last >= len(self._end):
            self.depth = enlarged(self.depth[:first], last)
            self._end = enlarged(self._end[: first + 1], last)
        if stop > len(self._child):
            self._child = enlarged(self._child[:start], stop)
            self._weight = enlarged(self._weight[:start], stop)
        own = terms.node - self._first if self._first else terms.node
        self.depth[first:last] = self.depth.take(own, mode="clip").max(initial=0) + 1
        self._end[first + 1 : last + 1] = start + terms.counts.cumsum()
        self._child[start:stop] = terms.node
        self._weight[start:stop] = terms.weight
        self.size = last

    def lists(self, rows: Run) -> Terms:
        if isinstance(rows, range):
            return self._views(rows)
        first = self._end[rows]
        counts = self._end[1:][rows] - first
        index = spans(first, counts)
        return Terms.counted(counts, self._child[index], self._weight[index])

    def _views(self, rows: range) -> Terms:
        ends = self._end[rows.start : rows.stop + 1]
        span = slice(ends[0], ends[-1])
        node = self._child[span]
        weight = self._weight[span]
        node.setflags(write=False)
        weight.setflags(write=False)
        return Terms.counted(ends[1:] - ends[:-1], node, weight)

    def lengths(self, rows: Run) -> Array:
        index = as_index(rows)
        return self._end[1:][index] - self._end[index]


class Store:
    """Blocks and rows in the order of their nodes. A small problem has one piece, of rows."""

    def __init__(self) -> None:
        self.pieces: list[Block | Rows] = [Rows(0)]
        self.firsts = [0]  # the number of each piece's first node

    @property
    def has_blocks(self) -> bool:
        return len(self.pieces) > 1

    def append(self, first: int, terms: Terms) -> None:
        last = self.pieces[-1]
        if isinstance(terms, Block):
            self._begin(first, terms)
        elif isinstance(last, Rows):
            last.append(terms)
        elif terms.size:
            self._begin(first, Rows(first))
            self.append(first, terms)

    def _begin(self, first: int, piece: Block | Rows) -> None:
        self.pieces.append(piece)
        self.firsts.append(first)

    def children(self, ids: Run) -> Terms:
        if not self.has_blocks or not len(ids):
            return self.pieces[0].lists(as_run(ids))
        ids, order = self._in_order(ids)
        children = Terms.stack([piece.lists(rows) for piece, rows in self._by_piece(ids)])
        return children if order is None else children.select(_inverse(order))

    def count(self, ids: Array) -> int:
        """How many children these nodes have in all."""
        if not self.has_blocks or not len(ids):
            return int(self.pieces[0].lengths(ids).sum())
        ordered, _ = self._in_order(ids)
        return sum(int(piece.lengths(rows).sum()) for piece, rows in self._by_piece(ordered))

    def _in_order(self, ids: Run) -> tuple[Run, Array | None]:
        """The nodes, piece after piece; and where each was, if any had to move."""
        ids = as_run(ids)
        if isinstance(ids, range) or self._place(ids.min()) == self._place(ids.max()) or (ids[1:] >= ids[:-1]).all():
            return ids, None
        places = np.searchsorted(self.firsts, ids, "right").astype(np.min_scalar_type(len(self.pieces)))
        order = np.argsort(places, kind="stable")
        return ids[order], order

    def _by_piece(self, ids: Run) -> Iterator[tuple[Block | Rows, Run]]:
        """For nodes that come piece after piece: each piece, and its own numbers for them."""
        start = 0
        while start < len(ids):
            place = self._place(ids[start])
            first = self.firsts[place]
            last = first + self.pieces[place].size - 1
            stop = len(ids) if ids[-1] <= last else bisect_right(ids, last, start)
            own = as_run(ids[start:stop])
            yield self.pieces[place], _shifted(own, -first)
            start = stop

    def _place(self, node: int) -> int:
        return bisect_right(self.firsts, node) - 1

    def reached(self, seen: Array) -> list[tuple[Run, Array | None]]:
        """Mark all that the marked nodes depend on. They come back in sorted chunks, with their depths if in rows.

        A child is older than its parent, so one sweep from the newest chunk to the oldest finds them all.
        """
        found: list[tuple[Run, Array | None]] = []
        for first, piece in zip(reversed(self.firsts), reversed(self.pieces)):
            own = seen[first : first + piece.size]
            if not own.any():
                continue
            if isinstance(piece, Block):
                rows = range(piece.size) if own.all() else as_run(own.nonzero()[0])
                piece.lists(rows).mark(seen)
                found += [(_shifted(rows[chunk], first), None) for chunk in reversed(chunks(len(rows)))]
                continue
            for chunk in reversed(chunks(piece.size)):
                rows = _closure(piece, own[chunk], chunk.start, seen)
                if len(rows):
                    found.append((rows + first, piece.depth[rows]))
        return found[::-1]


def _closure(piece: Rows, is_seen: Array, start: int, seen: Array) -> Array:
    """The rows of a chunk that are marked, once the children of all those are. `is_seen` is its view of `seen`."""
    is_done = np.zeros(len(is_seen), bool)
    while len(front := (is_seen > is_done).nonzero()[0]):
        is_done[front] = True
        piece.lists(as_run(front + start)).mark(seen)
    return is_done.nonzero()[0] + start


def _shifted(run: Run, by: int) -> Run:
    return range(run.start + by, run.stop + by) if isinstance(run, range) else run + by


def _inverse(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
