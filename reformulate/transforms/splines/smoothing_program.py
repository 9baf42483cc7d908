"""Smoothing splines by one banded solve, or by a few under a limit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.optimize import brentq

from ...arrays import Array
from ...clock import check_clock
from ...programs.contract import Context, Finding, Program
from .packing import natural_spline
from .program import Splines
from .proof import Costates, PricedLimit, Smoothing, reach, taylor

# The checker measures a spline with other rounding, so it aims inside a limit by each of these shares in turn.
MARGINS = (1e-12, 1e-9)
STRIDE = 7.0  # of the search for a multiplier's logarithm
MOST_STRIDES = 20


@dataclass(eq=False)
class SmoothingSpline(Program):
    """Minimise `cost`, with `limit` at most zero if there is one. `general` is the same problem as a conic program.

    The point is the spline's values and then its roughness.
    """

    cost: Smoothing
    limit: Smoothing | None
    general: Splines

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        return self.general.through(solver, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        cost = self.cost
        if self.limit is not None:
            yield from self._within(self.limit)
        elif cost.is_determined:
            states, costates = _solved(cost)
            yield self._finding(Costates(cost, states, costates))
        yield from self.general.direct(context)

    def _within(self, limit: Smoothing) -> Iterator[Finding]:
        """The multiplier at which the limit is just met (Reinsch, 1967). In logarithms, that is nearly linear."""
        cost = self.cost
        if not (cost.is_determined or limit.is_determined):
            return

        @cache
        def excess(log_multiplier: float) -> float:
            check_clock()
            states, costates = _solved(cost.plus(np.exp(log_multiplier), limit))
            used = limit.weights @ (states[:, 0] - limit.y) ** 2 + limit.price * limit.roughness(costates).sum()
            return float(np.log(used / -limit.offset))

        start = np.log(_stiffness(cost) / _stiffness(limit))
        for margin in MARGINS:
            multiplier = np.exp(_crossing(excess, -margin, start))
            states, costates = _solved(cost.plus(multiplier, limit))
            yield self._finding(PricedLimit(cost, limit, multiplier, states, costates))

    def _finding(self, proof: Costates | PricedLimit) -> Finding:
        (unknown,) = self.general.unknowns
        functions = {unknown.key: natural_spline(unknown.inputs, proof.states, proof.costates)}
        return Finding(np.append(proof.states[:, 0], 0), proof, functions=functions)


def _stiffness(problem: Smoothing) -> float:
    """About what it costs to move one value by 1."""
    return float(problem.weights.mean() + problem.price * problem.gaps.mean() ** (1 - 2 * problem.order))


def _crossing(falling: Callable[[float], float], level: float, start: float) -> float:
    """Where a function passes this level. If it is not seen to, the furthest place that was tried."""
    side = 1 if falling(start) > level else -1
    for _ in range(MOST_STRIDES):
        end = start + side * STRIDE
        miss = side * (falling(end) - level)
        if not np.isfinite(miss + falling(start)):
            break
        if miss <= 0:
            return brentq(lambda place: falling(place) - level, start, end, xtol=1e-14, disp=False)
        start = end
    return start


def _solved(problem: Smoothing) -> tuple[Array, Array]:
    """The states and the costates. They are found in units in which the mean gap is about 1."""
    m = problem.order
    unit = 2.0 ** np.round(np.log2(problem.gaps.mean()))  # a power of two scales without rounding
    scaled = replace(problem, gaps=problem.gaps / unit, price=problem.price * unit ** (1 - 2 * m))
    states, costates = _stationary(scaled)
    return states / unit ** np.arange(m), costates * unit ** (np.arange(m) + 1.0 - 2 * m)


def _stationary(problem: Smoothing) -> tuple[Array, Array]:
    """Solve the optimality conditions, whose unknowns are a state and then a costate for each input."""
    m = problem.order
    centre = np.average(problem.y, weights=problem.weights)
    right = np.zeros((len(problem.y), 2 * m))
    right[:, 0] = problem.weights / problem.price * (problem.y - centre)
    solution = _refined_solve(_conditions(problem), right.ravel()).reshape(right.shape)
    solution[-2, m + 1 :] = 0  # as the last input's conditions say, each of which has only this term
    solution[:, 0] += centre
    return solution[:, :m], solution[:-1, m:]


def _conditions(problem: Smoothing) -> Array:
    """Their symmetric matrix, by diagonals, as LAPACK stores a band. No gap is divided by, however small."""
    m = problem.order
    carry = taylor(problem.gaps, m)
    spent = reach(problem.gaps, m)
    main = 2 * m - 1  # band[main + d, i, k] lies d rows below the diagonal, in the column of input i's k-th unknown
    band = np.zeros((2 * main + 1, len(problem.y), 2 * m))
    band[main, :, 0] = problem.weights / problem.price
    band[main, -1, m:] = 1  # there is no gap after the last input
    for j in range(m):
        # A costate meets the next state, itself through the roughness, and its own state through the carry.
        band[main + m, :-1, m + j] = 1
        band[main - m, 1:, j] = 1
        for k in range(m):
            band[main + j - k, :-1, m + k] -= spent[:, j, k]
            band[main + m + j - k, :-1, k] -= carry[:, j, k]
            band[main - m + k - j, :-1, m + j] -= carry[:, j, k]
    return band.reshape(len(band), -1)


def _refined_solve(band: Array, right: Array) -> Array:
    """One step of refinement makes each equation hold to the rounding of its own terms (Skeel, 1980)."""
    width = len(band) // 2
    matrix = sp.dia_array((band, np.arange(width, -width - 1, -1)), (len(right), len(right)))
    room_for_pivoting = np.zeros_like(band[:width])
    factors, pivots, _ = sla.lapack.dgbtrf(np.vstack([room_for_pivoting, band]), width, width)
    solution = np.zeros(len(right))
    for _ in range(2):
        correction, _ = sla.lapack.dgbtrs(factors, width, width, right - matrix @ solution, pivots)
        solution += correction
    return solution
