"""A plan for one problem: its steps, its solves, and the writing of their answers into the problem."""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution

from .certificates.proof import Rewrite
from .certificates.statement import Statement, parameters_of
from .errors import GapWarning, within_limits
from .planning.explain import explain_refusals, explain_steps, steps_as_html
from .planning.planner import Chain, Plan
from .planning.powers import PowerReadings
from .planning.resolve_cache import ResolveCache
from .planning.runner import Runner
from .programs.contract import Context
from .reading.source import Source
from .result import Result
from .transforms import registry
from .transforms.contract import Transform


def chosen_transforms(names: Iterable[str] | None) -> dict[str, Transform]:
    if names is None:
        return dict(registry)
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in registry]:
        raise ValueError(f"There is no transform {unknown[0]!r}. The transforms are: {', '.join(registry)}.")
    return {name: registry[name] for name in [*(name for name in registry if name in names), "convex"]}


class Reformulation:
    """A plan for one problem. It follows the problem's Parameters, and plans again only where it has to."""

    def __init__(self, problem: cp.Problem, transforms: Mapping[str, Transform]) -> None:
        self.problem, self._transforms, self._parameters = problem, transforms, parameters_of(problem)
        self._planned: tuple[Plan, PowerReadings] | None = None
        self._precedent: ResolveCache | None = None
        self._shown = self._first.records

    @contextmanager
    def _working(self) -> Iterator[tuple[Plan, PowerReadings]]:
        """The plan for the Parameters' present values. An interruption may leave it half built, and so discards it."""
        try:
            with np.errstate(all="ignore"), within_limits():
                if self._planned is None or not self._planned[0].source.statement.is_current(self._parameters):
                    source = Source(Statement.of(self.problem, self._parameters))
                    self._planned = Plan(source, self._transforms), PowerReadings(source)
                yield self._planned
        except BaseException:
            self._planned = self._precedent = None
            raise

    @property
    def _first(self) -> Chain:
        with self._working() as (plan, readings), readings.explaining_refusal():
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
            record = Runner(plan, context)
            record.run([plan.first], lambda program, context: program.recover(context))
            outcome = self._conclude(record, readings)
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
        solver_options  Passed to the named solver.
        """
        return _warned(*self._solve(checked_context(solver, tolerance, time_limit, verbose, **solver_options)))

    def _solve(self, context: Context) -> tuple[Result, str]:
        with self._working() as (plan, readings):
            may_reuse = context.solver is None and not plan.is_started
            reused = self._precedent.chain(plan.source) if self._precedent and may_reuse else None
            record, opening = Runner(plan, context), reused or self._first
            others = (each for each in plan.chains(context) if each is not opening)
            record.run(chain([opening], others), lambda program, context: program.run(context))
            result, gap = self._conclude(record, readings)
            if result.status == "optimal" and record.chain is not None and record.chain is not reused:
                self._remember(record.chain, plan, has_failed=reused is not None)
            return result, gap

    def _remember(self, proved: Chain, plan: Plan, has_failed: bool) -> None:
        if self._precedent and self._precedent.names == proved.names:
            if has_failed:
                self._precedent.stop_compiling()
        elif not (proved.program.narrows_gap or proved.program.is_last_word):
            self._precedent = ResolveCache(proved, plan.source, self._transforms)

    def _conclude(self, record: Runner, readings: PowerReadings) -> tuple[Result, str]:
        """The result, written into the problem, and what to say of its gap if it has one."""
        plan, certificate, best = record.plan, record.certificate(), record.best
        readings.require_agreement(certificate)
        result = Result(certificate, (record.chain or (best.chain if best else plan.first)).records)
        multipliers = record.multipliers() if result.status == "optimal" else None
        _write_back(self.problem, result, {} if multipliers is None else plan.source.duals(multipliers))
        return result, "" if certificate.claim.is_final else _gap_message(plan, record, result)

    def _repr_html_(self) -> str:
        return steps_as_html(self._shown)

    def __repr__(self) -> str:
        return f"Reformulation({' → '.join(step.name for step in self._shown)})"


def _warned(result: Result, gap: str) -> Result:
    if gap:
        warnings.warn(gap, GapWarning, stacklevel=3)
    return result


def checked_context(
    solver: Any = None, tolerance: Any = 1e-6, time_limit: Any = None, verbose: bool = False, **options: Any
) -> Context:
    for name, value in (("tolerance", tolerance), ("time_limit", 1 if time_limit is None else time_limit)):
        if not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
        if not float(value) > 0 or (name == "tolerance" and float(value) >= 1):
            raise ValueError(f"{name} must be positive{' and below 1' * (name == 'tolerance')}, not {value}.")
    if solver is None and options:
        raise TypeError(f"The option {next(iter(options))!r} is for a solver, so name the solver too.")
    if solver is not None and not isinstance(solver, str):
        raise TypeError(f"solver must be the name of a CVXPY solver, not {type(solver).__name__}.")
    if solver is not None and solver.upper() not in cp.installed_solvers():
        raise ValueError(f"The solver {solver!r} is not installed. Installed are: {', '.join(cp.installed_solvers())}.")
    deadline = time.monotonic() + (np.inf if time_limit is None else time_limit)
    return Context(solver and solver.upper(), options, tolerance, deadline, verbose)


def _gap_message(plan: Plan, record: Runner, result: Result) -> str:
    lines = [f"Not proved optimal: {record.interval()}.", result.certificate.claim.remark, record.failure]
    if record.context.remaining <= 0:
        lines.append("The time limit was reached.")
    relaxations = [step.name for step in result.steps if step.relation == "relaxation"]
    if relaxations == ["local_search"]:
        lines.append("Only a local search was possible, as no exact rewrite applies:")
    elif relaxations:
        lines.append(
            f"No point was found that meets the bound from {' and '.join(relaxations)}, and no exact rewrite applies:"
        )
    if relaxations or plan.first.program.narrows_gap:
        lines.append(explain_refusals(plan.refusals))
    if not any(lines[1:]):
        lines.append(f"The solver was not accurate enough to close the gap after {result.steps[0].name}.")
    return "\n".join(filter(None, lines))


def _write_back(problem: cp.Problem, result: Result, duals: Mapping[int, list[Any]]) -> None:
    """Leave the problem as CVXPY's own solve would. Its `unpack` knows neither our statuses nor missing duals."""
    for variable in problem.variables():
        value = result[variable]
        variable.save_value(
            sp.diags_array(value.diagonal()) if value is not None and variable.attributes["diag"] else value
        )
    for index, constraint in enumerate(problem.constraints):
        for dual, value in zip(constraint.dual_variables, duals.get(index) or [None] * len(constraint.dual_variables)):
            dual.save_value(value)
    status = cp.USER_LIMIT if result.status == "feasible" else result.status
    primal = {variable.id: result[variable] for variable in problem.variables() if result[variable] is not None}
    problem._status, problem._value = status, result.value
    problem._solution = Solution(status, result.value, primal, {}, {})
