"""No engine takes semidefinite constraints. Where the integers have few values, each case is a convex solve."""

from itertools import islice, product

import numpy as np

from ...arrays import Array
from ...certificates.proof import Proof
from ...errors import NoReformulation
from ...programs.conic import findings
from ...programs.contract import Context
from .mixed_conic import MixedConic
from .proof import EveryCase

MOST_CASES = 1024
MOST_ATTEMPTS = 3  # at each
TOO_MANY_CASES = f"the integers have more than {MOST_CASES:,} cases"


def cases(program: MixedConic) -> list[MixedConic] | None:
    """The program with its integers fixed, in every way that its linear rows allow. None if those are many."""
    low, high = program.ranges()
    if np.prod((high - low + 1)[program.integer]) > MOST_CASES:
        return None
    found = []
    for values in product(*map(np.arange, low[program.integer], high[program.integer] + 1)):
        x = np.zeros(len(low))
        x[program.integer] = values
        found.append(program.fixed_at(x))
    return found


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
