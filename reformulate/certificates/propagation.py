"""Ranges of a conic program's variables, passed on from cone to cone.

A plan over 2,000 periods is a chain that long, so this is a queue in a compiled loop, not a few rounds of arrays.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import EPS, Array, Sparse, starts
from ..kernels import kernel
from .cones import Cones
from .rounding import ULPS

LINEAR, ROTATED, EXPONENTIAL, POWER = range(4)
MOST_VISITS = 50_000_000  # to entries of the matrix


class Program(NamedTuple):
    """The slack of row i is b[i] + Σ weight * x[column], over its entries from start[i] on."""

    b: Array
    start: Array
    column: Array
    weight: Array
    first_row: Array  # of each cone, and then the number of rows
    kind: Array
    exponent: Array
    holder_start: Array  # for each variable, where the cones that hold it begin among `holders`
    holders: Array


def implied_ranges(b: Array, A: Sparse, cones: Cones) -> tuple[Array, Array]:
    """Limits that hold at every feasible point. Few are tight."""
    lengths = np.bincount(cones.owner)
    counts = [cones.zero + cones.nonneg, len(cones.soc), len(cones.psd), cones.exp, len(cones.power)]
    kind = np.repeat([LINEAR, ROTATED, LINEAR, EXPONENTIAL, POWER], counts)
    exponent = np.pad(cones.power.astype(float), (len(kind) - len(cones.power), 0))
    by_column = A.tocsc()
    program = Program(
        b.astype(float),
        A.indptr.astype(int),
        A.indices.astype(int),
        -A.data.astype(float),
        np.append(starts(lengths), cones.size),
        kind,
        exponent,
        by_column.indptr.astype(int),
        cones.owner[by_column.indices],
    )
    is_signed = (cones.loosening > 0) | (cones.inward > 0)
    is_signed[cones.triples("exp")[1]] = True
    is_zero = np.arange(cones.size) < cones.zero
    limits = np.array([np.where(is_signed | is_zero, 0, -np.inf), np.where(is_zero, 0, np.inf)])
    ranges = np.repeat([[-np.inf], [np.inf]], A.shape[1], axis=1)
    _propagate(program, limits, ranges)
    return ranges[0], ranges[1]


@kernel
def _propagate(program: Program, limits: Array, ranges: Array) -> None:
    count = len(program.kind)
    queue = list(range(count))
    is_queued = np.ones(count, np.bool_)
    visits = 0
    place = 0
    while place < len(queue) and visits < MOST_VISITS:
        cone = queue[place]
        place += 1
        is_queued[cone] = False
        _limit_rows(program, cone, limits, ranges)
        for row in range(program.first_row[cone], program.first_row[cone + 1]):
            visits += 1 + program.start[row + 1] - program.start[row]
            for variable in _narrowed(program, row, limits, ranges):
                for holder in program.holders[program.holder_start[variable] : program.holder_start[variable + 1]]:
                    if not is_queued[holder]:
                        is_queued[holder] = True
                        queue.append(holder)


@kernel
def _most(program: Program, row: int, side: float, ranges: Array) -> tuple[float, int]:
    """The most that side * slack can be, rounded up, without its terms that have no end; and their number."""
    total, size, endless = side * program.b[row], abs(program.b[row]), 0
    for entry in range(program.start[row], program.start[row + 1]):
        term = _term(program, entry, side, ranges)
        if term == np.inf:
            endless += 1
        else:
            total += term
            size += abs(term)
    return total + (ULPS + program.start[row + 1] - program.start[row]) * EPS * size, endless


@kernel
def _term(program: Program, entry: int, side: float, ranges: Array) -> float:
    weight = side * program.weight[entry]
    return weight * ranges[int(weight > 0), program.column[entry]] if weight else 0.0


@kernel
def _reach(program: Program, row: int, ranges: Array) -> float:
    """The most that a nonnegative slack can be."""
    total, endless = _most(program, row, 1.0, ranges)
    return np.inf if endless else max(total, 0.0)


@kernel
def _limit_rows(program: Program, cone: int, limits: Array, ranges: Array) -> None:
    """What the reach of a curved cone's signed rows leaves for its others."""
    first, kind = program.first_row[cone], program.kind[cone]
    if kind == EXPONENTIAL:  # y log(z / y) is greatest at y = z / e
        y, z = _reach(program, first + 1, ranges), _reach(program, first + 2, ranges)
        y = min(y, z / np.e)
        if z < np.inf:
            limits[1, first] = y * (np.log(z / y) + ULPS * EPS) if y > 0 else 0.0
    elif kind != LINEAR:
        a = 0.5 if kind == ROTATED else program.exponent[cone]
        mean = _reach(program, first, ranges) ** a * _reach(program, first + 1, ranges) ** (1 - a)
        if mean < np.inf:
            limits[0, first + 2 : program.first_row[cone + 1]] = -mean
            limits[1, first + 2 : program.first_row[cone + 1]] = mean


@kernel
def _narrowed(program: Program, row: int, limits: Array, ranges: Array) -> list[int]:
    """Limit each term by the most that the others can make up. Returns the variables that gained much by it."""
    variables = [0][:0]
    for side, least in ((1.0, limits[0, row]), (-1.0, -limits[1, row])):
        total, endless = _most(program, row, side, ranges)
        if least == -np.inf or endless > 1:
            continue
        for entry in range(program.start[row], program.start[row + 1]):
            term, weight = _term(program, entry, side, ranges), side * program.weight[entry]
            if weight and (term == np.inf) == (endless == 1):
                end = (least - (total if endless else total - term)) / weight
                end -= np.sign(weight) * ULPS * EPS * abs(end)
                variable, which = program.column[entry], int(weight < 0)
                if np.sign(weight) * (end - ranges[which, variable]) > abs(end) / 2:
                    ranges[which, variable] = end
                    variables.append(variable)
    return variables
