"""Kernels for dynamic programs along a line."""

import time

import numpy as np

from ...arrays import EPS, Array
from ...kernels import kernel

# An interval's right end, then its quadratic, then its start. The mean is a drift from one of the segment's own points.
RIGHT, MASS, BASE, DRIFT, LEAST, START = range(6)
ROUND = 30_000_000  # intervals that are updated between two looks at the clock; compiled code cannot be interrupted


def pruned_sweep(y: Array, w: Array, entry: Array, is_recursive: bool, deadline: float) -> tuple[Array, Array] | None:
    """The least cost of each prefix, and where its last segment starts. A segment from i costs entry[i] to open.

    If `is_recursive`, it also costs the prefix before it. The cost as a function of the last level is kept
    as a list of intervals, each with the quadratic of the one start that is best there: functional pruning.
    On a steady trend little can be pruned, and the work is quadratic. So past the deadline, it gives None.
    """
    best = np.zeros(len(y) + 1)
    start = np.zeros(len(y) + 1, np.int32)
    lists = np.empty((2, 64, 6))  # the intervals before an even point, and before an odd one
    count = 0
    done = 0
    while True:
        count, done = _advance(y, w, entry, is_recursive, best, start, lists, count, done, ROUND)
        if done == len(y):
            return best, start
        if time.monotonic() > deadline:
            return None
        if 4 * count > lists.shape[1]:
            lists = np.concatenate([lists, lists], axis=1)


@kernel
def _advance(
    y: Array,
    w: Array,
    entry: Array,
    is_recursive: bool,
    best: Array,
    start: Array,
    lists: Array,
    count: int,
    i: int,
    work: int,
) -> tuple[int, int]:
    """Take in points from the i-th on, while work and room last. Returns the count of intervals, and the next point."""
    while i < len(y) and work > 0 and 2 * count + 1 <= lists.shape[1]:
        opening = entry[i] + (best[i] if is_recursive else 0.0)
        count, best[i + 1], start[i + 1] = _step(lists, count, i, opening, y[i], w[i])
        work -= count
        i += 1
    return count, i


@kernel
def _step(lists: Array, count: int, i: int, opening: float, y: float, weight: float) -> tuple[int, float, float]:
    """Write the intervals anew, with point i taken in. Wherever they cost more than `opening`, a segment starts at i.

    Returns their count, their least cost, and the start that has it.
    """
    old = i & 1
    new = 1 - old
    size = 0
    best = np.inf
    best_start = 0.0
    left = -np.inf
    is_capped = count == 0  # just before `left`
    for k in range(count):
        right = lists[old, k, RIGHT]
        mass = lists[old, k, MASS]
        base = lists[old, k, BASE]
        drift = lists[old, k, DRIFT]
        least = lists[old, k, LEAST]
        start = lists[old, k, START]
        low, high = _below(opening, left, right, mass, base + drift, least)
        if low > high:
            is_capped = True
        else:
            if is_capped or low > left:
                size = _put(lists, new, size, (low, weight, y, 0.0, opening, float(i)))
            if weight > 0:
                mass, base, drift, least = _taken_in(mass, base, drift, least, y, weight)
            size = _put(lists, new, size, (high, mass, base, drift, least, start))
            if least < best:
                best = least
                best_start = start
            is_capped = high < right
        left = right
    if is_capped:
        size = _put(lists, new, size, (np.inf, weight, y, 0.0, opening, float(i)))
    return (size, best, best_start) if best <= opening else (size, opening, float(i))


@kernel
def _below(opening: float, left: float, right: float, mass: float, mean: float, least: float) -> tuple[float, float]:
    """The part of an interval on which its quadratic is below `opening`. The ends cross if there is none."""
    if least >= opening:
        return np.inf, -np.inf
    if least + mass * max(mean - left, right - mean) ** 2 > opening:
        radius = np.sqrt((opening - least) / mass)
        return max(left, mean - radius), min(right, mean + radius)
    return left, right


@kernel
def _put(lists: Array, side: int, k: int, interval: tuple[float, ...]) -> int:
    for place in range(6):
        lists[side, np.uint64(k), place] = interval[place]
    return k + 1


@kernel
def _taken_in(
    mass: float, base: float, drift: float, least: float, y: float, weight: float
) -> tuple[float, float, float, float]:
    step = (y - base) - drift
    total = mass + weight
    share = weight / total
    least += mass * share * step * step
    if weight > mass:
        return total, y, -mass / total * step, least
    return total, base, drift + share * step, least


@kernel
def _running_sums(values: Array) -> Array:
    """From zero, with Kahan's compensation, so that the error does not grow with the length."""
    sums = np.zeros(len(values) + 1)
    lost = 0.0
    for i in range(len(values)):
        added = values[i] - lost
        sums[i + 1] = sums[i] + added
        lost = (sums[i + 1] - sums[i]) - added
    return sums


@kernel
def sorted_sweep(y: Array, w: Array, entry: Array) -> tuple[Array, Array]:
    """As `pruned_sweep` for sorted y, where pruning fails but the best start never moves back: divide and conquer."""
    n = len(y)
    masses = _running_sums(w)
    sums = _running_sums(w * y)
    squares = _running_sums(w * y * y)
    best = np.zeros(n + 1)
    start = np.zeros(n + 1, np.int32)
    pending = [(1, n, 0, n - 1)]  # ranges of prefixes, each with the range in which its starts lie
    while pending:
        first, last, earliest, latest = pending.pop()
        j = (first + last) // 2
        best[j] = np.inf
        for i in range(earliest, min(latest, j - 1) + 1):
            mass = max(masses[j] - masses[i], EPS * masses[j])  # a light point can vanish beside heavy ones
            cost = entry[i] + squares[j] - squares[i] - (sums[j] - sums[i]) ** 2 / mass
            if cost < best[j]:
                best[j] = cost
                start[j] = i
        if first < j:
            pending.append((first, j - 1, earliest, int(start[j])))
        if j < last:
            pending.append((j + 1, last, int(start[j]), latest))
    return best, start


@kernel
def viterbi(costs: Array, prices: Array, layers: int, shift: int) -> tuple[Array, Array]:
    """The table of `LevelTable` and a best path. A jump comes from `shift` layers below: 0 or 1."""
    n, levels = costs.shape
    table = np.empty((n, layers, levels))
    table[0] = costs[0]
    for i in range(1, n):
        for k in range(layers):
            jumped = table[i - 1, k - shift].min() + prices[i] if k >= shift else np.inf
            for level in range(levels):
                table[i, k, level] = min(table[i - 1, k, level], jumped) + costs[i, level]
    return table, _best_path(table, prices, shift)


@kernel
def _best_path(table: Array, prices: Array, shift: int) -> Array:
    n, layers, _ = table.shape
    path = np.empty(n, np.int64)
    k = layers - 1
    path[-1] = table[-1, k].argmin()
    for i in range(n - 1, 0, -1):
        path[i - 1] = path[i]
        if k >= shift and table[i - 1, k - shift].min() + prices[i] < table[i - 1, k, path[i]]:
            k -= shift
            path[i - 1] = table[i - 1, k].argmin()
    return path
