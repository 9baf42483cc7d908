"""Exact mixed-integer convex forms: the convex rules, and binary variables where those end."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, narrowed
from ...convexity.cone_builder import Layout
from ...convexity.epigraph import is_convex
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import factors, is_whole, simplify
from ...graph.quadratic import as_squares
from .kinks import Kinks
from .mixed_conic import MixedConic

MOST_PRODUCTS = 30_000


class MixedForm(Kinks):
    """To the rules for kinks it adds those for products with an integer.

    clearances           After `program`: the wide and the narrow one of each of its rows.
    multiplies_integers  Whether some product is more than a boolean times something continuous.
    """

    def __init__(self, model: Model, highest: Callable[[Nodes], Array]) -> None:
        self.clearances = np.zeros((2, 0))
        self._keeps_convex_products = is_convex(model.normal.objective, model.ranges).all()
        self._continuous = model.variables[~model.integer]
        self.multiplies_integers = False
        self._digits: dict[int, Nodes] = {}
        super().__init__(model, highest)

    def program(self, objective: Nodes, sizes: Array | float = 0.0) -> MixedConic | str:
        """`sizes` are those of the constants that cancelled in each of the model's rows."""
        built = self.obstacle() or self.minimise(objective)
        if isinstance(built, str):
            return built
        conic, layout = built
        integer = np.isin(layout.columns.ids, self.whole.ids)
        rows = self.multipliers(layout)[: len(self.model.rows)]
        self.clearances = self._clearances(layout)
        exclusive = np.searchsorted(layout.columns.ids, self.exclusive)
        return MixedConic.of(conic, integer, np.broadcast_to(sizes, rows.shape[0]) @ rows, exclusive)

    def _clearances(self, layout: Layout) -> Array:
        clearances = np.zeros((2, len(layout.feasible.b)))
        for edge in self.edges:
            clearances[:, layout.rows(edge.block)] = edge.wide, edge.narrow
        return clearances

    def prepared(self, nodes: Nodes) -> Nodes:
        """Multiply out polynomials in integers, and bound each product with an integer, before squares are sought."""
        nodes = simplify(nodes)
        if nodes.is_affine().all():
            return nodes
        nodes = super().prepared(self._multiplied_out(self._with_switched_curves(nodes)))
        nodes = self.with_conditions_bounded(self.with_groups_bounded(nodes), booleans=nodes[:0])
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        parts = factors(atoms)
        is_integer_factor = np.isin(parts.node, self.integers.ids) & is_whole(parts.weight) & (parts.weight > 0)
        integer_factor = parts.most(parts.node * is_integer_factor)  # the last of each term's, or else 0
        chosen = self._needs_binaries(terms) & (integer_factor > 0)
        if not chosen.any():
            return nodes
        side = np.sign(terms.weight[chosen])
        bounds = self._times_integer(nodes.at(integer_factor[chosen]), atoms[chosen] * side)
        return simplify(atoms.updated(chosen, bounds * side).sums(terms))

    def _with_switched_curves(self, nodes: Nodes) -> Nodes:
        """Multiplied out, (1 - b) x² would have a concave term."""
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        parts = factors(atoms)
        bases = atoms.at(parts.node)
        is_curved = involves(bases, self._continuous) & (~bases.is_affine() | (parts.weight != 1))
        has_curve = parts.any(is_curved) & parts.any(bases.kind == Kind.SUM) & (parts.counts > 1)
        chosen = narrowed(has_curve, ~is_convex(atoms[has_curve] * terms.weight[has_curve], self.ranges))
        if not chosen.any():
            return nodes
        low, high = self.ranges.of(self.integers)
        bounds = self.with_conditions_bounded(
            atoms[chosen] * terms.weight[chosen], self.integers[(low >= 0) & (high <= 1)]
        )
        return simplify(atoms.updated(chosen, bounds / terms.weight[chosen]).sums(terms))

    def _multiplied_out(self, nodes: Nodes) -> Nodes:
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        chosen = self._needs_binaries(terms)
        expanded = expand(atoms[chosen], MOST_PRODUCTS, np.inf)
        return atoms.updated(chosen, expanded).sums(terms)

    def _needs_binaries(self, terms: Terms) -> Array:
        """Products with an integer in them. Convex ones stay, if SCIP is to be used anyway."""
        atoms = Nodes(self.graph, terms.node)
        has_integer = (atoms.kind == Kind.PRODUCT) & involves(atoms, self.integers)
        if not has_integer.any():
            return has_integer
        parts = factors(atoms)
        has_fractional_power = ~parts.all(parts.weight % 1 == 0)
        needs_scip = involves(atoms, self._continuous) | has_fractional_power | self._keeps_convex_products
        could_stay = has_integer & needs_scip
        stays = narrowed(could_stay, is_convex(atoms[could_stay] * terms.weight[could_stay], self.ranges))

        is_sum_of_squares = as_squares(self.graph.add(Kind.SUM, terms)).holds & self._keeps_convex_products
        stays |= is_sum_of_squares[terms.row] & (parts.total(parts.weight) == 2)
        return has_integer & ~stays

    def _times_integer(self, integers: Nodes, products: Nodes) -> Nodes:
        """Upper bounds on products n g, where n is an integer variable: n g = (low + Σ 2ᵏ bₖ) g."""
        count = len(products)
        g = simplify(products / integers)
        low, high = self.ends(integers)
        is_open = ~np.isfinite(high - low)
        faults = self._fail(integers[is_open], 0, "{0} has no finite range; add limits on it")
        first = np.round(np.where(is_open, 0, low))  # the nearest whole number leaves none of the range's own out
        widths = np.round(np.where(is_open, 0, high)) - first
        digits = [self._bits(int(node), start, width) for node, start, width in zip(integers.ids, first, widths)]
        self.multiplies_integers |= bool(np.any(widths > 1) or involves(g, self.integers).any())
        owner = np.arange(count).repeat(list(map(len, digits)))
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        t = self.times_binaries(self.graph.concatenate(digits), g, owner)
        return (t.totals(owner, count, 2.0**place) + self.upper(g * first)).updated(is_open, faults)

    def _bits(self, node: int, first: float, width: float) -> Nodes:
        """The binary digits of an integer variable less its first value."""
        if node in self._digits:
            return self._digits[node]
        steps = Nodes(self.graph, np.array([node])) - first
        bits = steps
        if width > 1:
            bits = self.new_binaries(int(width).bit_length())
            self.add("zero", steps - (bits * 2.0 ** np.arange(len(bits))).reduce())
        self._digits[node] = bits
        return bits
