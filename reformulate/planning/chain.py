"""Steps in a row, and the maps along them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..certificates.proof import Rewrite
from ..clock import check_clock
from ..errors import NoReformulation, TooLarge, within_limits
from ..graph.model import Model
from ..programs.contract import Program
from ..transforms.contract import Refusal, Step, Transform


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps that start from the user's model. It is complete once they end in a program."""

    start: Model
    names: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def models(self) -> list[Model]:
        """The start, and each model that a step has led to."""
        return [self.start, *(step.target for step in self.steps if isinstance(step.target, Model))]

    @property
    def last_model(self) -> Model:
        return self.models[-1]

    @property
    def is_complete(self) -> bool:
        return bool(self.steps) and isinstance(self.steps[-1].target, Program)

    @property
    def program(self) -> Program:
        program = self.steps[-1].target
        assert isinstance(program, Program)
        return program

    @property
    def is_exact(self) -> bool:
        return all(step.relation == "equivalence" for step in self.steps)

    @property
    def is_last_word(self) -> bool:
        """Whether no later chain has a chance. A program can say so only of the problem that it was given."""
        return self.program.is_last_word and all(step.relation == "equivalence" for step in self.steps[:-1])

    @cached_property
    def records(self) -> tuple[Rewrite, ...]:
        return tuple(step.record(name) for name, step in zip(self.names, self.steps))

    def allows(self, name: str) -> bool:
        """No transform comes twice, so chains end."""
        if self.is_complete or name in self.names:
            return False
        return not self.steps or self.steps[-1].allows(name)

    def extended(self, name: str, transform: Transform) -> "Chain | Refusal":
        try:
            with np.errstate(all="ignore"), within_limits():
                outcome = transform(self.last_model)
        except (NoReformulation, cp.SolverError) as obstacle:
            check_clock()  # a solver may have failed only for lack of time
            return Refusal(str(obstacle), near=isinstance(obstacle, TooLarge))
        if isinstance(outcome, Refusal):
            return outcome
        if not isinstance(outcome, Step):
            raise TypeError(f"The transform {name!r} must return a Step or a Refusal.")
        if isinstance(outcome.target, Model) and outcome.target.integer.any():  # there, rounding can cost a whole step
            outcome = replace(outcome, target=outcome.target.with_rows_as_in(self.last_model))
        return Chain(self.start, (*self.names, name), (*self.steps, outcome))

    def completed(self, transforms: Mapping[str, Transform]) -> "Chain | None":
        """With these transforms in turn, if each applies and the last gives a program."""
        chain = self
        for name, transform in transforms.items():
            if not chain.allows(name):
                return None
            outcome = chain.extended(name, transform)
            if isinstance(outcome, Refusal):
                return None
            chain = outcome
        return chain if chain.is_complete else None

    def point_forward(self, point: Array) -> Array | None:
        """A point of the start as one of the last model. None if a step has new variables, and no map to them."""
        models = self.models
        for step, old, new in zip(self.steps, models, models[1:]):
            if step.point_forward is not None:
                point = step.point_forward(point)
            elif new.graph is old.graph and np.isin(new.variables.ids, old.variables.ids).all():
                point = point[np.searchsorted(old.variables.ids, new.variables.ids)]
            else:
                return None
        return point if np.isfinite(point).all() else None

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
