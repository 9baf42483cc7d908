"""Affine maps as dense arrays, and the solutions of linear equalities."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import Array, dense
from ..certificates.quadric import Factors, Quadric
from ..certificates.rounding import cancelled
from ..graph.nodes import ONE, ZERO, Kind, Nodes
from ..graph.normal import simplify
from ..graph.quadratic import Quadratic
from ..programs.elimination import Elimination, flat_directions
from ..programs.pencil import is_clearly_definite

# Along a direction where the squared factors are at least this, at unit diagonal, their matrix keeps ten digits.
FAINTEST = 1e-6


@dataclass(frozen=True, eq=False)
class AffineSubspace:
    """The points origin + basis @ y of some variables. The basis is None if it is the identity."""

    variables: Nodes
    origin: Array
    basis: Array | None = None

    def point(self, y: Array) -> Array:
        if self.basis is None:
            return self.origin + y
        return cancelled(self.origin + self.basis @ y, np.abs(self.origin) + np.abs(self.basis) @ np.abs(y))

    def quadric(self, node: Nodes) -> Quadric:
        """A quadratic expression as a function of y."""
        whole = as_quadric(node, self.variables)
        return whole.about(self.origin) if self.basis is None else whole.restricted(self.origin, self.basis)


def as_quadric(node: Nodes, variables: Nodes) -> Quadric:
    """One quadratic expression. Its linear part and its constant are two more products, each with the number 1."""
    quadratic = Quadratic.of(node)
    constant = quadratic.rest.offset()
    linear = simplify(quadratic.rest - constant)
    linear = linear[linear.ids != ZERO]
    left_nodes = node.graph.concatenate([quadratic.left, linear, node.at([ONE])])
    right_nodes = node.at(np.append(quadratic.right.ids, np.full(len(linear) + 1, ONE)))
    left = Factors(*left_nodes.affine(variables))
    right = left if np.array_equal(left_nodes.ids, right_nodes.ids) else Factors(*right_nodes.affine(variables))
    return Quadric(left, np.concatenate([quadratic.products.weight, np.ones(len(linear)), constant]), right)


def _squared_factors(function: Quadric) -> Quadric:
    """The weighted sum of the squares of the factors of its terms of degree two."""
    weight = np.abs(function.weight) * function.is_curved
    if function.left is function.right:
        return Quadric(function.left, weight, function.left)
    both = function.left.joined(function.right)
    return Quadric(both, np.tile(weight, 2), both)


def centre_of(first: Quadric, second: Quadric) -> Array:
    """A point where the first function's factors are small; and the second's, where that leaves room."""
    squares = _squared_factors(first)
    others = _squared_factors(second)
    x = np.zeros(first.order)
    if not (squares.b.any() or others.b.any()):
        return x
    if squares.is_diagonal and squares.sparse_A.diagonal().all():  # a ball, which may be too large for a dense matrix
        for _ in range(2):
            x = x - squares.about(x).b / squares.sparse_A.diagonal()
        return x
    diagonal = squares.A.diagonal()
    if not is_clearly_definite(squares.A):
        is_shared = (diagonal > 0) & (others.A.diagonal() > 0)
        balance = np.median(diagonal[is_shared] / others.A.diagonal()[is_shared]) if is_shared.any() else 1.0
        x = _least_squares(squares.plus(balance, others), x)
    return _least_squares(squares, x)


def _least_squares(squares: Quadric, x: Array) -> Array:
    """The ridge keeps the point near its start, where the factors are nearly dependent."""
    diagonal = squares.A.diagonal()
    factors = squares.left
    triangle = sla.cho_factor(squares.A + np.diag(np.where(diagonal > 0, 1e-10 * diagonal, 1)))
    for _ in range(4):
        x = x - sla.cho_solve(triangle, factors.linear.T @ (squares.weight * (factors.linear @ x + factors.offset)))
    return x


def is_faithful(function: Quadric) -> bool:
    """Whether A hides nothing: in each direction, the factors either change clearly or do not change at all."""
    squares = _squared_factors(function)
    unit = np.sqrt(np.where(squares.A.diagonal() > 0, squares.A.diagonal(), 1))
    faint = np.linalg.eigvalsh(squares.A / np.outer(unit, unit)) < FAINTEST
    return not faint.any() or faint.sum() == len(flat_directions(squares).free)


def dense_map(nodes: Nodes, variables: Nodes) -> tuple[Array, Array] | None:
    """(A, b) with the nodes equal to A @ variables + b, if they are affine. Deferred products stay unspelled."""
    if found := _through_deferred_product(nodes, variables):
        return found
    if not nodes.is_affine().all():
        nodes = simplify(nodes)
    if not nodes.is_affine().all():
        return None
    A, b = nodes.affine(variables)
    return dense(A), b


def _through_deferred_product(nodes: Nodes, variables: Nodes) -> tuple[Array, Array] | None:
    """`dense_map`, where the only term that is not affine is one deferred matrix times all of the variables."""
    graph = nodes.graph
    terms = nodes.terms()
    is_output = graph.kind[terms.node] == Kind.OUTPUT
    outputs = terms[is_output]
    calls = np.unique(graph.children(outputs.node).node)
    if len(calls) != 1 or calls[0] not in graph.deferred or not np.array_equal(graph.inputs(calls[0]), variables.ids):
        return None
    rest = graph.add(Kind.SUM, terms[~is_output])
    if not rest.is_affine().all():
        return None
    call = graph.calls[calls[0]]
    A = outputs.matrix(call.outputs(calls[0])) @ call.data[0]
    extra, b = rest.affine(variables)
    return A + extra if extra.nnz else A, b


def solve_equalities(equalities: Nodes, variables: Nodes) -> AffineSubspace | None:
    """The solutions, where there are many. Each equality holds on them to the rounding of its own terms."""
    if not len(equalities):
        return AffineSubspace(variables, np.zeros(len(variables)))
    A, b = equalities.affine(variables)
    elimination = Elimination.of(dense(A))
    if not len(elimination.free):
        return None
    origin = elimination.solution(-b)
    directions = elimination.null_space()
    return None if origin is None or directions is None else AffineSubspace(variables, origin, directions.basis)
