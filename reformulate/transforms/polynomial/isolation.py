"""Real roots and ranges of polynomials with rational coefficients, in exact arithmetic."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import count, pairwise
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
    (value, *changes), scale = _on_unit_interval(whole, interval)
    least = value + sum(change for change in changes if change < 0)
    most = value + sum(change for change in changes if change > 0)
    return Fraction(least, scale * denominator), Fraction(most, scale * denominator)


@lru_cache(maxsize=32)
def real_roots(polynomial: Polynomial) -> tuple[Interval, ...]:
    """A narrow interval round each real root. A constant has none."""
    if len(polynomial) < 2:
        return ()
    whole = _square_free(_whole(polynomial)[0])
    return tuple(_narrowed(whole, interval) for interval in _isolated(whole))


def _whole(polynomial: Polynomial) -> tuple[list[int], int]:
    """The coefficients over a common denominator."""
    denominator = lcm(*(coefficient.denominator for coefficient in polynomial))
    return [each.numerator * (denominator // each.denominator) for each in polynomial], denominator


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
    shifted = _shifted([each * grid ** (degree - k) for k, each in enumerate(whole)], low)
    return [each * width**k for k, each in enumerate(shifted)], grid**degree


def _at(whole: Sequence[int], numerator: int, denominator: int = 1) -> int:
    """p(numerator / denominator), times the denominator to the degree."""
    total, power = 0, 1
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
    base = 2 ** (max(map(abs, whole + slope)).bit_length() + 2)
    while True:
        divisor = _primitive(_digits(gcd(_at(whole, base), _at(slope, base)), base))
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
    *lower, leading = (each.bit_length() for each in whole)
    exponents = ((bits - leading + 1) // gap + 1 for gap, bits in zip(count(1), reversed(lower)) if bits)
    return Fraction(2) ** (max(exponents, default=0) + 1)


def _isolated(whole: list[int]) -> Iterator[Interval]:
    """Intervals with one root each, by Descartes' rule of signs. Those with a width are open, and clear of zero."""
    zero = Fraction(0)
    if whole[0] == 0:
        yield Interval(zero, zero)
    nearest = 1 / _reach(whole[whole[0] == 0 :][::-1])
    farthest = _reach(whole)
    pending = [(nearest, farthest), (-farthest, -nearest)] if nearest < farthest else []
    while pending:
        low, high = pending.pop()
        interval = Interval(low, high - low)
        signs = [each > 0 for each in _shifted(_on_unit_interval(whole, interval)[0][::-1], 1) if each]
        changes = sum(one != other for one, other in pairwise(signs))
        if changes == 1 and interval.width <= min(abs(low), abs(high)):
            yield interval
        elif changes:
            middle = _middle(low, high)
            if _at(whole, middle.numerator, middle.denominator) == 0:
                yield Interval(middle, zero)
            pending += [(low, middle), (middle, high)]


def _middle(low: Fraction, high: Fraction) -> Fraction:
    """Halfway between two numbers of one sign: in their exponents while those differ, and then in their values."""
    inner, outer = sorted((low, high), key=abs)
    doublings = int(outer / inner).bit_length() - 1
    return inner * 2 ** (doublings // 2) if doublings > 1 else (low + high) / 2


def _narrowed(whole: list[int], interval: Interval) -> Interval:
    """The secant picks one of many parts, and each success squares their number (Abbott, 2006)."""
    (low, width), grid = _whole(interval)
    degree = len(whole) - 1
    left, right = _at(whole, low, grid), _at(whole, low + width, grid)
    # An end may be another root, so the sign just inside the interval comes from the Taylor series.
    starts_above = next(each for each in _on_unit_interval(whole, interval)[0] if each) > 0 if width else True
    parts = 2
    while width > SHARPNESS * abs(low):
        guess = min(parts * abs(left) // (abs(left) + abs(right) or 1), parts - 1)
        ends = [(0, left * parts**degree), (parts, right * parts**degree)]
        for place in (guess, guess + 1):
            if ends[0][0] < place < ends[1][0]:
                value = _at(whole, low * parts + place * width, grid * parts)
                if value == 0:
                    return Interval(Fraction(low * parts + place * width, grid * parts), Fraction(0))
                ends[(value > 0) != starts_above] = place, value
        (first, left), (last, right) = ends
        low = low * parts + first * width
        width *= last - first
        grid *= parts
        parts = parts**2 if last - first == 1 else 2
    return Interval(Fraction(low, grid), Fraction(width, grid))
