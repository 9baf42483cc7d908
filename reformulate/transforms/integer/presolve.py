"""Ranges and smaller big-Ms for rows A x <= b over integers. Every step keeps some optimal point."""

import numpy as np
import scipy.sparse as sp

from ...arrays import EPS, Array, Sparse
from ...certificates.rounding import rounding
from ...compensated import accurate_affine

MOST_ROUNDS = 100
# An integer's limit gives way by this much before it is rounded. That can only weaken a range.
GIVE = 1e-6
PAYS = 0.9  # another round follows if some range has shrunk below this share of its width


@np.errstate(invalid="ignore")
def propagated(A: Sparse, b: Array, sizes: Array, integer: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The ranges, narrowed by each row for as long as that pays. `sizes` are those of the terms that made up b."""
    rows = A.tocoo()
    is_rising = rows.data > 0
    for _ in range(MOST_ROUNDS):
        others, size = _least_of_others(rows, low, high)
        room = b[rows.row] - others + rounding(size + sizes[rows.row])
        ends = room / rows.data
        new_low = low.copy()
        new_high = high.copy()
        np.fmin.at(new_high, rows.col[is_rising], ends[is_rising])
        np.fmax.at(new_low, rows.col[~is_rising], ends[~is_rising])
        new_low, new_high = np.where(integer, whole_between(new_low, new_high), [new_low, new_high])
        is_crossed = new_low > new_high  # the rows still show the contradiction
        new_low[is_crossed] = low[is_crossed]
        new_high[is_crossed] = high[is_crossed]
        has_new_end = (np.isinf(low) != np.isinf(new_low)) | (np.isinf(high) != np.isinf(new_high))
        pays = np.any(has_new_end | (new_high - new_low < PAYS * (high - low)))
        low = new_low
        high = new_high
        if not pays:
            break
    return low, high


def whole_between(low: Array, high: Array) -> tuple[Array, Array]:
    return np.ceil(low - GIVE), np.floor(high + GIVE)


def highest_needed(A: Sparse, b: Array, low: Array, high: Array) -> Array:
    """For each variable, a value at which it alone meets every row that it helps. Higher is no use to those."""
    rows = A.tocoo()
    others, size = _least_of_others(-rows, low, high)
    needed = (b[rows.row] + others - rounding(size)) / rows.data
    highest = low.copy()
    helps = rows.data < 0
    np.maximum.at(highest, rows.col[helps], needed[helps])
    return np.where(np.isfinite(highest), np.minimum(highest, high), high)


def _least_of_others(rows: sp.coo_array, low: Array, high: Array) -> tuple[Array, Array]:
    """For each entry, the least sum of the other terms in its row, and a size whose rounding covers that sum's error.

    The largest term of a row is kept out of the sum, since taking it away again would leave only its rounding.
    """
    row = rows.row
    count = rows.shape[0]
    terms = rows.data * np.where(rows.data > 0, low[rows.col], high[rows.col])
    is_peak = _is_first_largest(row, np.abs(terms), count)
    small = np.where(is_peak, 0, terms)
    peak = np.where(is_peak, 0, np.bincount(row[is_peak], terms[is_peak], count)[row])
    with np.errstate(invalid="ignore"):
        others = np.bincount(row, small, count)[row] - small + peak
    lengths = np.bincount(row, minlength=count)
    size = (np.bincount(row, np.abs(small), count) * lengths)[row] + np.abs(peak)
    return np.where(np.isnan(others), -np.inf, others), size


def _is_first_largest(row: Array, sizes: Array, count: int) -> Array:
    """Marks one entry of the largest size in each of so many rows."""
    peaks = np.zeros(count)
    np.maximum.at(peaks, row, sizes)
    tied = np.flatnonzero(sizes == peaks[row])
    _, firsts = np.unique(row[tied], return_index=True)
    is_first = np.zeros(len(sizes), bool)
    is_first[tied[firsts]] = True
    return is_first


@np.errstate(invalid="ignore")
def tightened(A: Sparse, b: Array, integer: Array, low: Array, high: Array) -> tuple[Sparse, Array, Array]:
    """The rows with each integer's coefficient cut down to the most by which its row can be violated, and which can be.

    One step of such an integer away from its worst end already satisfies the row, and it still does.
    """
    rows = A.tocoo()
    count = len(b)
    worst = np.where(rows.data > 0, high[rows.col], low[rows.col])
    terms = rows.data * worst
    size = np.bincount(rows.row, np.abs(terms), count)
    excess = np.bincount(rows.row, terms, count) - b
    can_bind = np.isinf(excess) | (excess > 2 * rounding(size))
    excess += rounding(size) * np.diff(A.indptr)
    is_big = integer[rows.col] & (np.abs(rows.data) > 2 * excess[rows.row]) & can_bind[rows.row]
    data = np.where(is_big, np.sign(rows.data) * excess[rows.row], rows.data)

    # Each limit moves with its coefficients, so that the row is unchanged with those integers at their worst ends.
    big = sp.csr_array((np.ones(is_big.sum()), (rows.row[is_big], np.flatnonzero(is_big))), (count, len(data)))
    ends = np.where(is_big, worst, 0)
    rests = accurate_affine(b, (sp.csr_array(big * -rows.data), ends))
    # In x <= 3.3 + M (1 - y), the 3.3 was rounded when it was added to M.
    give = np.where(rests == np.round(rests), 0, EPS * (big @ np.abs(rows.data * ends)))
    limits = rests + big @ (data * ends) + give
    return sp.csr_array((data, (rows.row, rows.col)), A.shape), limits, can_bind
