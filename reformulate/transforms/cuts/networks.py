"""From the truth tables of costs and constraints to a network whose cuts cost the same."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, by_chunks, chunks, enlarged, where
from ...certificates.rounding import rounding
from ...graph.nodes import ZERO, Nodes
from ...graph.text import show
from .pairs import BOTH, NEITHER, ONLY_FIRST, ONLY_SECOND, Pairwise, Tables
from .proof import Network


class Costs:
    """The objective's tables, as they come: added up by node where they have one variable, and listed where two.

    idle, unary      What each node costs at 0, and at 1.
    offsets, floors  For each batch of tables: at most what the others cost at (0, 0), and what all do if each is least.
    """

    def __init__(self, nodes: Nodes, room: int) -> None:
        self.nodes = nodes
        self.place = np.zeros(nodes.ids.max(initial=ZERO) + 1, np.int32)
        self.place[nodes.ids] = np.arange(len(nodes), dtype=np.int32)
        self.idle = np.zeros(len(nodes))
        self.unary = np.zeros(len(nodes))
        self.offsets: list[float] = []
        self.floors: list[float] = []
        self._count = 0
        self._pairs = [np.empty(room, kind) for kind in (np.int32, np.int32, float, float, float, float)]

    @classmethod
    def of(cls, objective: Nodes, nodes: Nodes) -> "Costs | str":
        terms = Pairwise(objective)
        costs = cls(nodes, terms.pair_count)
        return terms.tabulate(costs.add) or costs

    def add(self, tables: Tables) -> None:
        is_pair = tables.first != tables.second
        is_unary = ~is_pair & (tables.second != ZERO)
        others = tables[where(~is_unary)]
        self.offsets.append(others.least_total(others.values[NEITHER]))
        self.floors.append(tables.floor)

        singles = tables[where(is_unary)]
        owner = self.place.take(singles.first)
        np.add.at(self.idle, owner, singles.values[NEITHER])
        np.add.at(self.unary, owner, singles.values[BOTH])

        pairs = tables[where(is_pair)]
        base = pairs.values[NEITHER]
        beyond_base = [pairs.values[corner] - base for corner in (ONLY_SECOND, ONLY_FIRST, BOTH)]
        size = np.abs(pairs.values).sum(axis=0)
        self.append(self.place.take(pairs.first), self.place.take(pairs.second), *beyond_base, size)

    def append(self, *columns: Array | float) -> None:
        """More pairs, given by the six attributes of `_Edges`."""
        start = self._count
        self._count += np.size(columns[0])
        if self._count > len(self._pairs[0]):
            self._pairs = [enlarged(stored[:start], self._count) for stored in self._pairs]
        for stored, column in zip(self._pairs, columns):
            stored[start : self._count] = column

    @property
    def pairs(self) -> list[Array]:
        return [stored[: self._count] for stored in self._pairs]


def as_network(costs: Costs, lower: Array, upper: Array, rows: Tables, equal: Array) -> Network | str:
    """The network on some booleans, or why there is none. The rows must be at most 0, or 0 where `equal`."""
    nodes = costs.nodes
    rules = _Rules.of(rows, equal, costs.place, lower, upper)
    clashes = rules.barred[NEITHER] | rules.barred[BOTH]
    if clashes.any():
        pair = _first_pair(nodes, rules.first[clashes], rules.second[clashes])
        return f"a constraint keeps {pair} from being equal, which is not a precedence"
    edges = _Edges(costs, rules)
    clashes = edges.make_submodular(rules)
    if clashes.any():
        pair = _first_pair(nodes, edges.tail[clashes], edges.head[clashes])
        return f"the terms in {pair} reward them for differing, so they are not submodular"
    slopes = edges.remove_slopes(len(nodes))
    is_symmetric = np.array_equal(edges.only_head, edges.only_tail)  # then one array serves for both
    return Network(
        offset=float(np.sum(costs.offsets)),
        unary=costs.unary + slopes,
        lower=rules.lower,
        upper=rules.upper,
        tail=edges.tail,
        head=edges.head,
        forward=edges.only_head,
        backward=edges.only_head if is_symmetric else edges.only_tail,
        idle=costs.idle,
        floor=float(np.sum(costs.floors)),
    )


@dataclass(frozen=True, eq=False)
class _Rules:
    """What the constraints say: each node's limits, and for some pairs of nodes, which other corners are `barred`."""

    lower: Array
    upper: Array
    first: Array
    second: Array
    barred: Array

    @classmethod
    def of(cls, rows: Tables, equal: Array, place: Array, lower: Array, upper: Array) -> "_Rules":
        barred = (rows.values > 0) | (equal & (rows.values < 0))
        first = place[rows.first]
        second = place[rows.second]
        if barred.any():
            lower = lower.copy()
            upper = upper.copy()
        lower[first[barred[NEITHER] & barred[ONLY_SECOND]]] = 1
        lower[second[barred[NEITHER] & barred[ONLY_FIRST]]] = 1
        upper[first[barred[BOTH] & barred[ONLY_FIRST]]] = 0
        upper[second[barred[BOTH] & barred[ONLY_SECOND]]] = 0
        barred &= _within_limits(lower, upper, first, second)
        is_kept = (rows.first != rows.second) & barred.any(axis=0)
        return cls(lower, upper, first[is_kept], second[is_kept], barred[:, is_kept])


