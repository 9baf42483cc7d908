"""Finite ranges for big-M constants and boxes: proved, never guessed."""

from itertools import islice

import numpy as np

from ..arrays import Array
from ..certificates.conic import Conic
from ..certificates.duals import Ray
from ..certificates.proof import Condition, GivenRanges, Proof
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.normal import simplify
from ..graph.quadratic import Quadratic, as_squares
from ..programs.conic import findings
from ..programs.contract import Context
from .conic_form import ConicForm
from .epigraph import is_convex

MOST_SOLVES = 600
MOST_ATTEMPTS = 4  # at each
MOST_FAILURES = 4  # in a row, after which the rest are likely to be open too
# Each end is moved outwards by this share, so that it still holds where another machine recomputes it.
MARGIN = 1e-8


class Extremes:
    """Ranges over the feasible points that cost at most a ceiling. Any is sound: no bound is claimed above it."""

    def __init__(self, model: Model, context: Context, ceiling: float = np.inf) -> None:
        self.model = model.normal
        self.context = context
        self.ceiling = ceiling
        self.conditions: list[Condition] = []
        self._solved: dict[int, float] = {}
        if ceiling < np.inf:
            excess = self.model.objective - ceiling
            self.model = self.model.adding(model.graph.concatenate([excess, _convex_below(excess, self.model)])).normal

    def of(self, nodes: Nodes, is_thorough: bool = False) -> tuple[Array, Array]:
        """By intervals; and by a convex solve where those leave an end open, or for every end if `is_thorough`."""
        least, most = np.split(self.highest(nodes.graph.concatenate([-nodes, nodes]), is_thorough), 2)
        return -least, most

    def highest(self, nodes: Nodes, is_thorough: bool = False) -> Array:
        nodes = simplify(nodes)
        _, most = self.model.ranges.of(nodes)
        is_wanted = (np.isinf(most) | is_thorough) & nodes.is_affine()
        if 0 < is_wanted.sum() <= MOST_SOLVES:
            self._solve_for(nodes[is_wanted].distinct())
            most[is_wanted] = np.minimum(
                most[is_wanted], [self._solved.get(node, np.inf) for node in nodes.ids[is_wanted]]
            )
        return most

    def _solve_for(self, nodes: Nodes) -> None:
        nodes = nodes[~np.isin(nodes.ids, list(self._solved))]
        if not len(nodes):
            return
        layout = ConicForm(self.model).layout(nodes)
        failures = 0
        for place, node in enumerate(nodes.ids):
            has_chance = failures < MOST_FAILURES and self.context.remaining > 0
            self._solved[node] = -self._least(layout.minimising(-nodes[[place]])) if has_chance else np.inf
            failures = failures + 1 if self._solved[node] == np.inf else 0

    def _least(self, conic: Conic) -> float:
        for found in islice(findings(conic, self.context.without_solver()), MOST_ATTEMPTS):
            if isinstance(found.proof, Ray):
                break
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
