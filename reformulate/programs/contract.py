"""The contract between the planner and a program."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scs

from ..arrays import Array
from ..certificates.proof import Proof
from ..clock import current_deadline
from ..errors import NoReformulation

# The solvers' own tolerances are too loose for a certificate.
TIGHT: dict[str, dict[str, Any]] = {
    "CLARABEL": dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas", "tol_infeas_rel"), 1e-12),
    "SCS": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 20_000},
    "HIGHS": {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 100_000},
}
TIME_OPTION = {"CLARABEL": "time_limit", "SCS": "time_limit_secs", "HIGHS": "time_limit", "OSQP": "time_limit"}


@dataclass(frozen=True, eq=False)
class Finding:
    """What a program has found so far. None of it is believed until the checker has seen it.

    functions    The packed spline of each `Function` at the point, by its handle's id.
    starts       Rough points, from which local improvement might find good ones.
    path         Points that approach an infimum out of reach.
    is_local     The point is a local solution already, so no time goes to improving it.
    is_rough     A sharper version of the point comes next, so no time goes to repairing it.
    gives_way    What comes next is slow, so the next chain has its turn first.
    """

    point: Array | None = None
    proof: Proof | None = None
    path: tuple[Array, ...] = ()
    starts: tuple[Array, ...] = ()
    functions: Mapping[int, Array] = field(default_factory=dict)
    is_local: bool = False
    is_rough: bool = False
    gives_way: bool = False


@dataclass
class Context:
    """The terms of one solve: the clock, the tolerance and the solver that the user named, if any."""

    solver: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-6
    deadline: float = np.inf
    # A named solver that searches over integers. It makes no convex solve, so it is kept apart from `solver`.
    engine: str | None = None
    engine_options: Mapping[str, Any] = field(default_factory=dict)
    # The best point so far, in the variables of the model that the program was made from.
    incumbent: Callable[[], Array | None] = field(default=lambda: None)

    @classmethod
    def for_planning(cls) -> "Context":
        """For a solve that a transform needs. Call `check_clock` before refusing on the strength of it."""
        return cls(deadline=current_deadline())

    def without_solver(self) -> "Context":
        """For the solves on the side, which the user's choice of solver was not meant for."""
        return replace(self, solver=None, options={})

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def settings(self, solver: str) -> dict[str, Any]:
        settings = dict(TIGHT.get(solver, {}))
        if self.deadline < np.inf and solver in TIME_OPTION:
            settings[TIME_OPTION[solver]] = max(self.remaining, 1e-3)
        if solver == self.solver:
            settings.update(self.options)
        return settings

    def solve(self, problem: cp.Problem, solver: str) -> None:
        """Solve a convex CVXPY problem in place. Raises `cvxpy.SolverError` where the solver gives up."""
        # The checker will say. The filter covers only this module, and stays: undoing it is not safe among threads.
        warnings.filterwarnings("ignore", "Solution may be inaccurate", module=r"reformulate\.programs\.contract$")
        if solver != "SCS":
            try:
                problem.solve(solver=solver, warm_start=False, **self.settings(solver))
            except ValueError as error:
                if "invalid solution" not in str(error):  # CVXPY's words for a status that it does not know
                    raise
                raise cp.SolverError(f"{solver} gave up.") from error
            return
        # SCS takes Ctrl-C for itself, and CVXPY would report that as an ordinary failure.
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=self.settings(solver))
        found = chain.solve_via_data(problem, data, solver_opts=self.settings(solver))
        if found["info"]["status_val"] == scs.SIGINT:
            raise KeyboardInterrupt
        problem.unpack_results(found, chain, inverse)


class Program(ABC):
    """A problem in a standard form, with two routes to its answer: direct, and through CVXPY."""

    narrows_gap = False  # it is for hard problems, so it runs only for as long as is allowed
    needs_incumbent = True  # if it narrows a gap, local improvement is to find it a good point first
    seeks_bound = True  # if not, it only looks for points
    is_last_word = False  # nothing that comes after it has a chance of closing its gap

    @cached_property
    def convex(self) -> cp.Problem:
        return self.write()

    def write(self) -> cp.Problem:
        """The program as a convex CVXPY problem."""
        raise NoReformulation("This plan solves the problem directly; it has no convex CVXPY form.")

    def recover(self, context: Context) -> Iterator[Finding]:
        """What the solution held by `convex` shows."""
        return self.direct(context)

    @abstractmethod
    def direct(self, context: Context) -> Iterator[Finding]:
        """Better and better findings by the fastest exact route. The caller stops once it has enough."""

    def own_multipliers(self, proof: Proof, context: Context) -> Array | None:
        """The checked multipliers of the model that it came from, if it has a way of its own to find them."""
        return None

    def objection_to(self, solver: str) -> str | None:
        """Why this solver cannot take the program, if that can be seen at once."""
        return None

    def run(self, context: Context) -> Iterator[Finding]:
        return self.direct(context) if context.solver is None else self.through(context.solver, context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        if type(self).write is Program.write:  # then a solver has nothing to do
            yield from self.direct(context.without_solver())
            return
        context.solve(self.convex, solver)
        yield from self.recover(context)


class SelfSolving(Program):
    """A program with a method of its own, which no named solver can stand in for."""

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        return self.direct(context.without_solver())
