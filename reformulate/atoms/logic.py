"""Whether a constraint holds, and constraints that need only hold sometimes."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, islice
from typing import Any, Self, TypeAlias

import cvxpy as cp
import numpy as np
import numpy.typing as npt
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.constraints import Equality, Inequality

from ..arrays import Array, dense
from ..certificates.rounding import rounding
from .base import NonconvexAtom

Constraints: TypeAlias = cp.Constraint | Sequence[cp.Constraint]


class Holds(NonconvexAtom):
    """1 for each entry where left <= right, or left == right, to the rounding of the two; otherwise 0."""

    def __init__(self, left: cp.Expression, right: cp.Expression, is_equality: bool) -> None:
        self.is_equality = is_equality
        super().__init__(left, right)

    @property
    def relation(self) -> str:
        return "==" if self.is_equality else "<="

    def get_data(self) -> list[bool]:
        return [self.is_equality]

    def name(self) -> str:
        left, right = self.args
        return f"holds({left.name()} {self.relation} {right.name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(arg.shape for arg in self.args))

    def numeric(self, values: list[Array]) -> Array:
        left, right = (1.0 * dense(value) for value in values)
        miss = np.abs(left - right) if self.is_equality else left - right
        noise = np.nan_to_num(rounding(np.abs(left) + np.abs(right)), posinf=0)
        return 1.0 * (miss <= noise)


def holds(constraint: cp.Constraint) -> cp.Expression:
    """1 for each entry where the inequality or the equality holds, and 0 for the others."""
    if not isinstance(constraint, Equality | Inequality):
        raise TypeError(f"holds needs a constraint typed with <=, >= or ==, not {type(constraint).__name__}.")
    left, right = constraint.args
    if isinstance(left, AddExpression) and right.is_zero():
        left, right = _with_a_term_moved(left, right)
    elif isinstance(right, AddExpression) and left.is_zero():
        right, left = _with_a_term_moved(right, left)
    return Holds(left, right, isinstance(constraint, Equality))


def _with_a_term_moved(total: AddExpression, zero: cp.Expression) -> tuple[cp.Expression, cp.Expression]:
    """Zero has no rounding, so the sum's last term goes over to its side."""
    return sum(total.args[1:-1], total.args[0]), zero - total.args[-1]


class Logical(cp.Constraint):
    """Made of `conditions` and of `groups` of other constraints. Its arguments are theirs, end to end."""

    def __init__(self, conditions: list[cp.Expression], groups: Sequence[Constraints]) -> None:
        self.conditions = conditions
        self.groups = [self._listed(group) for group in groups]
        super().__init__([*conditions, *(arg for inner in self._inner() for arg in inner.args)])

    def _listed(self, group: Constraints) -> list[cp.Constraint]:
        listed = list(group) if isinstance(group, list | tuple) else [group]
        for inner in listed:
            if not isinstance(inner, cp.Constraint):
                raise TypeError(
                    f"{type(self).__name__} needs constraints or lists of them, not {type(inner).__name__}."
                )
        return listed

    def _inner(self) -> Iterator[cp.Constraint]:
        return (inner for group in self.groups for inner in group)

    def copy(self, args: list[cp.Expression] | None = None, id_objects: Any = None) -> Self:
        remaining = iter(self.args if args is None else args)
        conditions = list(islice(remaining, len(self.conditions)))
        groups = [[inner.copy(list(islice(remaining, len(inner.args)))) for inner in group] for group in self.groups]
        return type(self)(*conditions, *groups)

    def name(self) -> str:
        groups = (str(group[0]) if len(group) == 1 else f"[{', '.join(map(str, group))}]" for group in self.groups)
        return f"{type(self).__name__}({', '.join([*map(str, self.conditions), *groups])})"

    def __repr__(self) -> str:
        return self.name()

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def ndim(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return 1

    def is_dcp(self, dpp: bool = False) -> bool:
        return False

    def is_dgp(self, dpp: bool = False) -> bool:
        return False

    def is_dqcp(self) -> bool:
        return False

    def _construct_dual_variables(self, args: list[cp.Expression]) -> None:
        self.dual_variables: list[cp.Variable] = []

    @property
    def dual_value(self) -> None:
        return None

    @property
    def residual(self) -> float | None:
        with np.errstate(all="ignore"):  # a constraint that is switched off may be undefined
            return None if any(arg.value is None for arg in self.args) else self._miss()

    def _miss(self) -> float:
        raise NotImplementedError


class implies(Logical):
    """Where the 0/1 `condition` is 1, the constraints hold. An array of conditions switches them entry by entry."""

    def __init__(self, condition: cp.Expression | cp.Constraint | npt.ArrayLike, constraints: Constraints) -> None:
        expression = (
            holds(condition) if isinstance(condition, cp.Constraint) else cp.Expression.cast_to_const(condition)
        )
        if expression.is_complex():
            raise ValueError("The condition of implies must be real.")
        super().__init__([expression], [constraints])
        for conditions, inner in self._switched():
            shapes = [*(each.shape for each in conditions), _entries_of(inner)]
            for first, second in combinations(shapes, 2):
                if not _broadcast_together(first, second):
                    raise ValueError(f"A condition of shape {first} cannot switch a constraint of {second}.")

    def _switched(self) -> Iterator[tuple[list[cp.Expression], cp.Constraint]]:
        """Each constraint inside, with the conditions of every `implies` that leads to it."""
        for inner in self._inner():
            below = inner._switched() if isinstance(inner, implies) else [([], inner)]
            yield from ((self.conditions + conditions, constraint) for conditions, constraint in below)

    def _miss(self) -> float:
        largest = 0.0
        for conditions, inner in self._switched():
            is_on = reduce(np.logical_and, (dense(each.value) > 0 for each in conditions))
            largest = float(np.max(np.where(is_on, _misses(inner), 0), initial=largest))
        return largest


class either(Logical):
    """At least one of the alternatives holds, in every entry. Each is a constraint or a list of them."""

    def __init__(self, *alternatives: Constraints) -> None:
        if not alternatives:
            raise ValueError("either needs at least one alternative.")
        super().__init__([], alternatives)

    def _miss(self) -> float:
        return min(
            max((float(np.max(_misses(inner), initial=0)) for inner in group), default=0.0) for group in self.groups
        )


def _entries_of(constraint: cp.Constraint) -> tuple[int, ...]:
    """A cone or a set is switched as a whole."""
    return constraint.shape if isinstance(constraint, Equality | Inequality) else ()


def _broadcast_together(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1]))


def _misses(constraint: cp.Constraint) -> Array:
    misses = np.abs(dense(constraint.residual)) if _entries_of(constraint) else np.max(constraint.violation())
    return np.nan_to_num(misses, nan=np.inf, posinf=np.inf)
