"""A model whose variables are a few whole matrices, probed as a polynomial function of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..certificates.quadric import Quadric
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.quadratic import is_quadratic
from .affine import as_quadric


@dataclass(frozen=True, eq=False)
class Matrices:
    """`places` holds, for each matrix, the position of each entry among the model's variables."""

    model: Model
    places: Sequence[Array]

    @classmethod
    def of(cls, model: Model) -> "Matrices | None":
        """A vector counts as one column. None unless the user's own arrays make up the variables."""
        first, count = model.variables.ids[0] if len(model.variables) else 0, len(model.variables)
        arrays = [array.ids - first for array in model.arrays if array.ids.ndim in (1, 2)]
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

    def form(self, node: Nodes, column: Array) -> Quadric:
        """The node's terms of degree two in the variables at these places."""
        if is_quadratic(node):
            return as_quadric(node, self.model.variables).form_of(column)
        return Quadric.of_matrix(self.coupling(node, place := column[:, None], place))

    def coupling(self, node: Nodes, left: Array, right: Array) -> Array:
        """A guess, from slopes, at A such that the node's terms of degree two here look like trace(left' A right).

        Terms of degree four in V V', as in ‖X - X V V'‖², count as what they are at orthonormal V.
        """
        model = self.model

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
