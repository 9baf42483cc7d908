"""Solves a conic program again and again, each time with what the last attempt has shown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..arrays import Array, largest, rescaled
from ..certificates.conic import Conic
from ..certificates.units import Units
from .centring import ILL_CONDITIONED, Centred
from .contract import Context
from .least_norm import least_squares
from .newton import NewtonStep
from .solution import Iterate, Solution
from .solvers import ConicProblem, attempt

# Past this order of a semidefinite block, SCS's cheap iterations beat Clarabel's few.
LARGE_BLOCK = 50


def solutions(conic: Conic, context: Context, written: ConicProblem | None = None) -> Iterator[Solution]:
    """One attempt after another, for as long as the caller asks and another could do better.

    A named solver's first attempt goes through `written`, where that is given.
    """
    solver = _solver_for(conic, context)

    def first() -> Iterate:
        if written is None or conic.is_plainly_infeasible:
            return attempt(conic, conic.units, solver, context, quick=True)
        context.solve(written.problem, solver)
        return written.iterate(context)

    return refinements(conic, context, first)


def iterates(conic: Conic, context: Context) -> Iterator[Solution]:
    """Every attempt, for a caller with a proof of its own. Nothing is corrected unless it asks."""
    return _attempts(conic, context, lambda: attempt(conic, conic.units, _solver_for(conic, context), context, True))


def _solver_for(conic: Conic, context: Context) -> str:
    if context.solver and conic.is_plainly_infeasible:  # only the witness is left to find, and CVXPY passes on none
        return "CLARABEL"
    return context.solver or ("SCS" if conic.cones.psd.max(initial=0) > LARGE_BLOCK else "CLARABEL")


def refinements(conic: Conic, context: Context, first: Callable[[], Iterate]) -> Iterator[Solution]:
    previous = None
    for solution in _attempts(conic, context, first):
        yield solution
        if _is_final(solution, previous):
            return
        previous = solution


def _attempts(conic: Conic, context: Context, first: Callable[[], Iterate]) -> Iterator[Solution]:
    tries = _Tries(conic, context, _solver_for(conic, context))
    order = (
        lambda: Solution(Centred.of(conic), first()),
        tries.about_the_middle,
        *[tries.newton] * 3,
        tries.in_its_units,
        *[tries.newton] * 2,
        tries.recentred,
        *[tries.newton] * 2,
        tries.recentred,
        tries.in_its_units,
        tries.magnified,
        tries.last_resort,
    )
    failure = None
    has_answered = False
    for each in order:
        if context.remaining <= 0:
            break
        try:
            solution = each()
        except cp.SolverError as error:
            failure = error
            continue
        if solution is not None:
            yield solution
            has_answered = True
            tries.note(solution)
    if failure is not None and not has_answered:
        raise failure


@dataclass
class _Tries:
    """The ways to try again. Each returns None where it does not apply."""

    conic: Conic
    context: Context
    solver: str
    latest: Solution | None = None  # that was solved

    def note(self, solution: Solution) -> None:
        """Go on from this solution, unless it is plainly worse than the last."""
        if solution.hint != "solved" or not (largest(solution.x) < 1e150 and np.isfinite(solution.z).all()):
            return
        if self.latest is None or not _is_worse(solution, self.latest):
            self.latest = solution

    def _solve(self, centred: Centred, units: Units) -> Solution:
        return Solution(centred, attempt(centred.conic, units, self.solver, self.context))

    def newton(self) -> Solution | None:
        if self.latest is None or self.solver != "CLARABEL":
            return None
        centred, start = self.latest.centred, self.latest.iterate
        if (step := NewtonStep.at(centred.conic, start.x, start.z)) is None:
            return None
        found = attempt(step.conic, step.units, self.solver, self.context)
        return Solution(centred, Iterate(*step.taken(found.x, found.z))) if found.hint == "solved" else None

    def in_its_units(self) -> Solution:
        if self.latest is None:
            return self._solve(Centred.of(self.conic), self.conic.units)
        centred = self.latest.centred
        return self._solve(centred, _units_at(centred.conic, self.latest.iterate.x))

    def about_the_middle(self) -> Solution | None:
        """Where the constants are mostly one common offset, as for timestamps, with the origin at that offset."""
        conic, units = self.conic, self.conic.units
        middle = least_squares(rescaled(conic.A, 1 / units.rows, np.ones(len(conic.q))), conic.b / units.rows)
        is_offset = np.abs(conic.b - conic.A @ middle) < ILL_CONDITIONED * np.abs(conic.b)
        is_offset &= abs(conic.A) @ np.abs(middle) > 0
        if self.latest is not None and 3 * is_offset.sum() < np.count_nonzero(conic.b):
            return None
        return self._about(Centred.of(conic), middle, 1 / units.rows)

    def recentred(self) -> Solution | None:
        latest = self.latest
        return latest and self._about(latest.centred, latest.iterate.x, np.abs(latest.z))

    def _about(self, old: Centred, origin: Array, weights: Array) -> Solution:
        """Squares stay about their own zero, where they keep their scale."""
        sheared = old.sheared(origin, weights, ILL_CONDITIONED)
        conic = sheared.conic
        origin = sheared.inward(origin, old) * (conic.P.diagonal() == 0)
        centred = sheared.about(origin)
        # What is left in a row that was tight says nothing about its size.
        is_left = np.abs(centred.conic.b) > 1e-12 * (abs(conic.A) @ np.abs(origin))
        return self._solve(centred, replace(centred.conic, b=centred.conic.b * is_left).units)

    def magnified(self) -> Solution | None:
        """Solve for the correction, which resolves what is small beside the solution's own size."""
        if self.latest is None:
            return None
        centred = self.latest.centred.about(self.latest.iterate.x)
        return self._solve(centred, centred.conic.units)

    def last_resort(self) -> Solution:
        conic = self.conic
        if conic.is_linear and self.context.solver is None:
            return replace(self, solver="HIGHS")._solve(Centred.of(conic), conic.units)
        return self._solve(Centred.of(conic), Units(np.ones(len(conic.q)), np.ones(len(conic.b)), 1.0))


