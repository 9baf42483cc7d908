"""A plan for one problem: its steps, its solves, and the writing of their answers into the problem."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution

from .certificates.proof import Rewrite
from .certificates.statement import Statement
from .certificates.walking import parameters_of
from .clock import OutOfTime, interrupting_at
from .errors import GapWarning, within_limits
from .planning.chain import Chain
from .planning.explain import explain_steps, steps_as_html
from .planning.gaps import empty_handed, gap_message
from .planning.planner import Plan
from .planning.powers import PowerReadings
from .planning.progress import progress
from .planning.resolve_cache import ResolveCache
from .planning.runner import Runner
from .programs.contract import Context
from .reading.source import Source
from .result import Result
from .transforms.contract import Transform

# `reformulate` plans for this many seconds. Whatever is left to plan then falls under a solve's time limit.
OPENING = 0.45
# An attempt under way gets this much longer, since one that is interrupted has to be made again.
OVERTIME = 0.1


class Reformulation:
    """A plan for one problem. It follows the problem's Parameters, and plans again only where it has to."""

    def __init__(self, problem: cp.Problem, transforms: Mapping[str, Transform]) -> None:
        self.problem = problem
        self._transforms = transforms
        self._parameters = parameters_of(problem)
        self._planned: tuple[Plan, PowerReadings] | None = None
        self._cache: ResolveCache | None = None
        self._shown: tuple[Rewrite, ...] = ()
        time_to_stop = time.monotonic() + OPENING
        with suppress(OutOfTime), interrupting_at(time_to_stop + OVERTIME), self._working() as (plan, _):
            self._shown = plan.first_by(time_to_stop).records

    @contextmanager
    def _working(self) -> Iterator[tuple[Plan, PowerReadings]]:
        """The plan for the Parameters' present values. An interruption may leave it half built, and so discards it."""
        try:
            with np.errstate(all="ignore"), within_limits():
                if self._planned is None or not self._planned[0].source.statement.is_current(self._parameters):
                    source = Source(Statement.of(self.problem, self._parameters))
                    self._planned = Plan(source, self._transforms), PowerReadings(source)
                with self._planned[1].explaining_refusal():
                    yield self._planned
        except OutOfTime:
            raise
        except BaseException:
            self._planned = None
            self._cache = None
            raise

    @property
    def _first(self) -> Chain:
        with self._working() as (plan, _):
            self._shown = plan.first.records
            return plan.first

    @property
    def steps(self) -> tuple[Rewrite, ...]:
        """The first chain's steps."""
        return self._first.records

    def explain(self) -> str:
        """What each step does, what it checked, and whether it is an equivalence or a relaxation."""
        return explain_steps(self.steps)

    @property
    def convex(self) -> cp.Problem:
        """The first chain's convex problem, in variables of its own. Solve it, then call `recover()`."""
        return self._first.program.convex

    def recover(self, tolerance: float = 1e-6) -> Result:
        """Map the solution of `convex` back, check it, and write it into the problem's variables."""
        if self.convex.status is None:
            raise ValueError("Solve `.convex` first, and again whenever a Parameter has changed.")
        context = checked_context(tolerance=tolerance)
        with self._working() as (plan, readings):
            runner = Runner(plan, context)
            runner.recover()
            outcome = self._conclude(runner, readings)
        return _warned(*outcome)

    def solve(
        self,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        verbose: bool = False,
        **solver_options: Any,
    ) -> Result:
        """Solve, check the answer, and write it into the problem's variables.

        solver          A CVXPY solver for the convex problem. Without one, the fastest exact route is taken.
        tolerance       The relative gap at which a point counts as optimal.
        time_limit      In seconds. Without one, work that only narrows a gap stops after 30 s.
        verbose         Print the interval at each stage. Otherwise a long solve shows the latest on a terminal.
        solver_options  Passed to the named solver.
        """
        context = checked_context(solver, tolerance, time_limit, **solver_options)
        with progress(verbose) as report:
            outcome = self._solve(context, report)
        return _warned(*outcome)

    def _solve(self, context: Context, report: Callable[[str], None] | None) -> tuple[Result, str]:
        with self._working() as (plan, readings):
            reused = self._reused(plan, context)
            runner = Runner(plan, context, report)
            runner.solve(reused)
            result, gap = self._conclude(runner, readings)
            self._shown = runner.tried[0].records
            if result.status == "optimal" and runner.chain is not reused:
                self._remember(runner.chain, plan, has_failed=reused is not None)
            return result, gap

    def _reused(self, plan: Plan, context: Context) -> Chain | None:
        """The chain that worked at other values of the Parameters, if it still applies."""
        if self._cache is None or context.solver is not None or plan.is_started:
            return None
        with suppress(OutOfTime), interrupting_at(context.deadline):
            return self._cache.chain(plan)
        return None

    def _remember(self, proved: Chain, plan: Plan, has_failed: bool) -> None:
        if self._cache and self._cache.names == proved.names:
            if has_failed:
                self._cache.stop_compiling()
        elif proved.program.narrows_gap or proved.program.is_last_word:
            self._cache = None
        else:
            self._cache = ResolveCache(proved, plan)

    def _conclude(self, runner: Runner, readings: PowerReadings) -> tuple[Result, str]:
        """The result, written into the problem, and what to say of its gap if it has one."""
        best = runner.best
        if best.verdict.status == "bound_only" and best.verdict.bound == -np.inf:
            raise empty_handed(runner)
        certificate = best.certificate()
        readings.require_agreement(certificate)
        result = Result(certificate, runner.chain.records)
        multipliers = best.multipliers() if result.status == "optimal" else None
        duals = {} if multipliers is None else runner.plan.source.duals(multipliers)
        _write_back(self.problem, result, duals)
        return result, "" if certificate.claim.is_final else gap_message(runner)

    def _repr_html_(self) -> str:
        return steps_as_html(self._shown) or repr(self)

    def __repr__(self) -> str:
        return f"Reformulation({' → '.join(step.name for step in self._shown) or 'not yet planned'})"


