"""For steps that put a whole new problem, made from numbers, in the place of the typed one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.trace import Trace

from ..arrays import Array, largest
from ..certificates.proof import Increasing
from ..certificates.rounding import is_rounding
from .draft import Draft, Solved
from .trees import Tree, constant, signed, tidied, times, total

# CVXPY forms a whole product to take its trace, which is slow past this order.
LARGEST_TRACE = 40


def named(values: Any, name: str) -> Tree:
    """Data that a script calls by this name."""
    return cp.Constant(values if np.iscomplexobj(values) else tidied(values), name=name)


def inner(C: Tree, X: Tree) -> Tree:
    """trace(C @ X), for symmetric or Hermitian matrices."""
    if isinstance(C, cp.Constant) and np.array_equal(C.value, np.eye(X.shape[0])):
        trace = cp.trace(X)
    else:
        trace = Trace(C @ X) if X.shape[0] <= LARGEST_TRACE else cp.sum(cp.multiply(C.T if X.is_complex() else C, X))
    return cp.real(trace) if X.is_complex() else trace


def between(low: float, tree: Tree, high: float) -> list[cp.Constraint]:
    if low == high:
        return [tree == low]
    above = [tree >= low] if low > -np.inf else []
    below = [tree <= high] if high < np.inf else []
    return above + below


def affine_image(origin: Array, basis: Array | None, y: Tree) -> Tree:
    """origin + basis @ y, where None is the identity."""
    if basis is not None and not np.array_equal(basis, np.eye(len(basis))):
        y = named(basis, "basis") @ y
    return named(origin, "origin") + y if origin.any() else y


def in_place_of(
    draft: Draft,
    objective: Tree,
    constraints: Sequence[cp.Constraint],
    point: Solved,
    bound_back: tuple[Increasing, ...] = (),
) -> Draft:
    """The objective is in the user's sense. It takes in the first shifts and scales that lead to the model's cost."""
    sign = draft.users_sign
    factor = 1.0
    offset = 0.0
    while bound_back and bound_back[0].name in ("scale", "shift") and not bound_back[0].mirrored:
        first, bound_back = bound_back[0], bound_back[1:]
        factor *= first.p if first.name == "scale" else 1.0
        offset = first(offset)
    if is_rounding(offset, factor * max((largest(each.value) for each in objective.constants()), default=0.0)):
        offset = 0.0
    objective = total([times(constant(factor), objective), signed(sign * offset, constant(abs(offset)))])
    sense = cp.Minimize if sign > 0 else cp.Maximize
    return draft.replaced_by(cp.Problem(sense(objective), list(constraints)), point, bound_back)


def value_at(draft: Draft, point: Solved) -> Tree:
    """The user's objective at a point of the model."""
    return valued_at_its_point(draft, draft.objective, ()).with_meanings(draft.entries_of(point)).value


def valued_at_its_point(draft: Draft, objective: Tree, constraints: Sequence[cp.Constraint]) -> Draft:
    """With a problem whose minimiser is the answer, but whose optimal value says nothing."""
    return replace(draft.with_objective(1, objective, draft.objective), constraints=tuple(constraints))
