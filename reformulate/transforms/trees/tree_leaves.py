"""The nearest point that a decision tree labels as asked."""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...atoms.geometry import Mismatch, Splits
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import cancelled, rounding
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces, box
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import atom, continuous, elementwise
from .program import NearestLeaf
from .proof import TreeSearch

_NOT_BOXES = Refusal(
    "each entry of z must be linear in one variable, and the other constraints limits on its entries", near=True
)


@transform(Cost.DIRECT, needs=[continuous, elementwise, atom(Mismatch)])
def tree_leaves(model: Model) -> Step | Refusal:
    """Minimise a separable loss, or its root, with mismatch(tree, z, label) at a price or required to be zero.

    Each leaf is a box, over which the loss is minimised entry by entry. Always exact: on a leaf's open
    face, the nearest floating-point number that the tree accepts counts as the optimum.
    """
    graph = model.graph
    goal = model.objective.terms()
    terms = model.rows.terms()
    calls = [node for node, call in graph.calls.items() if isinstance(call.template, Mismatch)]
    calls = [node for node in calls if node + 1 in goal.node or node + 1 in terms.node]
    if len(calls) != 1:
        return Refusal("it needs exactly one mismatch")
    (call,) = calls
    mismatch = call + 1  # its output
    lower, upper, is_limit = box(model)
    is_on_mismatch = terms.any(terms.node == mismatch) & terms.all(np.isin(terms.node, (ONE, mismatch)))
    features = Nodes(graph, np.array(calls)).inner()
    if not np.all(is_limit | is_on_mismatch) or not features.is_affine().all():
        return _NOT_BOXES
    A, b = features.affine(model.variables)
    if np.any(np.diff(A.indptr) != 1):
        return _NOT_BOXES
    price = float(goal.weight[goal.node == mismatch].sum())
    if price < 0 or not _hold_at(0, is_on_mismatch, model):
        return Refusal("a mismatch can be priced or forbidden, but not sought", near=True)
    if not _hold_at(1, is_on_mismatch, model):
        price = np.inf
    rest, outer = without_outer_root(model.edited(objective=graph.add(Kind.SUM, goal[goal.node != mismatch])))
    loss = rest.objective.terms()
    losses = as_pieces(loss[loss.node != ONE], model.variables, lower, upper)
    if losses is None:
        reason = "the loss must be a sum of piecewise quadratics, one for each entry, or the root of one"
        return Refusal(reason, near=True)
    splits, margin = _in_variables(graph.calls[call].template.splits, A.data, b)
    constant = Increasing("shift", float(rest.objective.offset()[0]))
    return Step(
        NearestLeaf(TreeSearch(splits, A.indices, margin, losses, (constant, *outer), price)),
        f"the label holds on {counted(int(splits.accepts.sum()), 'leaf', 'leaves')}, each a box",
        conditions=(Condition("the loss is separable, and the other constraints are limits on entries"),),
    )


def _hold_at(mismatch: int, chosen: Array, model: Model) -> bool:
    """Whether the chosen rows, which have no other term that varies, hold at this value of the mismatch."""
    rows = model.rows[chosen]
    terms = rows.terms()
    factors = np.where(terms.node == ONE, 1, mismatch)
    values = cancelled(terms.total(terms.weight * factors), constant_sizes(rows))
    return not np.any(np.where(model.equal[chosen], values != 0, values > 0))


def _in_variables(splits: Splits, slopes: Array, shifts: Array) -> tuple[Splits, Array]:
    """The splits on x, where each feature is slope * x + shift; and how far rounding could move each limit."""
    feature = np.maximum(splits.feature, 0)  # a leaf has none
    slope = slopes[feature]
    shift = shifts[feature]
    is_exact = (slope == 1) & (shift == 0)
    margin = np.where(is_exact, 0.0, rounding(np.abs(splits.limit) + np.abs(shift)) / np.abs(slope))
    left = np.where(slope > 0, splits.left, splits.right)
    right = np.where(slope > 0, splits.right, splits.left)
    return replace(splits, left=left, right=right, limit=(splits.limit - shift) / slope), margin
