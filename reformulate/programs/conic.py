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
from ..certificates.limits import AtInfinity, Limit, loosening
from .base import Context, Finding, Program
from .limits import is_extreme, lifted, limit_of
from .solvers import Solution, Written, refinements, solutions

_SOLVED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)


class ConicProgram(Program):
    """A program whose direct route is a conic solver too, called without CVXPY in between."""

    @property
    @abstractmethod
    def conic(self) -> Conic: ...

    @abstractmethod
    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of its points."""

    @abstractmethod
    def substituted(self, basis: Sparse, origin: Array) -> "ConicProgram":
        """The program over y, where its own points are basis @ y + origin."""

    @cached_property
    def _written(self) -> Written:
        return Written(self.conic, self.conic.units)

    def write(self) -> cp.Problem:
        return self._written.problem

    def recover(self, context: Context) -> Iterator[Finding]:
        """A solver's default accuracy often falls just short of a certificate, so its answer is refined."""
        found = self._written.solution(context)
        for solution in refinements(self.conic, context, lambda: found) if self.convex.status in _SOLVED else [found]:
            yield from self.interpret(solution, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context):
            yield from self.interpret(solution, context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context, self._written):
            yield from self.interpret(solution, context)


@dataclass(eq=False)
class Convex(ConicProgram):
    """A conic program as it stands. `multipliers` maps its dual to the multipliers of the model that it came from."""

    arrays: Conic
    multipliers: Sparse | None = None

    @property
    def conic(self) -> Conic:
        return self.arrays

    @property
    def width(self) -> int:
        return len(self.arrays.q)

    def substituted(self, basis: Sparse, origin: Array) -> "Convex":
        return replace(self, arrays=self.arrays.substituted(basis, origin))

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        for finding in conclusions(self.conic, solution, context):
            if self.multipliers is not None and isinstance(finding.proof, DualPoint):
                finding = replace(finding, multipliers=self.multipliers @ finding.proof.z)
            yield finding


def conclusions(conic: Conic, solution: Solution, context: Context) -> Iterator[Finding]:
    """What an iterate shows, once it is clear that it is not just far along an asymptote."""
    limit = (
        limit_of(conic, context) if solution.hint == "solved" and is_extreme(conic, solution.x, solution.z) else None
    )
    if limit is None:
        yield evidence(conic, solution, context)
        return
    for inner in solutions(limit.program, context):
        for found in conclusions(limit.program, inner, context):
            yield from _from_limit(limit, found, solution, context)


def _from_limit(limit: Limit, found: Finding, solution: Solution, context: Context) -> Iterator[Finding]:
    if found.proof is None:
        return
    proof, path = AtInfinity(limit, found.proof), tuple(lifted(limit, point) for point in found.path)
    if not isinstance(found.proof, DualPoint):
        yield Finding(None if found.point is None else lifted(limit, found.point), proof, path)
        return
    x, z = found.proof.x, found.proof.z
    if proof.bound().unreached:
        start = feasible_point(limit.conic, context).point
        yield Finding(proof=proof, path=() if start is None else (start, lifted(limit, x)))
    elif np.all(limit.prices(x, z)[0] < 1e-2):  # every sign has room, so the limit's optimum can be met
        yield Finding(lifted(limit, x), DualPoint(limit.conic, lifted(limit, x), limit.selection.T @ z))
        yield Finding(proof=proof)
    else:  # the limit is met only if the solver's own point has nothing left to fade, as x² / y has at x = 0
        cones, units = limit.conic.cones, limit.conic.units
        fading = np.isin(cones.owner, cones.owner[limit.moved]) & (loosening(cones) == 0)
        is_gone = np.abs(limit.conic.b - limit.conic.A @ solution.x)[fading] < 1e-3 * units.rows[fading]
        yield Finding(solution.x if is_gone.all() else None, proof)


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
    return Finding(start.point, Ray(conic, direction), outward(conic, start.point, direction, np.arange(3) ** 2))


def findings(conic: Conic, context: Context) -> Iterator[Finding]:
    return (evidence(conic, solution, context) for solution in solutions(conic, context))


def feasible_point(conic: Conic, context: Context, near: Array | float = 0.0) -> Finding:
    """The feasible point nearest to a given one in typical units, or the proof that there is none."""
    units = conic.units.columns
    nearest = replace(conic, P=sp.diags_array(units**-2.0).tocsr(), q=-near / units, c=0.0)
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


def outward(conic: Conic, start: Array, direction: Array, strides: Array) -> tuple[Array, ...]:
    """Points ever further along a ray."""
    units = conic.units.columns
    stride = direction * (1 + largest(start / units)) / largest(direction / units)
    return tuple(start + steps * stride for steps in strides)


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
