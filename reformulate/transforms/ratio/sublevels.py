"""The sets {objective <= level}, as convex constraints."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.conic import Conic
from ...convexity.conic_form import ConicForm
from ...convexity.rearranging import rearrange
from ...graph.model import Model
from ...graph.nodes import Nodes


@dataclass(frozen=True, eq=False)
class Sublevels:
    """An objective over a model's constraints. A point may go on past the model's variables, as a conic one does."""

    model: Model
    objective: Nodes

    def cost(self, x: Array) -> float:
        return self.values(self.objective, x).item()

    def rows(self, level: float) -> Nodes | None:
        """Convex expressions that are at most 0 where the objective is at most this level, if rearranging finds any."""
        rearranged = rearrange(self.objective - level, np.zeros(1, bool), self.model.ranges)
        return rearranged.rows if rearranged.is_convex.all() else None

    def violation(self, level: float, x: Array) -> Conic | None:
        """The program that minimises the worst of those rows, each relative to the size of its terms at x."""
        rows = self.rows(level)
        if rows is None:
            return None
        sizes = self._sizes(rows, x)
        worst = self.model.graph.variables(1)
        form = ConicForm(self.model)
        form.add("nonneg", worst - form.upper(rows) / sizes)
        form.add("nonneg", worst + 1.0)  # so that the program is bounded
        built = form.minimise(worst)
        return None if isinstance(built, str) else built[0]

    def _sizes(self, rows: Nodes, x: Array) -> Array:
        terms = rows.terms()
        values = terms.weight * self.values(rows.at(terms.node), x)
        sizes = terms.total(np.abs(values))
        return np.where((sizes > 0) & (sizes < np.inf), sizes, 1)

    def values(self, nodes: Nodes, x: Array) -> Array:
        return self.model.at(nodes, x[: len(self.model.variables)]).value
