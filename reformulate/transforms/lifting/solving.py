"""Attempts at a relaxation, after it has been given all the cuts that it needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...certificates.conic import Conic
from ...certificates.units import Units
from ...programs.attempts import iterates
from ...programs.contract import Context
from ...programs.solution import Iterate
from ...programs.solvers import attempt
from .relaxation import Relaxation

MOST_REFINEMENTS = 8
# A solution that is off by this share of its cost has stalled.
STALLED = 1e-2
FOR_DENSE_ROWS = {"direct_solve_method": "qdldl"}  # over twice as fast there as the default


def attempts_at(relaxation: Relaxation, context: Context) -> tuple[Relaxation, Iterator[Iterate]]:
    attempts = _ordinary(relaxation, context)
    latest = next(attempts, None)
    last_miss = np.inf
    for _ in range(MOST_REFINEMENTS):
        if latest is None or latest.hint != "solved" or context.remaining <= 0:
            break
        values = latest.x[relaxation.places(relaxation.lifted.entries)]
        miss = relaxation.lifted.miss(values)
        if not 0 < miss <= last_miss / 2:  # one that no longer halves is the solver's noise
            break
        last_miss = miss
        relaxation = relaxation.changed(relaxation.model, relaxation.lifted.refined(values))
        attempts = _about(latest, relaxation, context)
        latest = next(attempts, None)
    return relaxation, chain([] if latest is None else [latest], attempts)


def _ordinary(relaxation: Relaxation, context: Context) -> Iterator[Iterate]:
    found = (Iterate(each.x, each.z, each.iterate.hint) for each in iterates(relaxation.conic, context))
    return filter(_is_finite, found)


def _about(last: Iterate, relaxation: Relaxation, context: Context) -> Iterator[Iterate]:
    """A stopband's cost is far below the data's own size. To resolve it, solve for the step, in smaller units."""
    conic = relaxation.conic
    units = conic.units
    smallness = np.clip(relaxation.stake(last.x) / units.cost, 1e-12, 1)
    for power in (0.5, 0.0, 0.75, 0.25):
        if context.remaining <= 0:
            return
        zoom = smallness**power
        shifted = conic.substituted(sp.eye_array(len(last.x), format="csr"), last.x)
        smaller = Units(units.columns * zoom, units.rows * zoom, units.cost * zoom)
        try:
            step = _solved(shifted, smaller, context)
        except cp.SolverError:
            continue
        found = replace(step, x=last.x + step.x)
        if _is_finite(found) and (not power or relaxation.inaccuracy(found) < STALLED * relaxation.stake(found.x)):
            yield found
            last = found


def _solved(conic: Conic, units: Units, context: Context) -> Iterate:
    """Neighbouring frequencies give nearly parallel rows, among which the simplex method is far more accurate."""
    if conic.is_linear:
        return attempt(conic, units, "HIGHS", context.without_solver())
    with_options = replace(context, solver="CLARABEL", options=FOR_DENSE_ROWS)
    return attempt(conic, units, "CLARABEL", with_options)


def _is_finite(iterate: Iterate) -> bool:
    return bool(np.isfinite(iterate.x).all() and np.isfinite(iterate.z).all())
