"""Runs one chain after another under the solve's clock, until the verdict is final."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.certificate import Argument
from ..certificates.proof import WithinRange
from ..certificates.statement import Point
from ..clock import OutOfTime, interrupting_at
from ..errors import NoReformulation, UnfitSolver, within_limits
from ..heuristics.descent import Descent
from ..heuristics.improve import Improver, obstacle, random_starts
from ..heuristics.snapping import snapped
from ..heuristics.supports import FEASIBLE
from ..programs.contract import Context, Finding, Program
from .agreement import Agreement
from .best import BestSoFar, Candidate
from .chain import Chain
from .planner import Agenda, Plan

# Without a time limit, work that only narrows a gap gets this many seconds.
PATIENCE = 30.0
# A model of more nodes than this gets more in proportion, or it would not get through one start.
ORDINARY_SIZE = 500_000
# Each round of local improvement gets at most this share of the time that is left.
LOCAL_SHARE = 0.35
# A chain that may well leave a gap gets this share, so that the cheap ones after it still have their turn.
UNSURE_SHARE = 0.9
# Local improvement starts from so many of the chains' latest points.
RECENT_POINTS = 4
# A program gets so many seconds past its deadline, to make a witness of what its solver had reached.
GRACE = 0.3
# For so many nodes, interval arithmetic takes a moment, so it is done even when time is up.
QUICK_RANGES = 500_000
# A relaxation is not solved more sharply once so many of its solutions have been of no use.
MOST_MISSES = 4
# A relaxation is loose if a local step in it gains this share of the cost.
CLEAR_GAIN = 1e-2


@dataclass(frozen=True, eq=False)
class Turn:
    """A chain's program under way, and the terms on which it runs."""

    chain: Chain
    context: Context
    findings: Iterator[Finding]


