"""Quadratics: weighted products of affine expressions, which stay factored until a matrix is needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ..arrays import EPS, Array, Sparse, product, starts
from .graph import ONE, ZERO, Kind, Nodes, Terms
from .normal import factors, simplify

# Blocks up to this order are factored together; those past the second are kept sparse if they are.
SMALL_BLOCK = 40
LARGE_BLOCK = 1500


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Each expression as a sum of `products`, with factors `left` and `right`, plus its `rest`."""

    products: Terms
    left: Nodes
    right: Nodes
    rest: Nodes

    @classmethod
    def of(cls, nodes: Nodes) -> "Quadratic":
        terms = simplify(nodes).terms()
        parts = factors(nodes.at(terms.node))
        is_plain = (parts.weight == 1) | (parts.weight == 2)
        is_plain[is_plain] = nodes.at(parts.node[is_plain]).is_affine()
        is_product = parts.all(is_plain) & (parts.total(parts.weight) == 2)
        first, counts = starts(parts.counts)[is_product], parts.counts[is_product]
        rest = nodes.graph.add(Kind.SUM, terms[~is_product])
        return cls(terms[is_product], nodes.at(parts.node[first]), nodes.at(parts.node[first + counts - 1]), rest)

    def is_complete(self) -> Array:
        """Which expressions are polynomials of degree at most two."""
        return self.rest.is_affine()

    def is_sum_of_squares(self) -> Array:
        """Which expressions' products are squares with positive weights as they stand."""
        return self.products.all((self.left.ids == self.right.ids) & (self.products.weight > 0))

    def gram(self, rows: Array, whole: bool = False) -> tuple[Sparse, Array, Array]:
        """(H, row, node): these expressions' symmetric matrices on one block diagonal, and what each index means.

        With `whole` the matrix covers the affine part too, through an index for the constant 1.
        """
        chosen, graph = np.isin(self.products.row, rows), self.rest.graph
        owner, weight = self.products.row[chosen], self.products.weight[chosen]
        left, right = self.left[chosen], self.right[chosen]
        if whole:
            owner, weight = np.append(owner, rows), np.append(weight, np.ones(len(rows)))
            left, right = graph.concatenate([left, self.rest[rows]]), right.at(np.append(right.ids, [ONE] * len(rows)))
        sides = [nodes.terms() if whole else (terms := nodes.terms())[terms.node != ONE] for nodes in (left, right)]
        sides = [terms.with_nodes(terms.spread(owner * graph.size) + terms.node) for terms in sides]
        keys = np.concatenate([terms.node for terms in sides])
        keys = graph.distinct(keys) if keys.max(initial=0) < graph.size else np.unique(keys)
        H = weighted_product(sides[0].matrix(keys), weight / 2, sides[1].matrix(keys)).T.tocsr()
        H += H.T.tocsr()  # transposing sorts the indices, and sorted matrices add fast
        return H, *np.divmod(keys, graph.size)

    def without_curvature(self) -> Nodes:
        """Each expression less the terms of degree two in its products."""
        weight, left, right = self.products.weight, self.left.offset(), self.right.offset()
        # Most offsets are zero, and a long sum times zero would still be spelled out.
        linear = self.left.at(np.where(right == 0, ZERO, self.left.ids)) * right - left * right
        linear += self.right.at(np.where(left == 0, ZERO, self.right.ids)) * left
        return linear.totals(self.products.row, self.products.size, weight) + self.rest


def is_quadratic(nodes: Nodes) -> bool:
    return bool(Quadratic.of(nodes).is_complete().all())


def weighted_product(left: Sparse, weight: Array, right: Sparse) -> Sparse:
    """left' diag(weight) right."""
    flipped = left.T.tocsr(copy=True)
    flipped.data *= weight[flipped.indices]
    return product(flipped, right)


@dataclass(frozen=True, eq=False)
class Squares:
    """Where `holds`, an expression is `rest` plus the squares of the affine `bases` that `row` assigns to it."""

    holds: Array
    row: Array
    bases: Nodes
    rest: Nodes


