"""Quadratics as linear functions of the moment matrix [1, x'; x, x x']."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..arrays import Array
from .graph import ONE, Call, Nodes
from .model import IMPLIED, Membership, Model
from .quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class Lifted:
    """A model whose quadratics are linear in the entries of `moments`, which is kept semidefinite."""

    model: Model
    moments: Nodes

    @classmethod
    def of(cls, model: Model) -> "Lifted":
        """The model must be normal, with an objective and rows of degree at most two."""
        graph, order = model.graph, len(model.variables) + 1
        products = graph.variables(order * (order - 1) // 2)
        ids = np.zeros((order, order), int)
        ids[0] = np.append(ONE, model.variables.ids)
        ids[1:, 1:][np.triu_indices(order - 1)] = products.ids
        moments = products.at(np.maximum(ids, ids.T))
        nodes = graph.concatenate([model.objective, model.rows])
        H, owner, node = Quadratic.of(nodes).gram(np.arange(len(nodes)), whole=True)
        H, place = H.tocoo(), np.searchsorted(ids[0], node)
        linear = moments[place[H.row], place[H.col]].totals(owner[H.row], len(nodes), H.data)
        cone = Membership(Call(cp.Variable((order, order)) >> 0, (None,)), moments.reshape(-1), IMPLIED)
        lifted = model.with_variables(np.ones(order - 1, bool), products)
        changes = {"objective": linear[:1], "rows": linear[1:], "domains": model.domains[model.domains.is_affine()]}
        return cls(lifted.edited(memberships=(*model.memberships, cone), **changes), moments)

    def matrix(self, point: Array) -> Array:
        return self.model.at(self.moments, point).value
