"""Flows from one source to one sink, by Dijkstra's method."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from ...arrays import Array
from ...programs.contract import Context
from .arcs import Arcs, arcs_taken, heights, sparse_lengths
from .proof import FlowProblem, Potentials


def shortest_path(problem: FlowProblem, arcs: Arcs, context: Context) -> Potentials | None:
    """None unless there is just one source and one sink, and a shortest path between them can carry everything."""
    if problem.lower.any() or not np.array_equal(problem.floor, problem.ceiling):
        return None
    supply = arcs.sign * problem.floor
    supply = np.append(supply, -supply.sum())
    is_open = (problem.upper > 0) & (arcs.tail != arcs.head)
    if np.count_nonzero(supply) != 2 or not is_open.any():
        return None
    source = int(supply.argmax())
    sink = int(supply.argmin())
    tail = arcs.tail[is_open]
    head = arcs.head[is_open]
    cost = problem.cost[is_open]
    n = len(supply)
    lengths = sparse_lengths(tail, head, cost, (n, n))

    # Measured from these heights, no arc is negative (Johnson, 1977).
    height = heights(lengths, np.arange(n), np.zeros(n), context)
    if height is None:
        return None
    climb = height[lengths.indices] - height.repeat(np.diff(lengths.indptr))
    lengths.data = np.maximum(lengths.data - climb, 0)
    distance, predecessor = dijkstra(lengths, indices=source, return_predecessors=True)
    if np.isinf(distance[sink]):
        return None

    x = np.zeros(len(is_open))
    taken = arcs_taken(tail, head, cost, _successors(predecessor, sink))
    x[np.flatnonzero(is_open)[taken]] = supply[source]
    if np.any(x > problem.upper):
        return None
    level = height + np.minimum(distance, distance[sink])
    has_root = np.any(tail == arcs.root) or np.any(head == arcs.root)
    zero = level[arcs.root if has_root else source]
    return Potentials(problem, x, arcs.sign * (zero - level[:-1]))


def _successors(predecessor: Array, sink: int) -> Array:
    """The next node on the way to the sink, or -1 off that path."""
    successor = np.full(len(predecessor), -1)
    node = sink
    while predecessor[node] >= 0:
        successor[predecessor[node]] = node
        node = predecessor[node]
    return successor