def _warned(result: Result, gap: str) -> Result:
    if gap:
        warnings.warn(gap, GapWarning, stacklevel=3)
    return result


def checked_context(solver: Any = None, tolerance: Any = 1e-6, time_limit: Any = None, **options: Any) -> Context:
    if time_limit is None:
        time_limit = np.inf
    for name, value in (("tolerance", tolerance), ("time_limit", time_limit)):
        if not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must be positive and below 1, not {tolerance}.")
    if not time_limit > 0:
        raise ValueError(f"time_limit must be positive, not {time_limit}.")
    if solver is None and options:
        raise TypeError(f"The option {next(iter(options))!r} is for a solver, so name the solver too.")
    if solver is not None and not isinstance(solver, str):
        raise TypeError(f"solver must be the name of a CVXPY solver, not {type(solver).__name__}.")
    if solver is not None and solver.upper() not in cp.installed_solvers():
        raise ValueError(f"The solver {solver!r} is not installed. Installed are: {', '.join(cp.installed_solvers())}.")
    return Context(solver and solver.upper(), options, tolerance, time.monotonic() + time_limit)


def _write_back(problem: cp.Problem, result: Result, duals: Mapping[int, list[Any]]) -> None:
    """Leave the problem as CVXPY's own solve would. Its `unpack` knows neither our statuses nor missing duals."""
    variables = result.certificate.statement.variables
    for variable in variables:
        value = result[variable]
        if value is not None and variable.attributes["diag"]:
            value = sp.diags_array(value.diagonal())
        variable.save_value(value)
    for index, constraint in enumerate(problem.constraints):
        for dual, value in zip(constraint.dual_variables, duals.get(index) or [None] * len(constraint.dual_variables)):
            dual.save_value(value)
    status = cp.USER_LIMIT if result.status == "feasible" else result.status
    primal = {variable.id: result[variable] for variable in variables if result[variable] is not None}
    problem._status = status
    problem._value = result.value
    problem._solution = Solution(status, result.value, primal, {}, {})
