"""Boykov and Kolmogorov's maximum flow (IEEE TPAMI 26, 2004), on float capacities.

Two forests grow along arcs with room left: one from the nodes with a supply, one from those with a
demand. Where they touch, flow is pushed, and the nodes that this cuts off look for new parents.

Edge e is the arcs 2e and 2e + 1, so `arc ^ 1` is the reverse. The second forest is the first with
every arc reversed, so `arc ^ side` lets one piece of code serve both.
"""

import time
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...kernels import kernel

SOURCE, SINK, FREE = 0, 1, 2  # a node's side
NONE, ROOT = -1, -2  # in place of an arc
FAR = 2**30
FRONT, BACK = -2, -1  # a queue is a ring that holds no node twice, followed by these two places in it
ROUND = 100_000  # pushes between two looks at the clock; compiled code cannot be interrupted


class Residual(NamedTuple):
    first: Array  # for each node, an arc out of it
    following: Array  # for each arc, the next out of the same node
    end: Array  # for each arc, the node that it enters
    room: Array
    flow: Array  # for each edge; apart from `room`, where a capacity of 1e9 would swallow a flow of 1e-9
    supply: Array  # what each node has left; negative for a demand


class Forests(NamedTuple):
    side: Array
    parent: Array  # the arc to the node's parent, ROOT, or NONE
    depth: Array
    checked: Array  # the last push after which the node was seen to reach a root, at that depth
    is_active: Array
    active: Array  # a queue of the nodes that may have neighbours to take in
    orphans: Array  # a queue of the nodes that have lost their parent


def max_flow(
    supply: Array, tail: Array, head: Array, forward: Array, backward: Array, deadline: float = np.inf
) -> tuple[Array, Array]:
    """The flow on each edge, and which nodes can still reach a demand. Past the deadline, the flow so far.

    Anything may be infinite, so long as no infinite supply has an infinite path to an infinite demand.
    Flows are only ever added up, so their errors are relative to the total flow, not to the capacities.
    The supply, an array of floats, is used up in place.
    """
    net = _residual(supply, tail, head, forward, backward)
    _prepare(net)
    forests = _roots_alone(net)
    pushes = 0
    while not _search(net, forests, pushes, pushes + ROUND) and time.monotonic() < deadline:
        pushes += ROUND
    return net.flow, forests.side == SINK


def _residual(supply: Array, tail: Array, head: Array, forward: Array, backward: Array) -> Residual:
    """With no flow, and with the arcs yet to be linked."""
    arcs = 2 * len(tail)
    index = np.int32 if arcs + len(supply) < FAR else np.int64
    end = np.empty(arcs, index)
    end[::2] = head
    end[1::2] = tail
    room = np.empty(arcs)
    room[::2] = forward
    room[1::2] = backward
    first = np.full(len(supply), NONE, index)
    return Residual(first, np.empty_like(end), end, room, np.zeros(len(tail)), supply)


def _roots_alone(net: Residual) -> Forests:
    """Each node with a supply or a demand is an active root."""
    n = len(net.supply)
    index = net.end.dtype
    is_root = net.supply != 0
    roots = np.flatnonzero(is_root)
    active = np.zeros(n + 3, index)
    active[: len(roots)] = roots
    active[BACK] = len(roots)
    return Forests(
        side=np.select([net.supply > 0, net.supply < 0], [SOURCE, SINK], FREE).astype(np.int8),
        parent=np.where(is_root, ROOT, NONE).astype(index),
        depth=np.zeros(n, index),
        checked=np.zeros(n, np.int64),
        is_active=is_root,
        active=active,
        orphans=np.zeros(n + 3, index),
    )


@kernel
def _prepare(net: Residual) -> None:
    """Link each node's arcs, and fill the paths of one arc, which need no search."""
    for arc in range(len(net.end)):
        here = net.end[arc ^ 1]
        there = net.end[arc]
        net.following[arc] = net.first[here]
        net.first[here] = arc
        amount = min(net.supply[here], net.room[arc], -net.supply[there])
        if amount > 0:
            _send(net, arc, amount)
            net.supply[here] -= amount
            net.supply[there] += amount


@kernel
def _search(net: Residual, forests: Forests, pushes: int, most: int) -> bool:
    """Grow, push and adopt until there have been `most` pushes. Returns whether the flow is complete."""
    node = _take(forests.active)
    while node != NONE:
        if pushes == most:
            _put(forests.active, node)
            return False
        bridge = NONE if forests.side[node] == FREE else _grow(net, forests, node)
        if bridge == NONE:
            forests.is_active[node] = False
            node = _take(forests.active)
        else:
            pushes += 1
            _push(net, forests, bridge)
            orphan = _take(forests.orphans)
            while orphan != NONE:
                _adopt(net, forests, orphan, pushes)
                orphan = _take(forests.orphans)
    return True


