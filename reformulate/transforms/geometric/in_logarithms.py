"""A geometric program as CVXPY trees in the logarithms. A positive Parameter is a monomial too, so it stays live."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.attributes import free_entries, is_mirrored
from ...certificates.constraints import is_equality, sides
from ...graph.nodes import Nodes, Terms
from ...writing.convex_writer import ConvexWriter
from ...writing.draft import OPTIMUM, Draft, require_numbers
from ...writing.standins import Disguise, cut_at, holds_parameters, is_live_data, is_positive, read_openly
from ...writing.trees import Tree, constant, parameters_in, signed, total
from ...writing.writer import FEW, by_rows
from .logarithms import ABOVE, BELOW, Logarithms
from .posynomial import NotGeometric, equality_sides, inequality_sides, signed_terms

Taken = TypeVar("Taken")

LARGEST_LOGARITHM = 600  # of a number that can be written out


def in_logarithms(draft: Draft) -> Draft:
    draft = draft.with_plain_bounds()
    writer = _LogWriter(draft.scope, draft.model.ranges)
    meanings = {variable: writer.exponential_for(variable) for variable in draft.variables}

    logarithms = _OpenLogarithms(draft)
    sign, costs, old_optimum = logarithms.openly([draft.objective], logarithms.of_objective)
    limits = [logarithms.of_constraints(group) for group in _groups(draft.constraints)]
    limits += logarithms.of_bounds()

    writer.declare(draft.scope.graph.concatenate([costs, *(limit.nodes for limit in limits)]), "log_bound")
    objective = cp.log_sum_exp(writer.expression(costs)) if len(costs) > 1 else writer.expression(costs)
    constraints = [constraint for limit in limits for constraint in writer.limit(limit)]
    draft = draft.with_meanings(meanings).with_objective(sign, objective, old_optimum)
    return replace(draft, constraints=tuple(constraints))


def _groups(constraints: Sequence[cp.Constraint]) -> list[list[cp.Constraint]]:
    """Each by itself, except that many scalar ones become vectors: they were typed in a loop."""
    is_looped = sum(constraint.size == 1 for constraint in constraints) > 3 * FEW
    groups: dict[object, list[cp.Constraint]] = {}
    for place, constraint in enumerate(constraints):
        kind = is_equality(constraint), bool(parameters_in([constraint]))
        groups.setdefault(kind if is_looped and constraint.size == 1 else place, []).append(constraint)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class _Limit:
    """For each list of `logs`, Σ exp(logs) against exp(limit), or against the limit itself if it is `plain`."""

    logs: Terms
    limits: Nodes
    relation: Literal["at most", "equal", "plain"] = "at most"

    @property
    def nodes(self) -> Nodes:
        return self.limits.at(np.append(self.logs.node, self.limits.ids))


class _OpenLogarithms(Logarithms):
    """Takes the logarithms of trees, in which each piece of live data is one more variable."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.model)
        self._draft = draft

    def openly(self, trees: list[Tree], take: Callable[[Nodes], Taken]) -> Taken:
        scope = self._draft.scope
        leaves, others = cut_at(trees, is_live_data)
        require_numbers(leaf for leaf in leaves if not is_positive(scope, leaf))
        require_numbers(filter(holds_parameters, others))
        nodes, _, _ = read_openly(scope, trees, leaves, Disguise(written=cp.log))
        try:
            return take(self.graph.concatenate(nodes))
        except NotGeometric:
            require_numbers(leaves)
            raise

    def of_objective(self, nodes: Nodes) -> tuple[int, Nodes, Tree]:
        """The sense, the logarithm of each term, and the old objective in terms of the new one's optimal value."""
        old_sign = self._draft.sign
        offset = nodes.offset()
        terms = signed_terms((nodes - offset) * old_sign)
        if not len(terms.node):
            return old_sign, nodes * 0.0, constant(offset)
        sign = BELOW if np.all(terms.weight < 0) else ABOVE
        terms = terms.with_weights(sign * terms.weight)
        logs = self.of_terms(terms, ABOVE) if sign == ABOVE else self.of_sums(terms, BELOW)
        return sign, logs, total([signed(sign * old_sign, cp.exp(OPTIMUM)), constant(offset)])

    def of_constraints(self, constraints: list[cp.Constraint]) -> _Limit:
        differences = [pair[0] - pair[1] for pair in map(sides, constraints) if pair]
        return self.openly(differences, self._of_equalities if is_equality(constraints[0]) else self._of_inequalities)

    def _of_equalities(self, rows: Nodes) -> _Limit:
        logs = self.of_ratios(equality_sides(rows))
        return _Limit(Terms.lone(logs.ids), logs * 0.0, "equal")

    def _of_inequalities(self, rows: Nodes) -> _Limit:
        smaller, larger = inequality_sides(rows)
        return _Limit(smaller.with_nodes(self.of_terms(smaller, ABOVE).ids), self.of_terms(larger, BELOW))

    def of_bounds(self) -> list[_Limit]:
        """What the variables that bound inner posynomials need."""
        limits = [_Limit(logs, limits, "plain") for logs, limits in self.at_most]
        if self.at_most_one:
            logs = Terms.stack(self.at_most_one)
            limits.append(_Limit(logs, self.graph.constants(np.zeros(logs.size))))
        return limits


class _LogWriter(ConvexWriter):
    """The graph's variables stand for their own logarithms in all that it writes."""

    def exponential_for(self, variable: cp.Variable) -> Tree:
        logarithm = cp.Variable(variable.shape, name=f"log_{variable.name()}", symmetric=is_mirrored(variable))
        self.scope.bind(logarithm, self.scope.read(variable))
        is_free = free_entries(variable)
        return cp.exp(logarithm) if is_free.all() else cp.multiply(is_free * 1.0, cp.exp(logarithm))

    def offset(self, values: Array) -> Tree:
        if np.abs(values).max() > LARGEST_LOGARITHM:
            return super().offset(values)
        sign = -1 if np.all(values <= 0) else 1
        return signed(sign, cp.log(constant(np.exp(sign * values))))

    def limit(self, limit: _Limit) -> list[cp.Constraint]:
        logs = limit.logs
        limits = limit.limits
        if limit.relation == "plain":
            return [self._totals(logs, limits.at(logs.node)) <= self.expression(limits)]
        is_lone = logs.counts == 1
        constraints = self.constraints(
            limits.at(logs.select(is_lone).node) - limits[is_lone], limit.relation == "equal"
        )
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
        shares = cp.exp(self.expression(logs))
        if len(logs) == lists.size:
            return shares
        if lists.size == 1:
            return cp.sum(shares)
        places = np.arange(len(logs))
        return constant(lists.with_nodes(places, np.ones(len(logs))).matrix(places)) @ shares
