"""Finite ranges for big-M constants and boxes: proved, never guessed."""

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
from .cone_builder import Layout
from .conic_form import ConicForm
from .epigraph import is_convex

MOST_SOLVES = 600
MOST_ATTEMPTS = 4  # at each
# Each end is moved outwards by this share, so that it still holds where another machine recomputes it.
MARGIN = 1e-8


class Extremes:
    """Ranges over the feasible points that cost at most a ceiling. Any is sound: no bound is claimed above it."""

    def __init__(self, model: Model, context: Context, ceiling: float = np.inf) -> None:
        self.model = model.normal
        self.context = context
        self.ceiling = ceiling
        self.conditions: list[Condition] = []
        self._solved: dict[tuple[int, int], float] = {}
        if ceiling < np.inf:
            excess = self.model.objective - ceiling
            self.model = self.model.adding(model.graph.concatenate([excess, _convex_below(excess, self.model)])).normal

    def of(self, nodes: Nodes, is_thorough: bool = False) -> tuple[Array, Array]:
        """By intervals; and by a convex solve where those leave an end open, or for every end if `is_thorough`."""
        low, high = self.model.ranges.of(nodes)
        least = {1: low, -1: -high}  # of each expression, and of its negative
        is_affine = nodes.is_affine()
        wanted = [
            (side, k) for side in least for k in np.flatnonzero((np.isinf(least[side]) | is_thorough) & is_affine)
        ]
        if 0 < len(wanted) <= MOST_SOLVES:
            layout = ConicForm(self.model).layout(nodes[is_affine])
            for side, k in wanted:
                least[side][k] = max(least[side][k], self._solved_least(layout, nodes[[k]], side))
        return least[1], -least[-1]

    def _solved_least(self, layout: Layout, node: Nodes, side: int) -> float:
        key = (side, node.ids.item())
        if key not in self._solved and self.context.remaining > 0:
            self._solved[key] = self._least(layout.minimising(side * node))
        return self._solved.get(key, -np.inf)

    def _least(self, conic: Conic) -> float:
        for found in islice(findings(conic, self.context.without_solver()), MOST_ATTEMPTS):
            least = -np.inf if found.proof is None else found.proof.bound().value
            if np.isfinite(least):
                least -= MARGIN * abs(least)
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
    """A convex expression that is nowhere above this one on the feasible set; or none."""
    convex, rest = convex_terms(node, model)
    floor, _ = model.ranges.of(rest)
    return convex + floor if np.isfinite(floor[0]) else node[:0]
