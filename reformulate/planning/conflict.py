"""Finds, in an infeasible problem, constraints that cannot hold together and from which none can be dropped."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ..certificates.statement import Statement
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
    """`suspects` are the positions of the constraints that the proof of infeasibility used, if it tells."""

    suspects: tuple[int, ...] = ()
    time_limit: float | None = None

    def run(self, statement: Statement) -> tuple[cp.Constraint, ...]:
        """Ever smaller batches are dropped, where the rest are still proved infeasible. It can stop at any time."""
        trials = _Trials(statement, time.monotonic() + (self.time_limit or PATIENCE))
        kept = trials.opening(list(self.suspects))
        size = len(kept)
        while size and trials.has_time:
            size = (size + 1) // 2
            for batch in [set(kept[start : start + size]) for start in range(0, len(kept), size)]:
                rest = [position for position in kept if position not in batch]
                if trials.is_infeasible(rest):
                    kept = rest
            size = min(size, len(kept)) if size > 1 else 0
        return tuple(statement.constraints[position] for position in kept)


class _Trials:
    """Solves for a feasible point of some of the constraints."""

    def __init__(self, statement: Statement, deadline: float) -> None:
        self._typed = statement
        self._objective = cp.Constant(0.0)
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
            self._objective = 0 * self._typed.objective
        return everything

    def is_infeasible(self, positions: list[int]) -> bool:
        if not self.has_time:
            return False
        constraints = tuple(self._typed.constraints[position] for position in positions)
        trial = replace(self._typed, objective=self._objective, constraints=constraints)
        now = time.monotonic()
        context = Context(deadline=now + TRIAL_SHARE * (self._deadline - now))
        with suppress(NoReformulation), np.errstate(all="ignore"), within_limits():
            runner = Runner(Plan(Source(trial), chosen_transforms(None)), context)
            runner.solve()
            return runner.best.verdict.status == "infeasible"
        return False
