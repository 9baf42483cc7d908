"""Finite ranges for big-M constants and boxes: proved, never guessed."""

from dataclasses import replace
from itertools import islice

import numpy as np

from ..arrays import Array, largest
from ..certificates.proof import Condition, Proof
from ..certificates.relaxations import WithinRanges
from ..programs.base import Context
from ..programs.conic import findings
from .conic import ConicForm
from .epigraph import is_convex
from .graph import Nodes
from .model import Model
from .quadratic import Quadratic, as_squares

MOST_SOLVES = 600


class Extremes:
    """Ranges over the feasible points that are no worse than the best one known."""

    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context, self.ceiling = model.normal, context, np.inf
        self.conditions: list[Condition] = []
        self.finest = finest_term(model, 1.0 if context.incumbent is None else largest(context.incumbent))
        if context.incumbent is not None:
            cost = model.at(model.objective, context.incumbent).value.item()
            self.ceiling = cost + 1e-6 * abs(cost) + 1e-12
            sublevel = self.model.objective - self.ceiling
            self.model = self.model.restricted(
                model.graph.concatenate([sublevel, _convex_below(sublevel, self.model)])
            ).normal

    def of(self, nodes: Nodes) -> tuple[Array, Array]:
        """By intervals; and where those leave an end open, by a convex solve."""
        ends = np.array(self.model.ranges.of(nodes)) * [[1], [-1]]
        if len(open_ends := np.argwhere(np.isinf(ends) & nodes.is_affine())) and len(open_ends) <= MOST_SOLVES:
            layout = ConicForm(self.model).layout(nodes[nodes.is_affine()])
            for side, k in open_ends:
                cost = layout.vector(nodes[[k]]) * (1 - 2 * side)
                conic = replace(layout.feasible, q=cost[:-1], c=float(cost[-1]))
                for found in islice(findings(conic, replace(self.context, solver=None, options={})), 4):
                    if found.proof is not None and np.isfinite(least := found.proof.bound().value):
                        ends[side, k] = least - 1e-8 * abs(least)
                        self.conditions.append(Condition("a range", found.proof, ends[side, k]))
                        break
        return ends[0], -ends[1]

    def supporting(self, proof: Proof) -> Proof:
        return WithinRanges(proof, tuple(self.conditions), self.ceiling, self.finest)


def finest_term(model: Model, size: float) -> float:
    """A cost that is negligible beside each of the objective's terms, where the variables have about this size."""
    terms = model.objective.terms()
    point = max(size, 1) * np.random.default_rng(0).uniform(0.5, 1.5, len(model.variables))
    sizes = np.abs(terms.weight * model.at(model.rows.at(terms.node), point).value)
    return 1e-4 * float(sizes[sizes > 0].min(initial=np.inf))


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
