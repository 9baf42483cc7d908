"""A model as a function of quadratic forms in some of its variables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, Sparse, distinct, entry_rows, positions, require_room, starts
from ...certificates.definite import accumulated
from ...certificates.rounding import rounding
from ...compensated import accurate_product
from ...convexity.epigraph import is_convex
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ...graph.normal import Substitution, factors, proportional, simplify

MOST_COEFFICIENTS = 20_000_000


def is_product(atoms: Nodes) -> Array:
    """Which are products of two affine factors."""
    powers = factors(atoms)
    is_plain = atoms.at(powers.node).is_affine() & ((powers.weight == 1) | (powers.weight == 2))
    return powers.all(is_plain) & (powers.total(powers.weight) == 2)


def _is_even_power(atoms: Nodes) -> Array:
    powers = factors(atoms)
    return (powers.counts == 1) & powers.all(atoms.at(powers.node).is_affine() & (powers.weight % 2 == 0))


def variables_to_lift(model: Model, fractions: Nodes) -> Nodes:
    """Those in a product that is not convex where it stands, and those that other products tie to them.

    The scaling that solves a ratio needs every product lifted.
    """
    parts = model.rows.at(model.graph.below(np.append(model.every_expression.ids, fractions.ids)))
    products = parts[parts.kind == Kind.PRODUCT]
    products = products[is_product(products) | _is_even_power(products)]
    bases = products.children()
    terms = products.at(bases.node).terms().varying()
    column = np.searchsorted(model.variables.ids, terms.node)
    owner = bases.row[terms.row]
    is_at_fault = (len(fractions) > 0) | np.isin(products.ids, model.graph.below(_nonconvex_atoms(model).ids))

    count = len(model.variables)
    links = sp.coo_array((np.ones(len(column)), (column, count + owner)), (count + len(products),) * 2)
    group = connected_components(links, directed=False)[1]
    return model.variables[np.isin(group[:count], group[count:][is_at_fault])]


def _nonconvex_atoms(model: Model) -> Nodes:
    """The outermost atoms, less those that are convex in the objective or in an inequality."""
    expressions = model.expressions
    may_curve = np.zeros(len(expressions), bool)
    may_curve[: 1 + len(model.rows)] = np.append(True, ~model.equal)
    terms = expressions.terms()
    atoms = expressions.at(terms.node)
    is_harmless = may_curve[terms.row] & (terms.weight > 0) & _is_even_power(atoms)
    is_open = may_curve[terms.row] & (atoms.kind > Kind.VARIABLE) & ~is_harmless & ~is_product(atoms)
    is_harmless[is_open] = is_convex(simplify(atoms[is_open] * np.sign(terms.weight[is_open])), model.ranges)
    return atoms[~is_harmless]


@dataclass(frozen=True, eq=False)
class Forms:
    """`outer` has a variable in `values` for each form, and none of the `lifted` ones. `extra` is in its variables.

    Each form is the sum of weight * left * right over the products that it owns. The factors have a column for each
    lifted variable, and a last one for the number 1.
    """

    outer: Model
    extra: Nodes
    values: Nodes
    lifted: Nodes
    owner: Array
    weight: Array
    left: Sparse
    right: Sparse

    @classmethod
    def of(cls, model: Model, lifted: Nodes, extra: Nodes) -> "Forms":
        graph = model.graph
        roots = graph.concatenate([model.every_expression, extra])
        holders, powers, depth = _holders(roots, lifted)
        terms = holders.terms()
        is_inside = _is_lifted(holders.at(terms.node), lifted)
        squares = powers.inner() ** 2
        scale, cores, _ = proportional(graph.concatenate([graph.add(Kind.SUM, terms[is_inside]), squares]))
        kinds, which = np.unique(cores.ids, return_inverse=True)
        values = graph.variables(len(kinds), "form")
        named = values[which] * scale

        sums = named[: len(holders)] + graph.add(Kind.SUM, terms[~is_inside])
        raised = named[len(holders) :] ** (powers.children().weight / 2)
        substitution = Substitution(graph.concatenate([holders, powers]), graph.concatenate([sums, raised]))
        outer = model.with_variables(~np.isin(model.variables.ids, lifted.ids), values)
        for _ in range(depth):  # a holder's other terms may hide more of them
            outer = outer.mapped(substitution)
            extra = substitution(extra)

        products = cores.at(kinds).terms()
        shared, use = np.unique(products.node, return_inverse=True)  # many forms may have the same product
        parts = factors(cores.at(shared))
        first = starts(parts.counts)
        last = np.where(parts.total(parts.weight) == 2, parts.node[first + parts.counts - 1], ONE)
        left, right = (_with_constant(cores.at(side), lifted)[use] for side in (parts.node[first], last))
        return cls(outer, extra, values, lifted, products.row, products.weight, left, right)

    def substituted(self, basis: Sparse, free: Nodes) -> "Forms":
        """The forms of y, where basis @ [y; 1] is the lifted variables followed by a 1."""
        return replace(self, lifted=free, left=_times(self.left, basis), right=_times(self.right, basis))

    @property
    def curved_factors(self) -> Sparse:
        """The factors of the products of degree two, each with a largest slope of 1."""
        both = sp.vstack([self.left, self.right], format="csr")
        steepest = abs(both[:, :-1]).max(axis=1).toarray()
        is_curved = np.tile(steepest.reshape(2, -1).all(axis=0), 2)
        return sp.csr_array(sp.diags_array(1 / steepest[is_curved]) @ both[is_curved])

    @property
    def width(self) -> int:
        return len(self.lifted) + 1

    @cached_property
    def has_linear_terms(self) -> bool:
        constant = self.width - 1
        return bool(constant in self.left.indices or constant in self.right.indices)

    @cached_property
    def is_nonnegative(self) -> Array:
        """Which forms are sums of squares as they stand."""
        is_square = (self.weight > 0) & ((self.left != self.right).sum(axis=1) == 0)
        return np.bincount(self.owner, ~is_square, len(self.values)) == 0

    @cached_property
    def coefficients(self) -> Sparse:
        """A row for each form. The monomial of the columns i <= j is at i * width + j."""
        return self._multiplied_out(self.weight, self.left.data, self.right)

    @cached_property
    def sizes(self) -> Sparse:
        """The magnitudes of each coefficient's terms."""
        return self._multiplied_out(np.abs(self.weight), np.abs(self.left.data), abs(self.right))

    @cached_property
    def error_shares(self) -> Array:
        """For each form, the share of a coefficient's size that multiplying out and then checking a dual may lose."""
        pairs, which = self._pairs
        longest = np.zeros(len(self.values), int)
        np.maximum.at(longest, pairs // self.width, np.bincount(which))
        return np.array([accumulated(1.0, 2 * count) for count in longest]) + rounding(2.0)

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The pairs of a form and a column that the left factors have, and the pair of each of their entries."""
        keys = self.owner[entry_rows(self.left)] * self.width + self.left.indices
        pairs = distinct(keys)
        return pairs, positions(pairs, keys)

    def _multiplied_out(self, weight: Array, slopes: Array, right: Sparse) -> Sparse:
        """With these slopes for the entries of the left factors."""
        left = self.left
        work = np.bincount(self.owner, np.diff(left.indptr) * np.diff(right.indptr).astype(float))
        require_room(np.minimum(work, self.width**2).sum(), MOST_COEFFICIENTS)
        pairs, which = self._pairs
        spread = sp.csc_array((slopes * weight[entry_rows(left)], which, left.indptr), (len(pairs), len(weight)))
        found = (spread.tocsr() @ right).tocoo()
        form, column = np.divmod(pairs[found.row], self.width)
        places = form, self.monomials(column, found.col)
        return sp.csr_array((found.data, places), (len(self.values), self.width**2))

    def monomials(self, first: Array, second: Array) -> Array:
        return np.minimum(first, second).astype(int) * self.width + np.maximum(first, second)


def _is_lifted(atoms: Nodes, lifted: Nodes) -> Array:
    """Which are lifted variables, or products of two factors in them."""
    shared = atoms.distinct()
    products = shared[_in_lifted(shared, is_product(shared), lifted)]
    return np.isin(atoms.ids, np.append(lifted.ids, products.ids))


def _in_lifted(products: Nodes, chosen: Array, lifted: Nodes) -> Array:
    bases = products[chosen].children()
    terms = products.at(bases.node).terms()
    found = np.zeros(len(products), bool)
    found[chosen] = bases.any(terms.any(np.isin(terms.node, lifted.ids)))
    return found


def _holders(roots: Nodes, lifted: Nodes) -> tuple[Nodes, Nodes, int]:
    """The expressions that have lifted terms; the other even powers of lifted factors; and how deep the former nest."""
    graph = roots.graph
    holders = [roots[:0]]
    powers = [roots[:0]]
    depth = 1
    front = roots[roots.ids != ZERO].distinct()
    while len(front):
        terms = front.terms()
        atoms = front.at(terms.node)
        is_lifted = _is_lifted(atoms, lifted)
        is_power = ~is_lifted & _in_lifted(atoms, _is_even_power(atoms), lifted)
        is_holder = terms.any(is_lifted)
        holders.append(front[is_holder])
        powers.append(atoms[is_power])
        is_other = ~is_lifted & (atoms.kind > Kind.VARIABLE)
        depth += int(is_holder[terms.row[is_other]].any())
        front = atoms[is_other & ~is_power].distinct().inner().distinct()
    return graph.concatenate(holders).distinct(), graph.concatenate(powers).distinct(), depth


def _times(factors: Sparse, basis: Sparse) -> Sparse:
    """Their product, in which what is only the rounding of its terms is zero."""
    found = accurate_product(factors, basis)
    kept = sp.csr_array(found * (abs(found) > rounding(1.0) * (abs(factors) @ abs(basis))))
    kept.eliminate_zeros()
    return kept.sorted_indices()


def _with_constant(nodes: Nodes, variables: Nodes) -> Sparse:
    A, b = nodes.affine(variables)
    return sp.hstack([A, sp.csr_array(b[:, None])], format="csr").sorted_indices()
