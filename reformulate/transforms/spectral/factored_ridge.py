"""A ridge on both factors of a product, which is a nuclear norm of the product."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ...arrays import Array, positions
from ...certificates.proof import Condition, Increasing
from ...graph.calls import Call
from ...graph.dependence import involves, support
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, are_equal, simplify
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.following import following
from ...writing.replacing import named
from ...writing.respeller import respelled
from ...writing.trees import constant, times
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .products import Product, products_in
from .shrinking_program import Shrinking
from .squares import Squares


@transform(Cost.DIRECT, needs=[continuous])
def factored_ridge(model: Model) -> Step | Refusal:
    """f(U V') + a ‖U‖² + b ‖V‖² becomes f(X) + 2 √(a b) ‖X‖*, where U and V occur nowhere else.

    That is the least of the ridge over all factors of X with at least rank(X) columns. So it is a relaxation, which is
    tight if its solution has no higher rank. Each row may have a weight of its own, which scales that row of X.
    """
    if not _may_have_a_ridge(model):
        return Refusal("there are not two matrices whose entries are all squared in the objective")
    ridge = next(filter(None, (_Ridge.of(each, model) for each in products_in(model))), None)
    if ridge is None:
        return Refusal("no two matrices have a ridge each, and otherwise occur only in their product")
    U, V, X = ridge.product.U, ridge.product.V, ridge.product.X
    entries = model.graph.concatenate([U, V])
    is_kept = ~np.isin(model.variables.ids, entries.ids)
    lifted = ridge.lifted
    target = lifted.edited(objective=lifted.objective + 2 * ridge.price * _nuclear_norm(X))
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

    is_exact = width >= min(X.ids.shape) and not ridge.drops_constraints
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


def _may_have_a_ridge(model: Model) -> bool:
    """This needs no normal form."""
    matrices = [array for array in model.arrays if array.ids.ndim == 2 or model.graph.matrix_products]
    if len(matrices) < 2:
        return False
    bases = Squares.of(model.objective).bases
    first, last = support(bases[bases.is_affine()])
    squared = first[first == last]
    return sum(bool(np.isin(array.ids, squared).all()) for array in matrices) >= 2


def _nuclear_norm(matrix: Nodes) -> Nodes:
    call = Call(cp.normNuc(cp.Variable(matrix.ids.shape)), (None,))
    return matrix.graph.call(call, matrix.ids.ravel()).reshape(1)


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
    """Each row of U and of V has a weight on its squares.

    The `lifted` model has the rest of the objective, in the product with its rows and columns scaled by those.
    """

    product: Product
    weights: tuple[Array, Array]
    lifted: Model
    drops_constraints: bool

    @classmethod
    def of(cls, product: Product, model: Model) -> "_Ridge | None":
        X = product.X
        entries = model.graph.concatenate([product.U, product.V])
        lifted = model.with_variables(~np.isin(model.variables.ids, entries.ids), X).mapped(product.in_entries)
        squares = [simplify(factor**2).ids for factor in (product.U, product.V)]
        terms = lifted.objective.terms()
        weight_of = np.bincount(terms.node, terms.weight, model.graph.size)
        left, right = (weight_of[each] for each in squares)
        if not all(np.all((each > 0) & are_equal(each, each[:, :1])) for each in (left, right)):
            return None
        loss = model.graph.add(Kind.SUM, terms[~np.isin(terms.node, np.vstack(squares))])
        is_dropped = involves(lifted.rows, entries)
        lifted = lifted.keeping(~is_dropped).edited(objective=loss)
        if involves(lifted.every_expression, entries).any():
            return None
        weights = left.min(axis=1), right.min(axis=1)
        if any(map(np.ptp, weights)):
            scales = np.outer(*(np.sqrt(each.max() / each) for each in weights))
            lifted = lifted.mapped(Substitution(X.reshape(-1), (X * scales).reshape(-1)))
        return cls(product, weights, lifted, bool(is_dropped.any()))

    @property
    def price(self) -> float:
        return float(np.sqrt(self.weights[0].max()) * np.sqrt(self.weights[1].max()))

    @property
    def units(self) -> Array:
        """From the rows of X's balanced factors to those of U and V."""
        return np.sqrt(self.price / np.concatenate(self.weights))[:, None]
