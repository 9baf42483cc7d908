"""A curved cone where a slack touches its boundary, to second order."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, spans
from ..certificates.cones import Cones, unfolding

LARGEST_BLOCK = 50  # the contact of a semidefinite block is a full matrix


@dataclass(frozen=True, eq=False)
class Contact:
    """The boundary is tangents @ s == 0, and leaving it flat costs Σ curvature (across @ step)² / 2."""

    tangents: Sparse
    across: Sparse
    curvature: Array

    @property
    def hessian(self) -> Sparse:
        return sp.csr_array(self.across.T @ sp.diags_array(self.curvature) @ self.across)


def _rows(cones: Cones, *weighted: tuple[Array, Array | float]) -> Sparse:
    """Matrix rows that each combine one entry from every given pair of places and weights."""
    count = len(weighted[0][0])
    places = np.column_stack([place for place, _ in weighted])
    weights = np.column_stack([np.broadcast_to(weight, count) for _, weight in weighted])
    return sp.csr_array((weights.ravel(), places.ravel(), len(weighted) * np.arange(count + 1)), (count, cones.size))


def exponential(cones: Cones, s: Array, z: Array, touches: Array) -> Contact:
    """With r = x / y, the cone y exp(r) <= t has the tangent eʳ (x + (1 - r) y) <= t."""
    triples = cones.triples("exp")
    x, y, t = triples[:, touches[triples[0]]]
    r = s[x] / s[y]
    tangents = _rows(cones, (x, -np.exp(r)), (y, (r - 1) * np.exp(r)), (t, 1.0))
    across = _rows(cones, (x, 1.0), (y, -r))
    return Contact(tangents, across, np.maximum(z[t], 0) * np.exp(r) / s[y])


def power(cones: Cones, s: Array, z: Array, touches: Array) -> Contact:
    """The cone is |t| <= xᵃ y¹⁻ᵃ."""
    chosen = touches[cones.triples("power")[0]]
    x, y, t = cones.triples("power")[:, chosen]
    a = cones.power[chosen]
    mean = s[x] ** a * s[y] ** (1 - a)
    tangents = _rows(cones, (x, a * mean / s[x]), (y, (1 - a) * mean / s[y]), (t, -np.sign(s[t])))
    across = _rows(cones, (x, 1 / s[x]), (y, -1 / s[y]))
    return Contact(tangents, across, np.abs(z[t]) * mean * a * (1 - a))


def rotated(cones: Cones, s: Array, z: Array, touches: Array) -> Contact:
    """The cone is ‖w‖² / v <= u, where v is whichever of the first two entries is further from being tight."""
    chosen = touches[cones.heads]
    heads = cones.heads[chosen]
    tail_lengths = cones.soc[chosen] - 2
    is_swapped = s[heads] * z[heads + 1] > s[heads + 1] * z[heads]
    u = np.where(is_swapped, heads + 1, heads)
    v = np.where(is_swapped, heads, heads + 1)
    w = spans(heads + 2, tail_lengths)
    owner = np.arange(len(heads)).repeat(tail_lengths)
    slope = s[w] / s[v][owner]
    tails = sp.csr_array((-2 * slope, (owner, w)), (len(heads), cones.size))
    tangents = _rows(cones, (u, 1.0), (v, np.bincount(owner, slope**2, len(heads)))) + tails
    across = _rows(cones, (w, 1.0), (v[owner], -slope))
    return Contact(tangents, across, (2 * z[u] / s[v])[owner])


def semidefinite(order: int, rows: Array, s: Array, z: Array) -> Contact:
    """S vanishes on the range of Z. Both must be in units in which their sizes can be compared."""
    fold = unfolding(order)
    values, vectors = np.linalg.eigh((fold @ (s[rows] - z[rows])).reshape(order, order))
    priced = np.flatnonzero(values <= 0)
    slack = np.flatnonzero(values > 0)
    place = sp.eye_array(len(s), format="csr")[rows]

    def entries(first: Array, second: Array) -> Sparse:
        """Rows that read these entries of S in the basis of the eigenvectors."""
        outer = vectors.T[first, :, None] * vectors.T[second, None, :]
        return sp.csr_array(outer.reshape(len(first), order**2) @ fold) @ place

    i, j = (priced[index] for index in np.tril_indices(len(priced)))
    k = priced.repeat(len(slack))
    m = np.tile(slack, len(priced))
    return Contact(entries(i, j), entries(k, m), -2 * values[k] / values[m])
