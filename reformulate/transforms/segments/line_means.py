"""k-means in one dimension."""

import numpy as np

from ...arrays import Array
from ...atoms import nearest_sq_dist
from ...certificates.proof import Condition, Increasing
from ...graph.model import Model
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import atom, continuous, elementwise
from .clusters import Clusters
from .proof import Series
from .segmentation_program import Segmentation


@transform(Cost.DIRECT, needs=[continuous, elementwise, atom(nearest_sq_dist)])
def line_means(model: Model) -> Step | Refusal:
    """Place k centres on a line, so as to minimise the weighted squared distances to the nearest.

    Each cluster is an interval of the sorted points, so this is a segmentation with k - 1 jumps. Exact
    without constraints; any are dropped.
    """
    clusters = Clusters.of(model)
    if clusters is None or clusters.places.shape[1] > 1:
        return Refusal("the objective is not a sum of nearest_sq_dist in one dimension")
    k = len(clusters.places)
    y, which = np.unique(clusters.points, return_inverse=True)
    weights = np.bincount(which.ravel(), clusters.weights)
    series = Series(y, weights, prices=np.zeros(len(y)), most=min(k, len(y)) - 1)

    def point_back(levels: Array) -> Array:
        """Any centres that are not needed repeat the last."""
        centres = np.unique(levels)
        return clusters.point(np.pad(centres, (0, k - len(centres)), "edge")[:, None])

    return Step(
        Segmentation(series, is_sorted=True),
        f"on a line, {counted(k, 'cluster')} are intervals of the sorted points, which dynamic programming finds",
        "relaxation" if len(model.rows) or len(model.limits) else "equivalence",
        conditions=(Condition("the points have one coordinate, and their weights are positive"),),
        point_back=point_back,
        bound_back=(Increasing("shift", clusters.offset),),
    )
