"""Terms that count what is not zero: in the objective at a price, and in constraints against a limit."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, narrowed, repeated
from ..certificates.rounding import is_rounding, rounded_down
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes, Terms
from .whole import constant_sizes


@dataclass(frozen=True, eq=False)
class Counts:
    """Each count is 1 unless all the affine expressions in its list of `zeros` vanish.

    loss      The objective's other terms, without its `offset`.
    prices    What each count costs in the objective.
    budgets   For each count, the limiting row that it is in, or -1. Those rows allow `limits` counts each.
    rows      Which rows of the model those are.
    """

    loss: Terms
    offset: float
    zeros: Terms
    prices: Array
    budgets: Array
    limits: Array
    rows: Array

    @classmethod
    def of(cls, model: Model) -> "Counts | None":
        """None where a count is rewarded, weighted within a limit, or in two limits. Repeats are not merged."""
        graph = model.graph
        goal = model.objective.terms()
        is_priced = goal.take(graph.kind) == np.int8(Kind.NONZERO)
        priced = goal[is_priced]
        if np.any(priced.weight < 0):
            return None

        terms = model.rows.terms()
        is_count = graph.kind[terms.node] == Kind.NONZERO
        rows = terms.any(is_count) & terms.all(is_count | (terms.node == ONE))
        limiting = terms.select(rows)
        limited = limiting.varying()
        direction = np.where(model.equal[rows], np.sign(limited.total(limited.weight)), 1)
        unit = limited.most(np.abs(limited.weight)) * direction
        if not is_rounding(limited.weight / unit[limited.row] - 1, 1.0).all():
            return None

        counts = Nodes(graph, _joined(priced.node, limited.node))
        zeros = zero_sets(counts.inner())
        if zeros is None:
            return None
        return cls(
            loss=goal[~is_priced & (goal.node != ONE)],
            offset=float(goal.weight[goal.node == ONE].sum()),
            zeros=zeros,
            prices=_joined(priced.weight, np.zeros(len(limited.node))),
            budgets=_joined(repeated(-1, len(priced.node)), limited.row),
            limits=rounded_down(-limiting.offset() / unit, constant_sizes(model.rows[rows]) / np.abs(unit)),
            rows=rows,
        )

    def entries(self, variables: Nodes) -> Array | None:
        """For each count, the position of its variable, if each counts just whether one variable is zero."""
        A, b = variables.at(self.zeros.node).affine(variables)
        are_variables = np.all(np.diff(A.indptr) == 1) and not b.any()
        return A.indices if are_variables and np.all(self.zeros.counts == 1) else None

    def counts_each(self, variables: Nodes) -> bool:
        """Whether there is one count for each variable, and no other."""
        entries = self.entries(variables)
        return entries is not None and np.array_equal(np.sort(entries), np.arange(len(variables)))

    def merged(self, keys: Array) -> tuple[Array, Array, Array] | None:
        """(first, prices, budgets) with the counts of equal key as one; None if one is then in a limit twice."""
        if np.all(keys[1:] > keys[:-1]):
            return np.arange(len(keys)), self.prices, self.budgets
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        if np.bincount(which, self.budgets >= 0).max() > 1:
            return None
        budgets = np.full(len(first), -1)
        np.maximum.at(budgets, which, self.budgets)
        return first, np.bincount(which, self.prices), budgets


def _joined(first: Array, second: Array) -> Array:
    return np.append(first, second) if len(second) else first


def zero_sets(nodes: Nodes) -> Terms | None:
    """For each expression, affine ones that all vanish exactly where it does, as a norm's entries do."""
    if nodes.is_affine().all():
        return Terms.lone(nodes.ids)
    row = np.arange(len(nodes))
    found = nodes
    while not found.is_affine().all():
        is_affine = found.is_affine()
        curved = found[~is_affine]
        children = curved.children()
        if not _vanish_with_their_children(curved, children).all():
            return None
        row = np.append(row[is_affine], row[~is_affine][children.row])
        found = nodes.at(np.append(found.ids[is_affine], children.node))
    return Terms(len(nodes), row, found.ids, np.ones(len(found)))[np.argsort(row, kind="stable")]


def has_zero_set(nodes: Nodes) -> Array:
    """Which expressions `zero_sets` can take."""
    is_affine = nodes.is_affine()
    if is_affine.all():
        return is_affine
    curved = nodes[~is_affine]
    children = curved.children()
    is_passed_down = children.all(has_zero_set(nodes.at(children.node)))
    return is_affine | narrowed(~is_affine, _vanish_with_their_children(curved, children) & is_passed_down)


def _vanish_with_their_children(nodes: Nodes, children: Terms) -> Array:
    """Which nodes are zero exactly where all their children are: multiples and powers of one, and totals of sizes."""
    kind = nodes.kind
    is_positive = children.weight > 0
    is_multiple = (kind == Kind.SUM) & children.all(children.weight != 0)
    is_power = np.isin(kind, (Kind.ABS, Kind.NONZERO, Kind.PRODUCT)) & children.all(is_positive)
    is_total = np.isin(kind, (Kind.SUM, Kind.MAX)) & children.all(is_positive & _is_size(nodes.at(children.node)))
    return (children.counts == 1) & (is_multiple | is_power) | is_total


def _is_size(nodes: Nodes) -> Array:
    """Which nodes are nonnegative on their face: absolute values, even powers, roots, and sums of those."""
    kind = nodes.kind
    children = nodes.children()
    has_no_odd_power = (kind == Kind.PRODUCT) & children.all(children.weight % 2 != 1)
    is_size = (kind == Kind.ABS) | (kind == Kind.NONZERO) | has_no_odd_power
    is_sum = (kind == Kind.SUM) & ~nodes.is_affine()
    if is_sum.any():
        terms = children.select(is_sum)
        is_size[is_sum] = terms.all((terms.weight > 0) & _is_size(nodes.at(terms.node)))
    return is_size
