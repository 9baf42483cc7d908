"""Smoothing splines by one banded solve, and other splines by conic programs with more and more knots."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.special import factorial

from ...arrays import Array
from ...atoms.functions import pack
from ...certificates.duals import DualPoint
from ...programs.conic import Convex
from ...programs.contract import Context, Finding, Program
from .proof import AllKnots, Costates, KnotPrices, Smoothing, reach, taylor

MOST_ROUNDS = 40

# For each function: the gaps that hold knots, and how far before each gap's end.
Knots = Mapping[int, tuple[Array, Array]]


def natural_spline(inputs: Array, states: Array, costates: Array) -> Array:
    """The packed spline with these states, whose next derivative is Σ costate (distance to the gap's end)ʲ / j!."""
    gaps, order = np.diff(inputs), states.shape[1]
    top = np.zeros_like(states)
    signs = (-1.0) ** np.arange(order)
    top[:-1] = np.einsum("ijk,ik->ij", taylor(gaps, order), costates[:, ::-1]) * signs
    return _packed(inputs, np.hstack([states, top]), states[0])


def adaptive_spline(inputs: Array, states: Array, gap: Array, distance: Array, jumps: Array) -> Array:
    """The packed spline with these states, and these jumps of its top derivative between the inputs."""
    breaks, derivatives, size = inputs[gap + 1] - distance, states, states.shape[1]
    order = np.flatnonzero((breaks > inputs[gap]) & (distance > 0) & (breaks < inputs[gap + 1]))
    order = order[np.argsort(breaks[order])]
    gap, breaks, jumps, inner = gap[order], breaks[order], jumps[order], np.zeros((len(order), size))
    rank = np.arange(len(gap)) - np.searchsorted(gap, gap)
    for place in range(rank.max(initial=-1) + 1):
        own = np.flatnonzero(rank == place)
        start, state = (breaks[own - 1], inner[own - 1]) if place else (inputs[gap[own]], states[gap[own]])
        inner[own] = np.einsum("ijk,ik->ij", taylor(breaks[own] - start, size), state)
        inner[own, -1] += jumps[own]
    breaks, first = np.unique(np.append(inputs, breaks[::-1]), return_index=True)
    return _packed(breaks, np.vstack([derivatives, inner[::-1]])[first], states[0])


def _packed(breaks: Array, derivatives: Array, first: Array) -> Array:
    """Add a piece at each end, on which the function goes on as a polynomial."""
    step = np.ptp(breaks) / len(breaks) or 1 + abs(breaks[0])
    before = np.pad(taylor(np.array([-step]), len(first))[0] @ first, (0, derivatives.shape[1] - len(first)))
    coefficients = np.vstack([before, derivatives]) / factorial(np.arange(derivatives.shape[1]))
    return pack(np.concatenate([breaks[:1] - step, breaks, breaks[-1:] + step]), coefficients.T)


@dataclass(frozen=True, eq=False)
class Stage:
    """The conic program for some knots, and how to read functions and prices from its solution."""

    program: Convex
    functions: Callable[[Array], dict[int, Array]]
    prices: Mapping[int, KnotPrices]


@dataclass(eq=False)
class Splines(Program):
    stage: Callable[[Knots], Stage]
    knots: Knots
    floor: Callable[[], float]
    most_variation: Callable[[float], Mapping[int, float]]  # of each function, where the cost is at most this

    @cached_property
    def _first(self) -> Stage:
        return self.stage(self.knots)

    def write(self) -> cp.Problem:
        return self._first.program.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        return self._exchange(self._first.program.recover(context), context)

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._exchange(self._first.program.run(context), context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        return self.direct(context)

    def _over_all_knots(self, dual: DualPoint, stage: Stage) -> AllKnots:
        ceiling = max(dual.bound().value, self.floor(), -1e300)
        most = self.most_variation(ceiling)
        variations = np.array([max(most[key], 0) for key in stage.prices])
        return AllKnots(dual, tuple(stage.prices.values()), self.floor(), ceiling, variations)

    def _exchange(self, findings: Iterator[Finding], context: Context) -> Iterator[Finding]:
        """Add a knot wherever the dual says that one would pay, until none would."""
        stage, knots = self._first, dict(self.knots)
        for _ in range(MOST_ROUNDS):
            grown = dict(knots)
            for found in findings:
                if found.point is None or not isinstance(dual := found.proof, DualPoint):
                    yield Finding(proof=None if stage.prices else found.proof)
                    continue
                proof = self._over_all_knots(dual, stage) if stage.prices else dual
                yield Finding(found.point, proof, functions=stage.functions(found.point))
                for key, prices in stage.prices.items() if np.isfinite(dual.bound().value) else ():
                    gap, distance, gain = prices.peaks(dual.z)
                    pays = (gain > dual.z[prices.price_row] * (1 + context.tolerance / 30)) & (
                        distance % prices.gaps[gap] > 0
                    )
                    grown[key] = np.append(knots[key][0], gap[pays]), np.append(knots[key][1], distance[pays])
                if is_growing := any(len(grown[key][0]) > len(knots[key][0]) for key in knots):
                    break
            else:
                is_growing = False
            if not is_growing or context.remaining <= 0:
                return
            stage, knots = self.stage(grown), grown
            findings = stage.program.run(context)


@dataclass(eq=False)
class SmoothingSpline(Program):
    """The point is the spline's values and then its roughness."""

    problem: Smoothing
    key: int
    inputs: Array
    general: Splines

    def write(self) -> cp.Problem:
        return self.general.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        return self.general.recover(context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        return self.general.through(solver, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        problem, m = self.problem, self.problem.order
        if np.count_nonzero(problem.weights) > m:
            unit = 2.0 ** np.round(np.log2(problem.gaps.mean()))  # a power of two scales without rounding
            states, costates = _stationary(
                replace(problem, gaps=problem.gaps / unit, price=problem.price * unit ** (1 - 2 * m))
            )
            states, costates = states / unit ** np.arange(m), costates * unit ** (np.arange(m) + 1.0 - 2 * m)
            spline = {self.key: natural_spline(self.inputs, states, costates)}
            yield Finding(np.append(states[:, 0], 0), Costates(problem, states, costates), functions=spline)
        yield from self.general.direct(context)


def _stationary(problem: Smoothing) -> tuple[Array, Array]:
    """Solve the optimality conditions in (state, costate) for each input. No gap is divided by, however small."""
    m, n = problem.order, len(problem.y)
    carry, spent, width = taylor(problem.gaps, m), reach(problem.gaps, m), 2 * m - 1
    band, right = np.zeros((2 * width + 1, n, 2 * m)), np.zeros((n, 2 * m))
    centre = np.average(problem.y, weights=problem.weights)
    band[width, :, 0] = problem.weights / problem.price
    right[:, 0] = band[width, :, 0] * (problem.y - centre)
    band[width, -1, m:] = 1  # there is no gap after the last input
    for j in range(m):
        band[width + m, :-1, m + j] = band[width - m, 1:, j] = 1
        for k in range(m):
            band[width + j - k, :-1, m + k] -= spent[:, j, k]
            band[width + m + j - k, :-1, k] -= carry[:, j, k]
            band[width - m + k - j, :-1, m + j] -= carry[:, j, k]
    solution = _refined_solve(band.reshape(len(band), -1), right.ravel()).reshape(n, -1)
    solution[-2, m + 1 :] = 0  # as the last input's conditions say, each of which has only this term
    solution[:, 0] += centre
    return solution[:, :m], solution[:-1, m:]


def _refined_solve(band: Array, right: Array) -> Array:
    """One step of refinement makes each equation hold to the rounding of its own terms (Skeel, 1980)."""
    width = len(band) // 2
    matrix = sp.dia_array((band, np.arange(width, -width - 1, -1)), (len(right), len(right)))
    factors, pivots, _ = sla.lapack.dgbtrf(np.vstack([np.zeros_like(band[:width]), band]), width, width)
    solution = np.zeros(len(right))
    for _ in range(2):
        solution += sla.lapack.dgbtrs(factors, width, width, right - matrix @ solution, pivots)[0]
    return solution
