"""Programs that are solved as conic programs, and the evidence drawn from a solver's iterate."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..arrays import Array, Sparse, largest
from ..certificates.cones import Conic
from ..certificates.conic import DualPoint, Farkas, Ray, recedes
from .base import Context, Finding, Program
from .solvers import Solution, Written, solutions


class ConicProgram(Program):
    """A program whose direct route is a conic solver too, called without CVXPY in between."""

    @property
    @abstractmethod
    def conic(self) -> Conic: ...

    @abstractmethod
    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]: ...

    @cached_property
    def _written(self) -> Written:
        return Written(self.conic, self.conic.units)

    def write(self) -> cp.Problem:
        return self._written.problem

    def recover(self, context: Context) -> Iterator[Finding]:
        return self.interpret(self._written.solution(context), context)

    def direct(self, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context):
            yield from self.interpret(solution, context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context, self._written):
            yield from self.interpret(solution, context)


@dataclass(eq=False)
class Convex(ConicProgram):
    """A convex model in conic form. `multipliers` maps the conic dual to the model's multipliers."""

    arrays: Conic
    multipliers: Sparse

    @property
    def conic(self) -> Conic:
        return self.arrays

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        finding = evidence(self.conic, solution, context)
        yield finding if finding.point is None else replace(finding, multipliers=self.multipliers @ solution.z)


def evidence(conic: Conic, solution: Solution, context: Context) -> Finding:
    """The point and the proof that a solver's iterate offers."""
    if solution.hint == "solved":
        return Finding(solution.x, DualPoint(conic, solution.x, solution.z))
    if solution.hint == "infeasible":
        proofs = (Farkas(conic, z) for z in _cleaned(solution.z, 1 / conic.units.rows, conic.A.T.tocsr()))
        return Finding(proof=next((proof for proof in proofs if proof.bound().value == np.inf), None))
    start, direction = feasible_point(conic, context), recession(conic, solution.x)
    if start.point is None or direction is None:
        return start
    return Finding(start.point, Ray(conic, direction), outward(conic, start.point, direction))


def findings(conic: Conic, context: Context) -> Iterator[Finding]:
    return (evidence(conic, solution, context) for solution in solutions(conic, context))


def feasible_point(conic: Conic, context: Context) -> Finding:
    """A feasible point of modest size, or the proof that there is none."""
    nearest = replace(conic, P=sp.diags_array(conic.units.columns**-2.0).tocsr(), q=np.zeros(len(conic.q)), c=0.0)
    for solution in solutions(nearest, context):
        if solution.hint == "solved":
            return Finding(solution.x)
        if solution.hint == "infeasible" and (finding := evidence(conic, solution, context)).proof:
            return finding
    return Finding()


def recession(conic: Conic, rough: Array) -> Array | None:
    """An exact direction of recession near a solver's rough one."""
    units, linear = conic.units, conic.cones.zero + conic.cones.nonneg
    drift = (conic.A @ rough / units.rows)[:linear]
    is_tight = (np.arange(linear) < conic.cones.zero) | (drift > -1e-9 * largest(rough / units.columns))
    tight = sp.vstack([conic.A[np.flatnonzero(is_tight)], conic.P], format="csr")
    return next((direction for direction in _cleaned(rough, units.columns, tight) if recedes(conic, direction)), None)


def outward(conic: Conic, start: Array, direction: Array) -> tuple[Array, ...]:
    """Points ever further along a ray."""
    units = conic.units.columns
    stride = direction * (1 + largest(start / units)) / largest(direction / units)
    return tuple(start + steps * stride for steps in (0, 1e2, 1e4, 1e6))


def _cleaned(vector: Array, units: Array, matrix: Sparse) -> Iterator[Array]:
    """The vector with its noise set to zero and the rest corrected so that `matrix` annihilates it."""
    size = np.abs(vector / units)
    if not 0 < largest(size) < np.inf:
        return
    for noise in (1e-8, 1e-4, 1e-12):
        kept = np.where(size > noise * size.max(), vector, 0)
        terms = matrix @ sp.diags_array(kept)
        totals = abs(terms).sum(axis=1)
        terms = sp.diags_array(1 / np.where(totals > 0, totals, 1)) @ terms
        correction = lsqr(terms, terms.sum(axis=1), atol=1e-14, btol=1e-14, conlim=0)[0] if terms.nnz else 0
        yield kept * np.where(np.abs(1 - correction) > 1e-6, 1 - correction, 0)
