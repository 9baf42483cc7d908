"""Interval arithmetic: the range of each kind of node, from the ranges of its children."""

from collections.abc import Callable

import numpy as np
from scipy.special import rel_entr

from ..arrays import TINY, Array
from ..certificates.rounding import rounding
from .nodes import Kind
from .normal import is_whole
from .terms import Terms, neighbours

Interval = tuple[Array, Array]


def most_of_multiple(weight: Array, low: Array, high: Array) -> Array:
    """A zero weight gives zero, however wide the range."""
    return weight * np.where(weight > 0, high, np.where(weight < 0, low, 0))


def _sum(terms: Terms, low: Array, high: Array) -> Interval:
    least = -terms.total(most_of_multiple(-terms.weight, low, high))
    most = terms.total(most_of_multiple(terms.weight, low, high))
    return least, most


def _product(powers: Terms, low: Array, high: Array) -> Interval:
    """Multiply neighbours until one factor is left in each list."""
    low, high = _power(low, high, powers.weight)
    row = powers.row
    while len(row) > powers.size:
        first, second = neighbours(row)
        pairs = np.array([(a[first], b[second]) for a in (low, high) for b in (low, high)])
        corners = pairs.prod(axis=1)
        corners[np.isnan(corners)] = 0
        low[first], high[first] = _hull(corners, is_nonzero=(pairs[:, 0] != 0) & (pairs[:, 1] != 0))
        row, low, high = (np.delete(each, second) for each in (row, low, high))
    return low, high


def _power(low: Array, high: Array, exponent: Array) -> Interval:
    is_even = exponent % 2 == 0
    is_odd = exponent % 2 == 1
    nearest, furthest = _size(low, high)
    # An even power sees only the size of its base, and a root only the part that is not negative.
    low = np.where(is_even, nearest, np.where(is_whole(exponent), low, np.maximum(low, 0)))
    high = np.where(is_even, furthest, np.where(is_whole(exponent), high, np.maximum(high, 0)))
    # Signed zeros put each end of the interval on its own side of a pole.
    bases = np.array([np.where(low == 0, 0.0, low), np.where((high == 0) & (low < 0), -0.0, high)])
    least, most = _hull(bases**exponent, is_nonzero=(bases != 0) & np.isfinite(bases))
    spans_pole = is_odd & (exponent < 0) & (low < 0) & (high > 0)
    return np.where(spans_pole, -np.inf, least), np.where(spans_pole, np.inf, most)


def _entropy(children: Terms, low: Array, high: Array) -> Interval:
    """a log(a / b) is least at a = b / e. It is convex in a, and falls with b."""
    low = np.maximum(low, 0)
    most = np.maximum(rel_entr(low[::2], low[1::2]), rel_entr(high[::2], low[1::2]))
    return -high[1::2] / np.e, np.where(np.isfinite(high[::2]), most, np.inf)


def cosine(low: Array, high: Array) -> Interval:
    """With room for the rounding of the angles, which can be large beside a small cosine."""
    give = rounding(np.maximum(-low, high) + np.pi)
    low, high = low - give, high + give
    has_peak = np.floor(high / (2 * np.pi)) >= low / (2 * np.pi)
    has_trough = np.floor((high - np.pi) / (2 * np.pi)) >= (low - np.pi) / (2 * np.pi)
    at_ends = np.cos([low, high])
    return np.where(has_trough, -1, at_ends.min(axis=0)), np.where(has_peak, 1, at_ends.max(axis=0))


def _size(low: Array, high: Array) -> Interval:
    return np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)


def _hull(ends: Array, is_nonzero: Array) -> Interval:
    """The least and the most of each column, rounded outward where an end has underflowed."""
    raised = np.where(is_nonzero & (np.abs(ends) < TINY), np.copysign(TINY, ends), ends)
    return np.minimum(ends, raised).min(axis=0), np.maximum(ends, raised).max(axis=0)


RULES: dict[Kind, Callable[[Terms, Array, Array], Interval]] = {
    Kind.SUM: _sum,
    Kind.PRODUCT: _product,
    Kind.ABS: lambda children, low, high: _size(low, high),
    Kind.MAX: lambda children, low, high: (children.most(low, -np.inf), children.most(high, -np.inf)),
    Kind.EXP: lambda children, low, high: (np.exp(low), np.maximum(np.exp(high), TINY)),
    Kind.LOG: lambda children, low, high: (np.log(np.maximum(low, 0)), np.log(np.maximum(high, 0))),
    Kind.NONZERO: lambda children, low, high: (np.zeros(children.size), np.ones(children.size)),
    Kind.ENTROPY: _entropy,
}
