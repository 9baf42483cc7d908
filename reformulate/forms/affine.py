"""Affine maps as dense arrays, and the solutions of linear equalities."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, dense, largest
from ..certificates.quadratic import Quadric
from .graph import Kind, Nodes
from .normal import simplify
from .quadratic import Quadratic, weighted_product


@dataclass(frozen=True, eq=False)
class Flat:
    """The points origin + basis @ y of some variables. The basis is None if it is the identity."""

    variables: Nodes
    origin: Array
    basis: Array | None = None

    def point(self, y: Array) -> Array:
        return self.origin + (y if self.basis is None else self.basis @ y)

    def quadric(self, node: Nodes) -> Quadric:
        """A quadratic expression as a function of y."""
        quadratic, variables, origin, basis = Quadratic.of(node), self.variables, self.origin, self.basis
        (L, left), (R, right), (g, c) = (
            nodes.affine(variables) for nodes in (quadratic.left, quadratic.right, quadratic.rest)
        )
        left, right, weight = left + L @ origin, right + R @ origin, quadratic.products.weight
        A = dense(weighted_product(L, weight, R))
        A, b = (A + A.T) / 2, (L.T @ (weight * right) + R.T @ (weight * left) + dense(g)[0]) / 2
        value = float(weight @ (left * right) + (g @ origin + c)[0])
        if basis is None:
            return Quadric(A, b, value)
        # What the restriction cancels must be exactly zero, or noise would pass for curvature.
        rounding, reduced, slope = 8 * len(A) * EPS, basis.T @ A @ basis, basis.T @ b
        reduced[np.abs(reduced) <= rounding * (np.abs(basis.T) @ np.abs(A) @ np.abs(basis))] = 0
        slope[np.abs(slope) <= rounding * (np.abs(basis.T) @ np.abs(b))] = 0
        return Quadric((reduced + reduced.T) / 2, slope, value)


def dense_map(nodes: Nodes, variables: Nodes) -> tuple[Array, Array] | None:
    """(A, b) with the nodes equal to A @ variables + b, if they are affine. Deferred products stay unspelled."""
    graph, terms = nodes.graph, nodes.terms()
    is_output = graph.kind[terms.node] == Kind.OUTPUT
    outputs, rest = terms[is_output], graph.add(Kind.SUM, terms[~is_output])
    calls = np.unique(graph.children(outputs.node).node)
    if len(calls) == 1 and calls[0] in graph.deferred and rest.is_affine().all():
        matrix, inputs = graph.calls[calls[0]].data[0], nodes.at(calls).inner()
        if np.array_equal(inputs.ids, variables.ids):
            A, (extra, b) = outputs.matrix(calls[0] + 1 + np.arange(len(matrix))) @ matrix, rest.affine(variables)
            return A + extra if extra.nnz else A, b
    if not (nodes.is_affine().all() or (nodes := simplify(nodes)).is_affine().all()):
        return None
    A, b = nodes.affine(variables)
    return dense(A), b


def solve_equalities(equalities: Nodes, variables: Nodes) -> Flat | None:
    """The solutions, where there are many."""
    if not len(equalities):
        return Flat(variables, np.zeros(len(variables)))
    A, b = equalities.affine(variables)
    scale = np.maximum(abs(A).max(axis=1).toarray(), np.finfo(float).tiny)
    A, b = dense(A) / scale[:, None], -b / scale
    # Solving for pivot variables, rather than rotating all of them, keeps each in its own units.
    Q, R, order = sla.qr(A, mode="economic", pivoting=True)
    rank = int(np.sum(np.abs(R.diagonal()) > 8 * max(A.shape) * EPS * largest(R.diagonal())))
    origin, basis = np.zeros(len(variables)), np.zeros((len(variables), len(variables) - rank))
    origin[order[:rank]] = sla.solve_triangular(R[:rank, :rank], Q[:, :rank].T @ b)
    basis[order] = np.vstack([-sla.solve_triangular(R[:rank, :rank], R[:rank, rank:]), np.eye(basis.shape[1])])
    is_consistent = largest(A @ origin - b) <= 1e-10 * (largest(origin) + largest(b))
    return Flat(variables, origin, basis) if is_consistent and basis.size else None
