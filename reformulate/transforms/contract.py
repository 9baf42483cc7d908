"""The contract that every transform keeps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..arrays import Array
from ..certificates.proof import Condition, Increasing, Rewrite
from ..graph.model import Model
from ..programs.contract import Program


@dataclass(frozen=True)
class Refusal:
    """Why a transform does not apply. It is `near` when the problem has its shape but misses a condition."""

    reason: str
    near: bool = False


def _unchanged(point: Array) -> Array:
    return point


@dataclass(frozen=True, eq=False)
class Step:
    """A model rewritten into another model, or into a program.

    point_back        Maps a point of the target to one of the model.
    bound_back        Maps the target's cost to the model's, first function first.
    multipliers_back  Maps the target's multipliers to the model's, where that is possible.
    changes           Expressions before and after, for the explanation.
    then              The only transforms that may follow, where others would misread the target.
    """

    target: Model | Program
    summary: str
    relation: Literal["equivalence", "relaxation"] = "equivalence"
    conditions: tuple[Condition, ...] = ()
    point_back: Callable[[Array], Array] = field(default=_unchanged)
    bound_back: tuple[Increasing, ...] = ()
    multipliers_back: Callable[[Array], Array] | None = None
    changes: tuple[tuple[str, str], ...] = ()
    then: tuple[str, ...] | None = None

    @property
    def program(self) -> Program:
        """The target of a chain's last step."""
        assert isinstance(self.target, Program)
        return self.target

    def allows(self, name: str) -> bool:
        return self.then is None or name in self.then

    def record(self, name: str) -> Rewrite:
        return Rewrite(name, self.summary, self.relation, self.conditions, self.bound_back, self.changes)


Transform: TypeAlias = Callable[[Model], Step | Refusal]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def refuse_rewritten(model: Model) -> Refusal | None:
    """The refusal of a transform that uses the best point so far, which only the user's own model shares."""
    return Refusal("it takes only the problem as typed") if model.spelling is None else None


def refuse_discrete(model: Model, memberships: bool = False) -> Refusal | None:
    """The refusal of a transform for continuous variables and, unless it takes `memberships`, plain constraints."""
    if model.integer.any():
        return Refusal(f"{model.name_variable(model.integer)} is an integer")
    if model.memberships and not memberships:
        return Refusal(f"it cannot take a {model.memberships[0].name} constraint")
    return None
