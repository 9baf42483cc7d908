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
        graph, goal = model.graph, model.objective.terms()
        terms = goal[goal.node != ONE]
        if not len(terms.node) or np.any(graph.kind[terms.node] != Kind.OUTPUT) or np.any(terms.weight < 0):
            return None
        owners, points, centres = graph.children(terms.node).node, [], None
        for node in np.unique(owners):
            call, inputs = graph.calls[node], graph.children(np.array([node])).node
            if not isinstance(call.template, nearest_sq_dist) or call.data[0] is None or call.data[1] is not None:
                return None
            centres = inputs.reshape(call.template.args[1].shape[0], -1) if centres is None else centres
            if not np.array_equal(inputs, centres.ravel()) or not np.array_equal(np.sort(inputs), model.variables.ids):
                return None
            points.append(dense(call.data[0]).reshape(call.template.size, -1)[terms.node[owners == node] - node - 1])
        assert centres is not None
        offset = float(goal.weight[goal.node == ONE].sum())
        return cls(np.vstack(points), terms.weight, offset, np.searchsorted(model.variables.ids, centres))

    def point(self, centres: Array) -> Array:
        x = np.empty(self.places.size)
        x[self.places] = centres
        return x
