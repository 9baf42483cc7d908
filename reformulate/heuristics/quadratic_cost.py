"""A quadratic cost as matrices, so that a local method pays only for the variables that it lets move."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression

from ..arrays import Array, Sparse
from ..forms.affine import as_quadric
from ..graph.model import Model
from ..graph.nodes import Kind
from ..graph.normal import Substitution
from ..graph.quadratic import is_quadratic

SMALL = 50_000  # entries, up to which a dense product takes less time than a sparse one takes to start


@dataclass(frozen=True, eq=False)
class _Product:
    """matrix @ x[place], which was too large to spell out."""

    matrix: Array
    place: Array

    @property
    def size(self) -> int:
        return len(self.matrix) * self.place.shape[1]

    def among(self, is_live: Array) -> "_Product":
        rows = is_live[self.place].any(axis=1)
        return self if rows.all() else _Product(self.matrix[:, rows], self.place[rows])


@dataclass(frozen=True, eq=False)
class QuadraticCost:
    """Σ weight * left * right, where factors @ v + offsets lists the left factors and then the right ones.

    v is x[live] and then the products. Squares come first, and have no right factor of their own.
    """

    weight: Array
    factors: Sparse
    offsets: Array
    live: Array
    products: list[_Product]

    @classmethod
    def of(cls, model: Model) -> "QuadraticCost | None":
        """None unless the objective is quadratic."""
        graph = model.graph
        objective = model.objective
        inputs = model.variables
        below = graph.below(objective.ids)
        calls = below[graph.kind[below] == Kind.CALL]
        products = [product for node in calls if (product := _as_product(model, node))]
        if len(products) < len(calls):
            return None
        if products:
            outputs = objective.at(np.concatenate([graph.calls[node].outputs(node) for node in calls]))
            standins = graph.variables(len(outputs))
            objective = Substitution(outputs, standins)(objective)
            inputs = graph.concatenate([inputs, standins])
        if not is_quadratic(objective):
            return None
        quadric = as_quadric(objective, inputs)
        left = quadric.left
        right = quadric.right
        differs = (np.diff((left.linear - right.linear).indptr) > 0) | (left.offset != right.offset)
        order = np.argsort(differs, kind="stable")
        return cls(
            weight=quadric.weight[order],
            factors=sp.vstack([left.linear[order], right.linear[differs]], format="csr").tocsc(),
            offsets=np.append(left.offset[order], right.offset[differs]),
            live=np.arange(len(model.variables)),
            products=products,
        )

    def among(self, is_live: Array) -> "QuadraticCost":
        """The same where all other variables are zero. Their slopes are not worked out."""
        if is_live.all():
            return self
        live = np.flatnonzero(is_live)
        columns = np.append(live, np.arange(len(is_live), self.factors.shape[1]))
        products = [product.among(is_live) for product in self.products]
        return replace(self, factors=self.factors[:, columns], live=live, products=products)

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The cost and its gradient."""
        v = np.concatenate([x[self.live], *((each.matrix @ x[each.place]).ravel() for each in self.products)])
        factors, flipped = self._both_ways
        both = factors @ v + self.offsets
        left = both[: len(self.weight)]
        right = both[len(self.weight) :]
        squares = len(left) - len(right)
        weighted = self.weight * left
        cost = weighted[:squares] @ left[:squares] + weighted[squares:] @ right
        on_factors = np.concatenate([2 * weighted[:squares], self.weight[squares:] * right, weighted[squares:]])
        own, pulls = self._split(flipped @ on_factors, len(x))
        for product, pull in zip(self.products, pulls):
            np.add.at(own, product.place, (pull.T @ product.matrix).T)
        return cost, own

    def curvatures(self) -> Array:
        """About half the size of the second derivative in each variable."""
        count = len(self.weight)
        squares = 2 * count - len(self.offsets)
        weight = np.abs(self.weight)
        of_squares = weight[:squares] @ self.factors[:squares].power(2)
        of_others = weight[squares:] @ abs(self.factors[squares:count] * self.factors[count:])
        own, pulls = self._split(of_squares + of_others, len(self.live))
        for product, pull in zip(self.products, pulls):
            np.add.at(own, product.place, (pull.T @ product.matrix**2).T)
        return own

    @cached_property
    def _both_ways(self) -> tuple[Array | Sparse, Array | Sparse]:
        factors = self.factors.toarray() if np.prod(self.factors.shape) <= SMALL else self.factors
        return factors, factors.T

    def _split(self, by_column: Array, variables: int) -> tuple[Array, list[Array]]:
        """The variables' entries, and a matrix for each product."""
        start = len(self.live)
        own = np.zeros(variables)
        own[self.live] = by_column[:start]
        matrices = []
        for product in self.products:
            matrices.append(by_column[start : start + product.size].reshape(len(product.matrix), -1))
            start += product.size
        return own, matrices


def _as_product(model: Model, node: int) -> _Product | None:
    """The call, if it multiplies a dense matrix by variables."""
    call = model.graph.calls[node]
    inputs = model.graph.inputs(node)
    matrix = call.data[0]
    is_product = type(call.template) is MulExpression and isinstance(matrix, np.ndarray) and matrix.ndim == 2
    if not is_product or call.template.is_complex() or np.any(model.graph.kind[inputs] != Kind.VARIABLE):
        return None
    return _Product(matrix, np.searchsorted(model.variables.ids, inputs).reshape(matrix.shape[1], -1))
