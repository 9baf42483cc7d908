"""No engine takes semidefinite constraints. Where the integers have few values, each case is a convex solve."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ...arrays import Array
from ...certificates.proof import Proof
from ...clock import check_clock
from ...errors import NoReformulation
from ...programs.conic import findings
from ...programs.contract import Context
from .mixed_conic import MixedConic
from .proof import EveryCase

MOST_CASES = 1024
MOST_ATTEMPTS = 3  # at each
TOO_MANY_CASES = f"the integers have more than {MOST_CASES:,} cases"


def cases(program: MixedConic) -> list[MixedConic] | None:
    """The program with its integers fixed, in every way that its linear rows leave open. None if those are many."""
    low, high = program.ranges()
    pending = [replace(program, low=low, high=high)]
    found: list[MixedConic] = []
    while pending:
        case = pending.pop()
        widths = np.where(case.integer, case.high - case.low, 0)
        if len(found) + len(pending) + widths.max() >= MOST_CASES:
            return None
        if widths.max() <= 0:
            found.append(program.fixed_at(np.where(case.integer, case.low, 0)))
        else:
            pending += _branches(case, int(widths.argmax()))
    return found


def _branches(program: MixedConic, column: int) -> Iterator[MixedConic]:
    """With each value for this integer, and the ranges that follow."""
    is_chosen = np.arange(len(program.low)) == column
    for value in np.arange(program.low[column], program.high[column] + 1):
        check_clock()
        low, high = program.fixing(is_chosen, value).ranges()
        yield replace(program, low=low, high=high)


def solve_every_case(program: MixedConic, context: Context) -> tuple[Array | None, EveryCase]:
    """The best of their points, and the least of their bounds."""
    every = cases(program)
    if every is None:
        raise NoReformulation(TOO_MANY_CASES)
    proofs = []
    points = []
    for case in every:
        point, proof = _solved(case, context) if context.remaining > 0 else (None, None)
        proofs.append(proof)
        points += [] if point is None else [point]
    return min(points, key=program.conic.cost, default=None), EveryCase(tuple(proofs))


def _solved(case: MixedConic, context: Context) -> tuple[Array | None, Proof | None]:
    is_fixed = case.low == case.high
    values = np.where(is_fixed, case.low, 0)
    conic = case.moved(values, is_fixed).conic
    for found in islice(findings(conic, context), MOST_ATTEMPTS):
        if found.proof is not None and found.proof.bound().value > -np.inf:
            return None if found.point is None else np.where(is_fixed, values, found.point), found.proof
    return None, None
