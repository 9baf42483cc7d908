"""Choices among a few options. Any function of one choice is a table, which is affine in a boolean for each option."""

from collections.abc import Iterator

import numpy as np

from ..arrays import EPS, Array, require_room, starts
from ..certificates.rounding import is_rounding
from ..graph.folding import fold, largest_child
from ..graph.model import Membership, Model
from ..graph.nodes import ZERO, Kind, Nodes, Terms
from ..graph.values import Values
from .big_m import NOTICEABLE
from .whole import booleans, whole_hull

MOST_OPTIONS = 256  # of an integer
NONE = -1


class Choices:
    """A choice is a bounded integer, a variable from a finite set, or some booleans that add up to 1.

    Each is numbered by the position of its first variable, and has that row in these arrays:

    values   The variable's value at each option.
    is_open  Which options there are, and are not ruled out.
    picks    What is 1 at an option and 0 at the others. An integer's are made when a table first needs them.

    `meanings` are the model's variables in terms of those of the `completed` one.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        low, high = whole_hull(model)
        is_narrow = model.integer & (low <= high) & (high - low < MOST_OPTIONS)
        counts = np.where(is_narrow, high - low + 1, 0).astype(int)
        groups = _one_of_each(model)
        sets = [cone for cone in model.memberships if has_members(cone)]
        width = max(2, counts.max(initial=0), groups.counts.max(initial=0), *(len(_members(cone)) for cone in sets))
        require_room(len(counts) * width)

        self._choice_of = np.where(is_narrow, np.arange(len(counts)), NONE)
        self.is_open = np.arange(width) < counts[:, None]
        self.values = np.where(self.is_open, low[:, None] + np.arange(width), 0)
        self.picks = model.variables.at(np.full(self.values.shape, ZERO))
        self._is_switch = booleans(model) & (counts == 2)  # it and its complement are its own picks
        self._added: list[tuple[Nodes, Nodes, Array]] = []  # new picks, what they choose, and from which numbers
        self.meanings = model.variables

        switches = model.variables[self._is_switch]
        self.picks.ids[self._is_switch, :2] = np.c_[(1 - switches).ids, switches.ids]
        self._take_groups(groups)
        for cone in sets:
            self._take_set(cone)

    def _take_groups(self, groups: Terms) -> None:
        places = np.searchsorted(self.model.variables.ids, groups.node)
        first = groups.spread(starts(groups.counts))
        choice = places[first]
        option = np.arange(len(places)) - first
        self._clear(places)
        self._choice_of[places] = choice
        self.values[places, option] = 1
        self.is_open[choice, option] = True
        self.picks.ids[choice, option] = groups.node

    def _take_set(self, cone: Membership) -> None:
        """Every entry gets picks. Those that are a x + b for one variable x make that a choice."""
        members = _members(cone)
        picks = self._new_picks(cone.arguments, np.tile(members, (len(cone.arguments), 1)))
        terms = cone.arguments.terms()
        varying = terms.varying()
        is_lone = (varying.counts == 1) & cone.arguments.is_affine()
        lone = varying.select(is_lone)
        places = np.searchsorted(self.model.variables.ids, lone.node)
        values = (members - terms.offset()[is_lone, None]) / lone.weight[:, None]
        is_new = ~np.isin(lone.node, self.picks.ids)  # a boolean has its picks already
        places, values, picks = places[is_new], values[is_new], picks[is_lone][is_new]

        self._clear(places)
        self._choice_of[places] = places
        self.values[places, : len(members)] = values
        self.is_open[places, : len(members)] = True
        self.picks.ids[places, : len(members)] = picks.ids
        self.meanings = self.meanings.updated(places, (picks * values).reduce())  # a solver would only come close

    def _clear(self, places: Array) -> None:
        self.values[places] = 0
        self.is_open[places] = False
        self.picks.ids[places] = ZERO
        self._is_switch[places] = False

    def _new_picks(self, chosen: Nodes, numbers: Array) -> Nodes:
        """Booleans that say which of a row of numbers each expression is. NaN pads the rows."""
        picks = self.model.graph.variable_array("pick", ~np.isnan(numbers), False)
        self._added.append((picks, chosen, numbers))
        return picks

    # Tables.

    def of(self, nodes: Nodes) -> Array:
        """The one choice on which each expression depends, or NONE."""
        graph = self.model.graph
        beyond = len(self._choice_of) + 1

        def largest(labels: Array) -> Array:
            table = np.where(graph.kind[: graph.size] == Kind.VARIABLE, beyond, 0)
            table[self.model.variables.ids] = np.where(self._choice_of == NONE, beyond, labels)
            return fold(nodes, table, otherwise=largest_child)

        last = largest(self._choice_of + 1)
        first = beyond - largest(beyond - self._choice_of - 1)
        return np.where(first == last, last - 1, NONE)

    def table(self, nodes: Nodes) -> Array:
        """A row for each function of one choice, with its value at each option."""
        return np.column_stack([values.value for values in self._at_each_option(nodes)])

    def sizes(self, nodes: Nodes) -> Array:
        """The sizes against which that table is rounded."""
        return np.column_stack([values.value_sizes for values in self._at_each_option(nodes)])

    def _at_each_option(self, nodes: Nodes) -> Iterator[Values]:
        return map(self.model.at(nodes, self.values[:, 0]).moved, self.values.T)

    def can_hold(self, choice: Array, table: Array) -> Array:
        """Which rows are finite, and survive as a + (b - a) z where that is their form."""
        is_finite = (np.isfinite(table) | ~self.is_open[choice]).all(axis=1)
        off, on = np.abs(table[:, :2].T)
        is_swallowed = self._is_switch[choice] & (on > 0) & (EPS * off > NOTICEABLE * on)
        return is_finite & ~is_swallowed

    def looked_up(self, choice: Array, table: Array) -> Nodes:
        """Affine expressions with these values."""
        lacking = np.unique(choice[(self.picks.ids[choice] == ZERO).all(axis=1)])
        if len(lacking):
            options = np.flatnonzero(self.is_open[lacking].any(axis=0))
            block = np.ix_(lacking, options)
            numbers = np.where(self.is_open[block], self.values[block], np.nan)
            self.picks.ids[block] = self._new_picks(self.model.variables[lacking], numbers).ids
        return (self.picks[choice] * np.where(self.is_open[choice], table, 0)).reduce()

    def rule_out(self, choice: Array, is_impossible: Array) -> None:
        """Unless that leaves a choice no option, in which case its tables will not fit."""
        remaining = self.is_open.copy()
        np.logical_and.at(remaining, choice, ~is_impossible)
        has_option = remaining.any(axis=1)
        self.is_open[has_option] = remaining[has_option]

    # The model with the picks, and the maps between the two.

    def completed(self, rewritten: Model) -> Model:
        """A rewritten model, with the new picks and the rows that give them their meaning, in place of its sets."""
        model = rewritten.edited(memberships=tuple(cone for cone in rewritten.memberships if not has_members(cone)))
        for picks, chosen, numbers in self._added:
            model = model.extended(picks, 0, 1, integer=True).adding(picking_rows(picks, numbers, chosen), equal=True)
        return model.adding(self.picks[~self.is_open & (self.picks.ids != ZERO)], equal=True)

    def point_forward(self, point: Array) -> Array:
        """A point of the old model, followed by its new picks."""
        values = [point]
        for _, chosen, numbers in self._added:
            distances = np.abs(numbers - self.model.at(chosen, point).value[:, None])
            is_picked = np.arange(numbers.shape[1]) == np.nan_to_num(distances, nan=np.inf).argmin(axis=1)[:, None]
            values.append(is_picked[~np.isnan(numbers)])
        return np.concatenate(values)


def has_members(cone: Membership) -> bool:
    return cone.members is not None and len(cone.members) > 0


def _members(cone: Membership) -> Array:
    assert cone.members is not None
    return np.unique(cone.members)


def _one_of_each(model: Model) -> Terms:
    """Lists of booleans that add up to 1, with no boolean in two of them."""
    rows = model.rows[model.equal]
    terms = rows.terms().varying()
    constants = terms.spread(rows.offset())
    is_share = np.isin(terms.node, model.variables.ids[booleans(model)]) & is_rounding(
        terms.weight + constants, abs(constants)
    )
    groups = terms.select(terms.all(is_share) & (terms.counts > 1) & (terms.counts <= MOST_OPTIONS))
    is_first_use = np.zeros(len(groups.node), bool)
    is_first_use[np.unique(groups.node, return_index=True)[1]] = True
    return groups.select(groups.all(is_first_use))


def picking_rows(picks: Nodes, numbers: Array, chosen: Nodes) -> Nodes:
    """Expressions that are zero where each row of booleans picks one number, and that is `chosen`. NaN is no number."""
    offset = np.zeros(len(chosen))  # common to a row's numbers, and taken out of them
    if numbers.size:
        numbers = np.broadcast_to(numbers, picks.ids.shape)
        offset = numbers[np.arange(len(chosen)), np.nanargmin(np.abs(numbers), axis=1)]
    picked = (picks * np.nan_to_num(numbers - offset[:, None])).reduce() + offset
    return picks.graph.concatenate([picks.reduce() - 1.0, picked - chosen])