def as_squares(nodes: Nodes, whole: bool = False) -> Squares:
    """Write the convex quadratic part of each expression as squares; with `whole`, all of it, leaving no rest."""
    nodes = simplify(nodes)
    if (key := (as_squares, nodes.ids.tobytes(), whole)) not in nodes.graph.cache:
        nodes.graph.cache[key] = _as_squares(nodes, whole)
    return nodes.graph.cache[key]


def _as_squares(nodes: Nodes, whole: bool) -> Squares:
    quadratic, graph = Quadratic.of(nodes), nodes.graph
    products, holds = quadratic.products, quadratic.is_complete() if whole else np.ones(len(nodes), bool)
    is_ready, rest = holds & quadratic.is_sum_of_squares(), quadratic.rest
    if whole:
        terms = rest.terms()
        is_ready &= terms.all((terms.node == ONE) & (terms.weight > 0))
        # Multiplying out ‖x - 1e8‖² - 1 would lose the 1, and with it the sign.
        holds &= ~((terms.counts == 1) & terms.all((terms.node == ONE) & (terms.weight < 0)))
    kept = is_ready[products.row]
    rows, bases = [products.row[kept]], [quadratic.left[kept] * np.sqrt(products.weight[kept])]
    if whole:
        constants = terms[is_ready[terms.row]]
        rows, bases = [*rows, constants.row], [*bases, graph.constants(np.sqrt(constants.weight))]
    if len(hard := np.flatnonzero(holds & ~is_ready)):
        H, owner, node = quadratic.gram(hard, whole)
        factor, fails = factorise(H)
        holds[owner[fails]] = False
        rows, bases = [*rows, owner[factor.indices[factor.indptr[:-1]]]], [*bases, nodes.at(node).combined(factor)]
        rest = rest.updated(hard, quadratic.without_curvature()[hard])
    row = np.concatenate(rows)
    order = np.argsort(row, kind="stable")
    return Squares(holds, row[order], graph.concatenate(bases)[order], rest * 0.0 if whole else rest)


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
    noise = 32 * size * EPS
    for which in [np.arange(count)] if size <= SMALL_BLOCK else np.arange(count)[:, None]:
        flat = index[which].ravel()
        block = H[flat][:, flat].tocoo()
        if size > LARGE_BLOCK and block.nnz < 0.05 * size**2:
            yield which, *_factor_sparse(block.tocsc(), noise)
            continue
        stack = np.zeros((len(which), size, size))
        stack[block.row // size, block.row % size, block.col % size] = block.data
        if size > SMALL_BLOCK:  # a triangular factor is cheaper to find and to solve with
            triangle, failure = sla.lapack.dpotrf(stack[0])
            if not failure and triangle.diagonal().min() ** 2 > 1e3 * noise:
                yield which, triangle, np.zeros(1, bool)
                continue
            if sla.lapack.dpotrf(stack[0] + size * noise * np.eye(size))[1]:
                yield which, triangle[:0], np.ones(1, bool)
                continue
        values, vectors = np.linalg.eigh(stack)
        floor = noise * values[:, -1:]
        roots = np.sqrt(np.where(values > floor / 8, values, 0))
        yield which, (vectors * roots[:, None, :]).swapaxes(1, 2).reshape(-1, size), values[:, 0] < -floor[:, 0]


def _factor_sparse(H: sp.csc_array, noise: float) -> tuple[Sparse, Array]:
    shift = 64 * EPS * sp.eye_array(H.shape[0], format="csc")
    lu = splu(H + shift, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pivots = lu.U.diagonal()
    roots = np.sqrt(np.where(pivots > 8 * noise, pivots, 0))
    factor = sp.csr_array(sp.diags_array(roots) @ lu.L.T)[:, lu.perm_c]
    factor.eliminate_zeros()
    return factor, np.array([pivots.min() <= 0 or not np.array_equal(lu.perm_r, lu.perm_c)])
