"""Kernels for dynamic programs along a line."""

import numpy as np

from ..arrays import Array
from ..kernels import kernel


@kernel
def pruned_sweep(y: Array, w: Array, entry: Array, is_recursive: bool) -> tuple[Array, Array]:
    """The least cost of each prefix, and where its last segment starts. A segment from i costs entry[i] to open.

    If `is_recursive`, it also costs the prefix before it. The cost as a function of the last level is kept
    as a list of intervals, each with the quadratic of the one start that is best there: functional pruning.
    """
    n = len(y)
    best, start = np.zeros(n + 1), np.zeros(n + 1, np.int32)
    # A row is an interval's right end, then its quadratic's mass, mean and least value, then its start.
    now, then, count = np.empty((64, 5)), np.empty((64, 5)), 0
    for i in range(n):
        level = entry[i] + (best[i] if is_recursive else 0.0)
        if 2 * count + 2 > len(then):
            then = np.empty((4 * count + 4, 5))
        size, left, is_open = 0, -np.inf, count == 0
        for k in range(count):
            right, mass, mean, least = now[k, 0], now[k, 1], now[k, 2], now[k, 3]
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
                    size = _put(then, size, low, 0.0, 0.0, level, i)
                size, is_open = _put(then, size, high, mass, mean, least, now[k, 4]), high < right
            left = right
        if is_open:
            size = _put(then, size, np.inf, 0.0, 0.0, level, i)
        now, then, count = then, now, size
        best[i + 1] = np.inf
        for k in range(count):
            if w[i] > 0:
                step, share = y[i] - now[k, 2], w[i] / (now[k, 1] + w[i])
                now[k, 3] += now[k, 1] * share * step * step
                now[k, 2] += share * step
                now[k, 1] += w[i]
            if now[k, 3] < best[i + 1]:
                best[i + 1], start[i + 1] = now[k, 3], now[k, 4]
    return best, start


@kernel
def _put(rows: Array, size: int, right: float, mass: float, mean: float, least: float, start: float) -> int:
    rows[size, 0], rows[size, 1], rows[size, 2], rows[size, 3], rows[size, 4] = right, mass, mean, least, start
    return size + 1


@kernel
def sorted_sweep(y: Array, w: Array, entry: Array) -> tuple[Array, Array]:
    """The same for sorted y, where pruning fails but the best start never moves back: divide and conquer."""
    n = len(y)
    sums = np.zeros((n + 1, 3))
    sums[1:, 0], sums[1:, 1], sums[1:, 2] = np.cumsum(w), np.cumsum(w * y), np.cumsum(w * y * y)
    best, start, pending = np.zeros(n + 1), np.zeros(n + 1, np.int32), [(1, n, 0, n - 1)]
    while pending:
        first, last, earliest, latest = pending.pop()
        j = (first + last) // 2
        best[j] = np.inf
        for i in range(earliest, min(latest, j - 1) + 1):
            cost = entry[i] + sums[j, 2] - sums[i, 2] - (sums[j, 1] - sums[i, 1]) ** 2 / (sums[j, 0] - sums[i, 0])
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
