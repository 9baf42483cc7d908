"""Constraints that binary variables switch on and off."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ...arrays import Array
from ...convexity.cone_builder import Block
from ...convexity.conic_form import ConicForm
from ...forms.branches import split_maxima
from ...graph.memo import Memo
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ...graph.normal import simplify
from .alternatives import without_products, zero_products
from .mixed_conic import common_step

# How far a point is kept from a jump, as shares of the row's size: for an engine to see, and for the checker.
WIDE_CLEARANCE = 1e-3
NARROW_CLEARANCE = 1e-10


class Jump(Enum):
    """What becomes of the cost where a row is zero."""

    NONE = auto()
    BEYOND = auto()  # it jumps as soon as the row is positive
    AT_ZERO = auto()  # it has jumped already, so the row ought to be strict


@dataclass(frozen=True, eq=False)
class Edge:
    """Rows that end at a jump. A bound takes them as they are, and a point needs them tightened by a clearance."""

    block: Block
    wide: Array
    narrow: Array


class Switches(ConicForm):
    """`highest` gives the most that expressions can be, from which every big-M constant comes.

    exclusive    Where that is infinite: pairs of a slack and a binary, of which one must be zero.
    has_choices  Whether some constraint is one of several.
    """

    def __init__(self, model: Model, highest: Callable[[Nodes], Array]) -> None:
        self.highest = highest
        self.integers = model.variables[model.integer]
        self.binaries = model.variables[:0]  # those that it adds
        self.binary_limits: list[Block] = []
        self.steps = model.variables[:0]  # the integers that it adds
        self.exclusive = np.zeros((0, 2), int)
        self.edges: list[Edge] = []
        self.has_choices = False
        self._above_conditions = Memo()
        super().__init__(model)

    @property
    def whole(self) -> Nodes:
        """Every integer variable."""
        return self.graph.concatenate([self.integers, self.binaries, self.steps])

    def new_binaries(self, count: int) -> Nodes:
        new = self.graph.variables(count)
        self.binaries = self.graph.concatenate([self.binaries, new])
        self.binary_limits.append(self.add("nonneg", self.graph.concatenate([new, 1 - new])))
        return new

    def ends(self, nodes: Nodes) -> tuple[Array, Array]:
        least, most = np.split(self.highest(self.graph.concatenate([-nodes, nodes])), 2)
        return -least, most

    # The model's own constraints.

    def nonpositive(self, rows: Nodes) -> Nodes:
        """A limit on a minimum is a choice among its options."""
        respelled = without_products(rows, self.ranges)
        is_choice = (respelled.ids != simplify(rows).ids) | (_lone_extremes(respelled) < 0)
        faults = self.require(respelled[is_choice], self.ones(int(is_choice.sum())))
        return rows.updated(is_choice, faults).updated(~is_choice, self.upper(rows[~is_choice]))

    def vanishing(self, rows: Nodes) -> Nodes:
        """A curved equality is two inequalities, unless it is a product, of which one factor vanishes."""
        is_product, least_factors = zero_products(rows)
        faults = self.require(least_factors, self.ones(len(least_factors)))
        return rows.updated(is_product, faults).updated(~is_product, self._equalities(rows[~is_product]))

    def _equalities(self, rows: Nodes) -> Nodes:
        is_curved = ~rows.is_affine()
        curved = rows[is_curved]
        bounds = self.nonpositive(self.graph.concatenate([curved, -curved]))
        self.add("nonneg", -bounds)
        return rows.updated(is_curved, self._faults(len(curved), np.tile(np.arange(len(curved)), 2), bounds))

    # Constraints on a condition.

    def require(self, rows: Nodes, when: Nodes, jump: Jump = Jump.NONE) -> Nodes:
        """Each row is at most zero where its entry of `when` is 1. Those are affine, whole and never above 1.

        Returns for each row its fault, or else zero.
        """
        if not len(rows):
            return rows
        rows = self.respelling(without_products(rows, self.ranges) if jump is Jump.NONE else rows)
        side = _lone_extremes(rows)
        maxima = np.flatnonzero(side > 0)
        minima = np.flatnonzero(side < 0)
        plain = np.flatnonzero(side == 0)

        owner, branches = split_maxima(rows[maxima])
        of_maxima = self._faults(len(maxima), owner, self.require(branches, when[maxima][owner], jump))
        of_minima = self._require_one(rows[minima], when[minima], jump)
        of_plain = self._require_plain(rows[plain], when[plain], jump)
        return rows.updated(maxima, of_maxima).updated(minima, of_minima).updated(plain, of_plain)

    def _require_one(self, minima: Nodes, when: Nodes, jump: Jump) -> Nodes:
        """Each option gets a binary that picks it, but the last holds where no other is picked.

        An option that is 0 or 1 itself, such as a condition, needs none.
        """
        if not len(minima):
            return minima
        self.has_choices = True
        owner, negated = split_maxima(-minima)
        options = simplify(-negated)
        low, high = self.ranges.of(options)
        is_impossible = (low >= 0) if jump is Jump.AT_ZERO else (low > 0)
        is_condition = (low == 0) & (high == 1) & (self._spacing(options) == 1)
        order = np.lexsort((~is_condition, ~is_impossible, owner))
        options = options[order]
        is_last = np.diff(owner, append=len(minima)) > 0
        needs_no_row = (is_condition | is_impossible)[order] & ~is_last
        needs_binary = ~needs_no_row & ~is_last

        picks = (1 - options).updated(is_impossible[order], options.at(ZERO))
        picks = picks.updated(needs_binary, self.new_binaries(int(needs_binary.sum())))
        picks = picks.updated(is_last, when - picks[~is_last].totals(owner[~is_last], len(minima)))
        faults = self.require(options[~needs_no_row], simplify(picks[~needs_no_row]), jump)
        return self._faults(len(minima), owner[~needs_no_row], faults)

    def _require_plain(self, rows: Nodes, when: Nodes, jump: Jump) -> Nodes:
        bounds = self.upper(rows)
        is_conditional = when.ids != ONE
        most = np.zeros(len(rows))
        most[is_conditional] = np.maximum(self.highest(rows[is_conditional]), 0)
        if jump is Jump.NONE:
            self.switched(bounds, when, most)
        else:
            sizes = self._sizes(rows)
            wide = WIDE_CLEARANCE * sizes * (jump is Jump.AT_ZERO)
            self.up_to_jump(bounds, when, most, jump, wide, NARROW_CLEARANCE * sizes)
        return self._faults(len(rows), np.arange(len(rows)), bounds)

    def switched(self, bounds: Nodes, when: Nodes, most: Array) -> Block:
        """Affine `bounds` are at most zero where `when` is 1, and can be as high as `most` where it is 0."""
        is_open = ~np.isfinite(most)
        room = (1 - when) * np.where(is_open, 0, most)
        if is_open.any():
            slacks = self.graph.variables(int(is_open.sum()))
            self.add("nonneg", slacks)
            self.exclusive = np.vstack([self.exclusive, np.c_[slacks.ids, self._binaries_above(when[is_open]).ids]])
            room = room.updated(is_open, slacks)
        return self.add("nonneg", room - bounds)

    def _binaries_above(self, conditions: Nodes) -> Nodes:
        """A variable for each that is 1 where it is. One that is a variable already stands for itself."""
        conditions = simplify(conditions)
        new = conditions[(conditions.kind != Kind.VARIABLE) & (self._above_conditions[conditions.ids] < 0)].distinct()
        binaries = self.new_binaries(len(new))
        self.add("nonneg", binaries - new)
        self._above_conditions[new.ids] = binaries.ids
        known = self._above_conditions[conditions.ids]
        return conditions.at(np.where(known < 0, conditions.ids, known))

    def up_to_jump(self, bounds: Nodes, when: Nodes, most: Array, jump: Jump, wide: Array, narrow: Array) -> None:
        """As `switched`. On a grid, a strict row is one step below zero. Any other is relaxed, and keeps an edge."""
        spacing = self._spacing(bounds)
        is_edge = spacing == 0
        step = spacing * (jump is Jump.AT_ZERO)
        self.switched((bounds + step)[~is_edge], when[~is_edge], (most + step)[~is_edge])
        if is_edge.any():
            block = self.switched(bounds[is_edge], when[is_edge], (most + np.maximum(wide, narrow))[is_edge])
            self.edges.append(Edge(block, wide[is_edge], narrow[is_edge]))

    def _spacing(self, nodes: Nodes) -> Array:
        """For each expression, a number of which its every value is a multiple; or else 0."""
        terms = nodes.terms()
        is_on_grid = terms.all(np.isin(terms.node, np.append(ONE, self.whole.ids)))
        spacing = np.where(terms.counts == 0, 1.0, 0.0)
        for place in np.flatnonzero(is_on_grid & (terms.counts > 0)):
            spacing[place] = common_step(terms.select(np.array([place])).weight)
        return spacing

    def _sizes(self, rows: Nodes) -> Array:
        """Each row's constant or the width of its range, whichever is less."""
        low, high = self.ranges.of(rows)
        candidates = np.array([np.abs(rows.offset()), high - low])
        sizes = np.where(candidates > 0, candidates, np.inf).min(axis=0)
        return np.where(np.isfinite(sizes), sizes, 1.0)

    def _faults(self, count: int, owner: Array, bounds: Nodes) -> Nodes:
        """For each owner, the free variable that marks a fault in its bounds, or else zero."""
        marks = np.full(count, ZERO)
        np.maximum.at(marks, owner, self.marks(bounds))
        return bounds.at(marks)


def _lone_extremes(rows: Nodes) -> Array:
    """1 where a row is a constant plus a maximum or an absolute value, -1 where it is one less that, and else 0."""
    terms = rows.terms().varying()
    is_extreme = np.isin(rows.at(terms.node).kind, (Kind.MAX, Kind.ABS))
    return np.where(terms.counts == 1, terms.total(np.sign(terms.weight) * is_extreme), 0)