def _within_limits(lower: Array, upper: Array, first: Array, second: Array) -> Array:
    """Which corners each pair's own limits allow."""
    can_be = [lower == 0, upper == 1]
    return np.array([can_be[a][first] & can_be[b][second] for a in (0, 1) for b in (0, 1)])


class _Edges:
    """The distinct pairs of nodes. Each has what it costs, beyond E(0,0), if only one of its ends is 1, or both are.

    Each also has the size of the terms that those costs were made of.
    """

    def __init__(self, costs: Costs, rules: _Rules) -> None:
        barriers = np.where(rules.barred, np.inf, 0)
        costs.append(rules.first, rules.second, barriers[ONLY_SECOND], barriers[ONLY_FIRST], 0, 0)
        self.tail, self.head, self.only_head, self.only_tail, self._both, self._size = costs.pairs
        if self._has_repeats():
            self._merge()

    def _keys(self) -> Array:
        keys = np.left_shift(self.tail, 32, dtype=np.int64)
        keys |= self.head
        return keys

    def _has_repeats(self) -> bool:
        keys = self._keys()
        keys.sort(kind="stable")  # fast on the sorted runs that slices of a variable give
        return bool(np.any(keys[1:] == keys[:-1]))

    def _merge(self) -> None:
        _, first, edge = np.unique(self._keys(), return_index=True, return_inverse=True)
        self.tail = self.tail[first]
        self.head = self.head[first]
        self.only_head = np.bincount(edge, self.only_head)
        self.only_tail = np.bincount(edge, self.only_tail)
        self._both = np.bincount(edge, self._both)
        self._size = np.bincount(edge, self._size)

    def make_submodular(self, rules: _Rules) -> Array:
        """Against a fixed variable a pair's term is unary, so one corner is free to choose. Returns the edges left."""
        is_rewarded = self._excess() > 0
        if not is_rewarded.any():
            return is_rewarded
        excess = self._excess()[is_rewarded]
        is_allowed = _within_limits(rules.lower, rules.upper, self.tail[is_rewarded], self.head[is_rewarded])
        self.only_head[is_rewarded] += np.where(is_allowed[ONLY_SECOND], 0, excess)
        self.only_tail[is_rewarded] += np.where(is_allowed[ONLY_FIRST], 0, excess)
        return by_chunks(lambda excess, size: excess > rounding(size), self._excess(), self._size)

    def remove_slopes(self, n: int) -> Array:
        """Write E as E(0,0) + a x[tail] + b x[head] + two capacities, and keep those. Returns each node's total slope.

        b stays 0 where it can, to keep scales apart. a + b is `both`, but taking one from that would lose the other
        beside a large cost.
        """
        as_tail = np.zeros(n)
        as_head = np.zeros(n)
        for chunk in chunks(len(self.tail)):
            both = self._both[chunk]
            only_head = self.only_head[chunk]
            only_tail = self.only_tail[chunk]
            a = np.minimum(np.maximum(both, both - only_head), only_tail)
            b = np.minimum(np.maximum(0, both - only_tail), only_head)
            np.add.at(as_tail, self.tail[chunk], a)
            np.add.at(as_head, self.head[chunk], b)
            only_tail -= a
            only_head -= b
        return as_head + as_tail

    def _excess(self) -> Array:
        """What the ends gain by differing. Submodular means that it is not positive."""
        return by_chunks(lambda both, head, tail: both - head - tail, self._both, self.only_head, self.only_tail)


def _first_pair(nodes: Nodes, first: Array, second: Array) -> str:
    return f"{show(nodes[first[0]])} and {show(nodes[second[0]])}"
