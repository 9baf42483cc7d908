"""Finds what the user typed for a node. The normal form has rescaled it, and has lost its arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..atoms.base import NonconvexAtom
from .dependence import involves
from .nodes import Kind, Nodes
from .normal import are_equal, proportional, simplify


@dataclass(frozen=True, eq=False)
class Phrase:
    """A typed subtree, one entry of which is `multiple` times the node."""

    tree: cp.Expression
    multiple: float


class Phrasebook:
    """Subtrees with their nodes, arguments first. Of several that fit, it gives the first of the fewest entries."""

    def __init__(self, trees: Sequence[cp.Expression], nodes: Sequence[Nodes]) -> None:
        sizes = np.array([each.ids.size for each in nodes])
        order = np.argsort(sizes, kind="stable")
        self._trees = trees
        self._owner = order.repeat(sizes[order])
        self._entries = simplify(nodes[0].graph.concatenate([nodes[k] for k in order]))
        self._scale, self._core, self._offset = proportional(self._entries)

    def phrase(self, node: Nodes) -> Phrase | None:
        (scale,), core, (offset,) = proportional(node)
        has_core = (self._core.ids == core.ids) & (self._scale != 0)
        fits = has_core & are_equal(self._offset * scale, offset * self._scale)
        if not fits.any():
            return None
        first = fits.argmax()
        return Phrase(self._trees[self._owner[first]], self._scale[first] / scale)

    def holder(self, node: Nodes) -> cp.Expression | None:
        """The innermost subtree that has the node's terms in it."""
        return next(iter(self._holding(_atoms(node))), None)

    def source(self, node: Nodes) -> cp.Expression | None:
        """The subtree from which a rule is likely to have derived the node: one with the same arguments."""
        arguments = _atoms(node)[-1:].inner()
        trees = self._holding(arguments)
        if np.all(arguments.kind == Kind.VARIABLE):  # which could be in any subtree
            trees = [tree for tree in trees if isinstance(tree, NonconvexAtom)]
        return next(iter(trees), None)

    def _holding(self, parts: Nodes) -> list[cp.Expression]:
        """The nonlinear subtrees that hold the first and the last of these nodes, the innermost first."""
        holds = ~self._entries.is_affine() & involves(self._entries, parts[:1]) & involves(self._entries, parts[-1:])
        return [self._trees[owner] for owner in np.unique(self._owner[holds])]


def _atoms(node: Nodes) -> Nodes:
    return node.at(simplify(node).terms().varying().node)
