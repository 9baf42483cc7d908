"""k-means++ and Lloyd's iteration. SciPy's own k-means takes no weights."""

from dataclasses import dataclass

import numpy as np
import scipy

from ...arrays import Array
from ...programs.contract import Context

MOST_STEPS = 300


@dataclass(frozen=True, eq=False)
class Clustering:
    centres: Array
    labels: Array
    cost: float


def lloyd(points: Array, weights: Array, k: int, rng: np.random.Generator, context: Context) -> Clustering:
    centres = _spread_centres(points, weights, k, rng, context)
    labels = np.full(len(points), -1)
    for _ in range(MOST_STEPS):
        # By differences: multiplied out, as in SciPy's `vq`, the distances of far points lose their digits.
        distances = scipy.spatial.distance.cdist(points, centres, "sqeuclidean")
        previous = labels
        labels = distances.argmin(axis=1)
        if np.array_equal(previous, labels) or context.remaining <= 0:
            break
        _move_to_means(centres, points, weights, labels)
    return Clustering(centres, labels, float(weights @ distances.min(axis=1)))


def _spread_centres(points: Array, weights: Array, k: int, rng: np.random.Generator, context: Context) -> Array:
    """Each is the best of a few points, drawn in proportion to what they cost so far."""
    chosen: list[int] = []
    squares = np.full(len(points), np.inf)  # of the distance to the nearest centre
    while len(chosen) < k:
        chances = weights * squares if chosen and squares.any() else weights
        chances = chances / chances.sum()
        if context.remaining <= 0:
            chosen.extend(rng.choice(len(points), k - len(chosen), p=chances))
            break
        trials = rng.choice(len(points), 2 + int(np.log(k)), p=chances)
        outcomes = [np.minimum(squares, np.sum((points - points[trial]) ** 2, axis=1)) for trial in trials]
        best = np.argmin(np.array(outcomes) @ weights)
        chosen.append(trials[best])
        squares = outcomes[best]
    return points[chosen]


def _move_to_means(centres: Array, points: Array, weights: Array, labels: Array) -> None:
    k = len(centres)
    mass = np.bincount(labels, weights, k)
    offsets = points - centres[labels]
    pulls = np.column_stack([np.bincount(labels, weights * coordinate, k) for coordinate in offsets.T])
    is_used = mass > 0
    centres[is_used] += pulls[is_used] / mass[is_used, None]
