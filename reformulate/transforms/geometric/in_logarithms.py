"""A geometric program as CVXPY trees in the logarithms. A positive Parameter is a monomial too, so it stays live."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.attributes import free_entries, is_mirrored
from ...certificates.constraints import is_equality, sides
from ...graph.nodes import Nodes, Terms
from ...writing.convex_writer import ConvexWriter
from ...writing.draft import OPTIMUM, Draft, require_numbers
from ...writing.respeller import cut_at, holds_parameters, is_live_data
from ...writing.trees import Tree, constant, parameters_in, signed, times, total
from ...writing.writer import FEW, Writer, by_rows
from .logarithms import ABOVE, BELOW, Logarithms
from .posynomial import NotGeometric, equality_sides, inequality_sides, signed_terms

Written = TypeVar("Written")

LARGEST_LOGARITHM = 600  # of a number that can be written out


def in_logarithms(draft: Draft) -> Draft:
    draft = draft.with_plain_bounds()
    writer = _LogWriter(draft)
    meanings = {variable: writer.exponential_for(variable) for variable in draft.variables}
    sign, objective, old_optimum = writer.openly([draft.objective], writer.objective)
    constraints = []
    for group in _groups(draft.constraints):
        differences = [pair[0] - pair[1] for pair in map(sides, group) if pair]
        constraints += writer.openly(differences, writer.equalities if is_equality(group[0]) else writer.inequalities)
    draft = draft.with_meanings(meanings).with_objective(sign, objective, old_optimum)
    return replace(draft, constraints=(*constraints, *writer.added))


def _groups(constraints: Sequence[cp.Constraint]) -> list[list[cp.Constraint]]:
    """Each by itself, if they are few. Otherwise they were typed in a loop, and become vectors."""
    if len(constraints) <= 3 * FEW:
        return [[constraint] for constraint in constraints]
    groups: dict[tuple[bool, bool], list[cp.Constraint]] = {}
    for constraint in constraints:
        groups.setdefault((is_equality(constraint), bool(parameters_in([constraint]))), []).append(constraint)
    return list(groups.values())


class _LogWriter(ConvexWriter):
    """The graph's variables stand for their own logarithms in all that it writes."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.scope, draft.model.ranges)
        self._draft = draft
        self._logarithms = Logarithms(draft.model)

    def exponential_for(self, variable: cp.Variable) -> Tree:
        logarithm = cp.Variable(variable.shape, name=f"log_{variable.name()}", symmetric=is_mirrored(variable))
        self.scope.bind(logarithm, self.scope.read(variable))
        return times(constant(free_entries(variable) * 1.0 if variable.shape else 1.0), cp.exp(logarithm))

    def offset(self, values: Array) -> Tree:
        if np.abs(values).max() > LARGEST_LOGARITHM:
            return super().offset(values)
        sign = -1 if np.all(values <= 0) else 1
        return signed(sign, cp.log(constant(np.exp(sign * values))))

    def openly(self, trees: list[Tree], write: Callable[[Nodes], Written]) -> Written:
        """What is written for these expressions, and then what the bounds within them need."""
        leaves, others = cut_at(trees, is_live_data)
        require_numbers(leaf for leaf in leaves if np.any(self.scope.read(leaf).offset() <= 0))
        require_numbers(filter(holds_parameters, others))
        nodes, _, _ = self.scope.read_openly(trees, leaves, cp.log)
        self._logarithms = Logarithms(self._draft.model)
        try:
            written = write(self.scope.graph.concatenate(nodes))
        except NotGeometric:
            require_numbers(leaves)
            raise
        for logs in self._logarithms.at_most_one:
            self.added += self._posynomials(logs, self.scope.graph.constants(np.zeros(logs.size)))
        for logs, limits in self._logarithms.at_most:
            self.declare(limits, "log_bound")
            self.added.append(self._totals(logs, Nodes(limits.graph, logs.node)) <= self.expression(limits))
        return written

    def objective(self, nodes: Nodes) -> tuple[int, Tree, Tree]:
        """The sense, the objective, and the old objective in terms of the new one's optimal value."""
        old_sign = self._draft.sign
        offset = nodes.offset()
        terms = signed_terms((nodes - offset) * old_sign)
        if not len(terms.node):
            return old_sign, constant(offset), OPTIMUM
        sign = BELOW if np.all(terms.weight < 0) else ABOVE
        terms = terms.with_weights(sign * terms.weight)
        logs = self._logarithms.of_terms(terms, ABOVE) if sign == ABOVE else self._logarithms.of_sums(terms, BELOW)
        self.declare(logs, "log_bound")
        objective = cp.log_sum_exp(self.expression(logs)) if len(logs) > 1 else self.expression(logs)
        return sign, objective, total([signed(sign * old_sign, cp.exp(OPTIMUM)), Writer.offset(self, offset)])

    def equalities(self, rows: Nodes) -> list[cp.Constraint]:
        return self.constraints(self._logarithms.of_ratios(equality_sides(rows)), is_equality=True)

    def inequalities(self, rows: Nodes) -> list[cp.Constraint]:
        smaller, larger = inequality_sides(rows)
        logs = smaller.with_nodes(self._logarithms.of_terms(smaller, ABOVE).ids)
        return self._posynomials(logs, self._logarithms.of_terms(larger, BELOW))

    def _posynomials(self, logs: Terms, limits: Nodes) -> list[cp.Constraint]:
        """log Σ exp(logs) <= limits, for each list."""
        nodes = limits.at(logs.node)
        self.declare(nodes.graph.concatenate([nodes, limits]), "log_bound")
        is_lone = logs.counts == 1
        constraints = self.constraints(nodes[is_lone[logs.row]] - limits[is_lone], is_equality=False)
        sums = logs.select(~is_lone)
        limits = limits[~is_lone]
        if sums.size and sums.width:
            table = self.table(limits.at(sums.node).reshape(sums.size, -1))
            constraints.append(by_rows(cp.log_sum_exp, table) <= self.expression(limits))
        elif sums.size:
            constraints.append(self._totals(sums, limits.at(sums.node) - limits[sums.row]) <= 1)
        return constraints

    def _totals(self, lists: Terms, logs: Nodes) -> Tree:
        """Σ exp(logs), for each of the lists."""
        self.declare(logs, "log_bound")
        shares = cp.exp(self.expression(logs))
        if lists.size == 1 or len(logs) == lists.size:
            return cp.sum(shares) if len(logs) > lists.size else shares
        places = np.arange(len(logs))
        return constant(lists.with_nodes(places, np.ones(len(logs))).matrix(places)) @ shares
