"""Smoothing splines by one banded solve."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ...arrays import Array
from ...programs.contract import Context, Finding, Program
from .packing import natural_spline
from .program import Splines
from .proof import Costates, Smoothing, reach, taylor


@dataclass(eq=False)
class SmoothingSpline(Program):
    """The point is the spline's values and then its roughness. `general` is the same problem as a conic program."""

    problem: Smoothing
    general: Splines

    def write(self) -> cp.Problem:
        return self.general.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        return self.general.recover(context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        return self.general.through(solver, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        problem = self.problem
        if np.count_nonzero(problem.weights) > problem.order:
            (unknown,) = self.general.unknowns
            states, costates = _solved(problem)
            functions = {unknown.key: natural_spline(unknown.inputs, states, costates)}
            yield Finding(np.append(states[:, 0], 0), Costates(problem, states, costates), functions=functions)
        yield from self.general.direct(context)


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
