"""Runs solvers on conic arrays: normalise, solve, and try again in better units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, largest, rescaled
from ..certificates.cones import Conic, Units, unfolding
from ..certificates.conic import DualPoint
from ..certificates.proof import Bound
from .base import Context
from .newton import NewtonStep

# Past this order of a semidefinite block, SCS's cheap iterations beat Clarabel's few.
LARGE_BLOCK = 50
# The last digits cost half the time and are seldom needed, so the first attempt goes without.
QUICK = {"tol_gap_rel": 1e-9, "tol_feas": 1e-10, "iterative_refinement_enable": False}


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's last iterate, in the program's own units. `hint` is its opinion, never evidence.

    With "infeasible" `z` is a candidate Farkas vector, and with "unbounded" `x` is a candidate ray.
    """

    x: Array
    z: Array
    hint: Literal["solved", "infeasible", "unbounded"] = "solved"


class Standardised:
    """A conic program as solvers take it: in the given units, with ordinary second-order cones."""

    def __init__(self, conic: Conic, units: Units) -> None:
        self.units, self.rows = units, conic.cones.standardiser(units.rows)
        self.P = rescaled(conic.P, units.columns / units.cost, units.columns)
        self.q = conic.q * units.columns / units.cost
        self.A, self.b = self.rows @ rescaled(conic.A, 1.0, units.columns), self.rows @ conic.b

    def solution(self, x: Array, z: Array) -> Solution:
        return Solution(x * self.units.columns, self.rows.T @ z * self.units.cost)


class Written:
    """A conic program as a CVXPY problem. Its objective is in the program's units unless `normalise`."""

    def __init__(self, conic: Conic, units: Units, normalise: bool = False) -> None:
        self.conic, cones = conic, conic.cones
        self.data = data = Standardised(conic, units if normalise else replace(units, cost=1.0))
        self.x = x = cp.Variable(len(conic.q), name="x")
        self.blocks: list[tuple[cp.Constraint, list[Array]]] = []

        def slack(rows: Array) -> cp.Expression:
            return cp.reshape(data.b[rows.ravel()] - data.A[rows.ravel()] @ x, rows.shape, order="C")

        if cones.zero:
            self.blocks.append((-slack(cones.rows["zero"]) == 0, [cones.rows["zero"]]))
        if cones.nonneg:
            self.blocks.append((slack(cones.rows["nonneg"]) >= 0, [cones.rows["nonneg"]]))
        for length in np.unique(cones.soc):
            heads = cones.heads[cones.soc == length]
            tails = heads + np.arange(1, length)[:, None]
            self.blocks.append((cp.SOC(slack(heads), slack(tails)), [heads, tails]))
        for order, block in cones.blocks:
            self.blocks.append((cp.reshape(unfolding(order) @ slack(block), (order, order), order="C") >> 0, [block]))
        if cones.exp:
            self.blocks.append((cp.ExpCone(*map(slack, cones.triples("exp"))), list(cones.triples("exp"))))
        if len(cones.power):
            triples = cones.triples("power")
            self.blocks.append((cp.PowCone3D(*map(slack, triples), cones.power), list(triples)))
        limits = [constraint for constraint, _ in self.blocks] or [0 * cp.sum(x) <= 1]  # SCS wants a row
        cost = data.q @ x + (0 if normalise else conic.c)
        if data.P.nnz:
            cost = cost + cp.quad_form(x, data.P, assume_PSD=True) / 2
        self.problem = cp.Problem(cp.Minimize(cost), limits)

    def solution(self, context: Context) -> Solution:
        if self.x.value is None:  # CVXPY passes on no witness of infeasibility, so fetch one
            return _clarabel(self.conic, self.conic.units, context)
        z = np.zeros(len(self.conic.b))
        for constraint, places in self.blocks:
            for dual, place in zip(constraint.dual_variables, places):
                value = np.full(dual.shape, np.nan) if dual.value is None else np.asarray(dual.value)
                is_matrix = isinstance(constraint, cp.PSD)
                z[place] = unfolding(len(value)).T @ value.ravel() if is_matrix else value.reshape(place.shape)
        return self.data.solution(self.x.value, z)


def solutions(conic: Conic, context: Context, written: Written | None = None) -> Iterator[Solution]:
    """One attempt after another, for as long as the caller asks and another could do better.

    A named solver's first attempt goes through `written`, where that is given.
    """
    solver = _solver_for(conic, context)

    def first() -> Solution:
        if written is None:
            return _attempt(conic, conic.units, solver, context, quick=True)
        context.solve(written.problem, solver)
        return written.solution(context)

    return refinements(conic, context, first)


def _solver_for(conic: Conic, context: Context) -> str:
    return context.solver or ("SCS" if conic.cones.psd.max(initial=0) > LARGE_BLOCK else "CLARABEL")


