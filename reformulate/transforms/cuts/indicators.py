"""Variables that only pay for something, as b does with b >= x[j] - x[i]."""

import numpy as np

from ...arrays import Array
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import simplify
from .pairs import Tables


def indicators(model: Model, is_boolean: Array) -> tuple[Array, Nodes]:
    """Which variables are indicators, and their values at an optimum in terms of the others.

    A variable that is linear everywhere goes as far as its cost pulls it, until a constraint pushes
    back. That suits the constraints on its other side too. No two that are chosen share a constraint.
    """
    terms = model.rows.terms()
    is_linear = model.graph.kind[terms.node] == Kind.VARIABLE
    # The number of variables in each row, where a nonlinear term counts as two.
    widths = terms.total(is_linear) + 2 * terms.total(~is_linear & (terms.node != ONE))
    if is_boolean.all() and widths.max(initial=0) <= 2:
        return np.zeros(len(is_boolean), bool), model.variables[:0]
    pulls = _Pulls(model, terms[is_linear], widths)
    is_needed = ~is_boolean | pulls.is_in_wide_row
    is_chosen = pulls.one_for_each_row(_is_linear_everywhere(model, terms.node[~is_linear]) & is_needed, is_boolean)
    is_chosen, stops = pulls.stops(is_chosen)
    is_chosen, stops = _rounded_up(stops, pulls.own_stop, is_chosen, model.integer, is_boolean)
    return is_chosen, simplify(stops[is_chosen] * pulls.side[is_chosen])


def _is_linear_everywhere(model: Model, nonlinear_in_rows: Array) -> Array:
    goal = model.objective.terms()
    nonlinear = np.append(goal.node[model.graph.kind[goal.node] != Kind.VARIABLE], nonlinear_in_rows)
    return ~np.isin(model.variables.ids, model.graph.below(nonlinear))


class _Pulls:
    """Which way each variable is pulled, and which of its linear `terms` in the rows push back.

    side      1 where the variable is pulled down, and -1 where up. So side * x is always pulled down.
    own_stop  Where the variable's own limit stops side * x.
    """

    def __init__(self, model: Model, terms: Terms, widths: Array) -> None:
        self._model = model
        self._terms = terms
        self._column = np.searchsorted(model.variables.ids, terms.node)
        self._is_shared = widths[terms.row] > 1
        self.is_in_wide_row = self._count(widths[terms.row] > 2) > 0
        self.side = self._sides()
        self.own_stop = np.where(self.side > 0, model.lower, -model.upper)
        self._pushes = (terms.weight * self.side[self._column] < 0) | model.equal[terms.row]

    def one_for_each_row(self, is_candidate: Array, is_boolean: Array) -> Array:
        """The candidates that come first in all their rows.

        One that is not boolean comes first, then one that most of its rows push, and then one that has the fewest.
        """
        row_count = self._count(self._is_shared)
        pushed_share = self._count(self._pushes & self._is_shared) / np.maximum(row_count, 1)
        place = np.argsort(np.lexsort((-row_count, pushed_share, ~is_boolean)))
        merit = np.where(is_candidate, place + 1, 0)[self._column]
        is_beaten = merit != self._terms.most(merit)[self._terms.row]
        return is_candidate & (self._count(is_beaten) == 0)

    def stops(self, is_chosen: Array) -> tuple[Array, Nodes]:
        """Which of the chosen variables something stops; and for every variable, the highest stop of side * x."""
        model = self._model
        graph = model.graph
        n = len(is_chosen)
        is_stop = is_chosen[self._column] & self._pushes
        column = self._column[is_stop]
        terms = self._terms[is_stop]
        by_rows = (model.variables[column] - model.rows[terms.row] / terms.weight) * self.side[column]
        limited = np.flatnonzero(is_chosen & np.isfinite(self.own_stop))
        by_limits = graph.constants(self.own_stop[limited])
        owner = np.append(column, limited)
        stops = Terms(n, owner, np.append(by_rows.ids, by_limits.ids), np.ones(len(owner)))
        highest = simplify(graph.add(Kind.MAX, stops[np.argsort(owner)]))
        return np.bincount(owner, minlength=n) > 0, highest

    def _sides(self) -> Array:
        """A variable that costs nothing is taken to be pulled against the rows that hold it up, if any do."""
        model = self._model
        goal = model.objective.terms()
        cost = goal[model.graph.kind[goal.node] == Kind.VARIABLE].matrix(model.variables.ids).toarray()[0]
        is_held_up = self._count((self._terms.weight < 0) & self._is_shared) > 0
        return np.where(cost != 0, np.sign(cost), np.where(is_held_up, 1, -1))

    def _count(self, holds: Array) -> Array:
        """For each variable, how many of its terms something holds for."""
        return np.bincount(self._column, holds, len(self._model.variables))


def _rounded_up(
    stops: Nodes, own_stop: Array, is_chosen: Array, is_integer: Array, is_boolean: Array
) -> tuple[Array, Nodes]:
    """An integer rounds its stop up. For a boolean, as in 10 b >= x[j] - x[i], that is a test against its own stop.

    Any other integer whose stop can be fractional is chosen no more.
    """
    whole = np.flatnonzero(is_chosen & is_integer)
    values = Tables.of(stops[whole]).values
    is_fractional = values != np.round(values)
    is_above = Tables.of_limits(stops[whole] - own_stop[whole]).values > 0
    is_test_clear = (values == own_stop[whole]) | is_above
    can_round = np.all(~is_fractional | (is_boolean[whole] & is_test_clear), axis=0)
    is_kept = is_chosen.copy()
    is_kept[whole] = can_round
    rounded = whole[can_round & is_fractional.any(axis=0)]
    tests = (stops[rounded] - own_stop[rounded]).apply(Kind.NONZERO)
    return is_kept, stops.updated(rounded, tests + own_stop[rounded])
