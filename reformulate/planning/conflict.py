"""Finds, in an infeasible problem, constraints that cannot hold together and from which none can be dropped."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..certificates.expansion import expanded
from ..certificates.statement import Statement
from ..certificates.walking import variables_of
from ..errors import NoReformulation, within_limits
from ..programs.contract import Context
from ..reading.source import Source
from ..transforms.registry import chosen_transforms
from .planner import Plan
from .runner import Runner

# Without a time limit, the search gets this many seconds.
PATIENCE = 10.0
# A trial that stays undecided takes no more than this share of the time that is left.
TRIAL_SHARE = 0.25


@dataclass(frozen=True)
class ConflictSearch:
    """`suspects` are the positions of the constraints that the proof of infeasibility used, if it tells.

    `typed` is the user's problem, before it is expanded. An inner problem comes and goes with the part that holds it.
    """

    typed: cp.Problem
    suspects: tuple[int, ...] = ()
    time_limit: float | None = None

    def run(self, statement: Statement) -> tuple[cp.Constraint, ...]:
        """Ever smaller batches are dropped, where the rest are still proved infeasible. It can stop at any time."""
        constraints = self.typed.constraints
        trials = _Trials(self.typed, statement, time.monotonic() + (self.time_limit or PATIENCE))
        kept = trials.opening([position for position in self.suspects if position < len(constraints)])
        size = len(kept)
        while size and trials.has_time:
            size = (size + 1) // 2
            for batch in [set(kept[start : start + size]) for start in range(0, len(kept), size)]:
                rest = [position for position in kept if position not in batch]
                if trials.is_infeasible(rest):
                    kept = rest
            if size == 1:
                break
            size = min(size, len(kept))
        return tuple(constraints[position] for position in kept)


class _Trials:
    """Solves for a feasible point of some of the constraints."""

    def __init__(self, typed: cp.Problem, statement: Statement, deadline: float) -> None:
        self._typed = typed
        self._statement = statement
        self._objective = cp.Minimize(0)
        self._deadline = deadline

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def opening(self, suspects: list[int]) -> list[int]:
        """Constraints that are known to conflict. The objective's domain takes part only if it has to."""
        everything = list(range(len(self._typed.constraints)))
        if suspects and self.is_infeasible(suspects):
            return suspects
        if not self.is_infeasible(everything):
            self._objective = type(self._typed.objective)(0 * self._typed.objective.expr)
        return everything

    def is_infeasible(self, positions: list[int]) -> bool:
        if not self.has_time:
            return False
        now = time.monotonic()
        context = Context(deadline=now + TRIAL_SHARE * (self._deadline - now))
        with suppress(NoReformulation), np.errstate(all="ignore"), within_limits():
            runner = Runner(Plan(Source(self._trial(positions)), chosen_transforms(None)), context)
            runner.solve()
            return runner.best.verdict.status == "infeasible"
        return False

    def _trial(self, positions: list[int]) -> Statement:
        """These constraints alone. Every variable stays, for its attributes."""
        constraints = self._typed.constraints
        problem = expanded(cp.Problem(self._objective, [constraints[position] for position in positions]))
        variables = {variable.id: variable for variable in (*self._statement.variables, *variables_of(problem))}
        return replace(
            self._statement,
            objective=problem.objective.expr,
            constraints=tuple(problem.constraints),
            variables=tuple(variables.values()),
        )
