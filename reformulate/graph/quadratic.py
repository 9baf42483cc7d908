"""Quadratics: weighted products of affine expressions, which stay factored until a matrix is needed."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Sparse, starts
from .gram import Gram, factorise, weighted_product
from .nodes import ONE, ZERO, Kind, Nodes, Terms
from .normal import factors, simplify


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
        graph = self.rest.graph
        owner, weight, left, right = self._products_of(rows, whole)
        sides = [nodes.terms() if whole else (terms := nodes.terms())[terms.node != ONE] for nodes in (left, right)]
        sides = [terms.with_nodes(terms.spread(owner * graph.size) + terms.node) for terms in sides]
        keys = np.concatenate([terms.node for terms in sides])
        keys = graph.distinct(keys) if keys.max(initial=0) < graph.size else np.unique(keys)
        H = weighted_product(sides[0].matrix(keys), weight / 2, sides[1].matrix(keys)).T.tocsr()
        H += H.T.tocsr()  # transposing sorts the indices, and sorted matrices add fast
        return H, *np.divmod(keys, graph.size)

    def centred(self, rows: Array, whole: bool = False) -> Gram:
        """These expressions' products, multiplied out about their own centre. With `whole`, the affine rest too."""
        owner, weight, left, right = self._products_of(rows, whole)
        return Gram.of(owner, weight, left, right, right.ids != ONE)

    def _products_of(self, rows: Array, whole: bool) -> tuple[Array, Array, Nodes, Nodes]:
        """Each product's expression, weight and factors. With `whole`, the rest counts as a product with 1."""
        chosen = np.isin(self.products.row, rows)
        extra = rows if whole else rows[:0]
        owner = np.append(self.products.row[chosen], extra)
        weight = np.append(self.products.weight[chosen], np.ones(len(extra)))
        left = self.rest.graph.concatenate([self.left[chosen], self.rest[extra]])
        right = left.at(np.append(self.right.ids[chosen], np.full(len(extra), ONE)))
        return owner, weight, left, right

    def without_curvature(self) -> Nodes:
        """Each expression less the terms of degree two in its products."""
        weight, left, right = self.products.weight, self.left.offset(), self.right.offset()
        # Most offsets are zero, and a long sum times zero would still be spelled out.
        linear = self.left.at(np.where(right == 0, ZERO, self.left.ids)) * right - left * right
        linear += self.right.at(np.where(left == 0, ZERO, self.right.ids)) * left
        return linear.totals(self.products.row, self.products.size, weight) + self.rest


def is_quadratic(nodes: Nodes) -> bool:
    return bool(Quadratic.of(nodes).is_complete().all())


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
    known = nodes.graph.squares
    key = (nodes.ids.tobytes(), whole)
    if key not in known:
        known[key] = _as_squares(nodes, whole)
    return known[key]


def _as_squares(nodes: Nodes, whole: bool) -> Squares:
    quadratic, graph = Quadratic.of(nodes), nodes.graph
    products, holds = quadratic.products, quadratic.is_complete() if whole else np.ones(len(nodes), bool)
    is_ready, rest = holds & quadratic.is_sum_of_squares(), quadratic.rest
    if whole:
        terms = rest.terms()
        is_ready &= terms.all((terms.node == ONE) & (terms.weight > 0))
        # Squares less a constant may well be zero somewhere, as x² - 1 is. That spares the matrix.
        holds &= ~((terms.counts == 1) & terms.all((terms.node == ONE) & (terms.weight < 0)))
    kept = is_ready[products.row]
    rows, bases = [products.row[kept]], [quadratic.left[kept] * np.sqrt(products.weight[kept])]
    if whole:
        constants = terms[is_ready[terms.row]]
        rows, bases = [*rows, constants.row], [*bases, graph.constants(np.sqrt(constants.weight))]
    if len(hard := np.flatnonzero(holds & ~is_ready)):
        gram = quadratic.centred(hard, whole)
        if not whole:
            rest = rest.updated(hard, (rest + gram.flat(len(nodes)))[hard])
            gram = gram.curved()
        factor, fails = factorise(gram.H)
        holds[gram.owner[fails]] = False
        rows.append(gram.owner[factor.indices[factor.indptr[:-1]]])
        bases.append(gram.bases.combined(factor))
    row = np.concatenate(rows)
    order = np.argsort(row, kind="stable")
    return Squares(holds, row[order], graph.concatenate(bases)[order], rest * 0.0 if whole else rest)
