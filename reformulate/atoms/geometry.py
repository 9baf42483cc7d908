"""Atoms for clusters and for decision trees."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy

from ..arrays import Array, dense
from .base import NonconvexAtom


class nearest_sq_dist(NonconvexAtom):
    """For each row of `points`, its squared distance to the nearest row of `C`. A vector counts as one column."""

    _allow_complex = False

    def validate_arguments(self) -> None:
        points, centres = (arg.shape for arg in self.args)
        if not (1 <= len(points) <= 2 and 1 <= len(centres) <= 2 and (*points, 1)[1] == (*centres, 1)[1]):
            raise ValueError(f"nearest_sq_dist needs rows of one length, not the shapes {points} and {centres}.")
        super().validate_arguments()

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape[:1]

    def numeric(self, values: list[Array]) -> Array:
        points, centres = (dense(value).reshape(value.shape[0], -1) for value in values)
        return scipy.spatial.distance.cdist(points, centres, "sqeuclidean").min(axis=1)


@dataclass(frozen=True, eq=False)
class Splits:
    """A copy of a fitted tree. A point goes left where its `feature` is at most `limit`; a leaf's `left` is -1."""

    left: Array
    right: Array
    feature: Array
    limit: Array
    accepts: Array

    @classmethod
    def of(cls, tree: Any, label: Any) -> "Splits":
        if not hasattr(tree, "tree_") or tree.n_outputs_ != 1:
            raise TypeError("mismatch needs a fitted scikit-learn decision tree with one output.")
        nodes, values = tree.tree_, tree.tree_.value[:, 0]
        if hasattr(tree, "classes_") and label not in tree.classes_.tolist():
            raise ValueError(f"The tree has no label {label!r}; its labels are {tree.classes_.tolist()}.")
        predicted = tree.classes_[values.argmax(axis=1)] if hasattr(tree, "classes_") else values[:, 0]
        left, limit = nodes.children_left.copy(), _last_to_go_left(nodes.threshold)
        return cls(left, nodes.children_right.copy(), nodes.feature.copy(), limit, (predicted == label) & (left < 0))

    def leaf(self, z: Array) -> int:
        node = 0
        while self.left[node] >= 0:
            node = (self.left if z[self.feature[node]] <= self.limit[node] else self.right)[node]
        return node

    def __repr__(self) -> str:
        return "tree"


def _last_to_go_left(threshold: Array) -> Array:
    """scikit-learn rounds a point to 32 bits before it compares, so the boundary is where that rounding flips."""
    below = threshold.astype(np.float32)
    below = np.where(below > threshold, np.nextafter(below, np.float32(-np.inf)), below)
    middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf)).astype(float)) / 2
    return np.where(middle.astype(np.float32) <= threshold, middle, np.nextafter(middle, -np.inf))


class Mismatch(NonconvexAtom):
    _allow_complex = False

    def __init__(self, z: cp.Expression, splits: Splits) -> None:
        self.splits = splits
        super().__init__(z)

    def get_data(self) -> list[Splits]:
        return [self.splits]

    def name(self) -> str:
        return f"mismatch(tree, {self.args[0].name()})"

    def numeric(self, values: list[Array]) -> float:
        return float(not self.splits.accepts[self.splits.leaf(np.ravel(values[0]))])


def mismatch(tree: Any, z: cp.Expression, label: Any) -> cp.Expression:
    """1 where a fitted scikit-learn tree's `predict` does not give `label` at the point `z`, and otherwise 0."""
    atom = Mismatch(z, Splits.of(tree, label))
    if atom.args[0].size != tree.n_features_in_:
        raise ValueError(f"The tree takes {tree.n_features_in_} features, but z has {atom.args[0].size} entries.")
    return atom
