"""A model whose variables are a few whole matrices, probed as a polynomial function of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, dense, product
from .graph import Nodes
from .model import Model
from .quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class Matrices:
    """`places` holds, for each matrix, the position of each entry among the model's variables."""

    model: Model
    places: Sequence[Array]

    @classmethod
    def of(cls, model: Model) -> "Matrices | None":
        """A vector counts as one column. None unless the user's own arrays make up the variables."""
        first, count = model.variables.ids[0] if len(model.variables) else 0, len(model.variables)
        arrays = [ids - first for _, ids in model.graph.names if ids.ndim in (1, 2) and ids.min(initial=0) >= 0]
        arrays = [ids.reshape(len(ids), -1) for ids in arrays if 0 <= ids.min() <= ids.max() < count]
        is_whole = sum(np.ptp(ids) + 1 for ids in arrays) == count > 0 and model.variables.ids[-1] == first + count - 1
        return cls(model, arrays) if is_whole else None

    def point(self, *matrices: Array | float) -> Array:
        """The point with these matrices, and zero for any that are not given."""
        x = np.zeros(len(self.model.variables))
        for place, matrix in zip(self.places, matrices):
            x[place] = matrix
        return x

    def values(self, nodes: Nodes, *matrices: Array | float) -> Array:
        return self.model.at(nodes, self.point(*matrices)).value

    def coupling(self, node: Nodes, left: Array, right: Array) -> Array:
        """A such that the node's terms of degree two in these places look like trace(left' A right).

        Terms of degree four in V V', as in ‖X - X V V'‖², count as what they are at orthonormal V.
        """
        model, quadratic = self.model, Quadratic.of(node)
        if quadratic.is_complete().all():
            L, R = (side.affine(model.variables)[0].tocsc() for side in (quadratic.left, quadratic.right))
            weight = quadratic.products.weight
            pairs = ((L[:, left[:, 0]], R[:, right[:, 0]]), (R[:, left[:, 0]], L[:, right[:, 0]]))
            A = np.add(*(dense(product((a.T * weight).tocsr(), b.tocsr())) for a, b in pairs))
            return A / 2 if left is right else A

        def slope(columns: Array, size: float) -> Array:
            x = np.zeros(len(model.variables))
            x[right[columns, np.arange(len(columns))]] = size
            return model.at(node, x).gradient()[left[:, : len(columns)]]

        A, flat = np.zeros((len(left), len(right))), slope(np.arange(right.shape[1]), 0.0)
        for columns in np.split(np.arange(len(right)), range(right.shape[1], len(right), right.shape[1])):
            once, twice = (slope(columns, size) - flat[:, : len(columns)] for size in (1.0, 2.0))
            cubic = (twice - 2 * once) / 6
            A[:, columns] = once
            if left is right:
                A[np.ix_(columns, columns)] -= cubic[columns] / 2
        return (A + A.T) / 4 if left is right else A
