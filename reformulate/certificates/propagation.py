"""Ranges of a conic program's variables, passed on from cone to cone.

A plan over 2,000 periods is a chain that long, so this is a queue in a compiled loop, not a few rounds of arrays.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import EPS, Array, Sparse, starts
from ..kernels import kernel
from .cones import Cones
from .rounding import ULPS

# The kinds of cone. A semidefinite block counts as linear: only the signs of its diagonal are used.
LINEAR, ROTATED, EXPONENTIAL, POWER = range(4)
# The two rows of `limits`, which are on the slacks, and of `ranges`, which are on the variables.
LOW, HIGH = range(2)
MOST_VISITS = 50_000_000  # to entries of the matrix


class Slacks(NamedTuple):
    """The slack of row i is b[i] + Σ weight * x[column], over its entries from start[i] on."""

    b: Array
    start: Array
    column: Array
    weight: Array
    first_row: Array  # of each cone, and then the number of rows
    kind: Array  # of each cone
    exponent: Array  # of each cone; only a power cone has one
    holder_start: Array  # for each variable, where the cones that hold it begin among `holders`
    holders: Array


def implied_ranges(b: Array, A: Sparse, cones: Cones) -> tuple[Array, Array]:
    """Limits that hold at every feasible point. Few are tight."""
    limits = _unlimited(cones.size)
    limits[LOW, cones.is_signed] = 0
    limits[:, cones.rows["zero"]] = 0
    ranges = _unlimited(A.shape[1])
    _propagate(_slacks(b, A, cones), limits, ranges)
    return ranges[LOW], ranges[HIGH]


def _unlimited(count: int) -> Array:
    return np.repeat([[-np.inf], [np.inf]], count, axis=1)


def _slacks(b: Array, A: Sparse, cones: Cones) -> Slacks:
    counts = [cones.linear, len(cones.soc), len(cones.psd), cones.exp, len(cones.power)]
    kind = np.repeat([LINEAR, ROTATED, LINEAR, EXPONENTIAL, POWER], counts)
    exponent = np.zeros(len(kind))
    exponent[kind == POWER] = cones.power
    lengths = np.bincount(cones.owner)
    by_column = A.tocsc()
    return Slacks(
        b=b.astype(float),
        start=A.indptr.astype(int),
        column=A.indices.astype(int),
        weight=-A.data.astype(float),
        first_row=np.append(starts(lengths), cones.size),
        kind=kind,
        exponent=exponent,
        holder_start=by_column.indptr.astype(int),
        holders=cones.owner[by_column.indices],
    )


@kernel
def _propagate(slacks: Slacks, limits: Array, ranges: Array) -> None:
    """Visit each cone, and again whenever one of its variables has been narrowed."""
    count = len(slacks.kind)
    queue = list(range(count))
    is_queued = np.ones(count, np.bool_)
    visits = 0
    place = 0
    while place < len(queue) and visits < MOST_VISITS:
        cone = queue[place]
        place += 1
        is_queued[cone] = False
        if slacks.kind[cone] == EXPONENTIAL:
            _limit_exponential(slacks, cone, limits, ranges)
        elif slacks.kind[cone] != LINEAR:
            _limit_by_mean(slacks, cone, limits, ranges)
        for row in range(slacks.first_row[cone], slacks.first_row[cone + 1]):
            visits += 1 + slacks.start[row + 1] - slacks.start[row]
            for variable in _narrowed(slacks, row, limits, ranges):
                for holder in slacks.holders[slacks.holder_start[variable] : slacks.holder_start[variable + 1]]:
                    if not is_queued[holder]:
                        is_queued[holder] = True
                        queue.append(holder)


@kernel
def _limit_exponential(slacks: Slacks, cone: int, limits: Array, ranges: Array) -> None:
    """x is at most y log(z / y), which is greatest at y = z / e."""
    first = slacks.first_row[cone]
    z = _reach(slacks, first + 2, ranges)
    y = min(_reach(slacks, first + 1, ranges), z / np.e)
    if z < np.inf:
        limits[HIGH, first] = y * (np.log(z / y) + ULPS * EPS) if y > 0 else 0.0


@kernel
def _limit_by_mean(slacks: Slacks, cone: int, limits: Array, ranges: Array) -> None:
    """In a rotated or a power cone, the geometric mean of the first two rows limits the others."""
    first = slacks.first_row[cone]
    end = slacks.first_row[cone + 1]
    a = 0.5 if slacks.kind[cone] == ROTATED else slacks.exponent[cone]
    mean = _reach(slacks, first, ranges) ** a * _reach(slacks, first + 1, ranges) ** (1 - a)
    if mean < np.inf:
        limits[LOW, first + 2 : end] = -mean
        limits[HIGH, first + 2 : end] = mean


@kernel
def _narrowed(slacks: Slacks, row: int, limits: Array, ranges: Array) -> list[int]:
    """Limit each term by the most that the others can make up. Returns the variables that gained much by it."""
    variables = [0][:0]  # numba needs the type of an empty list
    for side, least in ((1.0, limits[LOW, row]), (-1.0, -limits[HIGH, row])):
        total, endless = _most(slacks, row, side, ranges)
        if least == -np.inf or endless > 1:
            continue
        for entry in range(slacks.start[row], slacks.start[row + 1]):
            term = _most_of_term(slacks, entry, side, ranges)
            weight = side * slacks.weight[entry]
            endless_others = endless - int(term == np.inf)
            if weight == 0 or endless_others != 0:
                continue
            others = total if endless else total - term
            limit = (least - others) / weight
            limit -= np.sign(weight) * ULPS * EPS * abs(limit)  # outwards
            variable = slacks.column[entry]
            end = HIGH if weight < 0 else LOW
            gain = np.sign(weight) * (limit - ranges[end, variable])
            if gain > abs(limit) / 2:
                ranges[end, variable] = limit
                variables.append(variable)
    return variables


@kernel
def _reach(slacks: Slacks, row: int, ranges: Array) -> float:
    """The most that a nonnegative slack can be."""
    total, endless = _most(slacks, row, 1.0, ranges)
    return np.inf if endless else max(total, 0.0)


@kernel
def _most(slacks: Slacks, row: int, side: float, ranges: Array) -> tuple[float, int]:
    """The most that side * slack can be, rounded up, without its terms that have no end; and their number."""
    total = side * slacks.b[row]
    size = abs(slacks.b[row])
    endless = 0
    for entry in range(slacks.start[row], slacks.start[row + 1]):
        term = _most_of_term(slacks, entry, side, ranges)
        if term == np.inf:
            endless += 1
        else:
            total += term
            size += abs(term)
    length = slacks.start[row + 1] - slacks.start[row]
    return total + (ULPS + length) * EPS * size, endless


@kernel
def _most_of_term(slacks: Slacks, entry: int, side: float, ranges: Array) -> float:
    weight = side * slacks.weight[entry]
    if weight == 0:
        return 0.0
    end = HIGH if weight > 0 else LOW
    return weight * ranges[end, slacks.column[entry]]
