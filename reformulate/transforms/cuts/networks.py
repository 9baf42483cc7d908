"""From the truth tables of costs and constraints to a network whose cuts cost the same."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.rounding import rounding
from ...graph.nodes import ZERO, Nodes
from ...graph.text import show
from .pairs import BOTH, NEITHER, ONLY_FIRST, ONLY_SECOND, Tables
from .proof import Network


def as_network(nodes: Nodes, lower: Array, upper: Array, costs: Tables, rows: Tables, equal: Array) -> Network | str:
    """The network on these booleans, or why there is none. The rows must be at most 0, or 0 where `equal`."""
    n = len(nodes)
    place = np.zeros(nodes.ids.max(initial=ZERO) + 1, int)
    place[nodes.ids] = np.arange(n)
    rules = _Rules.of(rows, equal, place, lower, upper)
    clashes = rules.barred[NEITHER] | rules.barred[BOTH]
    if clashes.any():
        pair = _first_pair(nodes, rules.first[clashes], rules.second[clashes])
        return f"a constraint keeps {pair} from being equal, which is not a precedence"
    edges = _Edges(costs, rules, place)
    clashes = edges.make_submodular(rules)
    if clashes.any():
        pair = _first_pair(nodes, edges.tail[clashes], edges.head[clashes])
        return f"the terms in {pair} reward them for differing, so they are not submodular"
    is_unary = (costs.first == costs.second) & (costs.second != ZERO)
    owner = place[costs.first[is_unary]]
    idle = _totals(owner, costs.values[NEITHER][is_unary], n)
    unary = _totals(owner, costs.values[BOTH][is_unary], n)
    tail_slope, head_slope = edges.slopes()
    unary += np.bincount(edges.head, head_slope, n) + np.bincount(edges.tail, tail_slope, n)
    return Network(
        offset=costs.least_total(np.where(is_unary, 0, costs.values[NEITHER])),
        unary=unary,
        lower=rules.lower,
        upper=rules.upper,
        tail=edges.tail,
        head=edges.head,
        forward=edges.only_head - head_slope,
        backward=edges.only_tail - tail_slope,
        idle=idle,
        floor=costs.floor,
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
        lower = lower.copy()
        lower[first[barred[NEITHER] & barred[ONLY_SECOND]]] = 1
        lower[second[barred[NEITHER] & barred[ONLY_FIRST]]] = 1
        upper = upper.copy()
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
    """The distinct pairs of nodes. Each has what it costs, beyond E(0,0), if only one of its ends is 1, or both are."""

    def __init__(self, costs: Tables, rules: _Rules, place: Array) -> None:
        self._costs = costs
        self._is_pair = costs.first != costs.second
        tails = np.append(place[costs.first[self._is_pair]], rules.first)
        heads = np.append(place[costs.second[self._is_pair]], rules.second)
        self.tail, self.head, edge = _distinct_pairs(tails, heads)
        self._edge_of_cost, edge_of_rule = np.split(edge, [np.count_nonzero(self._is_pair)])
        base = costs.values[NEITHER][self._is_pair]
        self.only_head = self._by_edge(costs.values[ONLY_SECOND][self._is_pair] - base)
        self.only_tail = self._by_edge(costs.values[ONLY_FIRST][self._is_pair] - base)
        self.both = self._by_edge(costs.values[BOTH][self._is_pair] - base)
        self.only_head[edge_of_rule[rules.barred[ONLY_SECOND]]] = np.inf
        self.only_tail[edge_of_rule[rules.barred[ONLY_FIRST]]] = np.inf

    def make_submodular(self, rules: _Rules) -> Array:
        """Against a fixed variable a pair's term is unary, so one corner is free to choose. Returns the edges left."""
        is_rewarded = self._excess > 0
        if not is_rewarded.any():
            return is_rewarded
        excess = self._excess[is_rewarded]
        is_allowed = _within_limits(rules.lower, rules.upper, self.tail[is_rewarded], self.head[is_rewarded])
        self.only_head[is_rewarded] += np.where(is_allowed[ONLY_SECOND], 0, excess)
        self.only_tail[is_rewarded] += np.where(is_allowed[ONLY_FIRST], 0, excess)
        sizes = self._by_edge(np.abs(self._costs.values[:, self._is_pair]).sum(axis=0))
        return self._excess > rounding(sizes)

    def slopes(self) -> tuple[Array, Array]:
        """(a, b) with E = E(0,0) + a x[tail] + b x[head] + the two capacities.

        b stays 0 where it can, to keep scales apart. a + b is `both`, but taking one from that would lose the other
        beside a large cost.
        """
        a = np.minimum(np.maximum(self.both, self.both - self.only_head), self.only_tail)
        b = np.minimum(np.maximum(0, self.both - self.only_tail), self.only_head)
        return a, b

    @property
    def _excess(self) -> Array:
        """What the ends gain by differing. Submodular means that it is not positive."""
        return self.both - self.only_head - self.only_tail

    def _by_edge(self, amounts: Array) -> Array:
        return _totals(self._edge_of_cost, amounts, len(self.tail))


def _distinct_pairs(tail: Array, head: Array) -> tuple[Array, Array, Array]:
    """Their tails and heads, in order, and which of them each given pair is."""
    keys = tail << 32 | head
    order = np.argsort(keys, kind="stable")  # fast on the sorted runs that slices of a variable give
    keys = keys[order]
    is_new = np.diff(keys, prepend=-1) != 0
    which = np.empty(len(keys), int)
    which[order] = is_new.cumsum() - 1
    distinct = keys[is_new]
    return distinct >> 32, distinct & (2**32 - 1), which


def _totals(owner: Array, amounts: Array, size: int) -> Array:
    """`bincount` alone would give integers where there are no amounts."""
    return np.bincount(owner, amounts, size).astype(float, copy=False)


def _first_pair(nodes: Nodes, first: Array, second: Array) -> str:
    return f"{show(nodes[first[0]])} and {show(nodes[second[0]])}"
