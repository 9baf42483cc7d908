"""‖Y - A Z‖² over projections Z, read term by term. That is exact, and quicker than sampling."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression

from ...arrays import Array, dense
from ...certificates.definite import accumulated, spectral_error
from ...certificates.proof import Increasing
from ...forms.monotone import under_roots
from ...graph.nodes import Nodes
from .distances import Distance
from .projection_program import Projection
from .projections import RankLimits, SquareMatrix
from .proof import TraceProblem, slant


def least_squares(
    objective: Nodes, matrix: SquareMatrix, ranks: RankLimits
) -> tuple[Projection, tuple[Increasing, ...]] | None:
    """The program, and the way back from its cost."""
    inner, outer_functions = under_roots(objective)
    for A, G, is_flipped in _images(matrix):
        distance = Distance.of(inner, G, may_differ=True)
        if distance is not None and distance.is_unweighted:
            fit = _Fit(A, distance.target.T if is_flipped else distance.target)
            return Projection(fit.as_trace(ranks), 0.0, fit.least_cost_at), (*distance.bound_back, *outer_functions)
    return None


def _images(matrix: SquareMatrix) -> Iterator[tuple[Array | None, Nodes, bool]]:
    """A, the nodes of A Z, and whether they are transposed: for each product that is kept whole, and then for Z."""
    graph = matrix.model.graph
    for node, call in graph.calls.items():
        if type(call.template) is not MulExpression or call.template.ndim != 2:
            continue
        left, right = call.data
        inputs = graph.inputs(node)
        is_of_z = np.array_equal(inputs, matrix.ids.ravel()) or np.array_equal(inputs, matrix.ids.T.ravel())
        factor = call.template.args[0 if left is None else 1]
        if is_of_z and factor.shape == matrix.ids.shape:
            G = Nodes(graph, call.outputs(node).reshape(call.template.shape))
            yield dense(right.T if left is None else left).astype(float, copy=False), G, left is None
    yield None, Nodes(graph, matrix.ids), False


@dataclass(frozen=True, eq=False)
class _Fit:
    """‖Y - A Z‖², where A is None for the identity."""

    A: Array | None
    Y: Array

    def as_trace(self, ranks: RankLimits) -> TraceProblem:
        """With Z² = Z, it is ‖Y‖² + trace(A'(A - 2Y) Z)."""
        A = self.A
        Y = self.Y
        if A is None:
            C = -(Y + Y.T)
            error = accumulated(np.abs(C), 1)
            diagonal = np.diag_indices(len(C))
            C[diagonal] += 1
            error[diagonal] = accumulated(np.abs(C[diagonal]), 1)
        else:
            other = A - 2 * Y
            half = A.T @ other / 2
            C = half + half.T
            sizes = np.outer(np.sqrt(_squared_lengths(A)), np.sqrt(_squared_lengths(other))) / 2
            error = accumulated(sizes + sizes.T, len(A) + 2)
        total = float(_squared_lengths(Y).sum())
        return TraceProblem(C, total, ranks.fewest, ranks.most, error, blur=accumulated(total, sum(Y.shape)))

    def least_cost_at(self, V: Array) -> float:
        """The least that it can be at the projection nearest to V V'."""
        A = np.eye(len(V)) if self.A is None else self.A
        miss = A @ (V @ V.T) - self.Y
        half_slope = A.T @ miss
        distance = slant(V) + spectral_error(V)
        return float(np.sum(miss**2) - distance * np.linalg.norm(half_slope + half_slope.T))


def _squared_lengths(matrix: Array) -> Array:
    """Of its columns."""
    return np.einsum("ij,ij->j", matrix, matrix)
