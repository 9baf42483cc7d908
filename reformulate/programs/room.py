"""How far a member of a cone can move without leaving it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, starts
from ..certificates.cones import Cones, at_unit_diagonal, unfolding

# Whatever is at the edge of its cone is given this share of room, which keeps the steps well conditioned.
LEAST_ROOM = 1e-4
# At unit diagonal, a semidefinite block has room in every direction whose eigenvalue is above this.
ROOMY = 1e-3


@dataclass(frozen=True, eq=False)
class Blocks:
    """Semidefinite blocks of one order, at unit diagonal. They have little room in the span of their small eigenvalues.

    Their normals would be a full matrix, so they are applied rather than stored.
    """

    rows: Array
    axes: Array
    weights: Array

    def resistance(self, steps: Array) -> Array:
        """normals' normals @ step, with each normal over its margin. The steps lie along the last axis."""
        return self._weighted(steps, self.weights)

    def refused(self, steps: Array) -> Array:
        """The part of each step that (1 + resistance)⁻¹ takes away."""
        return self._weighted(steps, self.weights / (1 + self.weights))

    def _weighted(self, steps: Array, weights: Array) -> Array:
        order = self.axes.shape[1]
        i, j = np.tril_indices(order)
        place = np.empty((order, order), int)
        place[i, j] = place[j, i] = np.arange(len(i))
        stretch = np.where(i == j, 1, np.sqrt(2))
        matrices = (steps[..., self.rows] / stretch)[..., place]
        pushed = weights * (self.axes.mT @ matrices @ self.axes)
        return (self.axes @ pushed @ self.axes.mT)[..., i, j] * stretch


@dataclass(frozen=True, eq=False)
class Room:
    """A step keeps a vector in its cone while it is small beside `sizes`, and `normals @ step` beside `margins`."""

    sizes: Array
    normals: Sparse
    margins: Array
    blocks: list[Blocks]


def room(cones: Cones, vector: Array, dual: bool) -> Room:
    sizes = np.abs(vector)
    normals = [sp.csr_array((0, cones.size))]
    margins = [np.zeros(0)]
    for kind in (_rotated, _exponential, _power):
        for rows, own_sizes, own_normals, own_margins in kind(cones, vector, dual):
            sizes[rows] = own_sizes
            entries = np.nan_to_num(own_normals.data, posinf=0, neginf=0), rows[own_normals.indices], own_normals.indptr
            normals.append(sp.csr_array(entries, (len(own_margins), cones.size)))
            margins.append(np.nan_to_num(own_margins))
    blocks = []
    for order in np.unique(cones.psd):
        rows = np.array([rows for own, rows in cones.blocks if own == order])
        sizes[rows], stack = _semidefinite(order, rows, vector)
        blocks += [stack] if stack.weights.any() else []
    return Room(sizes, sp.vstack(normals, format="csr"), np.concatenate(margins), blocks)


# Some rows, their sizes, the normals over those rows, and their margins.
Part = tuple[Array, Array, Sparse, Array]


def _one_normal_each(gradient: Array, lengths: Array) -> Sparse:
    return sp.csr_array((gradient, np.arange(len(gradient)), np.append(0, lengths.cumsum())))


def _triples(rows: Array, sizes: list[Array], gradient: list[Array], margins: Array) -> Part:
    normals = _one_normal_each(np.column_stack(gradient).ravel(), np.full(len(margins), 3))
    return rows, np.column_stack(sizes).ravel(), normals, margins


def _rotated(cones: Cones, vector: Array, dual: bool) -> Iterator[Part]:
    if not len(cones.soc):
        return
    own = vector[cones.rows["soc"]]
    head = starts(cones.soc)
    u, v = own[head], own[head + 1]
    weight = 4 if dual else 1
    sizes = np.sqrt(weight * u * v).repeat(cones.soc)
    sizes[head], sizes[head + 1] = u, v
    gradient = -2 * own
    gradient[head], gradient[head + 1] = weight * v, weight * u
    margins = np.add.reduceat(gradient * own, head) / 2
    yield cones.rows["soc"], sizes, _one_normal_each(gradient, cones.soc), margins


def _exponential(cones: Cones, vector: Array, dual: bool) -> Iterator[Part]:
    if not cones.exp:
        return
    x, y, z = vector[cones.triples("exp")]
    ones = np.ones(cones.exp)
    if dual:
        sizes = [-x, np.abs(y) - x, z]
        gradient = [np.log(-x / z), ones, -x / z]
    else:
        sizes = [np.abs(x) + y, y, z]
        gradient = [-ones, np.log(z / y) - 1, y / z]
    yield _triples(cones.rows["exp"], sizes, gradient, gradient[0] * x + gradient[1] * y + gradient[2] * z)


def _power(cones: Cones, vector: Array, dual: bool) -> Iterator[Part]:
    if not len(cones.power):
        return
    x, y, z = vector[cones.triples("power")]
    reach = cones.power_reach(x, y, dual)
    gradient = [cones.power * reach / x, (1 - cones.power) * reach / y, -np.sign(z)]
    yield _triples(cones.rows["power"], [x, y, reach], gradient, reach - np.abs(z))


def _semidefinite(order: int, rows: Array, vector: Array) -> tuple[Array, Blocks]:
    scaled, unit = at_unit_diagonal((unfolding(order) @ vector[rows].T).T.reshape(len(rows), order, order))
    values, vectors = np.linalg.eigh(scaled + np.eye(order) * (unit == 0)[:, None])
    values = values[:, : np.sum(values < ROOMY, axis=1).max()]
    inverses = (values < ROOMY) / np.maximum(values, LEAST_ROOM)
    i, j = np.tril_indices(order)
    axes = np.ascontiguousarray(vectors[..., : values.shape[1]])
    return unit[:, i] * unit[:, j], Blocks(rows, axes, inverses[:, :, None] * inverses[:, None])
