"""The matrices of quadratics, and their factors.

Multiplying (x - a)(x - b) out about the origin leaves nothing of a - b where a is large, and X'X hides at rounding
level what is 1e-8 in X. So the factors are first centred, by operations that lose nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ..arrays import Array, Sparse, product, rescaled, starts
from ..certificates.cones import Cones
from ..certificates.conic import Conic
from ..certificates.rounding import rounding
from ..programs.centring import ILL_CONDITIONED, Centred
from ..programs.least_norm import least_squares
from .nodes import ONE, Nodes

# Blocks up to this order are factored together; those past the second are kept sparse if they are.
SMALL_BLOCK = 40
LARGE_BLOCK = 1500


@dataclass(frozen=True, eq=False)
class Gram:
    """Each of some expressions is b'Hb over the affine `bases` b that it owns. One of those is the constant 1."""

    H: Sparse
    owner: Array
    bases: Nodes

    @classmethod
    def of(cls, owner: Array, weight: Array, left: Nodes, right: Nodes, is_curved: Array) -> "Gram":
        """For each owner, the sum of its products weight * left * right. Those that are `is_curved` set the centre."""
        graph = left.graph
        sides = [nodes.terms() for nodes in (left, right)]
        sides = [terms.with_nodes(terms.spread(owner * graph.size) + terms.node) for terms in sides]
        keys = np.concatenate([owner * graph.size + ONE, *(terms.node for terms in sides)])
        keys = graph.distinct(keys) if keys.max(initial=0) < graph.size else np.unique(keys)
        owners, nodes = np.divmod(keys, graph.size)
        L, R = (terms.matrix(keys) for terms in sides)
        bases = left.at(nodes)
        is_plain = np.any([terms.counts[is_curved].max(initial=0) <= 1 for terms in sides])
        has_offsets = any(np.isin(terms.node, keys[nodes == ONE])[is_curved[terms.row]].any() for terms in sides)
        if has_offsets or not is_plain:
            ones = np.searchsorted(keys, owner * graph.size + ONE)
            both = sp.vstack([L, R], format="csr")
            both, bases = _centred(both, np.tile(ones, 2), np.tile(weight * is_curved, 2), bases)
            L, R = both[: len(owner)], both[len(owner) :]
        H = weighted_product(L, weight / 2, R).T.tocsr()
        H += H.T.tocsr()  # transposing sorts the indices, and sorted matrices add fast
        return cls(H, owners, bases)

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


def _centred(factors: Sparse, ones: Array, weight: Array, bases: Nodes) -> tuple[Sparse, Nodes]:
    """The same affine factors over new bases. `ones` holds the column of each one's constant."""
    count, width = factors.shape
    constants = sp.csr_array((np.ones(count), ones, np.arange(count + 1)), factors.shape)
    offsets = (factors * constants).sum(axis=1)
    slopes = sp.csr_array(factors - factors * constants)
    importance = np.sqrt(np.abs(weight))
    centred = Centred.of(Conic.linear(np.zeros(width), 0.0, -slopes, offsets, Cones(zero=count)))
    centred = centred.sheared(np.zeros(width), importance, ILL_CONDITIONED)
    if offsets.any():
        conic = centred.conic
        centre = least_squares(rescaled(conic.A, importance, np.ones(width)), importance * conic.b)
        # Only where most of an expression's offsets are one common shift is there anything to gain.
        before = np.bincount(ones, importance * np.abs(conic.b), width)
        after = np.bincount(ones, importance * np.abs(conic.b - conic.A @ centre), width)
        own_one = np.maximum.accumulate(np.where(bases.ids == ONE, np.arange(width), 0))
        centre *= (after < ILL_CONDITIONED * before)[own_one]
        centred = centred.about(centre) if centre.any() else centred
    for change in centred.changes:
        bases = bases.updated(change.origin != 0, (bases - change.origin)[change.origin != 0])
        is_mixed = np.diff(change.shear.indptr) > 0
        bases = bases.updated(is_mixed, bases[is_mixed] - bases.combined(change.shear[is_mixed]))
    return sp.csr_array(rescaled(constants, centred.conic.b, np.ones(width)) - centred.conic.A), bases


def weighted_product(left: Sparse, weight: Array, right: Sparse) -> Sparse:
    """left' diag(weight) right."""
    flipped = left.T.tocsr(copy=True)
    flipped.data *= weight[flipped.indices]
    return product(flipped, right)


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
    order, pieces = np.argsort(label, kind="stable"), [sp.csr_array((0, len(unit)))]
    for size in np.unique(sizes[~is_bad]):
        blocks = np.flatnonzero((sizes == size) & ~is_bad)
        index = order[starts(sizes)[blocks][:, None] + np.arange(size)]
        for which, factor, fails in _factor_blocks(scaled, index):
            is_bad[blocks[which][fails]] = True
            factor = sp.coo_array(factor)
            columns = index[which][factor.row // size, factor.col]
            pieces.append(
                sp.csr_array((factor.data * unit[columns], (factor.row, columns)), (factor.shape[0], len(unit)))
            )
    factor = sp.vstack(pieces, format="csr")
    return factor[np.diff(factor.indptr) > 0], is_bad[label]


def _factor_blocks(H: Sparse, index: Array) -> Iterator[tuple[Array, Array | Sparse, Array]]:
    """For batches of the blocks in `index`: which they are, their square factors stacked, and which failed."""
    count, size = index.shape
    for which in [np.arange(count)] if size <= SMALL_BLOCK else np.arange(count)[:, None]:
        flat = index[which].ravel()
        block = H[flat][:, flat].tocoo()
        # Rounding in each entry moves an eigenvalue by at most the largest sum of a row's.
        noise = rounding(abs(block).sum(axis=1).reshape(-1, size).max(axis=1, keepdims=True))
        if size > LARGE_BLOCK and block.nnz < 0.05 * size**2:
            yield which, *_factor_sparse(block.tocsc(), noise.item())
            continue
        stack = np.zeros((len(which), size, size))
        stack[block.row // size, block.row % size, block.col % size] = block.data
        if size > SMALL_BLOCK:  # a triangular factor is cheaper to find and to solve with
            triangle, failure = sla.lapack.dpotrf(stack[0])
            if not failure and triangle.diagonal().min() ** 2 > 1e3 * size * noise:
                yield which, triangle, np.zeros(1, bool)
                continue
            if sla.lapack.dpotrf(stack[0] + size * noise * np.eye(size))[1]:
                yield which, triangle[:0], np.ones(1, bool)
                continue
        vectors = np.linalg.eigh(stack)[1]
        values = np.sum(vectors * (stack @ vectors), axis=1)  # more accurate than eigh's own
        roots = np.sqrt(np.where(values > noise, values, 0))
        yield which, (vectors * roots[:, None, :]).swapaxes(1, 2).reshape(-1, size), np.any(values < -noise, axis=1)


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
