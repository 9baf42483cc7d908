"""k-means++ and Lloyd's iteration."""

import numpy as np
import scipy

from ...arrays import Array


def lloyd(points: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """(centres, labels, cost). SciPy's own k-means takes no weights."""
    centres, squares = points[:0], np.full(len(points), np.inf)
    while len(centres) < k:
        chances = weights * (squares if len(centres) and squares.any() else 1)
        trials = rng.choice(len(points), 2 + int(np.log(k)), p=chances / chances.sum())
        nearest = [np.minimum(squares, np.sum((points - points[trial]) ** 2, axis=1)) for trial in trials]
        best = np.argmin(np.array(nearest) @ weights)
        centres, squares = np.vstack([centres, points[trials[best]]]), nearest[best]
    labels = np.full(len(points), -1)
    for _ in range(300):
        # By differences: multiplied out, as in SciPy's `vq`, the distances of far points lose their digits.
        distances = scipy.spatial.distance.cdist(points, centres, "sqeuclidean")
        previous = labels
        labels = distances.argmin(axis=1)
        if np.array_equal(previous, labels):
            break
        mass = np.bincount(labels, weights, k)
        pulls = np.column_stack([np.bincount(labels, weights * column, k) for column in (points - centres[labels]).T])
        centres[mass > 0] += pulls[mass > 0] / mass[mass > 0, None]
    return centres, labels, float(weights @ distances.min(axis=1))
