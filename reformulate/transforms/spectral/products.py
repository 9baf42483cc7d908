"""Two matrices of variables, and the model with a new matrix X in the place of their product U V'."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, starts
from ...graph.model import Model
from ...graph.nodes import ZERO, Kind, Nodes
from ...graph.normal import Substitution, are_equal
from .unknowns import Unknown


@dataclass(frozen=True, eq=False)
class Product:
    """`in_entries` gives expressions with X for U V'. Other uses of the factors stay as they are."""

    U: Nodes
    V: Nodes
    X: Nodes
    in_entries: Callable[[Nodes], Nodes]


def products_in(model: Model) -> Iterator[Product]:
    """First as a product of matrices, which needs no normal form; then in any spelling."""
    return filter(None, (read(model) for read in (_as_typed, _from_monomials)))


def _new_matrix(U: Nodes, V: Nodes) -> Nodes:
    return U.graph.variable_array("X", np.ones((len(U), len(V)), bool), is_mirrored=False)


def _as_typed(model: Model) -> Product | None:
    """Each entry of a product is the output of a call, or a sum of terms of its own, whose first stands for all."""
    unknown = Unknown.as_a_product(model) if model.spelling is not None else None
    if unknown is None:
        return None
    U, V = unknown.pieces
    X = _new_matrix(U, V)
    old = []
    new = []
    for entries, matrix in unknown.images:
        image = X.reshape(-1).combined(matrix)
        if np.all(entries.kind == Kind.SUM):
            terms = entries.children()
            entries = entries.at(terms.node)
            image = image.at(np.full(len(entries), ZERO)).updated(starts(terms.counts), image)
        old.append(entries)
        new.append(image)
    return Product(U, V, X, Substitution(*map(model.graph.concatenate, (old, new))).as_typed)


def _from_monomials(model: Model) -> Product | None:
    """A sum of U[i, c] * V[j, c] over c is X[i, j]. Its first term stands for all."""
    model = model.normal
    graph = model.graph
    nodes = model.variables.at(graph.below(model.every_expression.ids))
    products = nodes[nodes.kind == Kind.PRODUCT]
    parts = products.children()
    is_monomial = (parts.counts == 2) & parts.all((graph.kind[parts.node] == Kind.VARIABLE) & (parts.weight == 1))
    monomials = products[is_monomial]
    pairs = np.sort(monomials.inner().ids.reshape(-1, 2), axis=1)
    owners = [array for array in model.arrays if array.ids.ndim == 2 and np.isin(pairs[:1], array.ids).any()]
    if len(owners) != 2 or any(len(array.distinct()) < array.ids.size for array in owners):
        return None
    for U, V in product(*([array, array.at(array.ids.T)] for array in owners)):
        index = _index(pairs, U, V)
        if index is not None and _are_added_up(model, nodes, monomials, index, U.ids.shape[1]):
            i, j, c = index
            X = _new_matrix(U, V)
            return Product(U, V, X, Substitution(monomials, X.at(np.where(c == 0, X.ids[i, j], ZERO))))
    return None


def _index(pairs: Array, U: Nodes, V: Nodes) -> tuple[Array, Array, Array] | None:
    """(i, j, c), if each pair of variables is U[i, c] and V[j, c]."""
    width = U.ids.shape[1]
    if V.ids.shape[1] != width or not (np.isin(pairs[:, 0], U.ids).all() and np.isin(pairs[:, 1], V.ids).all()):
        return None
    place = np.zeros(U.graph.size, int)
    for factor in (U, V):
        place[factor.ids.ravel()] = np.arange(factor.ids.size)
    rows, columns = np.divmod(place[pairs], width)
    return (rows[:, 0], rows[:, 1], columns[:, 0]) if np.array_equal(*columns.T) else None


def _are_added_up(model: Model, nodes: Nodes, monomials: Nodes, index: tuple[Array, Array, Array], width: int) -> bool:
    """Whether the monomials occur only within sums, each with the same weight as its fellows in the other columns."""
    if width == 1:
        return True
    is_sum = nodes.kind == Kind.SUM
    bare = model.graph.concatenate([model.every_expression, nodes[~is_sum].inner()])
    if np.isin(monomials.ids, bare.ids).any():
        return False
    terms = nodes[is_sum].children()
    weights = sp.coo_array(terms[np.isin(terms.node, monomials.ids)].matrix(monomials.ids))
    i, j, c = (each[weights.col] for each in index)
    if len(c) % width:
        return False
    order = np.lexsort((c, j, i, weights.row))
    keys = np.array([weights.row, i, j])[:, order].reshape(3, -1, width)
    values = weights.data[order].reshape(-1, width)
    return bool(np.all(keys == keys[..., :1]) and are_equal(values, values[:, :1]).all())
