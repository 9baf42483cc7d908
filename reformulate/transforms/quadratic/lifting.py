"""Quadratics as linear functions of the moment matrix [1, y'; y, y y']."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.quadric import Quadric
from ...certificates.rounding import cancelled
from ...forms.affine import as_quadric, centre_of, is_faithful
from ...graph.model import IMPLIED, Membership, Model
from ...graph.nodes import ONE, Call, Nodes


@dataclass(frozen=True, eq=False)
class Lifted:
    """A relaxation, linear in the entries of `moments`, which is kept semidefinite. y is the step from `centre`."""

    model: Model
    moments: Nodes
    centre: Array

    @classmethod
    def of(cls, model: Model) -> "Lifted":
        """The model must be normal, with an objective and a few rows of degree at most two."""
        graph, order = model.graph, len(model.variables) + 1
        cost, *rows = (as_quadric(model.rows.at([node]), model.variables) for node in model.expressions.ids)
        limited = cost.scaled(0.0)
        for row in rows:
            limited = limited.plus(1 / (np.abs(row.weight[row.is_curved]).sum() or 1), row)
        centre = centre_of(limited, cost)
        entries = graph.variables(order * (order + 1) // 2 - 1)
        ids = np.zeros((order, order), int)
        ids[np.triu_indices(order)] = np.append(ONE, entries.ids)
        moments = entries.at(np.roll(np.maximum(ids, ids.T), -1, axis=(0, 1)))  # with the 1 last, as in a Quadric

        def linear(matrix: Array) -> Nodes:
            return moments.reshape(1, -1).reduce(weights=matrix.ravel())

        lifted = model.with_variables(np.zeros(order - 1, bool), entries).keeping(np.zeros(0, int))
        for row, is_equal, origin in zip(rows, model.equal, model.origin):
            centred = row.restricted(centre)
            if _is_data(centred):
                lifted = lifted.adding(linear(_underestimate(centred)), is_equal, origin)
                continue
            for side in (1.0, -1.0) if is_equal else (1.0,):
                lifted = lifted.adding(linear(_underestimate(centred.scaled(side))), False, origin)
        objective = linear(_underestimate(cost.restricted(centre)))
        cone = Membership(Call(cp.Variable((order, order)) >> 0, (None,)), moments.reshape(-1), IMPLIED)
        return cls(lifted.edited(objective=objective, domains=model.domains[:0], memberships=(cone,)), moments, centre)

    def matrix(self, point: Array) -> Array:
        return np.roll(self.model.at(self.moments, point).value, 1, axis=(0, 1))


def _is_data(function: Quadric) -> bool:
    """Whether multiplying out loses nothing, so that the coefficients are as good as the user's own."""
    return is_faithful(function) and is_faithful(function.homogeneous())


def _underestimate(function: Quadric) -> Array:
    """The matrix [A, b; b', c]. Where multiplying out loses something, its error is charged to the diagonal."""
    form = function.homogeneous()
    matrix = cancelled(form.A, form.magnitudes.A)
    if _is_data(function):
        return matrix
    error = form.error + np.abs(matrix - form.A)
    unit = np.sqrt(np.where(error.diagonal() > 0, error.diagonal(), error.max(axis=0) + ~error.any(axis=0)))
    return matrix - np.diag(unit * (error @ (1 / unit)))
