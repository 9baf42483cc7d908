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
from .identities import degrees


@dataclass(frozen=True, eq=False)
class Matrices:
    """`places` holds, for each matrix, the position of each entry among the model's variables."""

    model: Model
    places: Sequence[Array]

    @classmethod
    def of(cls, model: Model) -> "Matrices | None":
        """A vector counts as one column. None unless whole arrays make up the variables."""
        ids = model.variables.ids
        if not len(ids) or ids[-1] - ids[0] + 1 != len(ids):
            return None
        matrices = [array.ids.reshape(len(array), -1) for array in model.arrays if array.ids.ndim in (1, 2)]
        places = [matrix - ids[0] for matrix in matrices if ids[0] <= matrix.min() and matrix.max() <= ids[-1]]
        is_whole = sum(np.ptp(place) + 1 for place in places) == len(ids)
        return cls(model, places) if is_whole else None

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
        place = column[:, None]
        return Quadric.of_matrix(self.coupling(node, place, place))

    def coupling(self, node: Nodes, left: Array, right: Array) -> Array:
        """A guess, from slopes, at A such that the node's terms of degree two here look like trace(left' A right).

        Terms of degree four in V V', as in ‖X - X V V'‖², count as what they are at orthonormal V.
        """
        model = self.model

        def slope(columns: Array, size: float) -> Array:
            x = np.zeros(len(model.variables))
            x[right[columns, np.arange(len(columns))]] = size
            return model.at(node, x).gradient()[left[:, : len(columns)]]

        height, width = right.shape
        A = np.zeros((len(left), height))
        at_zero = slope(np.arange(width), 0.0)
        may_be_quartic = left is right and degrees(node, model.variables)[0] > 2
        # Each column of `right` probes one column of A.
        for columns in np.split(np.arange(height), range(width, height, width)):
            once = slope(columns, 1.0) - at_zero[:, : len(columns)]
            A[:, columns] = once
            if may_be_quartic:
                twice = slope(columns, 2.0) - at_zero[:, : len(columns)]
                cubic = (twice - 2 * once) / 6
                A[np.ix_(columns, columns)] -= cubic[columns] / 2
        return (A + A.T) / 4 if left is right else A
