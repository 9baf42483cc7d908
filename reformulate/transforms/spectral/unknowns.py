"""A matrix of limited rank among other variables, and the expressions that are linear in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression

from ...arrays import Array, Sparse, require_room
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from .distances import summands
from .limited_rank import RankConstraint, is_linear
from .spans import are_columns_alike_and_apart


@dataclass(frozen=True, eq=False)
class Unknown:
    """A matrix G that can be any of at most this rank.

    pieces  Its variables: G itself, or U and V with G = U V'.
    images  Nodes, each with the matrix that gives them from G's entries.
    rows    How many of the model's constraints it takes to say so.
    """

    model: Model
    shape: tuple[int, int]
    rank: int
    pieces: Sequence[Nodes]
    images: Sequence[tuple[Nodes, Sparse]]
    rows: int

    @classmethod
    def of(cls, model: Model) -> "Unknown | None":
        return cls._under_a_limit(model) or cls.as_a_product(model)

    @classmethod
    def _under_a_limit(cls, model: Model) -> "Unknown | None":
        limit = RankConstraint.of(model, allows_others=True)
        if limit is None or len(limit.G.distinct()) < limit.G.ids.size:
            return None
        G = limit.G
        return cls(model, G.ids.shape, limit.rank, [G], [(G, sp.eye_array(G.ids.size, format="csr"))], rows=1)

    @classmethod
    def as_a_product(cls, model: Model) -> "Unknown | None":
        """(M U)(N V)' is an image of U V', whether or not that was typed."""
        pieces: list[Nodes] = []
        images = []
        for left, right, product in model.graph.matrix_products if len(model.arrays) > 1 else ():
            one = _as_image(left, model)
            other = one and _as_image(_transposed(right), model)
            if one is None or other is None or np.isin(one[1].ids, other[1].ids).any():
                continue
            pieces = pieces or [one[1], other[1]]
            if np.array_equal(other[1].ids, pieces[0].ids):
                one, other = other, one
                product = _transposed(product)
            if np.array_equal(one[1].ids, pieces[0].ids) and np.array_equal(other[1].ids, pieces[1].ids):
                images.append((product, _kron(one[0], other[0])))
        if not pieces:
            return None
        U, V = pieces
        return cls(model, (len(U), len(V)), U.ids.shape[1], pieces, images, rows=0)

    @property
    def others(self) -> Nodes:
        """The rest of the model's variables."""
        return self.model.variables.without(self.model.graph.concatenate(self.pieces))

    def has_a_factor_among(self, nodes: Nodes) -> bool:
        """As under a ridge on U or V. That is far quicker to see than that they are not linear in G."""
        variables = nodes.ids[nodes.kind == Kind.VARIABLE]
        return len(self.pieces) == 2 and any(np.isin(variables, piece.ids).any() for piece in self.pieces)

    def affine(self, nodes: Nodes) -> tuple[Sparse, Sparse, Array] | None:
        """(A, F, b) with these nodes equal to A @ G.ravel() + F @ others + b."""
        whole = self._in_entries(nodes.ids.ravel())
        if whole is None:
            return None
        size = self.shape[0] * self.shape[1]
        whole.eliminate_zeros()
        rest = whole[:, size:]
        return whole[:, :size], rest[:, :-1], rest[:, [-1]].toarray().ravel()

    def _in_entries(self, ids: Array) -> Sparse | None:
        """A row for each node, over G's entries, the other variables and the number 1."""
        graph = self.model.graph
        extra = np.append(self.others.ids, ONE)
        leaves = np.concatenate([*(nodes.ids.ravel() for nodes, _ in self.images), extra])
        of_leaves = sp.block_diag([sp.vstack([matrix for _, matrix in self.images]), sp.eye_array(len(extra))], "csr")
        place = np.full(graph.size, -1)
        place[leaves] = np.arange(len(leaves))
        terms = summands(graph, ids, place)
        is_leaf = place[terms.node] >= 0
        if is_leaf.all():
            return _times(terms, place[terms.node], of_leaves)
        outputs = terms[~is_leaf]
        if np.any(graph.kind[outputs.node] != Kind.OUTPUT):
            return None
        total = _times(terms[is_leaf], place[terms.node[is_leaf]], of_leaves)
        calls = graph.children(outputs.node).node
        for node in np.unique(calls):
            of_outputs = self._through_product(node)
            if of_outputs is None:
                return None
            own = outputs[calls == node]
            total = total + _times(own, own.node - node - 1, of_outputs)
        return total

    def _through_product(self, node: int) -> Sparse | None:
        """The same for the outputs of a product with data that was too large to spell out."""
        graph = self.model.graph
        call = graph.calls[node]
        if type(call.template) is not MulExpression or call.template.ndim != 2:
            return None
        left, right = call.data
        inner = None if left is None and right is None else self._in_entries(graph.inputs(node))
        if inner is None:
            return None
        height, width = call.template.shape
        return (_kron(sp.eye_array(height), right.T) if left is None else _kron(left, sp.eye_array(width))) @ inner


def _times(terms: Terms, columns: Array, matrix: Sparse) -> Sparse:
    starts = np.append(0, np.cumsum(terms.counts))
    return sp.csr_array((terms.weight, columns, starts), (terms.size, matrix.shape[0])) @ matrix


def _kron(left: Array | Sparse, right: Array | Sparse) -> Sparse:
    left, right = sp.csr_array(left), sp.csr_array(right)
    require_room(4 * left.nnz * right.nnz)
    return sp.csr_array(sp.kron(left, right, format="coo"))


def _transposed(nodes: Nodes) -> Nodes:
    return nodes.at(nodes.ids.T)


def _as_image(factor: Nodes, model: Model) -> tuple[Sparse, Nodes] | None:
    """(M, U) with the factor equal to M @ U, for a matrix U of distinct variables."""
    if np.all(factor.kind == Kind.VARIABLE) and len(factor.distinct()) == factor.ids.size:
        is_current = np.isin(factor.ids, model.variables.ids).all()
        return (sp.eye_array(len(factor), format="csr"), factor) if is_current else None
    if not is_linear(factor, model):
        return None
    A, _ = factor.affine(model.variables)
    width = factor.ids.shape[1]
    if not A.nnz or not are_columns_alike_and_apart(A, width):
        return None
    places = np.column_stack([np.unique(A[column::width].indices) for column in range(width)])
    return A[::width][:, places[:, 0]], model.variables[places]
