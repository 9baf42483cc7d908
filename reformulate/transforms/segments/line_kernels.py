"""Kernels for dynamic programs along a line."""

import numpy as np

from ...arrays import EPS, Array
from ...kernels import kernel

# An interval's right end, then its quadratic, then its start. The mean is a drift from one of the segment's own points.
RIGHT, MASS, BASE, DRIFT, LEAST, START = range(6)


@kernel
def pruned_sweep(y: Array, w: Array, entry: Array, is_recursive: bool) -> tuple[Array, Array]:
    """The least cost of each prefix, and where its last segment starts. A segment from i costs entry[i] to open.

    If `is_recursive`, it also costs the prefix before it. The cost as a function of the last level is kept
    as a list of intervals, each with the quadratic of the one start that is best there: functional pruning.
    """
    n = len(y)
    best, start = np.zeros(n + 1), np.zeros(n + 1, np.int32)
    now, then, count = np.empty((64, 6)), np.empty((64, 6)), 0
    for i in range(n):
        level = entry[i] + (best[i] if is_recursive else 0.0)
        if 2 * count + 2 > len(then):
            then = np.empty((4 * count + 4, 6))
        size, left, is_open = 0, -np.inf, count == 0
        for k in range(count):
            right, mass, least = now[k, RIGHT], now[k, MASS], now[k, LEAST]
            mean = now[k, BASE] + now[k, DRIFT]
            low, high = left, right
            if least >= level:
                low = np.inf
            elif least + mass * max(mean - left, right - mean) ** 2 > level:
                radius = np.sqrt((level - least) / mass)
                low, high = max(left, mean - radius), min(right, mean + radius)
            if low > high:
                is_open = True
            else:
                if is_open or low > left:
                    size = _put(then, size, low, 0.0, 0.0, 0.0, level, i)
                size = _put(then, size, high, mass, now[k, BASE], now[k, DRIFT], least, now[k, START])
                is_open = high < right
            left = right
        if is_open:
            size = _put(then, size, np.inf, 0.0, 0.0, 0.0, level, i)
        now, then, count = then, now, size
        best[i + 1] = np.inf
        for k in range(count):
            if w[i] > 0:
                _take_in(now, k, y[i], w[i])
            if now[k, LEAST] < best[i + 1]:
                best[i + 1], start[i + 1] = now[k, LEAST], now[k, START]
    return best, start


@kernel
def _put(rows: Array, k: int, right: float, mass: float, base: float, drift: float, least: float, start: float) -> int:
    rows[k, RIGHT], rows[k, START] = right, start
    rows[k, MASS], rows[k, BASE], rows[k, DRIFT], rows[k, LEAST] = mass, base, drift, least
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
    """The same for sorted y, where pruning fails but the best start never moves back: divide and conquer."""
    n = len(y)
    masses, sums, squares = _running_sums(w), _running_sums(w * y), _running_sums(w * y * y)
    best, start, pending = np.zeros(n + 1), np.zeros(n + 1, np.int32), [(1, n, 0, n - 1)]
    while pending:
        first, last, earliest, latest = pending.pop()
        j = (first + last) // 2
        best[j] = np.inf
        for i in range(earliest, min(latest, j - 1) + 1):
            mass = max(masses[j] - masses[i], EPS * masses[j])  # a light point can vanish beside heavy ones
            cost = entry[i] + squares[j] - squares[i] - (sums[j] - sums[i]) ** 2 / mass
            if cost < best[j]:
                best[j], start[j] = cost, i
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
    path, k = np.empty(n, np.int64), layers - 1
    path[-1] = table[-1, k].argmin()
    for i in range(n - 1, 0, -1):
        path[i - 1] = path[i]
        if k >= shift and table[i - 1, k - shift].min() + prices[i] < table[i - 1, k, path[i]]:
            k -= shift
            path[i - 1] = table[i - 1, k].argmin()
    return table, path
