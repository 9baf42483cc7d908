"""Kinks and jumps that bend the wrong way, as choices among convex pieces."""

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.rounding import rounded_down
from ...forms.choices import picking_rows
from ...forms.counts import has_zero_set, zero_sets
from ...graph.model import Membership
from ...graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ...graph.normal import factors, simplify
from .order_statistics import Largest, OrderStatistic, order_statistics
from .polylines import Polylines
from .switches import Jump, Switches

STEP_CLEARANCE = 1e-3  # from a step of ceil or floor; enough for CVXPY's own values, which round to four decimals
_DIRECTIONS = {cp.ceil: 1, cp.floor: -1}


class Kinks(Switches):
    """Each rule returns affine upper bounds that can be met, as the convex rules do."""

    def member(self, cone: Membership, arguments: Nodes) -> bool:
        """A finite set of numbers has a binary for each, of which one is picked."""
        values = cone.members
        if values is None:
            return super().member(cone, arguments)
        picks = self.new_binaries(len(arguments) * len(values)).reshape(len(arguments), -1)
        self.add("zero", picking_rows(picks, values, arguments))
        return True

    def otherwise(self, atoms: Nodes, kind: Kind, side: int) -> Nodes:
        if kind in (Kind.ABS, Kind.MAX):
            return -self._below_maxima(atoms, kind)
        if kind == Kind.NONZERO:
            return self._above_counts(atoms) if side > 0 else -self._below_counts(atoms)
        return super().otherwise(atoms, kind, side)

    # Terms that are stronger together.

    def with_groups_bounded(self, nodes: Nodes) -> Nodes:
        """The sums with bounds in place of their order statistics and their piecewise-linear parts."""
        if nodes.is_affine().all():
            return nodes
        return self._with_polylines(self._with_order_statistics(nodes))

    def _with_order_statistics(self, nodes: Nodes) -> Nodes:
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        for found in order_statistics(terms, atoms):
            weight = min(terms.weight[found.added], -terms.weight[found.subtracted])
            typed = atoms[[found.added]] - atoms[[found.subtracted]]
            row = [terms.row[found.added]]
            nodes = nodes.updated(row, nodes[row] + (self._above_order_statistic(found) - typed) * weight)
        return simplify(nodes)

    def _above_order_statistic(self, found: OrderStatistic) -> Nodes:
        """t is above every entry but those that binaries drop."""
        low, high = self.ends(found.entries)
        floor = np.sort(low)[-1 - found.dropped]
        bounds = self.upper(found.entries)
        t = self._fresh(1, np.zeros(len(bounds), int), bounds)
        is_dropped = self.new_binaries(len(bounds))
        self.switched(bounds - t, 1 - is_dropped, np.maximum(high - floor, 0))
        self.add("nonneg", found.dropped - is_dropped.reduce())
        if np.isfinite(floor):
            self.add("nonneg", t - floor)
        return t

    def _with_polylines(self, nodes: Nodes) -> Nodes:
        terms = nodes.terms()
        lines = Polylines.among(terms, nodes.at(terms.node), self.ends)
        if lines is None:
            return nodes
        rest = self.graph.add(Kind.SUM, terms[~lines.is_taken])
        return simplify(rest + self._above_polylines(lines).totals(lines.row, terms.size))

    def _above_polylines(self, lines: Polylines) -> Nodes:
        """The incremental form, whose relaxation is the convex envelope. Only a concave kink needs a binary.

        Each piece has a variable for how much of it is filled. A binary opens the pieces past its kink, and
        fills those before it.
        """
        count = len(lines.cores)
        is_first = np.diff(lines.owner, prepend=-1) > 0
        opens_stretch = is_first | lines.bends_down
        stretch = np.cumsum(opens_stretch) - 1
        is_past_kink = ~is_first[opens_stretch]
        entered = self.ones(len(is_past_kink)).updated(is_past_kink, self.new_binaries(int(is_past_kink.sum())))
        passed = entered.at(np.append(np.where(is_past_kink, entered.ids, ZERO)[1:], ZERO))

        filled = self.graph.variables(len(stretch))
        self.add("nonneg", entered[stretch] * lines.widths - filled)
        self.add("nonneg", filled - passed[stretch] * lines.widths)
        self.add("zero", lines.cores - lines.starts - filled.totals(lines.owner, count))
        return filled.totals(lines.owner, count, lines.slopes) + lines.levels

    # Products with a factor that is 0 or 1.

    def times_binaries(self, binaries: Nodes, g: Nodes, which: Array | slice = slice(None)) -> Nodes:
        """t >= b g is t >= g - high(g) (1 - b) and t >= low(g) b. `which` picks each binary's entry of g."""
        low, high = self.ends(g)
        above = self.upper(g)[which]
        t = self._fresh(len(binaries), None, above)
        self.switched(above - t, binaries, high[which])
        self.switched(-t, 1 - binaries, -low[which])
        return t

    def with_conditions_bounded(self, nodes: Nodes, booleans: Nodes) -> Nodes:
        """The sums with bounds in place of products c g, where c is a count or one of these, or 1 less either."""
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        parts = factors(atoms)
        is_factor = parts.spread(parts.counts > 1) & (parts.weight == 1)
        is_factor[is_factor] = _is_condition(atoms.at(parts.node[is_factor]), booleans)
        condition = parts.most(parts.node * is_factor)  # the last of each term's, or else 0
        chosen = condition > 0
        if not chosen.any():
            return nodes
        conditions = nodes.at(condition[chosen])
        side = np.sign(terms.weight[chosen])
        g = simplify(atoms[chosen] * side / conditions)
        bounds = self.times_binaries(self._binaries_for(conditions, self.ranges.sign(g)), g)
        return simplify(atoms.updated(chosen, bounds * side).sums(terms))

    def _binaries_for(self, conditions: Nodes, sign: Array) -> Nodes:
        """A condition that multiplies something of known sign need only be bounded on one side."""
        side = np.where(sign < 0, -1, 1)
        binaries = self.upper(conditions * side) * side
        self.add("zero", binaries[sign == 0] - self.lower(conditions[sign == 0]))
        return binaries

    # Single atoms.

    def _below_maxima(self, atoms: Nodes, kind: Kind) -> Nodes:
        """t is at most the largest option: at most one of them, which the binaries pick."""
        children = atoms.children()
        if kind == Kind.ABS:
            children = Terms.join([children, children.negated()])
        options = atoms.at(children.node) * children.weight
        low, high = self.ends(options)
        picks = self.new_binaries(len(options))
        below = self.lower(options)
        t = self._fresh(len(atoms), children.row, below)
        self.switched(t[children.row] - below, picks, children.most(high, -np.inf)[children.row] - low)
        self.add("zero", picks.totals(children.row, children.size) - 1.0)
        return t

    def _above_counts(self, atoms: Nodes) -> Nodes:
        """A binary for each count, which must be on for what it counts to leave zero."""
        on = self.new_binaries(len(atoms))
        is_threshold, sizes = _sizes_counted(atoms)
        faults = self.require(sizes[~is_threshold], (1 - on)[~is_threshold])
        faults = sizes.updated(~is_threshold, faults)
        return on + faults.updated(is_threshold, self.require(sizes[is_threshold], (1 - on)[is_threshold], Jump.BEYOND))

    def _below_counts(self, atoms: Nodes) -> Nodes:
        """A binary for each count, which can be on only where what it counts is not zero."""
        on = self.new_binaries(len(atoms))
        _, sizes = _sizes_counted(atoms)
        return on + self.require(-sizes, on, Jump.AT_ZERO)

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
        """An integer n >= ceil(a) is n >= a, and n >= floor(a) is n + 1 > a."""
        count = len(arguments)
        above = self.upper(arguments)
        n = self._fresh(count, None, above)
        self.steps = self.graph.concatenate([self.steps, n])
        if direction > 0:
            self.add("nonneg", n - above)
            return n
        clearance = np.full(count, STEP_CLEARANCE)
        self.up_to_jump(above - n - 1.0, self.ones(count), np.zeros(count), Jump.AT_ZERO, clearance, clearance)
        low, _ = self.ranges.of(arguments)
        has_end = np.isfinite(low)
        self.add("nonneg", n[has_end] - rounded_down(low, np.abs(low))[has_end])
        return n

    def _call(self, atoms: Nodes, side: int) -> Nodes:
        sums = [Largest.of(atoms[[place]]) if side < 0 else None for place in range(len(atoms))]
        is_other = np.array([each is None for each in sums])
        picked = self.graph.concatenate([self._above_negated_sum(each) for each in sums if each])
        return atoms.updated(is_other, super()._call(atoms[is_other], side)).updated(~is_other, picked)

    def _above_negated_sum(self, largest: Largest) -> Nodes:
        """The sum of the k largest is at least that of any k entries, which binaries pick."""
        picks = self.new_binaries(len(largest.entries))
        self.add("zero", picks.reduce() - largest.count)
        return self.times_binaries(picks, -largest.entries).reduce()


def _is_condition(nodes: Nodes, booleans: Nodes) -> Array:
    terms = nodes.terms()
    is_two_valued = (nodes.at(terms.node).kind == Kind.NONZERO) | np.isin(terms.node, booleans.ids)
    is_one = (terms.node == ONE) & (terms.weight == 1)
    is_complement = (terms.counts == 2) & terms.all(is_one | is_two_valued & (terms.weight == -1))
    return is_complement & terms.any(is_one) | (terms.counts == 1) & terms.all(is_two_valued)


def _sizes_counted(counts: Nodes) -> tuple[Array, Nodes]:
    """Which counts are thresholds; and for each count, an expression that is positive where it is 1, and else zero."""
    inner = counts.inner()
    is_threshold = ~has_zero_set(inner)
    zeros = zero_sets(inner[~is_threshold])
    assert zeros is not None
    largest = counts.graph.add(Kind.MAX, zeros.with_nodes(counts.at(zeros.node).apply(Kind.ABS).ids))
    return is_threshold, inner.apply(Kind.ABS).updated(~is_threshold, largest)
