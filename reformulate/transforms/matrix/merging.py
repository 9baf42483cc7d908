"""Takes a lifted variable out again where one constraint is all that holds it. That leaves the textbook's one cone."""

from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp

from ...certificates.constraints import is_equality
from ...writing.trees import Tree
from .algebra import Algebra
from .lifts import Lift, schur_cone
from .restating import Restatement
from .words import Product


def merged(restated: Restatement, lifts: Sequence[Lift]) -> Restatement:
    """Some Z >> F inv(M) F' has A >> Z, or A == Z, just where [[A, F], [F', M]] >> 0."""
    algebra = Algebra(restated.statement)
    parts = list(restated.parts)
    gone: set[int] = set()
    corners: dict[int, float] = {}
    for lift in lifts:
        Z = lift.variable
        own = lift.constraints[0]
        users = [place for place, part in enumerate(parts) if part is not own and Z.id in algebra.variables(part)]
        if lift.quotient is None or len(users) != 1:
            continue
        origin = users[0] - 1
        is_typed = 0 <= origin < len(restated.model.statement.constraints) and origin not in corners
        if is_typed and (found := _ceiling(algebra, parts[users[0]], Z)):
            ceiling, corners[origin] = found
            parts[users[0]] = schur_cone(ceiling, *lift.quotient)
            gone |= {id(Z), id(own)}
    kept = [part for part in parts if id(part) not in gone]
    return replace(
        restated, parts=kept, added=[each for each in restated.added if id(each) not in gone], corners=corners
    )


def _ceiling(algebra: Algebra, constraint: cp.Constraint, Z: cp.Variable) -> tuple[Tree, float] | None:
    """The A; and the constraint's multiplier, as a multiple of that of the new cone's corner."""
    is_cone = isinstance(constraint, cp.PSD)
    if not (is_cone or is_equality(constraint)) or constraint.expr.shape != Z.shape:
        return None
    words = algebra.addends(constraint.expr)
    own = [word for word in words if any(Z.id in algebra.variables(each.tree) for each in word.letters)]
    if len(own) != 1 or len(own[0].letters) > 1 or own[0].letters[0].tree is not Z:
        return None
    weight = own[0].weight
    if not weight or (is_cone and weight > 0):
        return None
    ceiling = Product([word.scaled(-1 / weight) for word in words if word not in own], Z.shape).tree()
    if is_cone:
        return ceiling, -1 / weight
    return (ceiling, 1 / weight) if algebra.is_symmetric(ceiling) else None
