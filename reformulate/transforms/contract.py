"""The contract that every transform keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import wraps
from typing import Literal, TypeAlias

from ..arrays import Array
from ..certificates.proof import Condition, Increasing, Rewrite
from ..graph.model import Model
from ..programs.contract import Program
from ..writing.draft import Draft


@dataclass(frozen=True)
class Refusal:
    """Why a transform does not apply. It is `near` when the problem has its shape but misses a condition.

    One that `leads` speaks of the problem, and not of the transform's own limits, so it can stand first in a message.
    """

    reason: str
    near: bool = False
    leads: bool = False


def _unchanged(point: Array) -> Array:
    return point


@dataclass(frozen=True, eq=False)
class Step:
    """A model rewritten into another model, or into a program.

    point_back        Maps a point of the target to one of the model.
    bound_back        Maps the target's cost to the model's, first function first.
    multipliers_back  Maps the target's multipliers to the model's, where that is possible.
    changes           Texts before and after, which the explanation shows where it cannot show the whole problem.
    then              The only transforms that may follow, where others would misread the target.
    point_forward     Maps a point of the model to one of the target. Only a target with new variables needs it.
    keeps_domains     The target is a conic program that has each convex domain as a constraint.
    log_columns       The target is a conic program whose first columns are the logarithms of the variables.
    write             From the model as CVXPY trees to the target as such. A target that is a model needs none.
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
    point_forward: Callable[[Array], Array] | None = None
    keeps_domains: bool = False
    log_columns: bool = False
    write: Callable[[Draft], Draft] | None = None

    def allows(self, name: str) -> bool:
        return self.then is None or name in self.then

    def record(self, name: str) -> Rewrite:
        return Rewrite(name, self.summary, self.relation, self.conditions, self.bound_back, self.changes)


Transform: TypeAlias = Callable[[Model], Step | Refusal]
Need: TypeAlias = Callable[[Model], Refusal | None]


class Cost(IntEnum):
    """The planner's decision list. It tries every chain of cheaper transforms before any that needs a dearer one."""

    # The fastest: the problem is convex as typed, or has an algorithm of its own.
    DIRECT = 1
    # Exact, and a pass over the graph rules out nearly every problem that it does not take.
    REWRITE = 2
    # Exact, but it takes a factorisation, solves or many trials to tell, or to get the answer.
    TRIALS = 3
    # One convex solve, which is wasted if the relaxation turns out loose.
    RELAXATION = 4
    # It may take all of the time. From here on, a program runs on just one model: the first on which it works.
    SEARCH = 5
    # A bound that is seldom met, or a point without one.
    BOUND = 6


@dataclass(frozen=True)
class Traits:
    """What the planner knows of a transform. The defaults are safe for a bare function.

    is_pointwise  It stays valid when some of the variables that it keeps are fixed afterwards, as Parameters are.
    """

    cost: Cost = Cost.REWRITE
    is_pointwise: bool = False


def transform(
    cost: Cost = Cost.REWRITE, needs: Sequence[Need] = (), is_pointwise: bool = False
) -> Callable[[Transform], Transform]:
    """Declares a transform's traits. Its own code runs only on a model that passes the quick tests in `needs`."""

    def declare(function: Transform) -> Transform:
        @wraps(function)
        def declared(model: Model) -> Step | Refusal:
            for need in needs:
                if refusal := need(model):
                    return refusal
            return function(model)

        declared.traits = Traits(cost, is_pointwise)  # type: ignore[attr-defined]
        return declared

    return declare


def traits_of(function: Transform) -> Traits:
    return getattr(function, "traits", Traits())


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
