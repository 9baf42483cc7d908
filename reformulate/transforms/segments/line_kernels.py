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
    intervals = np.empty((0, 6))
    done = 0
    while True:
        intervals, done = _advance(y, w, entry, is_recursive, best, start, intervals, done, ROUND)
        if done == len(y):
            return best, start
        if time.monotonic() > deadline:
            return None


@kernel
def _advance(
    y: Array, w: Array, entry: Array, is_recursive: bool, best: Array, start: Array, now: Array, i: int, work: int
) -> tuple[Array, int]:
    """Take in points from the i-th on, until so much work is done. Returns the intervals, and the next point."""
    count = len(now)
    spare = np.empty((64, 6))
    while i < len(y) and work > 0:
        opening = entry[i] + (best[i] if is_recursive else 0.0)
        if 2 * count + 2 > len(spare):
            spare = np.empty((4 * count + 4, 6))
        count = _cap(now, count, opening, i, spare)
        now, spare = spare, now
        best[i + 1] = np.inf
        for k in range(count):
            if w[i] > 0:
                _take_in(now, k, y[i], w[i])
            if now[k, LEAST] < best[i + 1]:
                best[i + 1] = now[k, LEAST]
                start[i + 1] = now[k, START]
        work -= count
        i += 1
    return now[:count], i


@kernel
def _cap(old: Array, count: int, opening: float, i: int, new: Array) -> int:
    """Write the intervals anew, with a segment that starts at i wherever they cost more than `opening`. Counts them."""
    size = 0
    left = -np.inf
    is_capped = count == 0  # just before `left`
    for k in range(count):
        right = old[k, RIGHT]
        mass = old[k, MASS]
        least = old[k, LEAST]
        mean = old[k, BASE] + old[k, DRIFT]
        # The old quadratic survives from low to high.
        low = left
        high = right
        if least >= opening:
            low = np.inf
        elif least + mass * max(mean - left, right - mean) ** 2 > opening:
            radius = np.sqrt((opening - least) / mass)
            low = max(left, mean - radius)
            high = min(right, mean + radius)
        if low > high:
            is_capped = True
        else:
            if is_capped or low > left:
                size = _put(new, size, low, 0.0, 0.0, 0.0, opening, i)
            size = _put(new, size, high, mass, old[k, BASE], old[k, DRIFT], least, old[k, START])
            is_capped = high < right
        left = right
    if is_capped:
        size = _put(new, size, np.inf, 0.0, 0.0, 0.0, opening, i)
    return size


@kernel
def _put(rows: Array, k: int, right: float, mass: float, base: float, drift: float, least: float, start: float) -> int:
    rows[k, RIGHT] = right
    rows[k, MASS] = mass
    rows[k, BASE] = base
    rows[k, DRIFT] = drift
    rows[k, LEAST] = least
    rows[k, START] = start
    return k + 1


@kernel
def _take_in(rows: Array, k: int, y: float, weight: float) -> None:
    mass = rows[k, MASS]
    step = (y - rows[k, BASE]) - rows[k, DRIFT]
    share = weight / (mass + weight)
    rows[k, LEAST] += mass * share * step * step
    rows[k, MASS] += weight
    if weight > mass:
        rows[k, BASE] = y
        rows[k, DRIFT] = -mass / (mass + weight) * step
    else:
        rows[k, DRIFT] += share * step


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
