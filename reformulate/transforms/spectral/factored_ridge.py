"""A ridge on both factors of a product, which is a nuclear norm of the product."""

from dataclasses import dataclass, replace
from itertools import product

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...arrays import Array, positions
from ...certificates.proof import Condition, Increasing
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import ZERO, Kind, Nodes
from ...graph.normal import Substitution, are_equal, simplify
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.following import following
from ...writing.replacing import named
from ...writing.respeller import respelled
from ...writing.trees import constant, times
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, matrix_variable, term
from .nuclear import nuclear_norm
from .shrinking_program import Shrinking
from .squares import Squares


@transform(Cost.RELAXATION, needs=[continuous, matrix_variable, term(Kind.PRODUCT)])
def factored_ridge(model: Model) -> Step | Refusal:
    """f(U V') + a ‖U‖² + b ‖V‖² becomes f(X) + 2 √(a b) ‖X‖*, where U and V occur nowhere else.

    That is the least of the ridge over all factors of X with at least rank(X) columns. So it is a relaxation, which is
    tight if its solution has no higher rank. Each row may have a weight of its own, which scales that row of X.
    """
    if len(model.arrays) < 2:
        return Refusal("there are not two factors")
    ridge = _Ridge.of(model.normal)
    if ridge is None:
        return Refusal("no two matrices have a ridge each, and otherwise occur only in their product")
    model = model.normal
    U, V = ridge.factors
    X = model.graph.variable_array("X", np.ones((len(U), len(V)), bool), is_mirrored=False)
    in_product = ridge.substitution(X)
    entries = model.graph.concatenate(ridge.factors)
    is_kept = ~np.isin(model.variables.ids, entries.ids)
    lifted = model.with_variables(is_kept, X).edited(objective=ridge.loss).mapped(in_product)
    is_dropped = involves(lifted.rows, entries)
    lifted = lifted.keeping(~is_dropped)
    if involves(lifted.every_expression, entries).any():
        return Refusal("a factor occurs outside the product and its ridge")
    target = lifted.edited(objective=lifted.objective + 2 * ridge.price * nuclear_norm(X))
    width = U.ids.shape[1]

    def point_back(x: Array) -> Array:
        stacked = ridge.units * balanced_factors(x[-X.ids.size :].reshape(X.ids.shape), np.array(width))
        point = np.zeros(len(model.variables))
        point[is_kept] = x[: -X.ids.size]
        point[positions(model.variables.ids, entries.ids)] = stacked.ravel()
        return point

    def write(draft: Draft) -> Draft:
        draft.require_numbers()
        matrix = draft.scope.declare(cp.Variable(X.ids.shape, name="X"), X)
        stacked = Computed(balanced_factors, (len(U) + len(V), width), matrix, width)
        if np.ptp(ridge.units):
            stacked = cp.multiply(named(ridge.units, "units"), stacked)
        else:
            stacked = times(constant(ridge.units[0, 0]), stacked)
        meanings = draft.entries_of([(stacked[: len(U)], U), (stacked[len(U) :], V)])
        gone = {each: tree for each, tree in meanings.items() if involves(draft.scope.read(each), entries).any()}
        draft = draft.with_meanings(gone)
        blank = replace(draft, model=target, variables=(*draft.variables, matrix), objective=cp.Constant(0.0))
        return following(replace(blank, constraints=()), target)

    is_exact = width >= min(X.ids.shape) and not is_dropped.any()
    step = Step(
        target,
        "the least ridge on the factors of a matrix is a multiple of its nuclear norm",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition("the objective has the factors only in their product and in the ridge"),),
        point_back=point_back,
        write=write,
        then=("convex",),
    )
    squares = _plain_least_squares(lifted, X)
    if squares is None:
        return step
    A, b = squares.bases.affine(lifted.variables)
    return replace(
        step,
        target=Shrinking(squares.weighted(A), np.sqrt(squares.weights) * b, X.ids.shape, ridge.price),
        bound_back=(Increasing("shift", squares.constant),),
        write=lambda draft: respelled(write(draft)),
    )


