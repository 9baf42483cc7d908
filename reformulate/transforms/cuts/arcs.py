"""A matrix of ones and minus ones as the arcs of a network, and what the searches along them share."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import EPS, Array, Sparse, spans, where
from ...programs.contract import Context

# Looking at each arc this many times takes about as long as the simplex method.
MOST_PASSES = 1000


@dataclass(frozen=True, eq=False)
class Arcs:
    """Once each row is multiplied by its `sign`, a column has 1 in the row of its `tail` and -1 in that of its `head`.

    An end that no row stands for is at the `root`, which is one more node.
    """

    tail: Array
    head: Array
    sign: Array

    @classmethod
    def of(cls, columns: Sparse) -> "Arcs | None":
        """From the matrix's transpose. None unless it is a network's."""
        root = columns.shape[1]
        ends = np.diff(columns.indptr)
        if ends.max(initial=0) > 2:
            return None
        first, first_weight = _entries(columns, 0)
        second, second_weight = _entries(columns, 1)
        joined = where(ends == 2)
        is_alike = first_weight == second_weight
        sign = _signs(first[joined], second[joined], is_alike[joined], root)
        if sign is None:
            return None
        leaves_first = np.append(sign, 1)[first] * first_weight > 0
        return cls(np.where(leaves_first, first, second), np.where(leaves_first, second, first), sign)

    @property
    def root(self) -> int:
        return len(self.sign)


def _entries(columns: Sparse, end: int) -> tuple[Array, Array]:
    """The row and the weight of each column's first or second entry, or else the root and zero."""
    if columns.nnz == 2 * columns.shape[0]:
        return columns.indices[end::2], columns.data[end::2]
    places = np.where(np.diff(columns.indptr) > end, columns.indptr[:-1] + end, -1)
    return np.append(columns.indices, columns.shape[1])[places], np.append(columns.data, 0)[places]


def _signs(i: Array, j: Array, must_differ: Array, m: int) -> Array | None:
    """A sign for each of m rows, such that rows i and j have different signs just where they must."""
    is_negated = np.zeros(m, bool)
    is_negated[j[must_differ]] = True  # right where one side of a bipartite network was typed before the other
    if np.array_equal(is_negated[i] != is_negated[j], must_differ):
        return np.where(is_negated, -1.0, 1.0)
    # Each row has two copies: as it is, and m places on, negated. A consistent choice never joins them.
    with_plain = np.where(must_differ, j + m, j)
    with_negated = np.where(must_differ, j, j + m)
    ends = np.append(i, i + m), np.append(with_plain, with_negated)
    _, part = connected_components(sp.csr_array((np.ones(2 * len(i)), ends), shape=(2 * m, 2 * m)), directed=False)
    return np.sign(part[m:] - part[:m]).astype(float) if np.all(part[:m] != part[m:]) else None


def sparse_lengths(tail: Array, head: Array, cost: Array, shape: tuple[int, int]) -> Sparse:
    """The least cost from each tail to each head. A cost of zero is stored too."""
    keys = tail.astype(np.int64) * shape[1] + head
    order = np.argsort(keys, kind="stable")
    first = np.flatnonzero(np.diff(keys[order], prepend=-1))
    kept = order[first]
    pointers = np.searchsorted(tail[kept], np.arange(shape[0] + 1))
    least = np.minimum.reduceat(cost[order], first)
    return sp.csr_array((least, head[kept].astype(np.int32), pointers.astype(np.int32)), shape)


def arcs_taken(tail: Array, head: Array, cost: Array, successor: Array) -> Array:
    """The cheapest arc from each node to its successor, in the order of the nodes."""
    fitting = np.flatnonzero(successor[tail] == head)
    fitting = fitting[np.argsort(cost[fitting], kind="stable")]
    _, first = np.unique(tail[fitting], return_index=True)
    return fitting[first]


def heights(lengths: Array | Sparse, origin: Array, rebate: Array, context: Context) -> Array | None:
    """The length of the shortest walk that ends at each node, by Bellman and Ford. None if that does not settle.

    Row k holds the arcs out of the node origin[k], each shortened by rebate[k].
    SciPy's version always makes as many passes as there are nodes, and has no room for rounding in a cycle of ties.
    """
    height = np.zeros(lengths.shape[1])
    active = np.arange(len(origin))
    rows_left = MOST_PASSES * len(origin)
    for _ in range(len(origin) + 1):
        start = height[origin[active]] - rebate[active]
        # Each step is rounded up, or a cycle of ties could look a little shorter every time round.
        reached = _nearest_arrivals(lengths, active, start + EPS * (np.abs(start) + np.abs(rebate[active])))
        is_lowered = reached < height * (1 + EPS)
        if not is_lowered.any():
            return height
        height[is_lowered] = reached[is_lowered]
        rows_left -= len(active)
        active = np.flatnonzero(is_lowered[origin])
        if rows_left < 0 or context.remaining <= 0:
            break
    return None


def _nearest_arrivals(lengths: Array | Sparse, rows: Array, start: Array) -> Array:
    """For each column, the least sum of an entry in one of these rows and that row's start."""
    if isinstance(lengths, np.ndarray):
        return (lengths[rows] + start[:, None]).min(axis=0, initial=np.inf)
    counts = lengths.indptr[rows + 1] - lengths.indptr[rows]
    entries = spans(lengths.indptr[rows], counts)
    reached = np.full(lengths.shape[1], np.inf)
    np.minimum.at(reached, lengths.indices[entries], lengths.data[entries] + start.repeat(counts))
    return reached
