"""Spells out those expressions and constraints that stand for small problems of their own."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.constraints import PSD, SOC, ExpCone, NonNeg, PowCone3D, PowCone3DApprox, PowConeND, Zero
from cvxpy.reductions.cone2cone.approx import OpRelEntrConeQuad_canon
from cvxpy.reductions.dcp2cone.canonicalizers.suppfunc_canon import suppfunc_canon
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import PartialProblem
from cvxpy.utilities.solver_context import SolverInfo

from ..atoms.logic import Logical, either, implies
from ..errors import NoReformulation
from .conditions import spelled_out
from .walking import held_data, is_perspective, replaced, walk, with_arguments

Expansion = tuple[Any, list[cp.Constraint]]  # what takes a node's place, and what must hold beside it

_EXACT_CONES = SolverInfo(cp.CLARABEL, {Zero, NonNeg, SOC, PSD, ExpCone, PowCone3D, PowConeND})
_INNER_PROBLEMS = {indicator: "indicator", PartialProblem: "partial_optimize", SuppFuncAtom: "suppfunc"}


class Quadrature(Zero):
    """The equation that ties a quadrature to the cone that it only approximates."""


def expanded(problem: cp.Problem) -> cp.Problem:
    """The problem itself, or one with the same optimum. Its constraints keep their positions, and new ones follow."""
    return _expanded(problem, set())


def _expanded(problem: cp.Problem, taken: set[int]) -> cp.Problem:
    """One level of nesting at a time. `taken` gathers the ids of the variables that inner problems optimise."""
    parts = [problem.objective, *problem.constraints]
    nodes = _nodes(parts)
    for perspective in filter(is_perspective, nodes):
        if name := inner_problem_in([f for f in held_data(perspective) if f is not None]):
            raise NoReformulation(f"{name} cannot stand inside a perspective.")
    if not any(map(_rule, nodes)):
        return problem
    _require_minimised(nodes, parts)
    copies: dict[int, Any] = {}
    added: list[cp.Constraint] = []
    for node in nodes:
        args = [copies[id(arg)] for arg in _arguments(node)]
        copy = with_arguments(node, args)
        if isinstance(copy, PartialProblem):
            copy = _with_private_variables(copy, taken)
        rule = _rule(node)
        copies[id(node)], constraints = rule(copy) if rule else (copy, [])
        added += constraints
    objective, *constraints = (copies[id(part)] for part in parts)
    return _expanded(cp.Problem(objective, constraints + added), taken)


def inner_problem_in(expressions: list[cp.Expression]) -> str | None:
    """The name of a part whose value is the optimum of a problem of its own, if there is one."""
    return next((_INNER_PROBLEMS[type(node)] for node in _nodes(expressions) if type(node) in _INNER_PROBLEMS), None)


def _arguments(node: Any) -> list[Any]:
    return [] if type(node) in (indicator, PartialProblem) else node.args


def _nodes(parts: list[Any]) -> list[Any]:
    seen: dict[int, Any] = {}
    for node in walk(parts, seen, _arguments):
        seen[id(node)] = node
    return list(seen.values())


def _require_minimised(nodes: list[Any], parts: list[Any]) -> None:
    """An inner minimisation can join the outer one only where a lower value of it is never worse."""
    sides: dict[int, set[int]] = {id(part): {1} for part in parts}  # 1 where less is better, and -1 where more is
    for node in reversed(nodes):
        own = sides[id(node)]
        if type(node) in _INNER_PROBLEMS and own != {_side_of(node)}:
            name = _INNER_PROBLEMS[type(node)]
            raise NoReformulation(f"{name} can stand only where the DCP rules would allow it, not in a nonconvex term.")
        for place, arg in enumerate(_arguments(node)):
            sides.setdefault(id(arg), set()).update(side * _slope(node, place, side) for side in own)


def _side_of(node: Any) -> int:
    return -1 if isinstance(node, PartialProblem) and isinstance(node.args[0].objective, cp.Maximize) else 1


def _slope(node: Any, place: int, side: int) -> int:
    """1 or -1 where the node rises or falls with this argument and has the curvature for this side; otherwise 0."""
    if isinstance(node, cp.Minimize | cp.NonPos):
        return 1
    if isinstance(node, cp.Maximize | cp.NonNeg):
        return -1
    if isinstance(node, cp.constraints.Inequality):
        return -1 if place else 1
    if isinstance(node, cp.Constraint):
        return 0
    has_curvature = node.is_atom_convex() if side > 0 else node.is_atom_concave()
    if not has_curvature:
        return 0
    if node.is_incr(place):
        return 1
    return -1 if node.is_decr(place) else 0


def _with_private_variables(node: PartialProblem, taken: set[int]) -> PartialProblem:
    """CVXPY copies an inner problem to nest it in another, and all the copies optimise the same variables."""
    fixed = {variable.id for variable in node.dont_opt_vars}
    own = [variable for variable in node.variables() if variable.id not in fixed]
    shared = [variable for variable in own if variable.id in taken]
    twins = {id(variable): cp.Variable(variable.shape, **variable.attributes) for variable in shared}
    taken.update(variable.id for variable in own)
    return node.tree_copy(twins) if twins else node


def _partial_problem(node: PartialProblem) -> Expansion:
    inner = node.args[0]
    return inner.objective.expr, inner.constraints


def _support_function(node: SuppFuncAtom) -> Expansion:
    """The value of the conic dual of its maximisation."""
    return suppfunc_canon(node.copy(), node.args, _EXACT_CONES)


def _affine_perspective(node: Any) -> Expansion:
    """s f(x / s) = f(x) + (s - 1) f(0). CVXPY's own cones would keep it only from below."""
    zeros = {id(variable): cp.Constant(np.zeros(variable.shape)) for variable in node.f.variables()}
    arguments = {id(variable): arg for variable, arg in zip(node.f.variables(), node.args[1:])}
    (at_zero,) = replaced([node.f], zeros)
    (at_x,) = replaced([node.f], arguments)
    return at_x + (cp.sum(node.args[0]) - 1) * at_zero, []


def _operator_entropy_cone(cone: cp.OpRelEntrConeQuad) -> Expansion:
    lead, others = OpRelEntrConeQuad_canon(cone, None)
    return Quadrature(lead.expr), others


def _logical(constraint: Logical) -> Expansion:
    first, *others = spelled_out(constraint)
    return first, others


_RULES: dict[type, Callable[[Any], Expansion]] = {
    implies: _logical,
    either: _logical,
    indicator: lambda node: (cp.Constant(0.0), list(node.args)),
    PartialProblem: _partial_problem,
    SuppFuncAtom: _support_function,
    cp.OpRelEntrConeQuad: _operator_entropy_cone,
    # These approximate cones that solvers can take as they are.
    PowCone3DApprox: lambda cone: (PowCone3D(*cone.args, cone.alpha), []),
    cp.RelEntrConeQuad: lambda cone: (ExpCone(-cone.z, cone.x, cone.y), []),
}


def _rule(node: Any) -> Callable[[Any], Expansion] | None:
    if is_perspective(node) and node.f.is_affine():
        return _affine_perspective
    if type(node) is cp.von_neumann_entr and node.quad_approx:
        return lambda entropy: (cp.von_neumann_entr(*entropy.args), [])
    return _RULES.get(type(node))