class Runner:
    """One solve. `report` is handed a line on the stage and the interval whenever either has changed.

    `start` is a point of the user's, from which local improvement sets out first.
    """

    def __init__(
        self, plan: Plan, context: Context, report: Callable[[str], None] | None = None, start: Point | None = None
    ) -> None:
        self.started = time.monotonic()
        self.plan = plan
        self.context = context
        self.best = BestSoFar(plan.source, context)
        self.has_time_limit = context.deadline < np.inf
        self.time_limit = context.remaining if self.has_time_limit else None
        self.tried: list[Chain] = []
        self.failure = ""  # the last error of a solver or a program
        self._report = report
        self._reported = ""
        self._start = start
        self._model = plan.source.model
        self._agenda = Agenda(plan)
        self._waiting: list[Candidate] = []
        self._recent: list[Array] = []
        self._is_solver_unfit = False
        self._has_tried_seeds = False
        self._agreement = Agreement()
        self._paused: deque[Turn] = deque()

    @property
    def chain(self) -> Chain:
        """The one that gave the bound, or else the point."""
        found = self.best.strongest or self.best.incumbent
        assert found is not None
        return found.chain

    @property
    def patience(self) -> float:
        return PATIENCE * max(1, self._model.size // ORDINARY_SIZE)

    def solve(self, opening: Chain | None = None) -> None:
        """Try the plan's chains, after an opening one that worked before."""
        had_time = self.context.remaining > 0
        if opening and self._try(opening):
            return
        self._announce("planning")
        for chain in self._agenda.chains_in_time(self.context):
            is_awaited = bool(self._paused)
            if self._try(chain) or (is_awaited and self._resume()) or self.context.remaining <= 0:
                break
            self._announce("planning")
        else:
            while self._paused and not self._resume():
                pass
        is_cut_short = had_time and self.context.remaining <= 0 and not self.best.verdict.is_final
        if is_cut_short and self.tried and self._model.size < QUICK_RANGES:
            self._offer_range(self.tried[-1])

    def recover(self, chain: Chain, point: Point | None, is_converged: bool) -> None:
        """The chain's own bound, with this point of the user's.

        A solver's default accuracy often falls just short of a certificate. So if their solve has converged and
        yet leaves a gap, our own point takes the place of theirs.
        """
        self._try(chain)
        if point is None or self.best.verdict.status not in ("optimal", "feasible", "bound_only"):
            return
        theirs = BestSoFar(self.plan.source, self.context)
        theirs.rule = self.best.rule
        if strongest := self.best.strongest:
            theirs.offer_argument(strongest.argument, strongest.chain)
        x = self.plan.source.vector(point)
        if np.isfinite(x).all():
            theirs.offer_point(theirs.candidate(x, chain, {}))
        if theirs.verdict.is_final or not is_converged:
            self.best = theirs

    def _try(self, chain: Chain) -> bool:
        """Whether this chain ends the solve."""
        if not self._suits_named_solver(chain):
            return False
        self.tried.append(chain)
        if chain.program.narrows_gap:
            if self._is_solver_unfit and not self.best.strongest:
                return True  # a local answer would hide that the named solver cannot do the exact job
            self._start_narrowing(chain)
        if self.best.verdict.is_final:
            return True
        if self._has_no_chance(chain):
            return False
        context = self._context_for(chain)
        return self._go_on(Turn(chain, context, _in_time(chain.program, context)))

    def _resume(self) -> bool:
        """Whether the turn that has waited longest ends the solve."""
        turn = self._paused.popleft()
        if self.context.remaining <= 0:
            return False
        self._find_incumbent(turn.chain)
        if self.best.verdict.is_final:
            return True
        turn.context.deadline = self._deadline(UNSURE_SHARE)
        return not self._has_no_chance(turn.chain) and self._go_on(turn)

    def _go_on(self, turn: Turn) -> bool:
        chain = turn.chain
        self._follow(turn)
        if self._is_narrowing:
            self._improve_recent(chain)
        is_all_there_is = self.plan.source.statement.approximated is not None and self.best.incumbent is not None
        return self.best.verdict.is_final or chain.is_last_word or is_all_there_is

    def _suits_named_solver(self, chain: Chain) -> bool:
        """A solver that cannot take the first program is refused. A later program is only passed over.

        So is a search over switches that the user did not type, since a relaxation may do without them.
        """
        solver = self.context.solver
        objection = solver and chain.program.objection_to(solver)
        if objection and not self.tried and (self._model.is_discrete or not chain.program.narrows_gap):
            raise UnfitSolver(f"{objection} Name another solver, or none.")
        self.failure = objection or self.failure
        return not objection

    @property
    def _confirmations(self) -> int:
        """How many starts have led to the best point. A user who has given a time wants it used, so then none count."""
        incumbent = self.best.incumbent
        if self.has_time_limit or incumbent is None:
            return 0
        is_trivial = not incumbent.x.any()  # under a sparse penalty, zero draws in starts however poor it is
        return 0 if is_trivial else self._agreement.confirmations(incumbent.point.cost)

    @property
    def _is_point_settled(self) -> bool:
        return (
            self._confirmations > 1
            and self._improver is not None
            and self._confirmations >= self._improver.starts_to_agree
        )

    def _has_no_chance(self, chain: Chain) -> bool:
        """Whether this chain can be expected neither to find a better point nor to prove the best one."""
        if not chain.program.narrows_gap:
            return False
        if not chain.program.seeks_bound:
            return self._is_point_settled
        return self._confirmations > 1 and self._is_seen_to_be_loose(chain)

    def _is_seen_to_be_loose(self, chain: Chain) -> bool:
        """Whether the chain relaxes the problem to one that has a point clearly cheaper than the best."""
        model = chain.last_model
        start = self._incumbent_for(chain)
        is_relaxed = any(step.relation == "relaxation" for step in chain.steps[:-1])
        if not is_relaxed or start is None or model.memberships or obstacle(model):
            return False
        descent = Descent(model.normal, replace(self.context, deadline=self._deadline(LOCAL_SHARE)))
        x = descent(start, ~model.integer)
        violation_before, cost_before = descent.violation_and_cost(start)
        violation, cost = descent.violation_and_cost(x)
        is_cheaper = cost_before - cost > max(CLEAR_GAIN, self.context.tolerance) * abs(cost_before)
        return is_cheaper and violation <= max(violation_before, FEASIBLE)

    def _follow(self, turn: Turn) -> None:
        chain = turn.chain
        stage = " → ".join(chain.names)
        self._announce(stage)
        misses = 0
        try:
            with within_limits():
                for finding in turn.findings:
                    self._take(chain, finding)
                    self._announce(stage)
                    if self.best.is_settled or (finding.is_local and self._has_no_chance(chain)):
                        return
                    misses += self._is_met_only_in_relaxation(chain, finding)
                    if misses == MOST_MISSES:
                        break
                    if finding.gives_way:
                        self._paused.append(turn)
                        break
        except UnfitSolver:
            raise
        except (cp.SolverError, NoReformulation) as error:
            self.failure = str(error)
            if isinstance(error, cp.SolverError) and self.context.solver is not None:
                self._is_solver_unfit = True
        else:
            self._agenda.note_finished(chain)
        while self._waiting and not self.best.verdict.is_final:
            self.best.offer_point(self._waiting.pop())

    def _is_met_only_in_relaxation(self, chain: Chain, finding: Finding) -> bool:
        """Whether the point meets the bound, but is not feasible and could not be repaired at that cost."""
        if chain.is_exact or chain.program.narrows_gap or finding.point is None or finding.is_rough:
            return False
        point = self.best.candidate(chain.point_back(finding.point), chain, finding.functions).point
        return self.best.rule.meets(point, self.best.bound.value) and point.fault is not None

    def _context_for(self, chain: Chain) -> Context:
        is_sure = chain.is_exact and not chain.program.narrows_gap
        deadline = self.context.deadline if is_sure or chain.is_last_word else self._deadline(UNSURE_SHARE)
        return replace(self.context, deadline=deadline, incumbent=partial(self._incumbent_for, chain))

    def _incumbent_for(self, chain: Chain) -> Array | None:
        return None if self.best.incumbent is None else chain.point_forward(self.best.incumbent.x)

    def _deadline(self, share: float) -> float:
        return time.monotonic() + share * self.context.remaining

    def _take(self, chain: Chain, finding: Finding) -> None:
        if np.isfinite(self.best.offer_proof(chain, finding).value):
            self._agenda.note_bound(chain)
        if finding.point is not None:
            self._take_point(chain, chain.point_back(finding.point), finding)
        if finding.starts:
            self._improve(chain, list(map(chain.point_back, finding.starts)))
        # Checking and repairing are costly, so a point that cannot close the gap waits for the end of its chain.
        for candidate in reversed(self._waiting):
            if self.best.could_close_gap(candidate):
                self._waiting.remove(candidate)
                self.best.offer_point(candidate)
                break

    def _take_point(self, chain: Chain, x: Array, finding: Finding) -> None:
        if not np.isfinite(x).all():
            return
        if finding.is_rough and self.best.candidate(x, chain, finding.functions).point.fault:
            return
        if not finding.is_local:
            self._recent = [x, *self._recent][:RECENT_POINTS]
        if self._is_narrowing:  # the program can use a better point at once
            self._offer_with_snaps(chain, x, finding.functions, finding.is_local)
        else:
            self._waiting.append(self.best.candidate(x, chain, finding.functions))

    def _offer_with_snaps(self, chain: Chain, x: Array, functions: Mapping[int, Array], is_local: bool) -> None:
        candidates = [self.best.candidate(each, chain, functions) for each in (*snapped(self._model, x), x)]
        for candidate in candidates:
            self.best.offer_point(candidate)
        if is_local and self.best.incumbent:
            self._agreement.note(min(each.point.cost for each in candidates), self.best.incumbent.point.cost)

    @property
    def _is_narrowing(self) -> bool:
        return self.best.rule.is_local

    def _start_narrowing(self, chain: Chain) -> None:
        """No exact rewrite has settled the problem. Secure the cheapest bound, and a point for the program to use."""
        if not self._is_narrowing:
            self.best.rule = replace(self.best.rule, is_local=True)
            if not self.has_time_limit:
                self.context.deadline = time.monotonic() + self.patience
            self._offer_range(chain)
            self._improve_users_start(chain)
        if chain.program.needs_incumbent:
            self._find_incumbent(chain)

    def _find_incumbent(self, chain: Chain) -> None:
        self._improve_recent(chain)
        if not self._has_tried_seeds:
            self._has_tried_seeds = True
            self._improve(chain, random_starts(self._model, batch=0), is_fresh=True)

    def _offer_range(self, chain: Chain) -> None:
        model = self.plan.root.start  # which has room for what big-Ms swallow
        least, _ = model.ranges.of(model.objective)
        self.best.offer_argument(Argument((), WithinRange(least.item())), chain)

    def _improve_users_start(self, chain: Chain) -> None:
        if self._start is None or self._improver is None:
            return
        x = self.plan.source.vector(self._start)
        if np.isfinite(x).all():
            self._improve(chain, [x])

    def _improve_recent(self, chain: Chain) -> None:
        if self._recent:
            self._improve(chain, self._recent)
            self._recent = []

    def _improve(self, chain: Chain, starts: Iterable[Array], is_fresh: bool = False) -> None:
        """Offer the local solutions from these starts."""
        if self.best.verdict.is_final or self.context.remaining <= 0 or self._improver is None:
            return
        self._announce("local improvement")
        for x in self._improver.solutions(starts, self._deadline(LOCAL_SHARE), is_fresh):
            self._offer_with_snaps(chain, x, functions={}, is_local=True)
            if self.best.is_settled or self._is_point_settled:
                break
        self._announce("local improvement")

    @cached_property
    def _improver(self) -> Improver | None:
        return None if obstacle(self._model) else Improver(self._model, self.context)

    def _announce(self, stage: str) -> None:
        if self._report is None:
            return
        line = f"{stage}: {self.best.interval()}"
        if line != self._reported:
            self._report(line)
        self._reported = line


def _in_time(program: Program, context: Context) -> Iterator[Finding]:
    """A program that runs late is interrupted. Checking what it has found never is."""
    findings = program.run(context)
    while True:
        try:
            with interrupting_at(context.deadline + GRACE):
                finding = next(findings)
        except (StopIteration, OutOfTime):
            return
        yield finding
