"""Thresholding, segmentation, clusters on a line, and decision trees."""

import itertools

import cvxpy as cp
import numpy as np

import reformulate as rf

from .family import Family, corners


def least_in_pieces(y: np.ndarray, w: np.ndarray, prices: np.ndarray, most: int) -> float:
    """By trying every set of jumps."""
    costs = []
    for jumps in corners(len(y) - 1).astype(bool):
        pieces = np.split(np.arange(len(y)), np.flatnonzero(jumps) + 1)
        errors = (w[p] @ (y[p] - np.average(y[p], weights=w[p] + 1e-300)) ** 2 for p in pieces)
        costs += [prices @ jumps + sum(errors)] if jumps.sum() <= most else []
    return min(costs)


class HardThresholding(Family):
    transform, has_convex_form, needs_plain_variables = "separable", False, True

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.y, self.w, self.price = rng.normal(size=n), *rng.uniform(0.2, 1.5, (2, n))

    def optimum(self) -> float:
        return np.minimum(self.w * self.y**2, self.price).sum()

    def typed_with_weights(self) -> cp.Problem:
        x = cp.Variable(len(self.y))
        return cp.Problem(cp.Minimize(self.w @ cp.square(x - self.y) + self.price @ rf.nonzero(x)))

    def typed_in_a_loop_from_a_reference(self) -> cp.Problem:
        x = [cp.Variable() for _ in self.y]
        terms = (
            w * (t - 3 - y) * (t - 3 - y) + p * rf.nonzero(t - 3) for t, y, w, p in zip(x, self.y, self.w, self.price)
        )
        return cp.Problem(cp.Minimize(sum(terms)))

    def near_coupled_entries(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.square(cp.sum(x) - 3) + 0.1 * cp.sum_squares(x) + rf.card(x))), 1 + 9 / 11


