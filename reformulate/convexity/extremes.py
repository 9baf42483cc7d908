"""Finite ranges for big-M constants and boxes: proved, never guessed."""

from dataclasses import replace
from itertools import islice

import numpy as np

from ..arrays import Array
from ..certificates.conic import Conic
from ..certificates.proof import Condition, GivenRanges, Proof
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.quadratic import Quadratic, as_squares
from ..programs.conic import findings
from ..programs.contract import Context
from .conic_form import ConicForm
from .epigraph import is_convex

MOST_SOLVES = 600


class Extremes:
    """Ranges over the feasible points that cost at most a ceiling. Any is sound: no bound is claimed above it."""

    def __init__(self, model: Model, context: Context, ceiling: float = np.inf) -> None:
        self.model = model.normal
        self.context = context
        self.ceiling = ceiling
        self.conditions: list[Condition] = []
        self._solved: dict[tuple[int, int], float] = {}
        if self.ceiling < np.inf:
            sublevel = self.model.objective - self.ceiling
            self.model = self.model.adding(
                model.graph.concatenate([sublevel, _convex_below(sublevel, self.model)])
            ).normal

    def of(self, nodes: Nodes, is_thorough: bool = False) -> tuple[Array, Array]:
        """By intervals; and by a convex solve where those leave an end open, or for every end if `is_thorough`."""
        ends = np.array(self.model.ranges.of(nodes)) * [[1], [-1]]
        open_ends = np.argwhere((np.isinf(ends) | is_thorough) & nodes.is_affine())
        if 0 < len(open_ends) <= MOST_SOLVES:
            layout = ConicForm(self.model).layout(nodes[nodes.is_affine()])
            for side, k in open_ends:
                if (key := (side, nodes.ids[k])) not in self._solved and self.context.remaining > 0:
                    cost = layout.vector(nodes[[k]]) * (1 - 2 * side)
                    self._solved[key] = self._least(replace(layout.feasible, q=cost[:-1], c=float(cost[-1])))
                ends[side, k] = max(ends[side, k], self._solved.get(key, -np.inf))
        return ends[0], -ends[1]

    def _least(self, conic: Conic) -> float:
        for found in islice(findings(conic, self.context.without_solver()), 4):
            if found.proof is not None and np.isfinite(least := found.proof.bound().value):
                least -= 1e-8 * abs(least)  # outwards, so that it still holds where another machine recomputes it
                self.conditions.append(Condition("a range", found.proof, least))
                return least
        return -np.inf

    def supporting(self, proof: Proof) -> Proof:
        return GivenRanges(proof, tuple(self.conditions), self.ceiling)


def convex_terms(node: Nodes, model: Model) -> tuple[Nodes, Nodes]:
    """One expression as a convex part and the rest. Its quadratic part goes whole if it can."""
    quadratic = Quadratic.of(node)
    is_whole = as_squares(node).holds.all()
    terms = (quadratic.rest if is_whole else node).terms()
    fits = is_convex(node.at(terms.node) * terms.weight, model.ranges)
    rest = (node.at(terms.node[~fits]) * terms.weight[~fits]).reduce().reshape(1)
    return node - rest, rest


def _convex_below(node: Nodes, model: Model) -> Nodes:
    convex, rest = convex_terms(node, model)
    floor = model.ranges.of(rest)[0]
    return convex + floor if np.isfinite(floor[0]) else node[:0]
