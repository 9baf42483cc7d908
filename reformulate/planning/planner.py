"""Finds chains of transforms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..certificates.proof import Rewrite
from ..errors import NoReformulation, TooLarge, within_limits
from ..forms.big_m import loosened
from ..graph.model import Model
from ..programs.contract import Context, Program
from ..reading.source import Source
from ..transforms.contract import Refusal, Step, Transform
from .explain import explain_refusals

LONGEST_CHAIN = 6
# Rewrites that each help a little combine in many ways. Past this many models, only short chains are followed.
MOST_MODELS = 12


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps that lead from the user's model to a program."""

    names: tuple[str, ...]
    steps: tuple[Step, ...]
    last_model: Model  # which the last step turned into the program

    @classmethod
    def following(cls, transforms: Mapping[str, Transform], model: Model) -> "Chain | None":
        """These transforms in turn, if each applies and only the last gives a program."""
        steps: list[Step] = []
        for name, transform in transforms.items():
            if (steps and not steps[-1].allows(name)) or isinstance(step := _outcome(name, transform, model), Refusal):
                break
            steps.append(step)
            if not isinstance(step.target, Model):
                return cls(tuple(transforms), tuple(steps), model) if len(steps) == len(transforms) else None
            model = step.target
        return None

    @property
    def program(self) -> Program:
        return self.steps[-1].program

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


def _outcome(name: str, transform: Transform, model: Model) -> Step | Refusal:
    try:
        with np.errstate(all="ignore"), within_limits():
            outcome = transform(model)
    except NoReformulation as obstacle:
        return Refusal(str(obstacle), near=isinstance(obstacle, TooLarge))
    if not isinstance(outcome, Step | Refusal):
        raise TypeError(f"The transform {name!r} must return a Step or a Refusal.")
    return outcome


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
        self._pending: list[Attempt] = []
        self._seen: set[tuple[object, ...]] = set()

    @property
    def is_started(self) -> bool:
        return bool(self._seen)

    def _extend(self, model: Model, names: tuple[str, ...], steps: tuple[Step, ...]) -> None:
        """Queue each unused transform on a model, unless the same steps in another order already gave it."""
        key = frozenset(names), model.objective.ids.tobytes(), np.sort(model.normal.rows.ids if names else []).tobytes()
        if len(names) >= (LONGEST_CHAIN if len(self._seen) < MOST_MODELS else 2) or key in self._seen:
            return
        rank = {name: place for place, name in enumerate(self.transforms)}
        for name in (name for name in rank if name not in names and (not steps or steps[-1].allows(name))):
            places = [rank[each] for each in (*names, name)]
            heappush(self._pending, Attempt((max(places), len(places), *places), model, (*names, name), steps))
        self._seen.add(key)

    def _advance(self) -> None:
        _, model, names, steps = heappop(self._pending)
        outcome = _outcome(names[-1], self.transforms[names[-1]], model)
        if isinstance(outcome, Refusal):
            self.refusals.append((names, outcome))
        elif isinstance(outcome.target, Model):
            self._extend(outcome.target, names, (*steps, outcome))
        else:
            self._chains.append(Chain(names, (*steps, outcome), model))

    def close(self, chain: Chain) -> None:
        """Drop the other ways to solve the relaxation that this chain has solved."""
        relaxed = [k for k, step in enumerate(chain.steps[:-1], 1) if step.relation == "relaxation"]
        if relaxed and chain.steps[-1].relation == "equivalence":
            self._pending = sorted(
                each for each in self._pending if each.steps[: relaxed[-1]] != chain.steps[: relaxed[-1]]
            )

    def chains(self, context: Context | None = None) -> Iterator[Chain]:
        self._extend(loosened(self.source.checked_model), (), ())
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