@kernel
def _grow(net: Residual, forests: Forests, node: int) -> int:
    """Take in the free neighbours. Returns an arc from the first forest to the second, if one is met."""
    side = forests.side
    depth = forests.depth
    checked = forests.checked
    own = side[node]
    arc = net.first[node]
    while arc != NONE:
        other = net.end[arc]
        if net.room[arc ^ own] > 0:
            if side[other] == 1 - own:
                return arc ^ own
            if side[other] == FREE:
                _activate(forests, other)
            # A neighbour in the same forest is taken over too, if that shortens its path.
            if side[other] == FREE or (checked[other] <= checked[node] and depth[other] > depth[node] + 1):
                side[other] = own
                forests.parent[other] = arc ^ 1
                depth[other] = depth[node] + 1
                checked[other] = checked[node]
        arc = net.following[arc]
    return NONE


@kernel
def _narrowest(net: Residual, forests: Forests, bridge: int) -> float:
    """The most that can flow from root to root over this arc."""
    amount = net.room[bridge]
    for own in range(2):
        node = net.end[bridge ^ 1 ^ own]
        while forests.parent[node] != ROOT:
            arc = forests.parent[node]
            amount = min(amount, net.room[arc ^ 1 ^ own])
            node = net.end[arc]
        amount = min(amount, abs(net.supply[node]))
    return amount


@kernel
def _push(net: Residual, forests: Forests, bridge: int) -> None:
    """Fill the path from root to root. Its narrowest place is left with exactly no room."""
    amount = _narrowest(net, forests, bridge)
    _send(net, bridge, amount)
    for own in range(2):
        node = net.end[bridge ^ 1 ^ own]
        while forests.parent[node] != ROOT:
            arc = forests.parent[node]
            _send(net, arc ^ 1 ^ own, amount)
            if net.room[arc ^ 1 ^ own] == 0:
                _orphan(forests, node)
            node = net.end[arc]
        net.supply[node] += amount if own == SINK else -amount
        if net.supply[node] == 0:
            _orphan(forests, node)


@kernel
def _adopt(net: Residual, forests: Forests, node: int, now: int) -> None:
    """Give an orphan the parent nearest to a root; failing that, free it and orphan its children."""
    side = forests.side
    parent = forests.parent
    own = side[node]
    best = NONE
    least = FAR
    arc = net.first[node]
    while arc != NONE:
        if side[net.end[arc]] == own and net.room[arc ^ 1 ^ own] > 0:
            depth = _depth(net, forests, net.end[arc], now)
            if depth < least:
                best = arc
                least = depth
        arc = net.following[arc]
    if best != NONE:
        parent[node] = best
        forests.depth[node] = least + 1
        forests.checked[node] = now
        return
    side[node] = FREE
    arc = net.first[node]
    while arc != NONE:
        other = net.end[arc]
        if side[other] == own and net.room[arc ^ 1 ^ own] > 0:
            _activate(forests, other)
        if parent[other] == arc ^ 1:
            _orphan(forests, other)
        arc = net.following[arc]


@kernel
def _depth(net: Residual, forests: Forests, start: int, now: int) -> int:
    """How far a node is from its root, or FAR if it is cut off. The nodes on the way remember."""
    node = start
    steps = 0
    while forests.checked[node] != now and forests.parent[node] >= 0:
        node = net.end[forests.parent[node]]
        steps += 1
    if forests.parent[node] == NONE:
        return FAR
    forests.checked[node] = now
    depth = steps + forests.depth[node]
    node = start
    for step in range(steps):
        forests.checked[node] = now
        forests.depth[node] = depth - step
        node = net.end[forests.parent[node]]
    return depth


@kernel
def _send(net: Residual, arc: int, amount: float) -> None:
    net.room[arc] -= amount
    net.room[arc ^ 1] += amount
    net.flow[arc >> 1] += -amount if arc & 1 else amount


@kernel
def _activate(forests: Forests, node: int) -> None:
    if not forests.is_active[node]:
        forests.is_active[node] = True
        _put(forests.active, node)


@kernel
def _orphan(forests: Forests, node: int) -> None:
    forests.parent[node] = NONE
    _put(forests.orphans, node)


@kernel
def _put(queue: Array, node: int) -> None:
    queue[queue[BACK]] = node
    queue[BACK] = _next_place(queue, queue[BACK])


@kernel
def _take(queue: Array) -> int:
    if queue[FRONT] == queue[BACK]:
        return NONE
    node = queue[queue[FRONT]]
    queue[FRONT] = _next_place(queue, queue[FRONT])
    return node


@kernel
def _next_place(queue: Array, place: int) -> int:
    return place + 1 if place < len(queue) - 3 else 0
