"""k-means in more than one dimension."""

import cvxpy as cp
import numpy as np

import reformulate as rf

from .family import Family


def best_clustering(points: np.ndarray, weights: np.ndarray, k: int) -> float:
    """The least cost over every way to label the points."""
    labels = np.indices((k,) * len(points)).reshape(len(points), -1).T
    squares = np.sum((points[:, None] - points) ** 2, axis=2)
    members = (labels[:, None] == np.arange(k)[:, None]) * weights
    spread = np.einsum("lki,ij,lkj->lk", members, squares, members) / 2
    return float(np.sum(spread / np.maximum(members.sum(axis=2), 1e-300), axis=1).min())


class SeparatedClusters(Family):
    transform = "k_means"

    def __init__(self, rng: np.random.Generator, n: int = 9) -> None:
        corners = np.array([[0.0, 0], [8, 1], [3, 9]])
        self.points = corners[np.arange(n) % 3] + 0.5 * rng.normal(size=(n, 2))
        self.weights = rng.uniform(1, 2, n)

    def optimum(self) -> float:
        return best_clustering(self.points, self.weights, 3)

    def typed_with_weights(self) -> cp.Problem:
        return cp.Problem(cp.Minimize(self.weights @ rf.nearest_sq_dist(self.points, cp.Variable((3, 2)))))

    def typed_in_two_batches(self) -> cp.Problem:
        C = cp.Variable((3, 2))
        costs = [self.weights[part] @ rf.nearest_sq_dist(self.points[part], C) for part in (slice(4), slice(4, None))]
        return cp.Problem(cp.Minimize(sum(costs)))

    def typed_with_a_far_point_and_a_centre_for_it(self) -> cp.Problem:
        points = np.vstack([self.points, [[99999999, 0]]])
        return cp.Problem(cp.Minimize(np.append(self.weights, 1) @ rf.nearest_sq_dist(points, cp.Variable((4, 2)))))

    def near_points_in_a_row(self) -> tuple[cp.Problem, float]:
        points = np.outer(np.arange(5.0), [0.6, 0.8])
        return cp.Problem(cp.Minimize(cp.sum(rf.nearest_sq_dist(points, cp.Variable((2, 2)))))), 2.5
