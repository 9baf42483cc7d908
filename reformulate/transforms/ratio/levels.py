"""The test of one level of a quasiconvex objective, as CVXPY trees. At the optimal level, it finds an optimal point."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.hstack import Hstack

from ...certificates.constraints import sides
from ...certificates.proof import Increasing
from ...writing.convex_writer import ConvexWriter, NotConvex
from ...writing.draft import Draft
from ...writing.replacing import named, valued_at_its_point
from ...writing.respeller import Respeller
from ...writing.trees import Tree, factors_of, signed, times, top_and_bottom
from ...writing.writer import Writer
from .bisection_program import Bisection
from .dinkelbach import Dinkelbach
from .pencil_levels import PencilLevels

Quotient = tuple[Tree, Tree]


def level_test(draft: Draft, program: Bisection, bound_back: tuple[Increasing, ...]) -> Draft:
    level = program.best_level()
    if level is None:
        return Respeller(draft).completed(cp.Constant(0.0))
    if not isinstance(program, Dinkelbach):
        return _at_fixed_level(draft, program, level)
    if typed := _typed_quotients(draft, draft.objective):
        offset = sum(shift.p for shift in bound_back)
        try:
            return _at_live_level(draft, typed, draft.sign * (level + offset))
        except NotConvex:
            pass
    sign = draft.users_sign
    writer = Writer(draft.scope)
    tops = writer.expression(program.ratios.tops * sign)
    bottoms = writer.expression(program.ratios.bottoms)
    worst = cp.max(tops / bottoms) if sign > 0 else cp.min(tops / bottoms)
    return _at_live_level(draft.with_cost(sign, worst, bound_back), [(tops, bottoms)], sign * level)


def _typed_quotients(draft: Draft, tree: Tree) -> list[Quotient] | None:
    """The tops and the positive bottoms of the ratios of which this is the worst."""
    worst_of = (cp.max, cp.maximum) if draft.sign > 0 else (cp.min, cp.minimum)
    if isinstance(tree, (*worst_of, Hstack, cp.reshape)):
        found = [_typed_quotients(draft, arg) for arg in tree.args]
        return None if any(each is None for each in found) else [pair for each in found for pair in each or ()]
    top, bottom = top_and_bottom(factors_of(tree))
    signs = draft.model.ranges.without_quotients.sign(draft.scope.read(bottom))
    if (bottom.is_constant() and tree is draft.objective) or not signs[0] or np.any(signs != signs[0]):
        return None
    return [(signed(signs[0], top), signed(signs[0], bottom))]


def _at_live_level(draft: Draft, quotients: list[Quotient], start: float) -> Draft:
    """Dinkelbach's iteration: the level moves to the objective's value at each solution."""
    respeller = Respeller(draft)
    is_curved = not all(bottom.is_affine() for _, bottom in quotients)
    level_sign = 1 if start >= 0 else -1
    signs = {"nonneg" if level_sign > 0 else "nonpos": True} if is_curved else {}
    level = cp.Parameter(name="level", value=start, **signs)
    rows = []
    for top, bottom in quotients:
        top = respeller.expression(top, draft.sign)
        reached = times(level, respeller.expression(bottom, -draft.sign * level_sign))
        rows.append(top - reached if draft.sign > 0 else reached - top)
    return replace(_least_excess(respeller, rows), update=(level, draft.objective))


def _at_fixed_level(draft: Draft, program: Bisection, level: float) -> Draft:
    draft.require_numbers()
    rows = program.sublevels.rows(level)
    if rows is None:
        raise NotConvex
    writer = ConvexWriter(draft.scope, draft.model.ranges)
    written = writer.expression(rows, 1)
    respeller = Respeller(draft)
    respeller.added += writer.added
    return _least_excess(respeller, [written])


def loosest_at_level(draft: Draft, program: Bisection, sublevels: PencilLevels) -> Draft:
    """With a number in place of t, and the constraints that hold it loosened by as little as they need."""
    draft.require_numbers()
    level = program.best_level()
    is_t = [each.size == 1 and np.array_equal(draft.scope.read(each).ids, sublevels.t.ids) for each in draft.variables]
    if level is None or not any(is_t):
        raise NotConvex
    t = draft.variables[is_t.index(True)]
    excess = cp.Variable(name="excess")
    constraints = [
        _loosened(each, excess) if any(variable is t for variable in each.variables()) else each
        for each in draft.constraints
        if any(variable is not t for variable in each.variables())
    ]
    fixed = named(np.full(t.shape, sublevels.t_at(level)), t.name())
    draft = replace(draft, constraints=tuple(constraints)).substituted({t: fixed})
    draft = Respeller(draft).completed(draft.objective)
    return valued_at_its_point(draft, excess, [*draft.constraints, excess >= -1])


def _loosened(constraint: cp.Constraint, excess: Tree) -> cp.Constraint:
    if pair := sides(constraint):
        return pair[0] <= pair[1] + excess
    (matrix,) = constraint.args
    return matrix + excess * np.eye(matrix.shape[0]) >> 0


def _least_excess(respeller: Respeller, rows: list[Tree]) -> Draft:
    """The floor keeps it bounded."""
    excess = cp.Variable(name="excess")
    draft = respeller.completed(respeller.draft.objective)
    tests = [*(row <= excess for row in rows), excess >= -1]
    return valued_at_its_point(draft, excess, [*tests, *draft.constraints])
