"""Finds chains of transforms, runs them, and keeps the best point and the best bound."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from .arrays import Array
from .certificates.certificate import Argument, Certificate, Standard, Verdict
from .certificates.proof import Bound, Rewrite
from .certificates.statement import Inspection
from .errors import NoReformulation, SolverFailure
from .explain import explain_refusals
from .forms.model import Model, Source
from .heuristics.repair import repairs, tidy
from .programs.base import Context, Finding, Program
from .transforms.base import Refusal, Step, Transform

LONGEST_CHAIN = 6


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps that lead from the user's model to a program."""

    names: tuple[str, ...]
    steps: tuple[Step, ...]
    program: Program

    @cached_property
    def records(self) -> tuple[Rewrite, ...]:
        return tuple(step.record(name) for name, step in zip(self.names, self.steps))

    def point_back(self, point: Array) -> Array:
        for step in reversed(self.steps):
            point = step.point_back(point)
        return point

    def multipliers_back(self, multipliers: Array | None) -> Array | None:
        for step in reversed(self.steps):
            if multipliers is None or step.multipliers_back is None:
                return None
            multipliers = step.multipliers_back(multipliers)
        return multipliers


class Attempt(NamedTuple):
    """The last of `names`, to be tried on the model that the others led to."""

    priority: tuple[int, ...]
    model: Model
    names: tuple[str, ...]
    steps: tuple[Step, ...]


class Plan:
    """The chains for one problem at one set of Parameter values, found as they are needed."""

    def __init__(self, source: Source, transforms: Mapping[str, Transform]) -> None:
        self.source, self.transforms = source, transforms
        self.refusals: list[tuple[tuple[str, ...], Refusal]] = []
        self._chains: list[Chain] = []
        # A heap of attempts rather than a generator, so that an interruption loses nothing.
        self._pending: list[Attempt] = []
        self._seen: set[tuple[object, ...]] = set()
        self._extend(source.model, (), ())

    def _extend(self, model: Model, names: tuple[str, ...], steps: tuple[Step, ...]) -> None:
        """Queue each unused transform on a model, unless the same steps in another order already gave it."""
        key = frozenset(names), model.objective.ids.tobytes(), np.sort(model.normal.rows.ids if names else []).tobytes()
        if len(names) == LONGEST_CHAIN or key in self._seen:
            return
        self._seen.add(key)
        rank = {name: place for place, name in enumerate(self.transforms)}
        for name in rank.keys() - set(names):
            places = [rank[each] for each in (*names, name)]
            heappush(self._pending, Attempt((max(places), len(places), *places), model, (*names, name), steps))

    def _advance(self) -> None:
        _, model, names, steps = self._pending[0]
        try:
            with np.errstate(all="ignore"):
                outcome = self.transforms[names[-1]](model)
        except NoReformulation as obstacle:
            outcome = Refusal(str(obstacle))
        heappop(self._pending)
        if isinstance(outcome, Refusal):
            self.refusals.append((names, outcome))
        elif not isinstance(outcome, Step):
            raise TypeError(f"The transform {names[-1]!r} must return a Step or a Refusal.")
        elif isinstance(outcome.target, Model):
            self._extend(outcome.target, names, (*steps, outcome))
        else:
            self._chains.append(Chain(names, (*steps, outcome), outcome.target))

    def close(self, chain: Chain) -> None:
        """Drop the other ways to solve the relaxation that this chain has solved."""
        relaxed = [k for k, step in enumerate(chain.steps[:-1], 1) if step.relation == "relaxation"]
        if relaxed and chain.steps[-1].relation == "equivalence":
            self._pending = sorted(
                each for each in self._pending if each.steps[: relaxed[-1]] != chain.steps[: relaxed[-1]]
            )

    def chains(self, context: Context | None = None) -> Iterator[Chain]:
        for index in count():
            while index == len(self._chains) and self._pending and (context is None or context.remaining > 0):
                self._advance()
            if index == len(self._chains):
                return
            yield self._chains[index]

    @property
    def first(self) -> Chain:
        chain = next(self.chains(), None)
        if chain is None:
            raise NoReformulation(f"No convex reformulation was found.\n{explain_refusals(self.refusals)}")
        return chain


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
        self.failure = "the solver found no usable point or bound"
        self._feasible: list[Candidate] = []
        self._unchecked: list[Candidate] = []

    @property
    def best(self) -> Candidate | None:
        fair = [known for known in self._feasible if not self.standard.undercuts(known.point.cost, self.bound)]
        return min(fair, key=lambda known: known.point.cost, default=None)

    @property
    def verdict(self) -> Verdict:
        best = self.best
        return self.standard.judge(best.point if best else None, self.bound)

    @np.errstate(all="ignore")
    def run(self, chains: Iterable[Chain], route: Callable[[Program, Context], Iterator[Finding]]) -> None:
        """Take one chain's findings after another's, until the verdict is final."""
        for chain in chains:
            try:
                for finding in route(chain.program, self.context):
                    self._take(chain, finding)
                    if self.context.verbose:
                        print(f"{' → '.join(chain.names)}: {self.interval()}")
                    if self._is_settled():
                        return
            except (cp.SolverError, NoReformulation) as error:
                self.failure = str(error)
            while self._unchecked and not self.verdict.is_final:
                self._examine(self._unchecked.pop())
            if self.verdict.is_final:
                return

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
            is_refuted = bound.value == np.inf and self._feasible
            if (
                bound.unreached or (bound.value, bound.strict) > (self.bound.value, self.bound.strict)
            ) and not is_refuted:
                self.bound, self.argument, self.chain = bound, argument, chain
        if finding.point is not None and np.isfinite(x := chain.point_back(finding.point)).all():
            self._unchecked.append(self._candidate(x, chain, finding))
        # Checking and repairing are costly, so a point that cannot close the gap waits for the end of its chain.
        for candidate in self._unchecked[::-1]:
            if not abs(candidate.point.cost - self.bound.value) > self.standard.allowance(
                candidate.point.cost, self.bound
            ):
                self._unchecked.remove(candidate)
                self._examine(candidate)
                break

    def _candidate(self, x: Array, chain: Chain, finding: Finding) -> Candidate:
        x = tidy(self.source.model, x)
        return Candidate(x, self.source.statement.at({**self.source.point(x), **finding.functions}), chain, finding)

    def _examine(self, candidate: Candidate) -> None:
        """Keep the point if it is feasible, and otherwise its repairs that are."""
        best = self.best
        if (best is not None and candidate.point.cost >= best.point.cost) or self._keep(candidate):
            return
        for x in repairs(self.source.model, candidate.x, self.context):
            if self._keep(self._candidate(x, candidate.chain, candidate.finding)) and self.verdict.is_final:
                return

    def _keep(self, candidate: Candidate) -> bool:
        if candidate.point.fault:
            return False
        self._feasible.append(candidate)
        return not self.standard.undercuts(candidate.point.cost, self.bound)

    def interval(self) -> str:
        verdict, sign = self.verdict, self.source.statement.sign
        low, high = sorted((sign * verdict.bound, sign * verdict.cost))
        return f"the optimum lies in [{low:.9g}, {high:.9g}]"

    def certificate(self) -> Certificate:
        verdict, best = self.verdict, self.best
        if verdict.status == "bound_only" and verdict.bound == -np.inf:
            why = "the time limit was reached" if self.context.remaining <= 0 else self.failure
            raise SolverFailure(f"Nothing could be proved: {why}")
        point = best.point.point if best and verdict.status in ("optimal", "feasible") else None
        return Certificate(self.source.statement, self.standard, verdict, point, self.argument)
