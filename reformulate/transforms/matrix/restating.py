"""A step from one set of CVXPY trees to another, which are read as the user's own were."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.constraints import is_equality
from ...certificates.proof import Condition
from ...certificates.statement import Statement
from ...forms.big_m import loosened
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...reading.source import Source
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.scope import Scope
from ...writing.trees import Part, Tree
from ..contract import Step
from .algebra import Algebra


@dataclass(frozen=True, eq=False)
class Restatement:
    """`parts` are the new objective and constraints. `meanings` has a tree for each variable that has gone.

    If it `keeps_prices`, the old constraints come first, and their multipliers are the same in both problems. But
    one whose position is among the `corners` is now the first block of a larger cone, with that factor on its price.
    """

    model: Model
    parts: Sequence[Part]
    added: Sequence[cp.Variable]
    meanings: Mapping[cp.Variable, Tree]
    keeps_prices: bool = False
    corners: Mapping[int, float] = field(default_factory=dict)

    @property
    def statement(self) -> Statement:
        old = self.model.statement
        kept = [variable for variable in old.variables if variable not in self.meanings]
        objective, *constraints = self.parts
        return replace(old, objective=objective, constraints=tuple(constraints), variables=(*kept, *self.added))

    def step(self, summary: str, is_exact: bool, *conditions: str) -> Step:
        before = self.model.spelling
        assert isinstance(before, Source)
        statement, halved = _without_mirrored_equations(self.statement)
        after = Source(statement, keeps_trees=True)

        def point_back(x: Array) -> Array:
            point = after.point(x)
            tree = statement.evaluation(point)
            return before.vector({**point, **{old.id: tree.value(new) for old, new in self.meanings.items()}})

        def multipliers_back(multipliers: Array) -> Array:
            return _old_multipliers(multipliers, before.model, after.model, halved, self.corners)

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
            write=write,
        )


def entries_of(model: Model, variable: cp.Variable) -> Nodes:
    """Row by row, in a model that is just what its trees say."""
    assert isinstance(model.spelling, Source)
    reader = model.spelling.reader
    return reader.flat(reader.entries[variable.id])


def _without_mirrored_equations(statement: Statement) -> tuple[Statement, dict[int, int]]:
    """With only the upper triangle of each affine, symmetric equation; and by their positions, the orders of those.

    Interior-point solvers often fail where each equation comes twice.
    """
    algebra = Algebra(replace(statement, constraints=()))  # symmetric at every point, feasible or not
    constraints = list(statement.constraints)
    halved = {}
    for place, constraint in enumerate(constraints):
        is_square = is_equality(constraint) and constraint.ndim == 2 and constraint.shape[0] == constraint.shape[1] > 1
        if is_square and constraint.expr.is_affine() and algebra.is_symmetric(constraint.expr):
            halved[place] = order = constraint.shape[0]
            constraints[place] = constraint.expr[np.triu_indices(order)] == 0
    return replace(statement, constraints=tuple(constraints)), halved


def _old_multipliers(
    multipliers: Array, old: Model, new: Model, halved: Mapping[int, int], corners: Mapping[int, float]
) -> Array:
    owners = _owners(new)
    origins, counts = np.unique(owners, return_counts=True)
    prices = dict(zip(origins.tolist(), np.split(multipliers[np.argsort(owners, kind="stable")], np.cumsum(counts))))
    for origin, order in halved.items():
        upper = np.zeros((order, order))
        upper[np.triu_indices(order)] = prices[origin]
        prices[origin] = (upper + upper.T).ravel() / 2
    for origin, factor in corners.items():
        order = old.statement.constraints[origin].shape[0]
        prices[origin] = factor * prices[origin].reshape(isqrt(len(prices[origin])), -1)[:order, :order].ravel()
    return np.concatenate([np.zeros(0), *(prices[origin] for origin in dict.fromkeys(_owners(old).tolist()))])


def _owners(model: Model) -> Array:
    """For each multiplier, the position of its constraint. The rows' come first, and then the cones'."""
    of_cones = (np.full(len(cone.arguments), cone.origin) for cone in model.memberships)
    return np.concatenate([model.origin, *of_cones])


def inverse_of(matrix: Tree) -> Tree:
    """For the way back."""
    return Computed(solved, matrix.shape, matrix, np.eye(matrix.shape[0]))


@standalone
def solved(matrix: Array, right: Array) -> Array:
    """An x with matrix @ x == right, or the nearest to that if the matrix is singular."""
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(matrix, right)[0]
