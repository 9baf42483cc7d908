"""The cliques of a chordal pattern. A matrix that is semidefinite on each has a semidefinite completion."""

from heapq import heapify, heappop, heappush

import numpy as np

from ...arrays import Array
from ...clock import check_clock
from ...errors import TooLarge

# Two cliques are merged where their union's order, cubed, is at most this share of the sum of theirs.
MERGING = 0.9


def cliques_of(first: Array, second: Array, order: int, largest: int) -> list[Array]:
    """Cliques that cover these edges. What each shares with those before it lies within one of them."""
    if len(first) >= order**2 / 3 > 4 and order <= largest:
        return [np.arange(order)]
    cliques: list[set[int]] = []
    home: dict[int, int] = {}  # the first clique of each vertex
    for vertex, later in reversed(_eliminations(first, second, order, largest)):
        own = later | {vertex}
        parent = max((home[each] for each in later), default=None)
        if parent is not None and _is_worth_merging(own, cliques[parent]):
            cliques[parent] |= own
            home[vertex] = parent
        else:
            home[vertex] = len(cliques)
            cliques.append(own)
    return [np.array(sorted(each)) for each in cliques]


def _is_worth_merging(clique: set[int], parent: set[int]) -> bool:
    return parent <= clique or len(clique | parent) ** 3 <= MERGING * (len(clique) ** 3 + len(parent) ** 3)


def _eliminations(first: Array, second: Array, order: int, largest: int) -> list[tuple[int, set[int]]]:
    """Each vertex with the neighbours that it has left, when the one with the fewest is always removed next."""
    neighbours: dict[int, set[int]] = {vertex: set() for vertex in range(order)}
    for a, b in zip(first.tolist(), second.tolist()):
        if a != b:
            neighbours[a].add(b)
            neighbours[b].add(a)
    queue = [(len(own), vertex) for vertex, own in neighbours.items()]
    heapify(queue)
    removed = []
    while queue:
        degree, vertex = heappop(queue)
        if vertex not in neighbours or degree != len(neighbours[vertex]):
            continue
        if degree >= largest:
            raise TooLarge(f"its semidefinite matrix would have more than {largest} rows")
        check_clock()
        later = neighbours.pop(vertex)
        removed.append((vertex, later))
        for other in later:
            neighbours[other] = (neighbours[other] | later) - {other, vertex}
            heappush(queue, (len(neighbours[other]), other))
    return removed
