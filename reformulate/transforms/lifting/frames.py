"""Square orthogonal matrices. Rows or columns say the same of them, and some terms of degree four are constant."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...forms.identities import degrees
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import factors, simplify, unit_multiples
from ...graph.quadratic import is_quadratic


@dataclass(frozen=True, eq=False)
class Rotations:
    """A stack of `matrices` that the model's `rows` make orthogonal. They may reflect, too."""

    model: Model
    matrices: Nodes
    rows: Array

    @classmethod
    def of(cls, model: Model) -> "Rotations | None":
        sides = [left for left, right, _ in model.graph.matrix_products if np.array_equal(left.ids, right.ids.T)]
        plain = [each.ids for each in sides if np.all(each.kind == Kind.VARIABLE)]
        squares = [each for each in plain if 1 < len(each) == each.shape[1]]
        if not squares:
            return None
        by_rows = [each if each[0, 1] < each[1, 0] else each.T for each in squares if len(each) == len(squares[0])]
        matrices = model.rows.at(np.unique(by_rows, axis=0))
        stated = np.where(model.equal, _keys(model.rows), -1)
        keys = np.array([_keys(_orthonormal_rows(each)) for each in (matrices, _transposed(matrices))])
        is_orthogonal = np.isin(keys, stated).all(axis=2).any(axis=0)
        if not is_orthogonal.any():
            return None
        return cls(model, matrices[is_orthogonal], np.isin(stated, keys[:, is_orthogonal]))

    def restated(self) -> Iterator[Model]:
        """The model with G Gᵀ == I for each, and then with Gᵀ G == I. Only one of those may keep a symmetry."""
        others = self.model.keeping(~self.rows)
        for each in (self.matrices, _transposed(self.matrices)):
            yield others.adding(_orthonormal_rows(each).reshape(-1), equal=True)

    def as_quadratic(self, quartic: Nodes) -> Nodes | None:
        """What is left without the multiples of ‖Gᵀ H‖² or of ‖G Hᵀ‖², which are constant, if that is quadratic."""
        quartic = expand(quartic)
        first, second, weights = self._pairs_in(quartic)
        if not len(weights):
            return None
        for each in (self.matrices, _transposed(self.matrices)):
            products = (each[first][:, :, None] * each[second][:, None]).reduce()
            lengths = (products**2).reshape(len(weights), -1).reduce() - float(each.ids.shape[1])
            rest = expand(quartic - lengths.reduce(weights=weights).reshape(1))
            if is_quadratic(rest):
                return rest
        return None

    def _pairs_in(self, quartic: Nodes) -> tuple[Array, Array, Array]:
        """G, H and the weight of each term G[0, 0]² H[0, 0]²."""
        place = np.full(quartic.graph.size, -1)
        place[self.matrices.ids[:, 0, 0]] = np.arange(len(self.matrices))
        terms = quartic.terms()
        powers = factors(quartic.at(terms.node))
        is_pair = (powers.counts == 2) & powers.all((powers.weight == 2) & (place[powers.node] >= 0))
        first, second = place[powers.select(is_pair).node].reshape(-1, 2).T
        return first, second, terms.weight[is_pair]


def with_quadratic_cost(model: Model) -> Model:
    """Over rotations, ‖Gᵀ H - M‖² is a quadratic."""
    is_quartic = model.equal.any() and degrees(model.objective, model.variables)[0] == 4
    rotations = Rotations.of(model) if is_quartic else None
    objective = rotations and rotations.as_quadratic(model.objective)
    return model if objective is None else model.edited(objective=objective)


def _transposed(matrices: Nodes) -> Nodes:
    return matrices.at(matrices.ids.swapaxes(1, 2))


def _orthonormal_rows(matrices: Nodes) -> Nodes:
    """For each matrix, the upper triangle of G Gᵀ - I."""
    i, j = np.triu_indices(matrices.ids.shape[1])
    return simplify((matrices[:, i] * matrices[:, j]).reduce() - 1.0 * (i == j))


def _keys(rows: Nodes) -> Array:
    """The same for rows that are multiples of each other."""
    flat = rows.reshape(-1)
    return np.minimum(unit_multiples(flat).ids, unit_multiples(-flat).ids).reshape(rows.ids.shape)
