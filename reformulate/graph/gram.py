"""The matrices of quadratics, and their factors.

Multiplying (x - a)(x - b) out about the origin leaves nothing of a - b where a is large, and X'X hides at rounding
level what is 1e-8 in X. So the factors are first centred, by operations that lose nothing.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ..arrays import Array, Sparse, distinct, product, rescaled, starts
from ..certificates.cones import Cones
from ..certificates.conic import Conic
from ..certificates.rounding import cancelled, rounding
from ..programs.centring import ILL_CONDITIONED, Centred
from ..programs.least_norm import least_squares
from .nodes import ONE, Graph, Nodes, Terms

# Blocks up to this order are factored together; those past the second are kept sparse if they are.
SMALL_BLOCK = 40
LARGE_BLOCK = 1500


@dataclass(frozen=True, eq=False)
class Sides:
    """The left and the right factors of some products, as matrices. Each owner of products has columns of its own."""

    left: Sparse
    right: Sparse
    owners: Array
    nodes: Array

    @classmethod
    def of(cls, graph: Graph, owner: Array, left: Terms, right: Terms, has_ones: bool = False) -> "Sides":
        """With `has_ones`, every owner has a column for the constant 1, even if none of its factors needs it."""
        first_key = owner * graph.size
        left = left.with_nodes(left.spread(first_key) + left.node)
        right = right.with_nodes(right.spread(first_key) + right.node)
        keys = np.concatenate([left.node, right.node, first_key + ONE if has_ones else owner[:0]])
        keys = graph.distinct(keys) if keys.max(initial=0) < graph.size else distinct(keys)
        return cls(left.matrix(keys), right.matrix(keys), *np.divmod(keys, graph.size))


@dataclass(frozen=True, eq=False)
class Gram:
    """Each of some expressions is b'Hb over the affine `bases` b that it owns. One of those is the constant 1."""

    H: Sparse
    owner: Array
    bases: Nodes

    @classmethod
    def of(cls, owner: Array, weight: Array, left: Nodes, right: Nodes, is_curved: Array, whole: bool) -> "Gram":
        """For each owner, the sum of its products weight * left * right. Those that are `is_curved` set the centre.

        If the `whole` matrix is to be factored, an offset that centring leaves as mere rounding is zero. The constant's
        row in that of quad_form(w - b, S) would otherwise be noise, which is seldom semidefinite.
        """
        terms = left.terms(), right.terms()
        sides = Sides.of(left.graph, owner, *terms, has_ones=True)
        L, R = sides.left, sides.right
        bases = left.at(sides.nodes)
        is_plain = any(side.counts[is_curved].max(initial=0) <= 1 for side in terms)
        has_offsets = any(np.any(side.node[is_curved[side.row]] == ONE) for side in terms)
        if has_offsets or not is_plain:
            ones = np.searchsorted(sides.owners, owner)  # the constant has the first of an owner's columns
            both = sp.vstack([L, R], format="csr")
            both, bases = _centred(both, np.tile(ones, 2), np.tile(weight * is_curved, 2), bases, whole)
            L, R = both[: len(owner)], both[len(owner) :]
        return cls(symmetric_product(L, weight, R), sides.owners, bases)

    def curved(self) -> "Gram":
        """The terms of degree two."""
        varies = np.flatnonzero(self.bases.ids != ONE)
        return Gram(self.H[varies][:, varies], self.owner[varies], self.bases[varies])

    def flat(self, count: int) -> Nodes:
        """For each of so many expressions, the other terms."""
        is_one = self.bases.ids == ONE
        weights = (is_one @ self.H) * np.where(is_one, 1, 2)
        kept = weights != 0
        return self.bases[kept].totals(self.owner[kept], count, weights[kept])


def _centred(factors: Sparse, ones: Array, weight: Array, bases: Nodes, whole: bool) -> tuple[Sparse, Nodes]:
    """The same affine factors over new bases. `ones` holds the column of each one's constant."""
    count, width = factors.shape
    constants = sp.csr_array((np.ones(count), ones, np.arange(count + 1)), factors.shape)
    offsets = (factors * constants).sum(axis=1)
    slopes = sp.csr_array(factors - factors * constants)
    importance = np.sqrt(np.abs(weight))
    centred = Centred.of(Conic.linear(np.zeros(width), 0.0, -slopes, offsets, Cones(zero=count)))
    centred = centred.sheared(np.zeros(width), importance, ILL_CONDITIONED)
    if offsets.any():
        centre = _centre(centred.conic, importance, ones, bases, whole)
        if centre.any():
            size = np.abs(offsets) + abs(centred.conic.A) @ np.abs(centre)
            centred = centred.about(centre)
            offsets = cancelled(centred.conic.b, size) if whole else centred.conic.b
    for change in centred.changes:
        is_shifted = change.origin != 0
        bases = bases.updated(is_shifted, (bases - change.origin)[is_shifted])
        is_mixed = np.diff(change.shear.indptr) > 0
        bases = bases.updated(is_mixed, bases[is_mixed] - bases.combined(change.shear[is_mixed]))
    return sp.csr_array(rescaled(constants, offsets, np.ones(width)) - centred.conic.A), bases