def refinements(conic: Conic, context: Context, first: Callable[[], Solution]) -> Iterator[Solution]:
    solver = _solver_for(conic, context)
    plain = Units(np.ones(len(conic.q)), np.ones(len(conic.b)), 1.0)
    is_linear = conic.cones.is_polyhedral and not conic.P.nnz

    def newton(latest: Solution | None) -> Solution | None:
        step = NewtonStep.at(conic, latest.x, latest.z) if latest and solver == "CLARABEL" else None
        found = step and _clarabel(step.conic, step.units, context)
        return Solution(*step.taken(found.x, found.z)) if step and found and found.hint == "solved" else None

    def in_its_units(latest: Solution | None) -> Solution | None:
        return _attempt(conic, _units_at(conic, latest) if latest else conic.units, solver, context)

    def recentred(latest: Solution | None) -> Solution | None:
        """Solve for the correction, which resolves what is small beside the solution's own size."""
        if latest is None:
            return None
        shifted = replace(conic, q=conic.q + conic.P @ latest.x, b=conic.b - conic.A @ latest.x)
        found = _attempt(shifted, shifted.units, solver, context)
        return replace(found, x=latest.x + found.x) if found.hint == "solved" else found

    def last_resort(_: Solution | None) -> Solution:
        if is_linear and context.solver is None:
            return _attempt(conic, conic.units, "HIGHS", context)
        return _attempt(conic, plain, solver, context)

    latest, failure, bounds = None, None, []
    for attempt in (lambda _: first(), newton, newton, newton, in_its_units, newton, newton, recentred, last_resort):
        if context.remaining <= 0:
            break
        try:
            solution = attempt(latest)
        except cp.SolverError as error:
            solution, failure = None, error
        if solution is not None:
            yield solution
            latest = solution if solution.hint == "solved" and largest(solution.x) < 1e150 else None
            bounds.append(DualPoint(conic, solution.x, solution.z).bound() if latest else Bound())
            if latest is not None and _is_final(conic, latest, bounds):
                break
    if failure is not None and not bounds:
        raise failure


def _attempt(conic: Conic, units: Units, solver: str, context: Context, quick: bool = False) -> Solution:
    if solver == "CLARABEL":
        return _clarabel(conic, units, context, quick)
    written = Written(conic, units, normalise=True)
    context.solve(written.problem, solver)
    return written.solution(context)


def _clarabel(conic: Conic, units: Units, context: Context, quick: bool = False) -> Solution:
    data, cones, settings = Standardised(conic, units), conic.cones, clarabel.DefaultSettings()
    for name, value in {
        "verbose": False,
        **context.settings("CLARABEL"),
        **(QUICK if quick and context.solver is None else {}),
    }.items():
        if not hasattr(settings, name):
            raise TypeError(f"Clarabel has no option {name!r}.")
        setattr(settings, name, value)
    listed = [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonneg),
        *map(clarabel.SecondOrderConeT, cones.soc),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *(clarabel.ExponentialConeT() for _ in range(cones.exp)),
        *map(clarabel.PowerConeT, cones.power),
    ]
    P = sp.triu(data.P, format="csc")
    try:
        found = clarabel.DefaultSolver(P, data.q, data.A.tocsc(), data.b, listed, settings).solve()
    except BaseException as error:  # a Rust panic is not an Exception, and its class cannot be imported
        if type(error).__name__ != "PanicException":
            raise
        raise cp.SolverError(f"Clarabel failed: {error}") from error
    status = str(found.status)
    solution = data.solution(np.array(found.x), np.array(found.z))
    if "Infeasible" in status:
        return replace(solution, hint="infeasible" if "Primal" in status else "unbounded")
    return solution


def _units_at(conic: Conic, solution: Solution) -> Units:
    """Units in which this solution, each cone's terms and the cost are of size 1."""
    columns = np.abs(solution.x) + DualPoint(conic, solution.x, solution.z).unit()
    rows = abs(conic.A) @ columns + np.abs(conic.b)
    terms = np.abs(conic.q * columns) + conic.P.diagonal() * columns**2
    cost = min(largest(terms), max(abs(conic.cost(solution.x) - conic.c), 1e-6 * largest(terms)))
    return Units(columns, conic.cones.balanced(np.where(rows > 0, rows, 1.0)), cost or 1.0)


def _is_final(conic: Conic, solution: Solution, bounds: list[Bound]) -> bool:
    """Whether another attempt would only repeat this one: it is sharp, or good and no better than the last."""
    x, bound = solution.x, bounds[-1]
    size = min(abs(conic.cost(x)), abs(conic.cost(x) - conic.c))
    is_repeat = len(bounds) > 1 and abs(bound.value - bounds[-2].value) <= 1e-8 * size
    if not abs(conic.cost(x) - bound.value) <= (1e-8 if is_repeat else 1e-11) * size + 1e-3 * bound.resolution:
        return False
    terms = abs(conic.A) @ (np.abs(x) + 1e-3 * DualPoint(conic, x, solution.z).unit()) + np.abs(conic.b)
    return conic.cones.holds(conic.b - conic.A @ x, terms, 1e-11 if is_repeat else 1e-13)
