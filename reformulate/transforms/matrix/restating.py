"""A step from one set of CVXPY trees to another, which are read as the user's own were."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.statement import Statement
from ...forms.big_m import loosened
from ...graph.model import Model
from ...reading.source import Source
from ...writing.derived import standalone
from ...writing.draft import Draft
from ...writing.scope import Scope
from ...writing.trees import Part, Tree
from ..contract import Step


@dataclass(frozen=True, eq=False)
class Restatement:
    """`parts` are the new objective and constraints. `meanings` has a tree for each variable that has gone.

    If it `keeps_prices`, the old constraints come first, and their multipliers are the same in both problems.
    """

    model: Model
    parts: Sequence[Part]
    added: Sequence[cp.Variable]
    meanings: Mapping[cp.Variable, Tree]
    keeps_prices: bool = False

    @property
    def statement(self) -> Statement:
        old = self.model.statement
        kept = [variable for variable in old.variables if variable not in self.meanings]
        objective, *constraints = self.parts
        return replace(old, objective=objective, constraints=tuple(constraints), variables=(*kept, *self.added))

    def step(self, summary: str, is_exact: bool, *conditions: str) -> Step:
        before = self.model.spelling
        assert isinstance(before, Source)
        statement = self.statement
        after = Source(statement, keeps_trees=True)

        def point_back(x: Array) -> Array:
            point = after.point(x)
            tree = statement.evaluation(point)
            return before.vector({**point, **{old.id: tree.value(new) for old, new in self.meanings.items()}})

        def multipliers_back(multipliers: Array) -> Array:
            return multipliers[_places_of_multipliers(before.model, after.model)]

        def write(draft: Draft) -> Draft:
            draft.require_numbers()  # signs and factors were taken from their values
            return replace(
                draft.with_meanings(self.meanings),
                scope=Scope(after.reader, statement.variables),
                model=after.model,
                variables=statement.variables,
                objective=statement.objective,
                constraints=statement.constraints,
            )

        return Step(
            loosened(after.model),
            summary,
            "equivalence" if is_exact else "relaxation",
            tuple(map(Condition, conditions)),
            point_back,
            multipliers_back=multipliers_back if self.keeps_prices else None,
            point_forward=lambda x: np.full(len(after.model.variables), np.nan),  # there is none
            write=write,
        )


def _places_of_multipliers(old: Model, new: Model) -> Array:
    """Where the old model's lie among the new one's. The rows come first, and the cones of attributes last."""
    origins = np.concatenate([new.origin, *(np.full(len(cone.arguments), cone.origin) for cone in new.memberships)])
    return np.flatnonzero(origins < len(old.statement.constraints))


@standalone
def solved(matrix: Array, right: Array) -> Array:
    """An x with matrix @ x == right, or the nearest to that if the matrix is singular."""
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(matrix, right)[0]
