"""The nearest point that a decision tree labels as asked."""

from dataclasses import replace

import numpy as np

from ...atoms.geometry import Mismatch
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import cancelled, rounding
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces, box
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import ONE, Kind
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import atom, continuous, elementwise
from .program import NearestLeaf
from .proof import TreeSearch


@transform(Cost.DIRECT, needs=[continuous, elementwise, atom(Mismatch)])
def tree_leaves(model: Model) -> Step | Refusal:
    """Minimise a separable loss, or its root, with mismatch(tree, z, label) at a price or required to be zero.

    Each leaf is a box, over which the loss is minimised entry by entry. Always exact: on a leaf's open
    face, the nearest floating-point number that the tree accepts counts as the optimum.
    """
    graph = model.graph
    calls = [node for node, call in graph.calls.items() if isinstance(call.template, Mismatch)]
    goal, terms = model.objective.terms(), model.rows.terms()
    calls = [node for node in calls if node + 1 in goal.node or node + 1 in terms.node]
    if len(calls) != 1:
        return Refusal("it needs continuous variables and one mismatch")
    atom, features = model.rows.at([calls[0] + 1]), model.rows.at(graph.children(np.array(calls)).node)
    lower, upper, is_limit = box(model)
    is_own = terms.any(terms.node == atom.ids) & terms.all(np.isin(terms.node, (ONE, *atom.ids)))
    A, b = features.updated(~features.is_affine(), atom * 0.0).affine(model.variables)
    if not np.all(is_limit | is_own) or np.any(np.diff(A.indptr) != 1):
        return Refusal(
            "each entry of z must be linear in one variable, and the other constraints limits on its entries", near=True
        )
    own, equal, price = terms.select(is_own), model.equal[is_own], float(goal.weight[goal.node == atom.ids].sum())
    sizes = constant_sizes(model.rows[is_own])
    matched = cancelled(model.rows[is_own].offset(), sizes)
    missed = cancelled(own.total(own.weight), sizes)
    if price < 0 or np.any(np.where(equal, matched != 0, matched > 0)):
        return Refusal("a mismatch can be priced or forbidden, but not sought", near=True)
    rest, outer = without_outer_root(model.edited(objective=graph.add(Kind.SUM, goal[goal.node != atom.ids])))
    loss = rest.objective.terms()
    if (losses := as_pieces(loss[loss.node != ONE], model.variables, lower, upper)) is None:
        return Refusal(
            "the loss must be a sum of piecewise quadratics, one for each entry, or the root of one", near=True
        )
    splits = graph.calls[calls[0]].template.splits
    # In the variables' own terms, a limit is exact only if z is the variable; otherwise rounding could cross it.
    slope, shift = (array[np.maximum(splits.feature, 0)] for array in (A.data, b))
    margin = rounding(np.abs(splits.limit) + np.abs(shift)) / np.abs(slope) * ((slope != 1) | (shift != 0))
    left, right = np.where(slope > 0, [splits.left, splits.right], [splits.right, splits.left])
    splits = replace(splits, left=left, right=right, limit=(splits.limit - shift) / slope)
    outer = Increasing("shift", float(rest.objective.offset()[0])), *outer
    price = np.inf if np.any(np.where(equal, missed != 0, missed > 0)) else price
    return Step(
        NearestLeaf(TreeSearch(splits, A.indices, margin, losses, outer, price)),
        f"the label holds on {counted(int(splits.accepts.sum()), 'leaf', 'leaves')}, each a box",
        conditions=(Condition("the loss is separable, and the other constraints are limits on entries"),),
    )
