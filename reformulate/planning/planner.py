"""Finds chains of transforms, the cheapest first."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import heappop, heappush

import numpy as np

from ..clock import OutOfTime, check_clock, interrupting_at
from ..errors import NoReformulation
from ..forms.big_m import loosened, require_no_hidden_loss
from ..programs.contract import Context
from ..reading.source import Source
from ..transforms.contract import Cost, Refusal, Transform, traits_of
from .chain import Chain
from .covariances import repair_advice
from .refusals import Answer, explain_refusals

LONGEST_CHAIN = 6
# Rewrites that each help a little combine in many ways. Past this many models, only short chains are followed.
MOST_MODELS = 12
SHORT_CHAIN = 2
REWRITING_SHARE = 0.4


class Plan:
    """What the transforms make of one problem, at one set of Parameter values. Each is asked when needed, and once."""

    def __init__(self, source: Source, transforms: Mapping[str, Transform]) -> None:
        self.source = source
        self.transforms = transforms
        self._answers: dict[tuple[str, ...], Answer] = {}

    @cached_property
    def root(self) -> Chain:
        """The chain of no steps."""
        require_no_hidden_loss(self.source.model)
        return Chain(loosened(self.source.checked_model))

    @property
    def is_started(self) -> bool:
        return bool(self._answers)

    def obstacles(self) -> str:
        """What stands in the way, in words."""
        return explain_refusals(list(self._answers.values()), self.transforms)

    @cached_property
    def first(self) -> Chain:
        return self.first_by(np.inf)

    def first_by(self, time_to_stop: float) -> Chain:
        """Raises `OutOfTime` rather than make an attempt after that time."""
        for chain in Agenda(self).chains(time_to_stop):
            return chain
        raise self.refusal()

    def refusal(self, why: str = "") -> NoReformulation:
        heading = f"No convex reformulation was found: {why}" if why else "No convex reformulation was found."
        return NoReformulation("\n".join(filter(None, [heading, repair_advice(self.source.model), self.obstacles()])))

    def outcome(self, chain: Chain, name: str) -> Chain | Refusal:
        names = (*chain.names, name)
        if names not in self._answers:
            check_clock()
            self._answers[names] = Answer(chain, name, chain.extended(name, self.transforms[name]))
        return self._answers[names].outcome


@dataclass(frozen=True, order=True)
class Attempt:
    """One transform, to be tried at the end of a chain. Attempts sort by the fields in this order.

    So every chain of the first k transforms comes before any that needs the next. Among those, an exact chain comes
    before a relaxed one, and a short one before a long one.
    """

    is_put_off: bool
    latest_place: int
    is_relaxed: bool
    length: int
    places: tuple[int, ...]
    chain: Chain = field(compare=False)
    name: str = field(compare=False)


class Agenda:
    """The attempts that one solve has yet to make."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._places = {name: place for place, name in enumerate(plan.transforms)}
        self._pending: list[Attempt] = []
        self._models_seen: set[tuple[object, ...]] = set()
        self._spent: set[str] = set()

    def chains(self, time_to_stop: float) -> Iterator[Chain]:
        for attempt in self._attempts():
            if time.monotonic() > time_to_stop:
                raise OutOfTime
            if chain := self._make(attempt):
                yield chain

    def chains_in_time(self, context: Context) -> Iterator[Chain]:
        """The same within the solve's time, of which the search for rewrites may take only a share.

        Attempts that are left over then wait until the methods for hard problems have seen the problem as typed.
        """
        allowance = REWRITING_SHARE * context.remaining
        for attempt in self._attempts():
            is_last_resort = attempt.length == 1 and self._cost(attempt.name) >= Cost.SEARCH
            may_wait = not (attempt.is_put_off or is_last_resort)
            start = time.monotonic()
            try:
                with interrupting_at(min(start + allowance, context.deadline) if may_wait else context.deadline):
                    chain = self._make(attempt)
            except OutOfTime:
                if not may_wait:
                    return
                chain = None
                heappush(self._pending, replace(attempt, is_put_off=True))
            allowance -= time.monotonic() - start
            if chain:
                yield chain

    def note_finished(self, chain: Chain) -> None:
        """A method for hard problems that has had its turn would only repeat itself on a rewritten model."""
        if self._cost(chain.names[-1]) >= Cost.SEARCH:
            self._spent.add(chain.names[-1])

    def note_bound(self, chain: Chain) -> None:
        """If the chain has solved a relaxation exactly, drop the other ways to solve that."""
        relaxed = [count for count, step in enumerate(chain.steps, 1) if step.relation == "relaxation"]
        if relaxed and relaxed[-1] < len(chain.steps):
            relaxation = chain.names[: relaxed[-1]]
            self._pending = sorted(each for each in self._pending if each.chain.names[: len(relaxation)] != relaxation)

    def _attempts(self) -> Iterator[Attempt]:
        self._queue_after(self._plan.root)
        while self._pending:
            attempt = heappop(self._pending)
            if attempt.name not in self._spent:
                yield attempt

    def _make(self, attempt: Attempt) -> Chain | None:
        """The chain, if the attempt completes one."""
        outcome = self._plan.outcome(attempt.chain, attempt.name)
        if isinstance(outcome, Refusal):
            return None
        if outcome.is_complete:
            return outcome
        self._queue_after(outcome)
        return None

    def _queue_after(self, chain: Chain) -> None:
        longest = LONGEST_CHAIN if len(self._models_seen) < MOST_MODELS else SHORT_CHAIN
        fingerprint = _fingerprint(chain)
        if len(chain.steps) >= longest or fingerprint in self._models_seen:
            return
        self._models_seen.add(fingerprint)
        is_for_search = any(self._cost(name) == Cost.SEARCH for name in chain.names)
        is_relaxed = not chain.is_exact
        earlier = tuple(self._places[name] for name in chain.names)
        for name in filter(chain.allows, self._places):
            places = (*earlier, self._places[name])
            # A rewrite that was made for a search has that search follow at once, ahead of the one as typed.
            follows_at_once = is_for_search and self._cost(name) == Cost.SEARCH
            latest = max(earlier if follows_at_once else places)
            heappush(self._pending, Attempt(False, latest, is_relaxed, len(places), places, chain, name))

    def _cost(self, name: str) -> Cost:
        return traits_of(self._plan.transforms[name]).cost


def _fingerprint(chain: Chain) -> tuple[object, ...]:
    """The same where the same steps, in another order, have given the same model."""
    if len(chain.steps) < 2:
        return chain.names
    model = chain.last_model
    return frozenset(chain.names), model.objective.ids.tobytes(), np.sort(model.normal.rows.ids).tobytes()
