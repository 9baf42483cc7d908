"""A plan for one problem: its steps, its solves, and the writing of their answers into the problem."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution

from .arrays import dense
from .certificates.expansion import expanded
from .certificates.proof import Rewrite
from .certificates.statement import Point, Statement
from .certificates.walking import parameters_of, without_caches
from .clock import OutOfTime, interrupting_at
from .deferred import defer
from .display import paragraph
from .errors import GapWarning, UnfitSolver, within_limits
from .planning.best import BestSoFar
from .planning.chain import Chain
from .planning.conflict import ConflictSearch
from .planning.explain import explain_steps, steps_as_html
from .planning.gaps import empty_handed, gap_message
from .planning.planner import Plan
from .planning.powers import PowerReadings
from .planning.progress import progress
from .planning.resolve_cache import ResolveCache
from .planning.runner import Runner
from .planning.written import WrittenChain
from .programs.contract import Context
from .reading.source import Source
from .result import Result
from .transforms.contract import Transform
from .writing.problem import UNSOLVED

# `reformulate` plans for this many seconds. Whatever is left to plan then falls under a solve's time limit.
OPENING = 0.45
# An attempt under way gets this much longer, since one that is interrupted has to be made again.
OVERTIME = 0.1
# These tell CVXPY's own solve how to read and compile a problem. Here that is found out.
NEEDLESS_OPTIONS = {"gp", "qcp", "nlp", "ignore_dpp", "enforce_dpp", "canon_backend"}

Duals: TypeAlias = Mapping[int, list[Any]]  # for each constraint's position


class Reformulation:
    """A plan for one problem. It follows the problem's Parameters, and plans again only where it has to."""

    def __init__(self, problem: cp.Problem, transforms: Mapping[str, Transform]) -> None:
        self.problem = problem
        self._transforms = transforms
        with within_limits():
            self._expanded = expanded(problem)
        self._parameters = parameters_of(self._expanded)
        self._planned: tuple[Plan, PowerReadings] | None = None
        self._cache: ResolveCache | None = None
        self._shown: tuple[Plan, Chain] | None = None  # the last solve's best chain, or else the plan's first
        self._writing: WrittenChain | None = None
        time_to_stop = time.monotonic() + OPENING
        with suppress(OutOfTime), interrupting_at(time_to_stop + OVERTIME), self._working() as (plan, _):
            self._shown = plan, plan.first_by(time_to_stop)

    @contextmanager
    def _working(self) -> Iterator[tuple[Plan, PowerReadings]]:
        """The plan for the Parameters' present values. An interruption may leave it half built, and so discards it."""
        try:
            with np.errstate(all="ignore"), within_limits():
                if self._planned is None or not self._planned[0].source.statement.is_current(self._parameters):
                    source = Source(Statement.of(self._expanded, self._parameters))
                    self._planned = Plan(source, self._transforms), PowerReadings(source)
                with self._planned[1].explaining_refusal():
                    yield self._planned
        except OutOfTime:
            raise
        except BaseException:
            self._planned = None
            self._cache = None
            raise

    def _chain(self, plan: Plan) -> Chain:
        if self._shown is None or self._shown[0] is not plan:
            self._shown = plan, plan.first
        return self._shown[1]

    @contextmanager
    def _written(self) -> Iterator[WrittenChain]:
        """The chain written down. While only live Parameters change, its convex problem stays the same object."""
        with self._working() as (plan, _):
            chain = self._chain(plan)
        with np.errstate(all="ignore"), within_limits():
            old = self._writing
            if old is None or old.statement is not plan.source.statement or old.chain.names != chain.names:
                self._writing = WrittenChain(plan.source.statement, chain, self._transforms, old)
            assert self._writing is not None
            yield self._writing

    @property
    def steps(self) -> tuple[Rewrite, ...]:
        """Those of the chain that gave the last solve its bound; before a solve, those of the first chain."""
        with self._working() as (plan, _):
            return self._chain(plan).records

    def explain(self) -> str:
        """What each step does, the problem before and after it, and what it checked."""
        with self._written() as written:
            return explain_steps(self.steps, written.shown(), written.frozen_names, written.statement)

    @property
    def convex(self) -> cp.Problem:
        """The convex problem, in variables of its own and with your Parameters. Solve it, then call `recover()`."""
        with self._written() as written:
            return written.problem

    def code(self) -> str:
        """A script that builds the convex problem, solves it and maps the answer back. It reads `data` by name."""
        with self._written() as written:
            return written.script().code

    @property
    def data(self) -> dict[str, Any]:
        """The arrays that are too large for `code()` to write out."""
        with self._written() as written:
            return written.script().data

    def recover(self, tolerance: float = 1e-6) -> Result:
        """Map your solution of `convex` back, repair it, check it, and write it into the problem's variables."""
        context = checked_context(tolerance=tolerance)
        if self._writing is None:
            raise ValueError(UNSOLVED)
        point = self._writing.answer(Statement.of(self._expanded, self._parameters))
        with self._working() as (plan, readings):
            runner = Runner(plan, context)
            runner.recover(self._chain(plan), point, self._writing.problem.status != cp.USER_LIMIT)
            outcome = self._conclude(runner, readings)
        return _warned(*outcome)

    def solve(
        self,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        verbose: bool = False,
        warm_start: bool = True,
        **solver_options: Any,
    ) -> Result:
        """Solve, check the answer, and write it into the problem's variables.

        solver          A CVXPY solver for the convex problem. Without one, the fastest exact route is taken.
        tolerance       The relative gap at which a point counts as optimal.
        time_limit      In seconds. Without one, work that only narrows a gap stops after 30 s.
        verbose         Print the interval at each stage. Otherwise a long solve shows the latest on a terminal.
        warm_start      If it comes to a local search, start one from the variables' present values.
        solver_options  Passed to the named solver.
        """
        context = checked_context(solver, tolerance, time_limit, **solver_options)
        with progress(verbose) as report:
            outcome = self._solve(context, report, warm_start)
        return _warned(*outcome)

    def _solve(self, context: Context, report: Callable[[str], None] | None, is_warm: bool) -> tuple[Result, str]:
        with self._working() as (plan, readings):
            start = _present_values(plan.source.statement) if is_warm else None
            runner = Runner(plan, context, report, start)
            reused = self._reused(plan, context)
            runner.solve(reused)
            result, gap = self._conclude(runner, readings)
            self._shown = plan, runner.chain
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
        duals = cache(partial(_duals, best, runner.time_limit))
        search = None
        if certificate.claim.status == "infeasible":
            search = ConflictSearch(without_caches(self.problem), _priced(duals()), runner.time_limit)
        result = Result(certificate, runner.chain.records, search)
        _write_back(self.problem, result)
        _write_duals(self.problem, certificate.statement, duals, best.has_costly_multipliers)
        self.problem._solver_stats = _stats(runner, result)
        return result, "" if certificate.claim.is_final else gap_message(runner)

    def _repr_html_(self) -> str:
        if self._shown is None or not self._shown[0].source.statement.is_current(self._parameters):
            return paragraph(repr(self))
        with self._written() as written:
            return steps_as_html(self.steps, written.shown(), written.frozen_names, written.statement)

    def __repr__(self) -> str:
        return f"Reformulation({' → '.join(self._shown[1].names) if self._shown else 'not yet planned'})"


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
    options = {name: value for name, value in options.items() if name not in NEEDLESS_OPTIONS}
    if solver is None and options:
        raise TypeError(f"The option {next(iter(options))!r} is for a solver, so name the solver too.")
    if solver is not None and not isinstance(solver, str):
        raise TypeError(f"solver must be the name of a CVXPY solver, not {type(solver).__name__}.")
    if solver is not None and solver.upper() not in cp.installed_solvers():
        installed = ", ".join(cp.installed_solvers())
        raise UnfitSolver(f"The solver {solver!r} is not installed. Installed are: {installed}.")
    return Context(solver and solver.upper(), options, tolerance, time.monotonic() + time_limit)


