"""Sums and products in about twice the working precision, so that what is left after cancelling is still right."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .arrays import CHUNK, Array, Sparse, spans

# Multiplying by this splits a float into two halves whose products are exact (Dekker, 1971).
SPLITTER = 2.0**27 + 1


def _halves(values: Array) -> tuple[Array, Array]:
    spread = SPLITTER * values
    high = spread - (spread - values)
    return high, values - high


@np.errstate(all="ignore")
def exact_products(left: Array, right: Array) -> tuple[Array, Array]:
    """The rounded products, and what rounding took from each."""
    products = left * right
    left_high, left_low = _halves(left)
    right_high, right_low = _halves(right)
    lost = left_high * right_high - products
    lost += left_high * right_low
    lost += left_low * right_high
    lost += left_low * right_low
    return products, np.where(np.isfinite(lost), lost, 0.0)


@np.errstate(all="ignore")
def split_totals(row: Array, values: Array, count: int) -> tuple[Array, Array]:
    """The sum of each row's values, as a coarse part that is exact and a small remainder.

    Values that are rounded to one grid add up without error (Rump, Ogita and Oishi, 2008).
    """
    size = np.bincount(row, np.abs(values), count)
    _, exponent = np.frexp(size)
    anchor = np.ldexp(2.0, exponent)[row]  # so far above the row's sum that adding it rounds each value to one grid
    coarse = (anchor + values) - anchor
    return np.bincount(row, coarse, count), np.bincount(row, values - coarse, count)


def accurate_dots(row: Array, left: Array, right: Array, count: int) -> Array:
    """For each row, the sum of its products."""
    products, lost = exact_products(left, right)
    coarse, fine = split_totals(row, products, count)
    return coarse + (fine + np.bincount(row, lost, count))


def accurate_dot(left: Array, right: Array) -> float:
    return float(accurate_dots(np.zeros(len(left), int), left, right, 1)[0])


def accurate_sum(terms: Array) -> float:
    return accurate_dot(terms, np.ones(len(terms)))


def accurate_affine(constant: Array, *products: tuple[Sparse, Array]) -> Array:
    """constant + Σ matrix @ vector."""
    entries_before = np.arange(len(constant)) + sum(matrix.indptr[:-1] for matrix, _ in products)
    firsts = np.flatnonzero(np.diff(entries_before // CHUNK)) + 1
    ends = pairwise([0, *firsts, len(constant)])
    return np.concatenate([_affine_rows(first, last, constant, products) for first, last in ends])


def _affine_rows(first: int, last: int, constant: Array, products: Sequence[tuple[Sparse, Array]]) -> Array:
    """A few rows at a time, so that the many temporaries stay in the processor's cache."""
    count = last - first
    each_row = np.arange(count)
    rows = [each_row]
    left = [constant[first:last]]
    right = [np.ones(count)]
    for matrix, vector in products:
        pointers = matrix.indptr[first : last + 1]
        entries = slice(pointers[0], pointers[-1])
        rows.append(each_row.repeat(np.diff(pointers)))
        left.append(matrix.data[entries])
        right.append(vector[matrix.indices[entries]])
    return accurate_dots(np.concatenate(rows), np.concatenate(left), np.concatenate(right), count)


def accurate_product(left: Sparse, right: Sparse) -> Sparse:
    """left @ right. An entry (i, k) of `left` has each entry (k, j) of `right` as a partner, at the place (i, j)."""
    width = right.shape[1]
    entries = left.tocoo()
    counts = np.diff(right.indptr)[entries.col]
    partners = spans(right.indptr[entries.col], counts)
    places = entries.row.astype(int).repeat(counts) * width + right.indices[partners]
    places, which = np.unique(places, return_inverse=True)
    values = accurate_dots(which, entries.data.repeat(counts), right.data[partners], len(places))
    is_nonzero = values != 0
    rows, columns = np.divmod(places[is_nonzero], width)
    return Sparse((values[is_nonzero], (rows, columns)), shape=(left.shape[0], width))
