"""Exact mixed-integer convex forms: the convex rules, and binary variables where those end."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ...arrays import Array, narrowed
from ...certificates.rounding import rounded_down
from ...convexity.cone_builder import Block
from ...convexity.conic_form import ConicForm
from ...convexity.epigraph import is_convex
from ...forms.counts import zero_sets
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Membership, Model
from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import factors, is_whole, simplify
from ...graph.quadratic import as_squares
from .engines import has_scip
from .mixed_conic import MixedConic, common_step

MOST_PRODUCTS = 30_000
_DIRECTIONS = {cp.ceil: 1, cp.floor: -1}


class MixedForm(ConicForm):
    """`ends` gives the ranges of expressions, from which every big-M constant comes."""

    def __init__(self, model: Model, ends: Callable[[Nodes], tuple[Array, Array]]) -> None:
        self.ends = ends
        self._integers = model.variables[model.integer]
        self.binaries = model.variables[:0]  # those that it adds
        self.binary_limits: list[Block] = []
        self.steps = model.variables[:0]  # the integers that stand for ceil and floor
        self.open_ends: list[Block] = []  # the rows that should be strict
        self.open_rows = np.zeros(0, int)  # their places in the program
        self._keeps_convex_products = has_scip() and is_convex(model.normal.objective, model.ranges).all()
        self._continuous = model.variables[~model.integer]
        self._digits: dict[int, Nodes] = {}
        super().__init__(model)

    def program(self, objective: Nodes, sizes: Array | float = 0.0) -> MixedConic | str:
        """`sizes` are those of the constants that cancelled in each of the model's rows."""
        built = self.obstacle() or self.minimise(objective)
        if isinstance(built, str):
            return built
        conic, layout = built
        whole = self.graph.concatenate([self._integers, self.binaries, self.steps])
        integer = np.isin(layout.columns.ids, whole.ids)
        rows = self.multipliers(layout)[: len(self.model.rows)]
        self.open_rows = np.concatenate([np.zeros(0, int), *map(layout.rows, self.open_ends)])
        return MixedConic.of(conic, integer, np.broadcast_to(sizes, rows.shape[0]) @ rows)

    def _binaries(self, count: int) -> Nodes:
        new = self.graph.variables(count)
        self.binaries = self.graph.concatenate([self.binaries, new])
        self.binary_limits.append(self.add("nonneg", self.graph.concatenate([new, 1 - new])))
        return new

    def _finite(self, nodes: Nodes) -> tuple[Array, Array, Nodes]:
        """The ends of some expressions, and an addend that marks the fault where one is infinite."""
        low, high = self.ends(nodes)
        is_open = ~np.isfinite(high - low)
        failures = self._fail(nodes[is_open], 0, "{0} has no finite range; add limits on it")
        faults = (nodes * 0.0).updated(is_open, failures)
        return np.where(is_open, 0, low), np.where(is_open, 0, high), faults

    def vanishing(self, rows: Nodes) -> Nodes:
        """A curved equality is two inequalities."""
        is_curved = ~rows.is_affine()
        curved = rows[is_curved]
        above = self.upper(curved)
        below = self.upper(-curved)
        self.add("nonneg", -self.graph.concatenate([above, below]))
        zeros = self._fresh(len(curved), None, above, below)
        return rows.updated(is_curved, zeros)

    def member(self, cone: Membership, arguments: Nodes) -> bool:
        """A finite set of numbers has a binary for each, of which one is picked."""
        values = cone.members
        if values is None:
            return super().member(cone, arguments)
        picks = self._binaries(len(arguments) * len(values)).reshape(len(arguments), -1)
        first = values[np.abs(values).argmin()] if len(values) else 0.0  # takes out a common offset
        picked = (picks * (values - first)).reduce() + first
        self.add("zero", self.graph.concatenate([picks.reduce() - 1.0, picked - arguments]))
        return True

    def prepared(self, nodes: Nodes) -> Nodes:
        """Multiply out polynomials in integers, and bound each product with an integer, before squares are sought."""
        terms = super().prepared(self._multiplied_out(nodes)).terms()
        atoms = nodes.at(terms.node)
        parts = factors(atoms)
        is_integer_factor = np.isin(parts.node, self._integers.ids) & is_whole(parts.weight) & (parts.weight > 0)
        integer_factor = parts.most(parts.node * is_integer_factor)  # the last of each term's, or else 0
        chosen = self._needs_binaries(terms) & (integer_factor > 0)
        if not chosen.any():
            return self.graph.add(Kind.SUM, terms)
        side = np.sign(terms.weight[chosen])
        bounds = self._times_integer(nodes.at(integer_factor[chosen]), atoms[chosen] * side)
        return simplify(atoms.updated(chosen, bounds * side).totals(terms.row, terms.size, terms.weight))

    def _multiplied_out(self, nodes: Nodes) -> Nodes:
        terms = simplify(nodes).terms()
        atoms = nodes.at(terms.node)
        chosen = self._needs_binaries(terms)
        expanded = expand(atoms[chosen], MOST_PRODUCTS, np.inf)
        return atoms.updated(chosen, expanded).totals(terms.row, terms.size, terms.weight)

    def _needs_binaries(self, terms: Terms) -> Array:
        """Products with an integer in them. Convex ones stay, if SCIP is to be used anyway."""
        atoms = Nodes(self.graph, terms.node)
        has_integer = (atoms.kind == Kind.PRODUCT) & involves(atoms, self._integers)
        parts = factors(atoms)
        has_fractional_power = ~parts.all(parts.weight % 1 == 0)
        needs_scip = involves(atoms, self._continuous) | has_fractional_power | self._keeps_convex_products
        could_stay = has_integer & needs_scip
        stays = narrowed(could_stay, is_convex(atoms[could_stay] * terms.weight[could_stay], self.ranges))

        is_sum_of_squares = as_squares(self.graph.add(Kind.SUM, terms)).holds & self._keeps_convex_products
        stays |= is_sum_of_squares[terms.row] & (parts.total(parts.weight) == 2)
        return has_integer & ~stays

    def _times_integer(self, integers: Nodes, products: Nodes) -> Nodes:
        """Upper bounds on products n g, where n is an integer variable.

        n g = (low + Σ 2ᵏ bₖ) g, and t >= b g is t >= g - high(g) (1 - b) and t >= low(g) b.
        """
        count = len(products)
        g = simplify(products / integers)
        low, high, faults = self._finite(self.graph.concatenate([integers, g]))
        first = np.round(low[:count])  # the nearest whole number leaves none of the range's own out
        widths = np.round(high[:count]) - first
        digits = [self._bits(int(node), start, width) for node, start, width in zip(integers.ids, first, widths)]
        bits = self.graph.concatenate(digits)
        owner = np.arange(count).repeat(list(map(len, digits)))

        above = self.upper(g)
        t = self._fresh(len(bits), None, (above + faults[:count] + faults[count:])[owner])
        when_on = t - above[owner] + high[count:][owner] * (1 - bits)
        when_off = t - low[count:][owner] * bits
        self.add("nonneg", self.graph.concatenate([when_on, when_off]))
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        return t.totals(owner, count, 2.0**place) + self.upper(g * first)

    def _bits(self, node: int, first: float, width: float) -> Nodes:
        """The binary digits of an integer variable less its first value."""
        if node in self._digits:
            return self._digits[node]
        steps = Nodes(self.graph, np.array([node])) - first
        bits = steps
        if width > 1:
            bits = self._binaries(int(width).bit_length())
            self.add("zero", steps - (bits * 2.0 ** np.arange(len(bits))).reduce())
        self._digits[node] = bits
        return bits

    def otherwise(self, atoms: Nodes, kind: Kind, side: int) -> Nodes:
        if kind in (Kind.ABS, Kind.MAX):
            return -self._below_maxima(atoms, kind)
        if kind == Kind.NONZERO and side > 0:
            zeros = zero_sets(atoms.inner())
            if zeros is not None:
                return self._above_counts(zeros)
        return super().otherwise(atoms, kind, side)

    def _map(self, atoms: Nodes, side: int) -> Nodes:
        by_function = np.array([_DIRECTIONS.get(type(function), 0) for function in self.graph.functions])
        directions = by_function[atoms.children().weight.astype(int)]
        is_other = directions == 0
        bounds = atoms.updated(is_other, super()._map(atoms[is_other], side))
        for direction in _DIRECTIONS.values():
            chosen = directions == direction
            if chosen.any():
                bounds = bounds.updated(chosen, self._above_steps(atoms[chosen].inner() * side, direction * side))
        return bounds

    def _above_steps(self, arguments: Nodes, direction: int) -> Nodes:
        """An integer n >= ceil(a) is n >= a. And n >= floor(a) is n + 1 > a, relaxed to >= unless a is on a grid."""
        above = self.upper(arguments)
        n = self._fresh(len(arguments), None, above)
        self.steps = self.graph.concatenate([self.steps, n])
        if direction > 0:
            self.add("nonneg", n - above)
            return n
        spacing = self._spacing(above)
        self.add("nonneg", (n + 1.0 - spacing - above)[spacing > 0])
        if not spacing.all():
            self.open_ends.append(self.add("nonneg", (n + 1.0 - above)[spacing == 0]))
        low, _ = self.ranges.of(arguments)
        has_end = np.isfinite(low)
        self.add("nonneg", n[has_end] - rounded_down(low, np.abs(low))[has_end])
        return n

    def _spacing(self, affine: Nodes) -> Array:
        """For each expression, a number of which both 1 and its every value are multiples; or else 0."""
        terms = affine.terms()
        whole = self.graph.concatenate([self.ones(1), self._integers, self.binaries, self.steps])
        is_on_grid = terms.all(np.isin(terms.node, whole.ids))
        weights = np.split(terms.weight, np.cumsum(terms.counts)[:-1])
        return np.array([common_step(np.append(own, 1.0)) if fits else 0.0 for own, fits in zip(weights, is_on_grid)])

    def _above_counts(self, zeros: Terms) -> Nodes:
        """A binary for each count, which must be on for any of its entries to leave zero."""
        on = self._binaries(zeros.size)
        entries = Nodes(self.graph, zeros.node)
        low, high, faults = self._finite(entries)
        below_high = np.maximum(high, 0) * on[zeros.row] - entries
        above_low = entries - np.minimum(low, 0) * on[zeros.row]
        self.add("nonneg", self.graph.concatenate([below_high, above_low]))
        return on + faults.totals(zeros.row, zeros.size)

    def _below_maxima(self, atoms: Nodes, kind: Kind) -> Nodes:
        """t is at most the largest option: at most one of them, which the binaries pick."""
        children = atoms.children()
        if kind == Kind.ABS:
            children = Terms.join([children, children.with_nodes(children.node, -children.weight)])
        options = atoms.at(children.node) * children.weight
        low, high, faults = self._finite(options)
        picks = self._binaries(len(options))
        below = self.lower(options) + faults
        t = self._fresh(len(atoms), children.row, below)
        big_m = children.most(high, -np.inf)[children.row] - low
        self.add("nonneg", below + big_m * (1 - picks) - t[children.row])
        self.add("zero", picks.totals(children.row, children.size) - 1.0)
        return t
