"""Terms that count what is not zero: in the objective at a price, and in constraints against a limit."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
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
        graph, goal, terms = model.graph, model.objective.terms(), model.rows.terms()
        is_priced, is_count = graph.kind[goal.node] == Kind.NONZERO, graph.kind[terms.node] == Kind.NONZERO
        rows = terms.any(is_count) & terms.all(is_count | (terms.node == ONE))
        limited = terms.select(rows)
        offsets, limited = limited.total(limited.weight * (limited.node == ONE)), limited[limited.node != ONE]
        unit = limited.most(np.abs(limited.weight)) * np.where(
            model.equal[rows], np.sign(limited.total(limited.weight)), 1
        )
        if np.any(goal.weight[is_priced] < 0) or not is_rounding(limited.weight / unit[limited.row] - 1, 1.0).all():
            return None
        zeros = zero_sets(model.rows.at(graph.children(np.append(goal.node[is_priced], limited.node)).node))
        if zeros is None:
            return None
        return cls(
            goal[~is_priced & (goal.node != ONE)],
            float(goal.weight[goal.node == ONE].sum()),
            zeros,
            np.append(goal.weight[is_priced], np.zeros(len(limited.node))),
            np.append(np.full(is_priced.sum(), -1), limited.row),
            rounded_down(-offsets / unit, constant_sizes(model.rows[rows]) / np.abs(unit)),
            rows,
        )

    def entries(self, variables: Nodes) -> Array | None:
        """For each count, the position of its variable, if each counts just whether one variable is zero."""
        A, b = variables.at(self.zeros.node).affine(variables)
        return A.indices if np.all(self.zeros.counts == 1) and np.all(np.diff(A.indptr) == 1) and not b.any() else None

    def counts_each(self, variables: Nodes) -> bool:
        """Whether there is one count for each variable, and no other."""
        entries = self.entries(variables)
        return entries is not None and np.array_equal(np.sort(entries), np.arange(len(variables)))

    def merged(self, keys: Array) -> tuple[Array, Array, Array] | None:
        """(first, prices, budgets) with the counts of equal key as one; None if one is then in a limit twice."""
        if np.all(keys[1:] > keys[:-1]):
            return np.arange(len(keys)), self.prices, self.budgets
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        budgets = np.full(len(first), -1)
        np.maximum.at(budgets, which, self.budgets)
        return (
            None
            if np.bincount(which, self.budgets >= 0).max() > 1
            else (first, np.bincount(which, self.prices), budgets)
        )


def zero_sets(nodes: Nodes) -> Terms | None:
    """For each expression, affine ones that all vanish exactly where it does, as a norm's entries do."""
    graph, row, ids = nodes.graph, np.arange(len(nodes)), nodes.ids
    while (is_curved := ~nodes.at(ids).is_affine()).any():
        opened = ids[is_curved]
        kind, children = graph.kind[opened], graph.children(opened)
        is_wrapper = (children.counts == 1) & np.isin(kind, (Kind.SUM, Kind.ABS, Kind.NONZERO, Kind.PRODUCT))
        is_wrapper &= children.all((children.weight > 0) | (kind == Kind.SUM)[children.row] & (children.weight != 0))
        is_total = np.isin(kind, (Kind.SUM, Kind.MAX)) & children.all(
            (children.weight > 0) & _is_size(nodes.at(children.node))
        )
        if not np.all(is_wrapper | is_total):
            return None
        row, ids = np.append(row[~is_curved], row[is_curved][children.row]), np.append(ids[~is_curved], children.node)
    return Terms(len(nodes), row, ids, np.ones(len(ids)))[np.argsort(row, kind="stable")]


def _is_size(nodes: Nodes) -> Array:
    """Which nodes are nonnegative on their face: absolute values, even powers, roots, and sums of those."""
    kind, children = nodes.kind, nodes.children()
    is_size = (
        (kind == Kind.ABS) | (kind == Kind.NONZERO) | (kind == Kind.PRODUCT) & children.all(children.weight % 2 != 1)
    )
    if (is_sum := (kind == Kind.SUM) & ~nodes.is_affine()).any():
        children = children.select(is_sum)
        is_size[is_sum] = children.all((children.weight > 0) & _is_size(nodes.at(children.node)))
    return is_size