def _is_worse(new: Solution, old: Solution) -> bool:
    """Whether it costs clearly more than one that was nearly feasible."""
    conic, x = old.centred.conic, old.iterate.x
    slack = conic.b - conic.A @ x
    is_feasible = largest((conic.cones.member(slack) - slack) / conic.units.rows) < 1e-9
    return is_feasible and not new.centred.conic.cost(new.iterate.x) < conic.cost(x) + 1e-3 * abs(conic.cost(x))


def _units_at(conic: Conic, x: Array) -> Units:
    """Units in which this point, each cone's terms and the cost are of size 1."""
    typical = conic.units
    sides = np.abs(conic.b / typical.rows)
    shrinkage = min(1.0, max(largest(x / typical.columns), sides[sides > 0].min(initial=1.0)))
    columns = np.abs(x) + shrinkage * typical.columns
    rows = abs(conic.A) @ columns + np.abs(conic.b)
    terms = np.abs(conic.q * columns) + conic.P.diagonal() * columns**2
    cost = min(largest(terms), max(abs(conic.cost(x) - conic.c), 1e-6 * largest(terms)))
    return Units(columns, conic.cones.balanced(np.where(rows > 0, rows, 1.0)), cost or 1.0)


def _is_final(solution: Solution, previous: Solution | None) -> bool:
    """Whether another attempt would only repeat this one: it is sharp, or good and no better than the last."""
    if solution.hint != "solved" or solution.point is None:
        return False
    conic = solution.centred.conic
    cost = conic.cost(solution.centred.inward(solution.point))
    size = min(abs(cost), abs(cost - conic.c)) if not solution.centred.changes else abs(cost)
    bound = solution.bound
    is_repeat = previous is not None and previous.hint == "solved" and abs(bound - previous.bound) <= 1e-8 * size
    return abs(cost - bound) <= (1e-8 if is_repeat else 1e-11) * size
