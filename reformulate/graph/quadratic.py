"""Quadratics: weighted products of affine expressions, which stay factored until a matrix is needed."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Sparse, starts
from .factor_form import squares_of
from .gram import Gram, Sides, factorise, symmetric_product
from .nodes import ONE, ZERO, Kind, Nodes, Terms
from .normal import factors, simplify

MANY_FORMS = 20  # from which it pays to look at their diagonals before their matrices
CLEAR = 1e-10  # a share of some terms that is far beyond their rounding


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
        is_low_power = (parts.weight == 1) | (parts.weight == 2)
        is_plain = is_low_power & nodes.at(parts.node).is_affine()
        is_product = parts.all(is_plain) & (parts.total(parts.weight) == 2)
        first = starts(parts.counts)[is_product]
        last = first + parts.counts[is_product] - 1
        rest = nodes.graph.add(Kind.SUM, terms[~is_product])
        return cls(terms[is_product], nodes.at(parts.node[first]), nodes.at(parts.node[last]), rest)

    def is_complete(self) -> Array:
        """Which expressions are polynomials of degree at most two."""
        return self.rest.is_affine()

    def is_sum_of_squares(self) -> Array:
        """Which expressions' products are squares with positive weights as they stand."""
        return self.products.all((self.left.ids == self.right.ids) & (self.products.weight > 0))

    def has_negative_diagonal(self) -> Array:
        """Which expressions' matrices clearly have a negative entry on their diagonal.

        A product that many expressions share is read once here, where their matrices would each hold a copy.
        """
        distinct, first = np.unique(self.products.node, return_index=True)
        weights = self.products.matrix(distinct)
        left = self.left[first].terms().varying()
        right = self.right[first].terms().varying()
        columns = self.rest.graph.distinct(np.append(left.node, right.node))
        squares = left.matrix(columns) * right.matrix(columns)
        is_negative = weights @ squares + CLEAR * abs(weights) @ abs(squares) < 0
        return is_negative.sum(axis=1) > 0

    def gram(self, rows: Array) -> tuple[Sparse, Array, Array]:
        """(H, row, node): these expressions' symmetric matrices on one block diagonal, and what each index means."""
        owner, weight, left, right = self._products_of(rows, whole=False)
        sides = Sides.of(left.graph, owner, left.terms().varying(), right.terms().varying())
        return symmetric_product(sides.left, weight, sides.right), sides.owners, sides.nodes

    def centred(self, rows: Array, whole: bool = False) -> Gram:
        """These expressions' products, multiplied out about their own centre. With `whole`, the affine rest too."""
        owner, weight, left, right = self._products_of(rows, whole)
        return Gram.of(owner, weight, left, right, right.ids != ONE, whole)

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
        a = self.left.offset()
        b = self.right.offset()
        # Most offsets are zero, and a long sum times zero would still be spelled out.
        left = self.left.at(np.where(b == 0, ZERO, self.left.ids))
        right = self.right.at(np.where(a == 0, ZERO, self.right.ids))
        linear = left * b - a * b + right * a
        return linear.sums(self.products) + self.rest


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


def with_factors_squared(quadratic: Quadratic) -> Quadratic:
    """One expression, with a form in a few long sums as squares. Any other stays as it is."""
    if len(quadratic.rest) != 1 or quadratic.is_sum_of_squares().all():
        return quadratic
    is_long = (quadratic.left.kind == Kind.SUM) & (quadratic.right.kind == Kind.SUM)
    is_long &= quadratic.left.ids != quadratic.right.ids
    products = quadratic.products
    bases = squares_of(products.weight[is_long], quadratic.left[is_long], quadratic.right[is_long])
    if bases is None:
        return quadratic
    others = bases.graph.add(Kind.SUM, products[~is_long])
    return Quadratic.of((bases**2).reduce() + others + quadratic.rest)


def _as_squares(nodes: Nodes, whole: bool) -> Squares:
    graph = nodes.graph
    quadratic = with_factors_squared(Quadratic.of(nodes))
    products = quadratic.products
    rest = quadratic.rest
    holds = quadratic.is_complete() if whole else np.ones(len(nodes), bool)
    is_ready = holds & quadratic.is_sum_of_squares()
    if np.count_nonzero(holds & ~is_ready) >= MANY_FORMS:
        holds &= ~quadratic.has_negative_diagonal()
    if whole:
        others = rest.terms()
        is_ready &= others.all((others.node == ONE) & (others.weight > 0))
        # Squares less a constant may well be zero somewhere, as x² - 1 is. That spares the matrix.
        holds &= ~((others.counts == 1) & others.all((others.node == ONE) & (others.weight < 0)))

    kept = is_ready[products.row]
    rows = [products.row[kept]]
    bases = [quadratic.left[kept] * np.sqrt(products.weight[kept])]
    if whole:
        constants = others[is_ready[others.row]]
        rows.append(constants.row)
        bases.append(graph.constants(np.sqrt(constants.weight)))

    needs_factor = np.flatnonzero(holds & ~is_ready)
    if len(needs_factor):
        gram = quadratic.centred(needs_factor, whole)
        if not whole:
            rest = rest.updated(needs_factor, (rest + gram.flat(len(nodes)))[needs_factor])
            gram = gram.curved()
        factor, fails = factorise(gram.H)
        holds[gram.owner[fails]] = False
        first_columns = factor.indices[factor.indptr[:-1]]
        rows.append(gram.owner[first_columns])
        bases.append(gram.bases.combined(factor))

    row = np.concatenate(rows)
    order = np.argsort(row, kind="stable")
    return Squares(holds, row[order], graph.concatenate(bases)[order], rest * 0.0 if whole else rest)
