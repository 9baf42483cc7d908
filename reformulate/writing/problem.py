"""The convex problem that the user is handed."""

from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense

UNSOLVED = "Solve `.convex` first, and again whenever a Parameter has changed."
CHANGED = "`.convex` has been changed, so its solution is not that of the convex problem."


class ConvexProblem(cp.Problem):
    """An ordinary CVXPY problem that remembers how it stood when it was last solved."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._as_written = [self.objective, *self.constraints]
        self._solved_at: dict[int, Array] | None = None

    def is_mixed_integer(self) -> bool:
        """CVXPY overlooks a finite set here, and may then pick a solver that ignores it."""
        return super().is_mixed_integer() or any(isinstance(each, cp.FiniteSet) for each in self.constraints)

    def unpack(self, solution: Any) -> None:
        super().unpack(solution)
        self._solved_at = self._values()

    def _values(self) -> dict[int, Array]:
        """Of its variables and Parameters, by their ids, with NaN for none."""
        return {leaf.id: _value_of(leaf) for leaf in (*self.variables(), *self.parameters())}

    def solution_values(self) -> dict[int, Array]:
        """The same, if they are still those of its last solve."""
        parts = [self.objective, *self.constraints]
        if list(map(id, parts)) != list(map(id, self._as_written)):
            raise ValueError(CHANGED)
        if self._solved_at is None:
            has_values = any(not np.isnan(_value_of(variable)).any() for variable in self.variables())
            raise ValueError(f"{CHANGED} Another problem has set its variables. {UNSOLVED}" if has_values else UNSOLVED)
        values = self._values()
        differs = {
            key for key, value in values.items() if not np.array_equal(value, self._solved_at[key], equal_nan=True)
        }
        if any(parameter.id in differs for parameter in self.parameters()):
            raise ValueError(UNSOLVED)
        if differs:
            raise ValueError(f"{CHANGED} Its variables have been set since it was solved, as by another problem.")
        return values


def _value_of(leaf: cp.Variable | cp.Parameter) -> Array:
    value = leaf.value if leaf.sparse_idx is None else leaf.value_sparse
    return np.full(leaf.shape, np.nan) if value is None else np.array(dense(value))
