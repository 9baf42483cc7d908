"""How far a member of a cone can move without leaving it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, starts
from ..certificates.cones import Cones, at_unit_diagonal, unfolding

# At unit diagonal, a semidefinite block has room in every direction whose eigenvalue is above this.
ROOMY = 1e-3
MOST_ENTRIES = 5_000_000  # of one block's normals


@dataclass(frozen=True, eq=False)
class Room:
    """A step keeps a vector in its cone while it is small beside `sizes`, and `normals @ step` beside `margins`."""

    sizes: Array
    normals: Sparse
    margins: Array


def room(cones: Cones, vector: Array, dual: bool) -> Room:
    sizes = np.abs(vector)
    normals = [sp.csr_array((0, cones.size))]
    margins = [np.zeros(0)]
    for kind in (_rotated, _exponential, _power, _semidefinite):
        for rows, own_sizes, own_normals, own_margins in kind(cones, vector, dual):
            sizes[rows] = own_sizes
            own_normals = sp.csr_array(own_normals)
            entries = np.nan_to_num(own_normals.data, posinf=0, neginf=0), rows[own_normals.indices], own_normals.indptr
            normals.append(sp.csr_array(entries, (len(own_margins), cones.size)))
            margins.append(np.nan_to_num(own_margins))
    return Room(sizes, sp.vstack(normals, format="csr") if len(normals) > 1 else normals[0], np.concatenate(margins))


# Some rows, their sizes, the normals over those rows, and their margins.
Part = tuple[Array, Array, Sparse | Array, Array]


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


def _semidefinite(cones: Cones, vector: Array, dual: bool) -> Iterator[Part]:
    """The normals are the entries of the block in the span of its small eigenvalues."""
    for order, rows in cones.blocks:
        scaled, unit = at_unit_diagonal((unfolding(order) @ vector[rows]).reshape(order, order))
        i, j = np.tril_indices(order)
        values, vectors = np.linalg.eigh(scaled + np.diag(unit == 0))
        count = int(np.sum(values < ROOMY))
        first, second = np.tril_indices(count if count**2 * len(rows) <= 2 * MOST_ENTRIES else 0)
        axes = vectors.T / np.where(unit > 0, unit, np.inf)
        normals = axes[first][:, i] * axes[second][:, j] + axes[first][:, j] * axes[second][:, i]
        normals *= np.where(i == j, 0.5, np.sqrt(0.5))
        yield rows, unit[i] * unit[j], normals, np.sqrt(np.abs(values[first] * values[second]))