def _present_values(statement: Statement) -> Point | None:
    """None unless some variable has a value. The others are zero."""
    given = {variable.id: dense(variable.value) for variable in statement.variables if variable.value is not None}
    if not given:
        return None
    zeros = {variable.id: np.zeros(variable.shape) for variable in statement.variables}
    return zeros | given


def _duals(best: BestSoFar, time_limit: float | None) -> Duals:
    """They may be asked for long after the solve, so they get a clock of their own."""
    context = replace(best.context, deadline=time.monotonic() + (time_limit or np.inf))
    with np.errstate(all="ignore"):
        multipliers = best.multipliers(context)
    return {} if multipliers is None else best.source.duals(multipliers)


def _priced(duals: Duals) -> tuple[int, ...]:
    return tuple(sorted(position for position, own in duals.items() if any(map(np.any, own))))


def _stats(runner: Runner, result: Result) -> SolverStats:
    name = runner.context.solver or "reformulate"
    return SolverStats(name, solve_time=time.monotonic() - runner.started, extra_stats={"result": result})


def _write_back(problem: cp.Problem, result: Result) -> None:
    """Leave the problem as CVXPY's own solve would. Its `unpack` knows neither our statuses nor missing duals."""
    statement = result.certificate.statement
    point = result.certificate.point
    values = {} if point is None else {variable.id: np.array(point[variable.id]) for variable in statement.variables}
    for variable in statement.variables:
        value = values.get(variable.id)
        if value is not None and variable.attributes["diag"]:
            value = sp.diags_array(value.diagonal())
        variable.save_value(value)
    status = cp.USER_LIMIT if result.status == "feasible" else result.status
    problem._status = status
    problem._value = result.value
    problem._solution = Solution(status, result.value, values, {}, {})


def _write_duals(problem: cp.Problem, statement: Statement, duals: Callable[[], Duals], can_wait: bool) -> None:
    """Waiting keeps the solve's arrays in memory, so it is only for multipliers that take work."""

    def value(position: int, place: int) -> Any:
        own = duals().get(position, [])
        return own[place] if place < len(own) else None

    for position, (constraint, solved) in enumerate(zip(problem.constraints, statement.constraints)):
        for place, dual in enumerate(constraint.dual_variables):
            if not isinstance(constraint, type(solved)):
                dual.save_value(None)
            elif can_wait:
                defer(dual, partial(value, position, place))
            else:
                dual.save_value(value(position, place))
