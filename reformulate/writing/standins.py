"""Lets the graph's rules work on a tree without the values of its Parameters: some subtrees become new variables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression

from ..arrays import dense
from ..certificates.walking import held_parameters
from ..graph.nodes import Kind, Nodes
from ..graph.ranges import Ranges
from .scope import Scope
from .trees import Part, Tree, parameters_in


@dataclass(frozen=True)
class Disguise:
    """A subtree is read as some function of a new variable, which is then `written` as the inverse of the subtree."""

    read: Callable[[Nodes], Nodes] = lambda nodes: nodes
    written: Callable[[Tree], Tree] = lambda tree: tree


PLAIN = Disguise()
# Positive data often fit a rule only like this, as in sqrt(x² + a) and log(a + exp(x)).
SQUARE = Disguise(lambda nodes: nodes**2, cp.sqrt)
EXPONENTIAL = Disguise(lambda nodes: nodes.apply(Kind.EXP), cp.log)


def openings(scope: Scope, ranges: Ranges, tree: Tree) -> Iterator[tuple[Nodes, Ranges]]:
    """Readings of the tree in which no Parameter's value shows, each with the ranges that go with it."""
    yield from _opened(scope, ranges, tree, _is_affine_part, PLAIN)
    yield from _opened(scope, ranges, tree, is_live_data, PLAIN)
    data, _ = cut_at([tree], is_live_data)
    if data and all(is_positive(scope, each) for each in data):
        yield from _opened(scope, ranges, tree, is_live_data, SQUARE)
        yield from _opened(scope, ranges, tree, is_live_data, EXPONENTIAL)


def _opened(
    scope: Scope, ranges: Ranges, tree: Tree, is_leaf: Callable[[Tree], bool], disguise: Disguise
) -> Iterator[tuple[Nodes, Ranges]]:
    leaves, others = cut_at([tree], is_leaf)
    if any(map(holds_parameters, others)):
        return
    (nodes,), standins, domains = read_openly(scope, [tree], leaves, disguise)
    facts = [standin * -ranges.sign(meaning) for standin, meaning in standins if disguise is not EXPONENTIAL]
    if any(isinstance(node, cp.Variable) for node in others):
        facts.append(ranges.facts)
    yield nodes, Ranges(scope.graph.concatenate(facts), domains) if standins else ranges


def read_openly(
    scope: Scope, trees: Sequence[Tree], leaves: Sequence[Tree], disguise: Disguise
) -> tuple[list[Nodes], list[tuple[Nodes, Nodes]], Nodes]:
    """The trees with new variables for the leaves; each of those with the leaf's own nodes; and the domains."""
    standins: dict[tuple[object, ...], tuple[Nodes, Nodes]] = {}
    known = {}
    for leaf in leaves:
        meaning = scope.read(leaf)
        # At one value, x - p and x + p may be the same nodes.
        key = meaning.ids.tobytes(), leaf.shape, structure_of(leaf) if parameters_in([leaf]) else None
        if key not in standins:
            standins[key] = scope.graph.variables(leaf.size), meaning
            scope.bind(disguise.written(leaf), standins[key][0])
        known[id(leaf)] = disguise.read(standins[key][0]).reshape(*leaf.shape)
    nodes, domains = scope.read_knowing(trees, known)
    return nodes, list(standins.values()), domains


def structure_of(tree: Tree) -> tuple[object, ...]:
    """The same for trees that were typed alike."""
    data = [dense(each.value).tobytes() for each in tree.constants()]
    return str(tree), *data, *(leaf.id for leaf in (*tree.variables(), *tree.parameters()))


def cut_at(parts: Sequence[Part], is_leaf: Callable[[Tree], bool]) -> tuple[list[Tree], list[Part]]:
    """The outermost subtrees that pass the test, and the nodes outside them."""
    leaves = []
    others = []
    seen = set()
    pending = list(parts)[::-1]
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if not isinstance(node, NegExpression | Promote | cp.Constraint) and not node.is_complex() and is_leaf(node):
            leaves.append(node)
        else:
            others.append(node)
            pending += node.args[::-1]
    return leaves, others


def holds_parameters(node: Part) -> bool:
    """Whether it is a Parameter, or keeps one outside its arguments, as an exponent is kept."""
    return not isinstance(node, cp.Variable) and bool(held_parameters(node))


def is_live_data(tree: Tree) -> bool:
    return bool(tree.is_constant() and parameters_in([tree]))


def is_positive(scope: Scope, data: Tree) -> bool:
    return bool(np.all(scope.read(data).offset() > 0))


def _is_affine_part(tree: Tree) -> bool:
    return is_live_data(tree) or bool(tree.is_affine() and not tree.is_constant())
