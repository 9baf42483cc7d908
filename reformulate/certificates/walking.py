"""Walks over CVXPY's trees. CVXPY's own visit a shared subtree once for each path to it, and they recurse."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import cvxpy as cp
from cvxpy.atoms.perspective import PerspectiveAtom

from ..atoms.logic import Logical


def walk(
    roots: Iterable[cp.Expression],
    known: Mapping[int, Any],
    args: Callable[[cp.Expression], list[cp.Expression]] = attrgetter("args"),
) -> Iterator[cp.Expression]:
    """Each node not yet in `known`, arguments first. The caller records it there, under its `id`."""
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if id(node) in known:
            stack.pop()
        elif waiting := [arg for arg in args(node) if id(arg) not in known]:
            stack.extend(waiting[::-1])
        else:
            yield stack.pop()


def subtrees(roots: Iterable[cp.Expression]) -> list[cp.Expression]:
    """Each node once, arguments first."""
    seen: dict[int, cp.Expression] = {}
    for node in walk(roots, seen):
        seen[id(node)] = node
    return list(seen.values())


def replaced(parts: Sequence[Any], substitutes: Mapping[int, cp.Expression]) -> list[Any]:
    """Expressions and constraints with new subtrees in place of some, which are given by their Python `id`."""
    copies = dict(substitutes)
    for node in walk(parts, copies):
        copies[id(node)] = with_arguments(node, [copies[id(arg)] for arg in node.args])
    return [copies[id(part)] for part in parts]


def with_arguments(node: Any, args: list[cp.Expression]) -> Any:
    """The node itself if these are its own arguments, and otherwise a copy."""
    return node if all(new is old for new, old in zip(args, node.args)) else rebuilt(node, args)


def rebuilt(node: Any, args: list[cp.Expression]) -> Any:
    """An atom or a constraint like this one, with other arguments."""
    if isinstance(node, cp.Constraint) and not isinstance(node, Logical):
        return type(node)(*args, *node.get_data()[:-1])  # the last item is its id
    if is_perspective(node) and all(isinstance(arg, cp.Variable) for arg in args):
        twins = {id(old): new for old, new in zip(node.f.variables(), args[1:])}
        f, *f_recession = replaced([each for each in held_data(node) if each is not None], twins)
        return cp.perspective(f, args[0], *f_recession)
    return node.copy(args)


def without_caches(problem: cp.Problem) -> cp.Problem:
    """The same trees in a new problem. What CVXPY's solvers leave on the old one does not pickle."""
    return cp.Problem(problem.objective, problem.constraints)


def nodes_of(problem: cp.Problem) -> list[cp.Expression]:
    constrained = [arg for constraint in problem.constraints for arg in constraint.args]
    return subtrees([problem.objective.expr, *constrained])


def variables_of(problem: cp.Problem) -> list[cp.Variable]:
    """`problem.variables()`, which takes quadratic time on a sum that was typed in a loop."""
    leaves = [node for node in nodes_of(problem) if not node.args]
    return list({variable.id: variable for leaf in leaves for variable in leaf.variables()}.values())


def parameters_of(problem: cp.Problem) -> list[cp.Parameter]:
    """All of them. `problem.parameters()` misses those inside a perspective."""
    by_id = {}
    for node in (*nodes_of(problem), *problem.constraints):
        for parameter in held_parameters(node):
            by_id[parameter.id] = parameter
    return list(by_id.values())


def held_parameters(node: cp.Expression | cp.Constraint) -> list[cp.Parameter]:
    """The Parameters that a node is, or keeps outside its arguments: as an exponent, a bound, a perspective's."""
    if not node.args:
        return node.parameters()
    expressions = [item for item in held_data(node) if isinstance(item, cp.Expression)]
    return [parameter for expression in expressions for parameter in expression.parameters()]


def held_data(node: cp.Expression | cp.Constraint) -> list[Any]:
    """What a node keeps outside its arguments."""
    if is_perspective(node):
        return [node.f, node.f_recession]
    return node.get_data() or []


def is_perspective(node: cp.Expression) -> bool:
    return isinstance(node, PerspectiveAtom)
