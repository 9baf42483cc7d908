"""Real roots and ranges of polynomials with rational coefficients, in exact arithmetic."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import gcd, lcm
from typing import NamedTuple, TypeAlias

# Coefficients, the constant first. The last is not zero, so the zero polynomial has none.
Polynomial: TypeAlias = tuple[Fraction, ...]

# An interval round a root is this narrow beside the root itself: more than twice the digits of a float.
SHARPNESS = Fraction(1, 2**128)


class Interval(NamedTuple):
    low: Fraction
    width: Fraction


def derivative(polynomial: Polynomial) -> Polynomial:
    return tuple(k * coefficient for k, coefficient in enumerate(polynomial))[1:]


def enclosure(polynomial: Polynomial, interval: Interval) -> tuple[Fraction, Fraction]:
    """Bounds on its values over an interval, from its Taylor series at the lower end."""
    whole, denominator = _whole(polynomial or (Fraction(0),))
    series, scale = _on_unit_interval(whole, interval)
    value, *changes = series
    least = value + sum(change for change in changes if change < 0)
    most = value + sum(change for change in changes if change > 0)
    return Fraction(least, scale * denominator), Fraction(most, scale * denominator)


@lru_cache(maxsize=32)
def real_roots(polynomial: Polynomial) -> tuple[Interval, ...]:
    """A narrow interval round each real root. A constant has none."""
    if len(polynomial) < 2:
        return ()
    whole, _ = _whole(polynomial)
    whole = _square_free(whole)
    return tuple(_narrowed(whole, interval) for interval in _isolated(whole))


def _whole(numbers: Sequence[Fraction]) -> tuple[list[int], int]:
    """The numerators over a common denominator, and that denominator."""
    denominator = lcm(*(each.denominator for each in numbers))
    numerators = [each.numerator * (denominator // each.denominator) for each in numbers]
    return numerators, denominator


def _shifted(whole: Sequence[int], by: int) -> list[int]:
    """p(x + by)."""
    shifted = list(whole)
    for first in range(len(shifted) - 1):
        for k in range(len(shifted) - 2, first - 1, -1):
            shifted[k] += by * shifted[k + 1]
    return shifted


def _on_unit_interval(whole: Sequence[int], interval: Interval) -> tuple[list[int], int]:
    """p(low + width * u), as a polynomial in u over a common denominator."""
    (low, width), grid = _whole(interval)
    degree = len(whole) - 1
    on_grid = [each * grid ** (degree - k) for k, each in enumerate(whole)]
    shifted = _shifted(on_grid, low)
    stretched = [each * width**k for k, each in enumerate(shifted)]
    return stretched, grid**degree


def _at(whole: Sequence[int], numerator: int, denominator: int = 1) -> int:
    """p(numerator / denominator), times the denominator to the degree."""
    total = 0
    power = 1
    for coefficient in reversed(whole):
        total = total * numerator + coefficient * power
        power *= denominator
    return total


def _square_free(whole: list[int]) -> list[int]:
    """The polynomial with each root once: p over the greatest common divisor of p and p'.

    The divisor is read from the digits of that of their values at a large number (Char, Geddes and Gonnet, 1989).
    """
    whole = _primitive(whole)
    slope = [k * each for k, each in enumerate(whole)][1:]
    largest = max(map(abs, whole + slope))
    base = 2 ** (largest.bit_length() + 2)
    while True:
        common = gcd(_at(whole, base), _at(slope, base))
        divisor = _primitive(_digits(common, base))
        quotient = _quotient(whole, divisor)
        if quotient is not None and _quotient(slope, divisor) is not None:
            return quotient
        base = base**2


def _primitive(whole: list[int]) -> list[int]:
    content = gcd(*whole)
    return [each // content for each in whole]


def _digits(number: int, base: int) -> list[int]:
    """Its digits between -base / 2 and base / 2, the least first."""
    digits = []
    while number:
        number, digit = divmod(number + base // 2, base)
        digits.append(digit - base // 2)
    return digits


def _quotient(whole: list[int], divisor: list[int]) -> list[int] | None:
    """None if there is a remainder."""
    remainder = list(whole)
    quotient = [0] * (len(whole) - len(divisor) + 1)
    for place in reversed(range(len(quotient))):
        quotient[place] = remainder[place + len(divisor) - 1] // divisor[-1]
        for k, each in enumerate(divisor, place):
            remainder[k] -= quotient[place] * each
    return None if any(remainder) else quotient


def _reach(whole: Sequence[int]) -> Fraction:
    """A power of two beyond every root's magnitude (Fujiwara, 1916)."""
    leading, *lower = (each.bit_length() for each in reversed(whole))
    exponents = []
    for gap, bits in enumerate(lower, start=1):
        if bits:  # the gap-th root of this coefficient over the leading one, rounded up
            exponents.append((bits - leading + 1) // gap + 1)
    return Fraction(2) ** (max(exponents, default=0) + 1)


def _isolated(whole: list[int]) -> Iterator[Interval]:
    """Intervals with one root each, by Descartes' rule of signs. Those with a width are open, and clear of zero."""
    zero = Fraction(0)
    without_zero = whole
    if whole[0] == 0:
        yield Interval(zero, zero)
        without_zero = whole[1:]
    nearest = 1 / _reach(without_zero[::-1])  # reversing the coefficients inverts the roots
    farthest = _reach(whole)
    if nearest >= farthest:
        return
    pending = [(nearest, farthest), (-farthest, -nearest)]
    while pending:
        low, high = pending.pop()
        interval = Interval(low, high - low)
        changes = _sign_changes(whole, interval)
        is_clear_of_zero = interval.width <= min(abs(low), abs(high))
        if changes == 1 and is_clear_of_zero:
            yield interval
        elif changes:
            middle = _middle(low, high)
            if _at(whole, middle.numerator, middle.denominator) == 0:
                yield Interval(middle, zero)
            pending += [(low, middle), (middle, high)]


def _sign_changes(whole: list[int], interval: Interval) -> int:
    """At least the number of roots inside the interval, and exactly that if it is 0 or 1."""
    series, _ = _on_unit_interval(whole, interval)
    on_half_line = _shifted(series[::-1], 1)  # u = 1 / (1 + t), for t > 0
    signs = [each > 0 for each in on_half_line if each]
    return sum(one != other for one, other in pairwise(signs))


def _middle(low: Fraction, high: Fraction) -> Fraction:
    """Halfway between two numbers of one sign: in their exponents while those differ, and then in their values."""
    inner, outer = sorted((low, high), key=abs)
    doublings = int(outer / inner).bit_length() - 1
    return inner * 2 ** (doublings // 2) if doublings > 1 else (low + high) / 2


def _starts_positive(whole: list[int], interval: Interval) -> bool:
    """The end may be another root, so the sign just inside the interval comes from the Taylor series."""
    series, _ = _on_unit_interval(whole, interval)
    return next(each for each in series if each) > 0


def _narrowed(whole: list[int], interval: Interval) -> Interval:
    """The secant picks one of many parts, and each success squares their number (Abbott, 2006).

    The interval runs from `low` to `low + width`, in steps of 1 / `grid`. `left` and `right` are the values there.
    """
    if not interval.width:
        return interval
    (low, width), grid = _whole(interval)
    degree = len(whole) - 1
    left = _at(whole, low, grid)
    right = _at(whole, low + width, grid)
    starts_positive = _starts_positive(whole, interval)
    parts = 2
    while width > SHARPNESS * abs(low):
        crossing = parts * abs(left) // (abs(left) + abs(right) or 1)
        guess = min(crossing, parts - 1)

        # On a grid that is `parts` times finer, each part is `width` long.
        grid *= parts
        low *= parts
        left *= parts**degree
        right *= parts**degree

        # The root is between the places `first` and `last`. Each end of the guessed part replaces one of them.
        first = 0
        last = parts
        for place in (guess, guess + 1):
            if not first < place < last:
                continue
            value = _at(whole, low + place * width, grid)
            if value == 0:
                return Interval(Fraction(low + place * width, grid), Fraction(0))
            if (value > 0) == starts_positive:
                first = place
                left = value
            else:
                last = place
                right = value

        low += first * width
        width *= last - first
        parts = parts**2 if last - first == 1 else 2
    return Interval(Fraction(low, grid), Fraction(width, grid))
