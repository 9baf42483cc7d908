"""The k-means objective."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, dense
from ...atoms import nearest_sq_dist
from ...graph.model import Model
from ...graph.nodes import ONE, Kind


@dataclass(frozen=True, eq=False)
class Clusters:
    """Minimise offset + Σ weights * each point's squared distance to its nearest centre. The centres are free.

    `places` holds the position among the model's variables of each centre's coordinates.
    """

    points: Array
    weights: Array
    offset: float
    places: Array

    @classmethod
    def of(cls, model: Model) -> "Clusters | None":
        graph = model.graph
        goal = model.objective.terms()
        terms = goal[goal.node != ONE]
        if not len(terms.node) or np.any(graph.kind[terms.node] != Kind.OUTPUT) or np.any(terms.weight < 0):
            return None
        owners = graph.children(terms.node).node
        calls = np.unique(owners)
        centres = _centres(model, calls[0])
        if centres is None or not np.array_equal(np.sort(centres, axis=None), model.variables.ids):
            return None
        others = (_centres(model, node) for node in calls[1:])
        if not all(other is not None and np.array_equal(other, centres) for other in others):
            return None
        points = [_points(model, node, terms.node[owners == node]) for node in calls]
        offset = float(goal.weight[goal.node == ONE].sum())
        return cls(np.vstack(points), terms.weight, offset, np.searchsorted(model.variables.ids, centres))

    def point(self, centres: Array) -> Array:
        x = np.empty(self.places.size)
        x[self.places] = centres
        return x


def _centres(model: Model, node: int) -> Array | None:
    """Their nodes, one centre in each row, if this call gives the distances of fixed points from moving centres."""
    call = model.graph.calls[node]
    if not isinstance(call.template, nearest_sq_dist):
        return None
    fixed_points, fixed_centres = call.data
    if fixed_points is None or fixed_centres is not None:
        return None
    return model.rows.at([node]).inner().ids.reshape(call.template.args[1].shape[0], -1)


def _points(model: Model, node: int, outputs: Array) -> Array:
    """Those whose distances are these outputs of the call."""
    call = model.graph.calls[node]
    return dense(call.data[0]).reshape(call.template.size, -1)[outputs - node - 1]
