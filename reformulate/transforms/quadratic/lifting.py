"""Quadratics as linear functions of the moment matrix [1, y'; y, y y']."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.quadric import Quadric
from ...certificates.rounding import cancelled
from ...forms.affine import as_quadric, centre_of, is_faithful
from ...graph.calls import Call
from ...graph.model import IMPLIED, Membership, Model
from ...graph.nodes import ONE, Nodes


@dataclass(frozen=True, eq=False)
class ShorRelaxation:
    """A relaxation, linear in the entries of `moments`, which is kept semidefinite. y is the step from `centre`."""

    model: Model
    moments: Nodes
    centre: Array

    @classmethod
    def of(cls, model: Model) -> "ShorRelaxation":
        """The model must be normal, with an objective and a few rows of degree at most two."""
        cost, *rows = (as_quadric(model.rows.at([node]), model.variables) for node in model.expressions.ids)
        centre = _centre(cost, rows)
        order = len(model.variables) + 1
        entries = model.graph.variables(order * (order + 1) // 2 - 1)
        moments = _moment_matrix(entries, order)
        lifted = model.with_variables(np.zeros(len(model.variables), bool), entries).keeping(np.zeros(0, int))
        for row, is_equal, origin in zip(rows, model.equal, model.origin):
            centred = row.restricted(centre)
            if is_equal and not _is_data(centred):  # each side is underestimated in its own way
                lifted = lifted.adding(_linear(centred, moments), False, origin)
                lifted = lifted.adding(_linear(centred.scaled(-1.0), moments), False, origin)
            else:
                lifted = lifted.adding(_linear(centred, moments), is_equal, origin)
        objective = _linear(cost.restricted(centre), moments)
        cone = Membership(Call(cp.Variable((order, order)) >> 0, (None,)), moments.reshape(-1), IMPLIED)
        lifted = lifted.edited(objective=objective, domains=model.domains[:0], memberships=(cone,))
        return cls(lifted, moments, centre)

    def matrix(self, point: Array) -> Array:
        """The moment matrix at a point of the relaxation, with the 1 first."""
        return np.roll(self.model.at(self.moments, point).value, 1, axis=(0, 1))


def _centre(cost: Quadric, rows: list[Quadric]) -> Array:
    """A point where the factors are small: first those of the rows, each of which counts the same."""
    together = cost.scaled(0.0)
    for row in rows:
        size = np.abs(row.weight[row.is_curved]).sum()
        together = together.plus(1 / (size or 1), row)
    return centre_of(together, cost)


def _moment_matrix(entries: Nodes, order: int) -> Nodes:
    """The symmetric matrix of these entries and a 1, which is last, as in a Quadric."""
    upper = np.zeros((order, order), int)
    upper[np.triu_indices(order)] = np.append(ONE, entries.ids)
    symmetric = np.maximum(upper, upper.T)
    return entries.at(np.roll(symmetric, -1, axis=(0, 1)))


def _linear(function: Quadric, moments: Nodes) -> Nodes:
    """A linear function of the moments that is no more than this quadratic."""
    return moments.reshape(1, -1).reduce(weights=_underestimate(function).ravel())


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
    # In any units u, |y'Ey| is at most the sum of y[i]² u[i] (E @ (1 / u))[i].
    fallback = np.where(error.any(axis=0), error.max(axis=0), 1.0)
    unit = np.sqrt(np.where(error.diagonal() > 0, error.diagonal(), fallback))
    return matrix - np.diag(unit * (error @ (1 / unit)))
