"""Runs chains, and keeps the best point and the best bound."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.certificate import Argument, Certificate
from ..certificates.duals import DualPoint
from ..certificates.gap import GapRule, Verdict
from ..certificates.proof import Bound, Proof
from ..certificates.rounding import ULPS
from ..certificates.statement import Point, PointCheck
from ..convexity.epigraph import is_convex
from ..errors import NoReformulation, SolverFailure, within_limits
from ..heuristics.improve import Improver, obstacle, random_starts
from ..heuristics.repair import repairs, tidy, zero_polishes
from ..heuristics.runaway import has_run_off
from ..heuristics.snapping import snapped
from ..programs.conic import Convex
from ..programs.contract import Context, Finding, Program
from ..sensitivity.multipliers import Carried, checked_multipliers
from ..sensitivity.residual import stationarity_residual
from ..transforms import KEEP_DOMAINS
from .explain import explain_refusals
from .planner import Chain, Plan

# Without a time limit, work that only narrows a gap gets this many seconds.
PATIENCE = 30.0
# Each round of local improvement gets at most this share of the time that is left.
LOCAL_SHARE = 0.35

Route = Callable[[Program, Context], Iterator[Finding]]


@dataclass(frozen=True, eq=False)
class Candidate:
    x: Array
    point: PointCheck
    chain: Chain
    finding: Finding


@dataclass(frozen=True, eq=False)
class Proved:
    bound: Bound
    argument: Argument
    chain: Chain

    @property
    def strength(self) -> tuple[bool, float, bool]:
        return self.bound.unreached, self.bound.value, self.bound.strict


class Runner:
    """The best point and the best bound of one solve. The checker judges each as it arrives."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self.plan, self.source, self.context = plan, plan.source, context
        self.rule = GapRule(context.tolerance, float(self.source.model.objective.offset()[0]))
        self.best: Candidate | None = None
        self.failure = ""
        self._proved: list[Proved] = []  # those that no point has refuted
        self._unchecked: list[Candidate] = []
        self._is_narrowing = self._is_solver_unfit = False
        self._starts: list[Array] = []
        self._verdicts: dict[tuple[object, ...], Verdict] = {}

    @property
    def strongest(self) -> Proved | None:
        return max(self._proved, key=lambda proved: proved.strength, default=None)

    @property
    def bound(self) -> Bound:
        return self.strongest.bound if self.strongest else Bound()

    @property
    def chain(self) -> Chain | None:
        """The one that gave the bound."""
        return self.strongest.chain if self.strongest else None

    @property
    def verdict(self) -> Verdict:
        point = self.best.point if self.best else None
        case = self.rule, point, self.bound
        if case not in self._verdicts:  # a look along asymptotes evaluates the problem several times
            self._verdicts[case] = self.rule.judge(point, self.bound)
        return self._verdicts[case]

    @np.errstate(all="ignore")
    def run(self, chains: Iterable[Chain], route: Route) -> None:
        """Take one chain's findings after another's, until the verdict is final."""
        for chain in chains:
            if chain.program.narrows_gap:
                if self._is_solver_unfit and not self._proved:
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
            self._is_narrowing = True
            self.rule = replace(self.rule, is_local=True)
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
                if not np.isfinite(x).all():
                    continue
                for each in (*snapped(self.source.model, x), x):
                    self._examine(self._candidate(each, chain, Finding()))
                if self._is_settled():
                    break
            self._report("local improvement")
        starts.clear()

    def _report(self, stage: str) -> None:
        if self.context.verbose:
            print(f"{stage}: {self.interval()}")

    def _is_settled(self) -> bool:
        """Whether the verdict is final, and a better point could not make it much sharper."""
        verdict = self.verdict
        if verdict.status != "optimal" or self.best is None:
            return verdict.is_final
        gap = verdict.cost - verdict.bound - self.rule.tolerated(verdict.cost)
        return gap <= 0 or gap <= self.best.point.cost_rounding / ULPS

    def _consider(self, chain: Chain, proof: Proof, path: tuple[Array, ...]) -> None:
        argument = Argument(chain.records, proof, tuple(self._representable(map(chain.point_back, path))))
        bound = argument.bound(self.source.statement, self.rule)
        if np.isfinite(bound.value):
            self.plan.close(chain)
        if bound.value > -np.inf:
            is_usable = True
        else:
            is_usable = bound.unreached and (proof.bound().value > -np.inf or self._keeps_domains(chain))
        if is_usable:
            self._proved.append(Proved(bound, argument, chain))
            self._reconcile()

    def _representable(self, path: Iterable[Array]) -> Iterator[Point]:
        """The points of a path, for as long as floating point can follow it."""
        previous = np.inf
        for x in path:
            point = self.source.point(tidy(self.source.model, x))
            cost = self.source.statement.at(point).cost
            if np.any(np.abs(np.log(np.abs(x[x != 0]))) > 200) or np.isinf(cost) or cost >= previous:
                return
            previous = cost
            yield point

    def _reconcile(self) -> None:
        """Drop the bounds that the best point refutes. At an optimum of zero, its noise must not count either way."""
        if (best := self.best) is None:
            return
        least = self.bound.value
        if least in (0.0, self.rule.offset) and self._is_nearly_at(best, least):
            for x in zero_polishes(self.source.model, best.x, self.context):
                polished = self._candidate(x, best.chain, best.finding)
                if self.rule.meets(polished.point, least) and not polished.point.fault:
                    self.best = best = polished
                    break
        self._proved = [each for each in self._proved if not self.rule.refutes(best.point, each.bound.value)]

    def _is_nearly_at(self, candidate: Candidate, least: float) -> bool:
        point = candidate.point
        if self.rule.meets(point, least) or obstacle(self.source.model):
            return False
        at_stake = abs(point.statement.cost_at_origin - least)
        is_far = at_stake > 0 and abs(point.cost - least) > 1e-3 * at_stake
        return not is_far

    def _take(self, chain: Chain, finding: Finding) -> None:
        model = self.source.model
        if finding.proof is not None:
            self._consider(chain, finding.proof, finding.path)
        if finding.point is not None and np.isfinite(x := chain.point_back(finding.point)).all():
            points = (x, *snapped(model, x)) if self._is_narrowing else (x,)
            self._unchecked += [self._candidate(each, chain, finding) for each in points]
            self._starts[:] = [x, *self._starts[:3]]
        if finding.starts:
            self._improve(chain, [chain.point_back(start) for start in finding.starts])
        # Checking and repairing are costly, so a point that cannot close the gap waits for the end of its chain.
        for candidate in self._unchecked[::-1]:
            if not candidate.point.cost > self.bound.value or self.rule.meets(candidate.point, self.bound.value):
                self._unchecked.remove(candidate)
                self._examine(candidate)
                break

    def _keeps_domains(self, chain: Chain) -> bool:
        """Whether a ray of its program stays in every domain. Simplifying can hide one, as in sqrt(1e6 - x)**2."""
        own, last = self.source.model, chain.last_model
        if chain.names[-1] in KEEP_DOMAINS and len(last.domains) >= len(own.domains):
            has_matrix_domains = last.partial_calls.inner().is_affine().all()
            return bool(is_convex(-last.open_domains, last.ranges).all() and has_matrix_domains)
        return not len(own.open_domains) and not len(own.partial_atoms)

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
            is_enough = is_kept and (self._is_narrowing or self.verdict.is_final)
            is_late = self.context.remaining < 0 and best is not None
            if is_enough or is_late:
                return

    def _keep(self, candidate: Candidate) -> bool:
        """Whether the point is feasible. The best such point is kept."""
        if candidate.point.fault or self._is_doubtful(candidate):
            return False
        if self.best is None or candidate.point.cost < self.best.point.cost:
            self.best = candidate
            self.context.incumbent = candidate.x
            self._reconcile()
        return True

    def _is_doubtful(self, candidate: Candidate) -> bool:
        """Whether only its size makes the point look feasible or cheap."""
        point, model = candidate.point, self.source.model
        is_expected = self.rule.meets(point, self.bound.value)
        if not is_expected and self.rule.blurs(point, self.bound.value):
            return True
        if (is_expected and not point.is_strained) or not (len(model.rows) or model.memberships):
            return False
        return not obstacle(model) and has_run_off(model, candidate.x)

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
        residual = stationarity_residual(self.source.model, best.x) if best and verdict.status == "feasible" else None
        argument = self.strongest.argument if self.strongest else None
        return Certificate(self.source.statement, self.rule, verdict, point, argument, residual)

    def multipliers(self) -> Array | None:
        if self.best is None or not self.source.statement.constraints:
            return None
        return checked_multipliers(self.source.model, self.best.x, self._carried_dual(), self.context)

    def _carried_dual(self) -> Carried | None:
        """The dual that proved the bound, if every step of its chain can carry multipliers back."""
        if self.strongest is None:
            return None
        chain = self.strongest.chain
        dual = self.strongest.argument.proof
        is_carried = all(step.multipliers_back for step in chain.steps)
        if not (is_carried and isinstance(dual, DualPoint) and isinstance(chain.program, Convex)):
            return None
        to_model = chain.program.multipliers
        return Carried(dual, lambda z: chain.multipliers_back(to_model @ z))
