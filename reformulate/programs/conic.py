"""Programs that are solved as conic programs, and the evidence drawn from a solver's iterate."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, largest
from ..certificates.conic import Conic
from ..certificates.duals import DualPoint, Ray
from ..certificates.infinity import AtInfinity, Limit
from ..certificates.units import UnitFit
from .attempts import iterates, refinements, solutions
from .contract import Context, Finding, Program
from .infinity import SMALL, is_extreme, lifted, limit_of
from .solution import Solution, recession
from .solvers import ConicProblem

_SOLVED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
# Short ones for a ray in logarithms, and long ones to pass any limit that a rewrite may have lost.
STRIDES = (0, 1, 4, 16, 64, 1e3, 1e6, 1e8, 1e12)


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
    def substituted(self, basis: Sparse, origin: Array, earlier_fit: UnitFit | None) -> "ConicProgram":
        """The program over y, where its own points are basis @ y + origin."""

    @cached_property
    def _written(self) -> ConicProblem:
        return ConicProblem(self.conic, self.conic.units)

    def write(self) -> cp.Problem:
        return self._written.problem

    def objection_to(self, solver: str) -> str | None:
        try:
            self.convex._construct_chain(solver)
        except cp.SolverError:
            return f"{solver} cannot take the convex problem, which has {_hardest_part(self.conic)}."
        return None

    def recover(self, context: Context) -> Iterator[Finding]:
        """A solver's default accuracy often falls just short of a certificate, so its answer is refined."""
        found = self._written.iterate(context)
        attempts = refinements(self.conic, context, lambda: found)
        for solution in attempts if self.convex.status in _SOLVED else islice(attempts, 1):
            yield from self.interpret(solution, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context):
            yield from self.interpret(solution, context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        for solution in solutions(self.conic, context, self._written):
            yield from self.interpret(solution, context)


@dataclass(eq=False)
class Convex(ConicProgram):
    """A conic program as it stands. `multipliers` maps its dual to the multipliers of the model that it came from.

    If that model `has_interior`, a solver's point is usually feasible in it as it is, and correcting it can wait.
    """

    arrays: Conic
    multipliers: Sparse | None = None
    has_interior: bool = False

    @property
    def conic(self) -> Conic:
        return self.arrays

    @property
    def width(self) -> int:
        return len(self.arrays.q)

    def substituted(self, basis: Sparse, origin: Array, earlier_fit: UnitFit | None) -> "Convex":
        return replace(self, arrays=self.arrays.substituted(basis, origin, earlier_fit))

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        if self.has_interior and self.conic.cones.size >= SMALL and solution.hint == "solved":
            yield Finding(solution.x, solution.dual, is_rough=True)
        yield from conclusions(self.conic, solution, context)


def _hardest_part(conic: Conic) -> str:
    cones = conic.cones
    counts = {
        "semidefinite cones": len(cones.psd),
        "power cones": len(cones.power),
        "exponential cones": cones.exp,
        "second-order cones": len(cones.soc),
    }
    return next((name for name, count in counts.items() if count), "a quadratic objective")


def conclusions(conic: Conic, solution: Solution, context: Context) -> Iterator[Finding]:
    """What an iterate shows. It may be just far along an asymptote, and then the limit says more.

    Looking for the limit takes a linear program. Unless that is small, it waits until the iterate has been checked.
    """
    is_large = conic.cones.size >= SMALL
    if is_large:
        yield from evidence(conic, solution, context)
    may_be_far = solution.hint == "solved" and is_extreme(conic, solution.x, solution.z)
    limit = limit_of(conic, context) if may_be_far else None
    if limit is None:
        if not is_large:
            yield from evidence(conic, solution, context)
        return
    for inner in solutions(limit.program, context):
        for found in conclusions(limit.program, inner, context):
            yield from _from_limit(limit, found, inner, solution, context)


def _from_limit(
    limit: Limit, found: Finding, inner: Solution, solution: Solution, context: Context
) -> Iterator[Finding]:
    """What a finding from `inner`, a solution of the limiting program, says beside the original's `solution`."""
    if found.proof is None:
        return
    if not isinstance(found.proof, DualPoint) or found.point is None:
        path = tuple(lifted(limit, point) for point in found.path)
        yield Finding(None if found.point is None else lifted(limit, found.point), AtInfinity(limit, found.proof), path)
        return
    x, z = found.point, found.proof.z
    proof = AtInfinity(limit, found.proof)
    exact = AtInfinity(limit, inner.polished.dual, inner.polished.point)
    if exact.bound().unreached:
        start = feasible_point(limit.conic, context).point
        yield Finding(proof=exact, path=() if start is None else (start, lifted(limit, x)))
    elif np.all(limit.prices(x, z)[0] < 1e-2):  # every sign has room, so the limit's optimum can be met
        yield Finding(lifted(limit, x), DualPoint(limit.conic, lifted(limit, x), limit.selection.T @ z))
        yield Finding(proof=proof)
    else:  # the limit is met only if the solver's own point has nothing left to fade, as x² / y has at x = 0
        cones, units = limit.conic.cones, limit.conic.units
        fading = np.isin(cones.owner, cones.owner[limit.moved]) & (cones.loosening == 0)
        is_gone = np.abs(limit.conic.b - limit.conic.A @ solution.x)[fading] < 1e-3 * units.rows[fading]
        yield Finding(solution.x if is_gone.all() else None, proof)


def evidence(conic: Conic, solution: Solution, context: Context) -> Iterator[Finding]:
    """The points and the proofs that a solver's iterate offers."""
    if solution.hint == "solved":
        for each in solution.variants():
            yield Finding(each.x if each.point is None else each.point, each.dual)
    elif solution.hint == "infeasible":
        yield Finding(proof=solution.farkas())
    else:
        yield _along_ray(conic, solution, context)


def _along_ray(conic: Conic, solution: Solution, context: Context) -> Finding:
    start = feasible_point(conic, context)
    centred = solution.centred
    ray = recession(centred.conic, solution.iterate.x)
    if start.point is None or ray is None:
        return start
    path = outward(conic, start.point, centred.outward(ray, is_point=False))
    return Finding(start.point, Ray(centred.conic, ray), path)


def findings(conic: Conic, context: Context) -> Iterator[Finding]:
    for solution in solutions(conic, context):
        yield from evidence(conic, solution, context)


def _distance_from(near: Array | float, conic: Conic) -> Conic:
    """The program whose cost is the squared distance from a point, in typical units."""
    units = conic.units.columns
    return replace(conic, P=sp.diags_array(units**-2.0).tocsr(), q=-near / units, c=0.0)


def rough_nearest(conic: Conic, context: Context, near: Array) -> Array | None:
    """A solver's first answer to `feasible_point`, which is feasible only to its tolerance, if that."""
    with suppress(cp.SolverError):
        for solution in islice(iterates(_distance_from(near, conic), context), 1):
            return solution.x if solution.hint == "solved" else None
    return None


def feasible_point(conic: Conic, context: Context, near: Array | float = 0.0) -> Finding:
    """The feasible point nearest to a given one in typical units, or the proof that there is none."""
    for solution in solutions(_distance_from(near, conic), context):
        if solution.hint == "solved" and solution.point is not None:
            return Finding(solution.point)
        if solution.hint == "infeasible" and (proof := solution.farkas()):
            return Finding(proof=proof)
    return Finding()


def outward(conic: Conic, start: Array, direction: Array) -> tuple[Array, ...]:
    """Points ever further along a ray."""
    units = conic.units.columns
    stride = direction * (1 + largest(start / units)) / largest(direction / units)
    return tuple(start + steps * stride for steps in STRIDES)