def _plain_least_squares(model: Model, X: Nodes) -> Squares | None:
    if len(model.variables) > X.ids.size or len(model.every_expression) > 1:
        return None
    squares = Squares.of(model.objective)
    return squares if len(squares.bases) and not len(squares.rest) and squares.bases.is_affine().all() else None


@standalone
def balanced_factors(X: Array, k: Array) -> Array:
    # U above V, with k columns each and the least ridge, for the best such approximation U V' of X.
    U, values, Vt = np.linalg.svd(X, full_matrices=False)
    stacked = np.vstack([U, Vt.T]) * np.sqrt(values)
    return np.pad(stacked, ((0, 0), (0, int(k))))[:, : int(k)]


@dataclass(frozen=True, eq=False)
class _Ridge:
    """The objective is the loss, plus each row of each factor squared, times its weight.

    `monomials` are the products U[i, c] * V[j, c] that the model has, and `index` holds i, j and c.
    """

    factors: tuple[Nodes, Nodes]
    weights: tuple[Array, Array]
    loss: Nodes
    monomials: Nodes
    index: tuple[Array, Array, Array]

    @classmethod
    def of(cls, model: Model) -> "_Ridge | None":
        graph = model.graph
        squares = Squares.of(model.objective)
        is_ridge = squares.bases.kind == Kind.VARIABLE
        weight_of = np.zeros(graph.size)
        weight_of[squares.bases.ids[is_ridge]] = squares.weights[is_ridge]
        matrices = [array for array in model.arrays if array.ids.ndim == 2 and weight_of[array.ids].all()]
        matrices = [array for array in matrices if len(array.distinct()) == array.ids.size]
        if len(matrices) < 2:
            return None
        nodes = model.variables.at(graph.below(model.every_expression.ids))
        products = nodes[nodes.kind == Kind.PRODUCT]
        parts = products.children()
        is_monomial = (parts.counts == 2) & parts.all((graph.kind[parts.node] == Kind.VARIABLE) & (parts.weight == 1))
        monomials = products[is_monomial]
        pairs = np.sort(monomials.inner().ids.reshape(-1, 2), axis=1)
        owners = [array for array in matrices if np.isin(pairs[:1], array.ids).any()]
        if len(owners) != 2:
            return None
        for U, V in product(*([array, array.at(array.ids.T)] for array in owners)):
            index = _index(pairs, U, V)
            weights = weight_of[U.ids], weight_of[V.ids]
            if index is None or not all(are_equal(each, each[:, :1]).all() for each in weights):
                continue
            if _are_added_up(model, nodes, monomials, index, U.ids.shape[1]):
                loss = _without_squares(model.objective, graph.concatenate([U, V]))
                return cls((U, V), (weights[0].min(axis=1), weights[1].min(axis=1)), loss, monomials, index)
        return None

    @property
    def price(self) -> float:
        return float(np.sqrt(self.weights[0].max()) * np.sqrt(self.weights[1].max()))

    @property
    def units(self) -> Array:
        """From the rows of X's balanced factors to those of U and V."""
        return np.sqrt(self.price / np.concatenate(self.weights))[:, None]

    def substitution(self, X: Nodes) -> Substitution:
        """A sum of U[i, c] * V[j, c] over c is a multiple of X[i, j]. Its first term stands for all."""
        i, j, c = self.index
        left, right = (np.sqrt(each.max() / each) for each in self.weights)
        entries = X[i, j] * (left[i] * right[j])
        return Substitution(self.monomials, X.at(np.where(c == 0, entries.ids, ZERO)))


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


def _without_squares(objective: Nodes, variables: Nodes) -> Nodes:
    terms = objective.terms()
    is_ridge = np.isin(terms.node, simplify(variables**2).ids)
    return objective.graph.add(Kind.SUM, terms[~is_ridge])