def _centre(factors: Conic, importance: Array, ones: Array, bases: Nodes, whole: bool) -> Array:
    """Where the factors are smallest. Only where most of an expression's offsets are one shift is that a gain."""
    width = len(bases)
    centre = least_squares(rescaled(factors.A, importance, np.ones(width)), importance * factors.b)
    if whole:  # a factor such as w[i] - b[i] gives its entry to the last bit, as least squares does not
        slopes = sp.csr_array(factors.A)
        is_lone = ((slopes != 0).sum(axis=1) == 1) & (importance > 0)
        row, column = slopes[is_lone].nonzero()
        centre[column] = (factors.b[is_lone] / slopes[is_lone].sum(axis=1))[row]
    before = np.bincount(ones, importance * np.abs(factors.b), width)
    after = np.bincount(ones, importance * np.abs(factors.b - factors.A @ centre), width)
    own_one = np.maximum.accumulate(np.where(bases.ids == ONE, np.arange(width), 0))
    return centre * (after < ILL_CONDITIONED * before)[own_one]


def symmetric_product(left: Sparse, weight: Array, right: Sparse) -> Sparse:
    """The symmetric part of left' diag(weight) right."""
    flipped = left.T.tocsr(copy=True)
    flipped.data *= (weight / 2)[flipped.indices]
    half = product(flipped, right).T.tocsr()
    return half + half.T.tocsr()  # transposing sorts the indices, and sorted matrices add fast


def factorise(H: Sparse) -> tuple[Sparse, Array]:
    """F with F'F = H and no empty row, and a mask of indices in the blocks of H that are not semidefinite.

    The test is made at unit diagonal, so that it does not depend on the variables' units.
    """
    diagonal = H.diagonal()
    count, label = connected_components(H, connection="strong")  # H is symmetric, and this spares a transpose
    sizes = np.bincount(label, minlength=count)
    is_bad = np.bincount(label, (diagonal <= 0) & (np.diff(H.indptr) > 0), count) > 0
    unit = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scaled = sp.csr_array((H.data / unit.repeat(np.diff(H.indptr)) / unit[H.indices], H.indices, H.indptr), H.shape)
    order = np.argsort(label, kind="stable")
    pieces = [sp.csr_array((0, len(unit)))]
    for size in np.unique(sizes[~is_bad]):
        blocks = np.flatnonzero((sizes == size) & ~is_bad)
        batches = [blocks] if size <= SMALL_BLOCK else blocks[:, None]
        for batch in batches:
            index = order[starts(sizes)[batch][:, None] + np.arange(size)]
            stacked, is_bad[batch] = _factor_blocks(scaled, index)
            pieces.append(_in_place(sp.coo_array(stacked), index, unit))
    factor = sp.vstack(pieces, format="csr")
    return factor[np.diff(factor.indptr) > 0], is_bad[label]


def _in_place(stacked: sp.coo_array, index: Array, unit: Array) -> Sparse:
    """The blocks' factors in the columns and the units of the whole matrix."""
    columns = index[stacked.row // index.shape[1], stacked.col]
    return sp.csr_array((stacked.data * unit[columns], (stacked.row, columns)), (stacked.shape[0], len(unit)))


def _factor_blocks(H: Sparse, index: Array) -> tuple[Array | Sparse, Array]:
    """For the blocks whose indices are the rows of `index`: their square factors stacked, and which failed."""
    count, size = index.shape
    blocks = H[index.ravel()][:, index.ravel()].tocoo()
    # Rounding in each entry moves an eigenvalue by at most the largest sum of a row's.
    noise = rounding(abs(blocks).sum(axis=1).reshape(-1, size).max(axis=1, keepdims=True))
    if size > LARGE_BLOCK and blocks.nnz < 0.05 * size**2:
        return _factor_sparse(blocks.tocsc(), noise.item())
    stack = np.zeros((count, size, size))
    stack[blocks.row // size, blocks.row % size, blocks.col % size] = blocks.data
    if count == 1:  # a triangular factor is cheaper to find and to solve with, and far cheaper to search over
        triangle, failure = sla.lapack.dpotrf(stack[0])
        if not failure and triangle.diagonal().min() ** 2 > 1e3 * size * noise:
            return triangle, np.zeros(1, bool)
    if size > SMALL_BLOCK:
        _, is_indefinite = sla.lapack.dpotrf(stack[0] + size * noise * np.eye(size))
        if is_indefinite:
            return np.zeros((0, size)), np.ones(1, bool)
    return _factor_by_eigenvectors(stack, noise)


def _factor_by_eigenvectors(stack: Array, noise: Array) -> tuple[Array, Array]:
    _, vectors = np.linalg.eigh(stack)
    values = np.sum(vectors * (stack @ vectors), axis=1)  # more accurate than eigh's own
    roots = np.sqrt(np.where(values > noise, values, 0))
    factors = (vectors * roots[:, None, :]).swapaxes(1, 2)
    return factors.reshape(-1, stack.shape[-1]), np.any(values < -noise, axis=1)


def _factor_sparse(H: sp.csc_array, noise: float) -> tuple[Sparse, Array]:
    """The shift by rounding ends up in the pivots of the null directions, which are left out."""
    size = H.shape[0]
    shift = noise * sp.eye_array(size, format="csc")
    lu = splu(H + shift, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pivots = lu.U.diagonal()
    roots = np.sqrt(np.where(pivots > 4 * size * noise, pivots, 0))
    factor = sp.csr_array(sp.diags_array(roots) @ lu.L.T)[:, lu.perm_c]
    factor.eliminate_zeros()
    return factor, np.array([pivots.min() <= 0 or not np.array_equal(lu.perm_r, lu.perm_c)])
