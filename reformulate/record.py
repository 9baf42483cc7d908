"""Runs chains, and keeps the best point and the best bound."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from .arrays import Array
from .certificates.certificate import Argument, Certificate, Standard, Verdict
from .certificates.proof import Bound
from .certificates.statement import Inspection
from .errors import NoReformulation, SolverFailure, TooLarge, within_limits
from .explain import explain_refusals
from .forms.epigraph import is_convex
from .forms.stationarity import Stationarity, stationarity
from .heuristics.improve import Improver, obstacle, random_starts
from .heuristics.repair import repairs, tidy
from .heuristics.snapping import snapped
from .planner import Chain, Plan
from .programs.base import Context, Finding, Program
from .transforms import KEEP_DOMAINS

# Without a time limit, work that only narrows a gap gets this many seconds.
PATIENCE = 30.0
# Each round of local improvement gets at most this share of the time that is left.
LOCAL_SHARE = 0.35

Route = Callable[[Program, Context], Iterator[Finding]]


@dataclass(frozen=True, eq=False)
class Candidate:
    x: Array
    point: Inspection
    chain: Chain
    finding: Finding


class Record:
    """The best point and the best bound of one solve. The checker judges each as it arrives."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self.plan, self.source, self.context = plan, plan.source, context
        self.standard = Standard(context.tolerance, float(self.source.model.objective.offset()[0]))
        self.bound = Bound()
        self.argument: Argument | None = None
        self.chain: Chain | None = None
        self.failure = ""
        self._feasible: list[Candidate] = []
        self._unchecked: list[Candidate] = []
        self._is_narrowing = self._is_solver_unfit = False
        self._starts: list[Array] = []
        self._verdicts: dict[tuple[object, ...], Verdict] = {}

    @property
    def best(self) -> Candidate | None:
        fair = [known for known in self._feasible if not self.standard.undercuts(known.point.cost, self.bound)]
        return min(fair, key=lambda known: known.point.cost, default=None)

    @property
    def verdict(self) -> Verdict:
        case = self.standard, best.point if (best := self.best) else None, self.bound
        if case not in self._verdicts:  # a look along asymptotes evaluates the problem several times
            self._verdicts[case] = self.standard.judge(*case[1:])
        return self._verdicts[case]

    @np.errstate(all="ignore")
    def run(self, chains: Iterable[Chain], route: Route) -> None:
        """Take one chain's findings after another's, until the verdict is final."""
        for chain in chains:
            if chain.program.narrows_gap:
                if self._is_solver_unfit and self.argument is None:
                    return  # a local answer would hide that the named solver cannot do the exact job
                self._narrow(chain)
            if self.verdict.is_final or self._follow(chain, route):
                return

    def _follow(self, chain: Chain, route: Route) -> bool:
        """Whether this chain's findings end the solve."""
        try:
            with within_limits():
                for finding in route(chain.program, self.context):
                    self._take(chain, finding)
                    self._report(" → ".join(chain.names))
                    if self._is_settled():
                        return True
        except (cp.SolverError, NoReformulation) as error:
            self.failure = str(error)
            self._is_solver_unfit |= isinstance(error, cp.SolverError) and self.context.solver is not None
        while self._unchecked and not self.verdict.is_final:
            self._examine(self._unchecked.pop())
        if self._is_narrowing:
            self._improve(chain, self._starts)
        return self.verdict.is_final or chain.program.is_last_word

    def _narrow(self, chain: Chain) -> None:
        """No exact rewrite has settled the problem: start the clock, and find a good point for the bounds to use."""
        if not self._is_narrowing:
            self._is_narrowing, self.standard = True, replace(self.standard, is_wary=True)
            if self.context.deadline == np.inf:
                self.context.deadline = time.monotonic() + PATIENCE
            self._improve(chain, self._starts)
            self._improve(chain, list(random_starts(self.source.model, batch=0)), is_fresh=True)

    @cached_property
    def _improver(self) -> Improver | None:
        return (
            None
            if obstacle(self.source.model)
            else Improver(self.source.model, replace(self.context, solver=None, options={}))
        )

    def _improve(self, chain: Chain, starts: list[Array], is_fresh: bool = False) -> None:
        """Examine the local solutions from these starts, which are used up."""
        if starts and not self.verdict.is_final and self.context.remaining > 0 and self._improver:
            self._improver.context.deadline = time.monotonic() + LOCAL_SHARE * self.context.remaining
            for x in self._improver(starts, is_fresh):
                for each in (*snapped(self.source.model, x), x) if np.isfinite(x).all() else ():
                    self._examine(self._candidate(each, chain, Finding()))
                if self._is_settled():
                    break
            self._report("local improvement")
        starts.clear()

    def _report(self, stage: str) -> None:
        if self.context.verbose:
            print(f"{stage}: {self.interval()}")

    def _is_settled(self) -> bool:
        """Whether the verdict is final without leaning much on the floor that an optimum near zero is allowed."""
        verdict, strict = self.verdict, replace(self.bound, resolution=1e-3 * self.bound.resolution)
        if verdict.status != "optimal":
            return verdict.is_final
        return verdict.cost - verdict.bound <= self.standard.allowance(verdict.cost, strict)

    def _take(self, chain: Chain, finding: Finding) -> None:
        statement, model = self.source.statement, self.source.model
        if finding.proof is not None:
            path = tuple(self.source.point(tidy(model, chain.point_back(point))) for point in finding.path)
            argument = Argument(chain.records, finding.proof, path)
            bound = argument.bound(statement)
            if np.isfinite(bound.value):
                self.plan.close(chain)
            if bound.unreached and bound.value == -np.inf:
                is_better = finding.proof.bound().value > -np.inf or self._keeps_domains(chain)
            elif bound.value == np.inf and self._feasible:  # a point refutes it
                is_better = False
            else:
                is_better = bound.unreached or (bound.value, bound.strict) > (self.bound.value, self.bound.strict)
            if is_better:
                self.bound, self.argument, self.chain = bound, argument, chain
        if finding.point is not None and np.isfinite(x := chain.point_back(finding.point)).all():
            points = (x, *snapped(model, x)) if self._is_narrowing else (x,)
            self._unchecked += [self._candidate(each, chain, finding) for each in points]
            self._starts[:] = [x, *self._starts[:3]]
        if finding.starts:
            self._improve(chain, [chain.point_back(start) for start in finding.starts])
        # Checking and repairing are costly, so a point that cannot close the gap waits for the end of its chain.
        for candidate in self._unchecked[::-1]:
            if not abs(candidate.point.cost - self.bound.value) > self.standard.allowance(
                candidate.point.cost, self.bound
            ):
                self._unchecked.remove(candidate)
                self._examine(candidate)
                break

    def _keeps_domains(self, chain: Chain) -> bool:
        """Whether a ray of its program stays in every domain. Simplifying can hide one, as in sqrt(1e6 - x)**2."""
        own, last = self.source.model, chain.last_model
        if chain.names[-1] in KEEP_DOMAINS and len(last.domains) >= len(own.domains):
            return bool(is_convex(-last.open_domains, last.ranges).all())
        return not len(own.open_domains)

    def _candidate(self, x: Array, chain: Chain, finding: Finding) -> Candidate:
        x = tidy(self.source.model, x)
        return Candidate(x, self.source.statement.at({**self.source.point(x), **finding.functions}), chain, finding)

    def _examine(self, candidate: Candidate) -> None:
        """Keep the point if it is feasible, and otherwise its repairs that are."""
        best = self.best
        if (best is not None and candidate.point.cost >= best.point.cost) or self._keep(candidate):
            return
        for x in repairs(self.source.model, candidate.x, self.context):
            is_kept = self._keep(self._candidate(x, candidate.chain, candidate.finding))
            if (is_kept and (self._is_narrowing or self.verdict.is_final)) or (self.context.remaining < 0 and best):
                return

    def _keep(self, candidate: Candidate) -> bool:
        if candidate.point.fault or (self._is_narrowing and candidate.point.is_strained):
            return False
        self._feasible.append(candidate)
        self.context.incumbent = best.x if (best := self.best) else None
        return not self.standard.undercuts(candidate.point.cost, self.bound)

    def interval(self) -> str:
        verdict, sign = self.verdict, self.source.statement.sign
        low, high = sorted((sign * verdict.bound + 0.0, sign * verdict.cost + 0.0))
        return f"the optimum lies in [{low:.9g}, {high:.9g}]"

    def certificate(self) -> Certificate:
        verdict, best = self.verdict, self.best
        if verdict.status == "bound_only" and verdict.bound == -np.inf:
            why = (
                "the time limit was reached"
                if self.context.remaining <= 0
                else self.failure or "no usable point or bound was found"
            )
            if self.plan.first.program.narrows_gap:
                raise NoReformulation(
                    f"No convex reformulation was found: {why}\n{explain_refusals(self.plan.refusals)}"
                )
            raise SolverFailure(f"Nothing could be proved: {why}")
        point = best.point.point if best and verdict.status in ("optimal", "feasible") else None
        local = self._stationarity(best) if best and verdict.status == "feasible" else None
        residual = None if local is None else local.residual
        return Certificate(self.source.statement, self.standard, verdict, point, self.argument, residual)

    def multipliers(self) -> Array | None:
        """The solver's own where every step carries them back, and otherwise those that balance the gradient."""
        if (best := self.best) is None or not self.source.statement.constraints:
            return None
        if (carried := best.chain.multipliers_back(best.finding.multipliers)) is not None:
            return carried
        balance = self._stationarity(best)
        return None if balance is None else balance.multipliers

    def _stationarity(self, best: Candidate) -> Stationarity | None:
        with suppress(TooLarge), within_limits():  # the answer stands without it
            return stationarity(self.source.model, best.x)
        return None