class BestTerms(Family):
    transform, has_convex_form = "separable", False

    def __init__(self, rng: np.random.Generator, n: int = 7) -> None:
        self.Y = rng.normal(size=(n, 2))

    def optimum(self) -> float:
        return np.sqrt(np.sum(self.Y**2) - np.sort(np.sum(np.maximum(self.Y, 0) ** 2, axis=1))[-3:].sum())

    def _with(self, sizes) -> cp.Problem:
        X = cp.Variable(self.Y.shape, nonneg=True)
        return cp.Problem(cp.Minimize(cp.norm(X - self.Y, "fro")), [rf.card(sizes(X)) <= 3])

    def typed_with_row_norms(self) -> cp.Problem:
        return self._with(lambda X: cp.norm(X, 2, axis=1))

    def typed_with_row_maxima(self) -> cp.Problem:
        return self._with(lambda X: cp.max(cp.abs(X), axis=1))

    def near_overlapping_groups(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(3)
        groups = cp.hstack([cp.norm(x[:2]), cp.norm(x[1:])])
        return cp.Problem(cp.Minimize(cp.sum_squares(x - [2, 3, 1])), [rf.card(groups) <= 1, cp.abs(x) <= 5]), 10


class PricedJumps(Family):
    transform, has_convex_form = "segmentation", False

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.y = np.round(np.repeat(2 * rng.normal(size=n), 3)[:n] + 0.4 * rng.normal(size=n), 3)
        self.w, self.price = rng.uniform(0.5, 2, n) * (np.arange(n) != 2), rng.uniform(0.1, 0.6, n - 1)

    def optimum(self) -> float:
        return least_in_pieces(self.y, self.w, self.price, len(self.y))

    def typed_with_diff(self) -> cp.Problem:
        x = cp.Variable(len(self.y))
        return cp.Problem(cp.Minimize(self.w @ (x - self.y) ** 2 + self.price @ rf.nonzero(cp.diff(x))))

    def typed_shuffled_with_a_matrix(self) -> cp.Problem:
        shuffle = np.eye(len(self.y))[np.random.default_rng(0).permutation(len(self.y))]
        x = shuffle @ cp.Variable(len(self.y))
        jumps = rf.nonzero(cp.abs(-2 * np.diff(np.eye(len(self.y)), axis=0) @ x))
        return cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply(np.sqrt(self.w), self.y - x)) + self.price @ jumps))

    def typed_with_a_large_offset(self) -> cp.Problem:
        x = cp.Variable(len(self.y))
        return cp.Problem(cp.Minimize(self.w @ (x - (self.y + 1e8)) ** 2 + self.price @ rf.nonzero(x[1:] - x[:-1])))

    def near_a_ring(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(4)
        return cp.Problem(cp.Minimize(cp.sum_squares(x - [0, 0, 5, 5]) + rf.card(x - x[[1, 2, 3, 0]]))), 2


class LimitedJumps(Family):
    transform, has_convex_form = "segmentation", False

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.y = rng.normal(size=n)

    def optimum(self) -> float:
        return least_in_pieces(self.y, np.ones(len(self.y)), np.zeros(len(self.y) - 1), 2)

    def typed_with_card(self) -> cp.Problem:
        x = cp.Variable(len(self.y))
        return cp.Problem(cp.Minimize(cp.sum_squares(x - self.y)), [rf.card(cp.diff(x)) <= 2])

    def typed_in_a_loop(self) -> cp.Problem:
        x = cp.Variable(len(self.y))
        jumps = sum(rf.nonzero(x[i] - x[i + 1]) for i in range(len(self.y) - 1))
        return cp.Problem(cp.Minimize(cp.norm(x - self.y) ** 2), [jumps + 1 <= 3.5])


class GivenLevels(Family):
    transform, has_convex_form, needs_plain_variables = "segmentation", False, True

    def __init__(self, rng: np.random.Generator) -> None:
        self.y = rng.uniform(-1.5, 1.5, 6)

    def optimum(self) -> float:
        X = np.array(list(itertools.product([-1, 0, 1], repeat=6)))
        jumps = np.count_nonzero(np.diff(X), axis=1)
        return np.min((np.abs(X - self.y).sum(axis=1) + 0.2 * jumps)[jumps <= 2])

    def _with(self, x: cp.Variable, limits: list[cp.Constraint]) -> cp.Problem:
        jumps = rf.card(cp.diff(x))
        return cp.Problem(cp.Minimize(cp.norm1(x - self.y) + 0.2 * jumps), [*limits, jumps <= 2])

    def typed_with_a_finite_set(self) -> cp.Problem:
        x = cp.Variable(6)
        return self._with(x, [cp.FiniteSet(x, [0, 1, -1])])

    def typed_with_integers(self) -> cp.Problem:
        x = cp.Variable(6, integer=True)
        return self._with(x, [x >= -1.2, x <= 1.2])


class MeansOnALine(Family):
    transform, has_convex_form, needs_plain_variables = "line_means", False, True

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.x, self.w = np.round(rng.normal(size=n), 1), rng.uniform(0.5, 2, n)

    def optimum(self) -> float:
        order = np.argsort(self.x)
        return least_in_pieces(self.x[order], self.w[order], np.zeros(len(order) - 1), 2)

    def typed_with_a_column(self) -> cp.Problem:
        return cp.Problem(cp.Minimize(self.w @ rf.nearest_sq_dist(self.x[:, None], cp.Variable((3, 1)))))

    def typed_with_a_distant_cluster(self) -> cp.Problem:
        C = cp.Variable(4)
        return cp.Problem(cp.Minimize(self.w @ rf.nearest_sq_dist(self.x, C) + rf.nearest_sq_dist([1e8], C)[0]))


class Counterfactual(Family):
    transform, has_convex_form = "tree_leaves", False

    def __init__(self, rng: np.random.Generator) -> None:
        from sklearn.tree import DecisionTreeClassifier

        X, self.u = rng.uniform(-2, 2, (150, 2)), np.array([1.9, -1.8])
        self.tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(
            X, np.where(np.hypot(*X.T) < 1.3, "in", "out")
        )

    def optimum(self) -> float:
        """Each coordinate of the answer is the query's own, or lies beside a threshold."""
        nodes = self.tree.tree_
        axes = [
            np.append(np.add.outer(nodes.threshold[nodes.feature == k], [-2e-7, 2e-7]), self.u[k]) for k in range(2)
        ]
        grid = np.array(list(itertools.product(*axes)))
        return np.linalg.norm(grid[self.tree.predict(grid) == "in"] - self.u, axis=1).min()

    def typed_as_a_constraint(self) -> cp.Problem:
        z = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.norm(z - self.u)), [rf.mismatch(self.tree, z, "in") == 0])

    def typed_as_a_change(self) -> cp.Problem:
        change = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.norm(change)), [rf.mismatch(self.tree, self.u - change, "in") <= 0.5])

    def typed_with_a_price(self) -> cp.Problem:
        z = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.norm(z - self.u) + 9 * rf.mismatch(self.tree, z, "in")), [z >= -3])
