"""Exact mixed-integer convex forms: the convex rules, and binary variables where those end."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ...arrays import Array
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
from .mixed_conic import MixedConic

MOST_PRODUCTS = 30_000


class MixedForm(ConicForm):
    """`ends` gives the ranges of expressions, from which every big-M constant comes."""

    def __init__(self, model: Model, ends: Callable[[Nodes], tuple[Array, Array]]) -> None:
        self.ends, self.whole = ends, [model.variables[model.integer]]
        self._is_convex = has_scip() and is_convex(model.normal.objective, model.ranges).all()
        self._continuous = model.variables[~model.integer]
        self._digits: dict[int, Nodes] = {}
        super().__init__(model)

    def program(self, objective: Nodes, sizes: Array | float = 0.0) -> MixedConic | str:
        """`sizes` are those of the constants that cancelled in each of the model's rows."""
        built = self.obstacle() or self.minimise(objective)
        if isinstance(built, str):
            return built
        conic, layout = built
        integer = np.isin(layout.columns.ids, self.graph.concatenate(self.whole).ids)
        rows = self.multipliers(layout)[: len(self.model.rows)]
        return MixedConic.of(conic, integer, np.broadcast_to(sizes, rows.shape[0]) @ rows)

    def _binaries(self, count: int) -> Nodes:
        self.whole.append(new := self.graph.variables(count))
        self.add("nonneg", self.graph.concatenate([new, 1 - new]))
        return new

    def _finite(self, nodes: Nodes) -> tuple[Array, Array, Nodes]:
        """The ends of some expressions, and an addend that marks the fault where one is infinite."""
        low, high = self.ends(nodes)
        is_open = ~np.isfinite(high - low)
        faults = (nodes * 0.0).updated(
            is_open, self._fail(nodes[is_open], 0, "{0} has no finite range; add limits on it")
        )
        return np.where(is_open, 0, low), np.where(is_open, 0, high), faults

    def vanishing(self, rows: Nodes) -> Nodes:
        """A curved equality is two inequalities."""
        curved = rows[is_curved := ~rows.is_affine()]
        above, below = self.upper(curved), self.upper(-curved)
        self.add("nonneg", -self.graph.concatenate([above, below]))
        zeros = self._fresh(len(curved), None, above, below)
        return rows.updated(is_curved, zeros)

    def member(self, cone: Membership, arguments: Nodes) -> bool:
        if not cone.is_a(cp.FiniteSet) or cone.call.data[1] is None:
            return super().member(cone, arguments)
        values = np.ravel(cone.call.data[1])
        picks = self._binaries(len(arguments) * len(values)).reshape(len(arguments), -1)
        first = values[np.abs(values).argmin()] if len(values) else 0.0  # takes out a common offset
        picked = (picks * (values - first)).reduce() + first
        self.add("zero", self.graph.concatenate([picks.reduce() - 1.0, picked - arguments]))
        return True

    def prepared(self, nodes: Nodes) -> Nodes:
        """Multiply out polynomials in integers, and bound each product with an integer, before squares are sought."""
        terms = simplify(nodes).terms()
        atoms, opens = nodes.at(terms.node), self._is_switched(terms)
        spread = atoms.updated(opens, expand(atoms[opens], MOST_PRODUCTS, np.inf)).totals(
            terms.row, terms.size, terms.weight
        )
        terms = super().prepared(spread).terms()
        atoms, parts = nodes.at(terms.node), factors(nodes.at(terms.node))
        is_switch = np.isin(parts.node, self.whole[0].ids) & is_whole(parts.weight) & (parts.weight > 0)
        switch = parts.most(parts.node * is_switch) * self._is_switched(terms)
        if not switch.any():
            return self.graph.add(Kind.SUM, terms)
        chosen, side = switch > 0, np.sign(terms.weight[switch > 0])
        bounds = self._times_integer(nodes.at(switch[chosen]), atoms[chosen] * side)
        return simplify(atoms.updated(chosen, bounds * side).totals(terms.row, terms.size, terms.weight))

    def _is_switched(self, terms: Terms) -> Array:
        """Products with an integer in them. Convex ones stay, if SCIP is to be used anyway."""
        atoms = Nodes(self.graph, terms.node)
        is_mixed = (atoms.kind == Kind.PRODUCT) & involves(atoms, self.whole[0])
        parts = factors(atoms)
        could_stay = is_mixed & (
            involves(atoms, self._continuous) | self._is_convex | ~parts.all(parts.weight % 1 == 0)
        )
        is_mixed[could_stay] = ~is_convex(atoms[could_stay] * terms.weight[could_stay], self.ranges)
        is_mixed &= ~(as_squares(self.graph.add(Kind.SUM, terms)).holds & self._is_convex)[terms.row] | (
            parts.total(parts.weight) != 2
        )
        return is_mixed

    def _times_integer(self, switches: Nodes, products: Nodes) -> Nodes:
        """n g = (low + Σ 2ᵏ bₖ) g, and t >= b g is t >= g - high(g) (1 - b) and t >= low(g) b."""
        rest = simplify(products / switches)
        low, high, faults = self._finite(self.graph.concatenate([switches, rest]))
        first = np.round(low[: len(rest)])  # the nearest whole number leaves none of the range's own out
        count = np.round(high[: len(rest)]) - first
        digits = [self._bits(int(node), start, span) for node, start, span in zip(switches.ids, first, count)]
        owner, bits = np.arange(len(rest)).repeat(list(map(len, digits))), self.graph.concatenate(digits)
        above = self.upper(rest)
        t = self._fresh(len(bits), None, (above + faults[: len(rest)] + faults[len(rest) :])[owner])
        least, most = low[len(rest) :][owner], high[len(rest) :][owner]
        self.add("nonneg", self.graph.concatenate([t - above[owner] + most * (1 - bits), t - least * bits]))
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        return t.totals(owner, len(rest), 2.0**place) + self.upper(rest * first)

    def _bits(self, node: int, first: float, count: float) -> Nodes:
        if node not in self._digits:
            integer = Nodes(self.graph, np.array([node]))
            bits = integer - first if count <= 1 else self._binaries(int(count).bit_length())
            if count > 1:
                self.add("zero", integer - first - (bits * 2.0 ** np.arange(len(bits))).reduce())
            self._digits[node] = bits
        return self._digits[node]

    def otherwise(self, atoms: Nodes, kind: Kind, side: int) -> Nodes:
        children = atoms.children()
        if kind == Kind.NONZERO and side > 0 and (zeros := zero_sets(atoms.at(children.node))) is not None:
            on, entries = self._binaries(len(atoms)), atoms.at(zeros.node)
            low, high, faults = self._finite(entries)
            limits = [np.maximum(high, 0) * on[zeros.row] - entries, entries - np.minimum(low, 0) * on[zeros.row]]
            self.add("nonneg", self.graph.concatenate(limits))
            return on + faults.totals(zeros.row, zeros.size)
        if kind not in (Kind.ABS, Kind.MAX):
            return super().otherwise(atoms, kind, side)
        # t is at most the largest option: at most one of them, which the binaries pick.
        if kind == Kind.ABS:
            children = Terms.join([children, children.with_nodes(children.node, -children.weight)])
        options = atoms.at(children.node) * children.weight
        (low, high, faults), picks = self._finite(options), self._binaries(len(options))
        below = self.lower(options) + faults
        t = self._fresh(len(atoms), children.row, below)
        self.add("nonneg", below + (children.most(high, -np.inf)[children.row] - low) * (1 - picks) - t[children.row])
        self.add("zero", picks.totals(children.row, children.size) - 1.0)
        return -t
