"""Boolean problems that are minimum cuts."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import reformulate as rf

from .family import Family, corners


class DirectedCut(Family):
    transform = "min_cut"

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        arcs = (rng.random((n, n)) < 0.4) & ~np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
        self.n, (self.tails, self.heads) = n, np.nonzero(arcs)
        self.cost = rng.uniform(0.5, 3, len(self.tails))

    def optimum(self) -> float:
        return min(self.cost @ (x[self.heads] > x[self.tails]) for x in corners(self.n) if x[0] < x[-1])

    def _with(self, crossing, limits=lambda tail, head: []) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        ends = x[self.tails], x[self.heads]
        return cp.Problem(cp.Minimize(self.cost @ crossing(*ends)), [x[0] == 0, x[-1] == 1, *limits(*ends)])

    def typed_with_pos(self) -> cp.Problem:
        return self._with(lambda tail, head: cp.pos(head - tail))

    def typed_with_products(self) -> cp.Problem:
        return self._with(lambda tail, head: cp.multiply(head, 1 - tail))

    def typed_with_boolean_indicators(self) -> cp.Problem:
        cut = cp.Variable(len(self.cost), boolean=True)
        return self._with(lambda *_: cut, lambda tail, head: [cut >= head - tail])

    def typed_with_big_m(self) -> cp.Problem:
        cut = cp.Variable(len(self.cost), boolean=True)
        return self._with(lambda *_: cut, lambda tail, head: [head <= tail + 10 * cut])

    def typed_with_continuous_indicators(self) -> cp.Problem:
        cut = cp.Variable(len(self.cost))
        return self._with(lambda *_: cut, lambda tail, head: [cut + tail >= head, cut >= 0, cut <= 1])

    def typed_with_linearised_products(self) -> cp.Problem:
        x, both = cp.Variable(self.n, boolean=True), cp.Variable(len(self.cost), boolean=True)
        tail, head = x[self.tails], x[self.heads]
        limits = [both <= tail, both <= head, both >= tail + head - 1, x[0] == 0, x[-1] == 1]
        return cp.Problem(cp.Minimize(self.cost @ (head - both)), limits)

    def near_a_maximum_cut(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(3, boolean=True)
        return cp.Problem(cp.Maximize(cp.norm1(x - x[[1, 2, 0]]))), 2

    def near_a_balanced_cut(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(4, boolean=True)
        return cp.Problem(cp.Minimize(cp.norm1(x - x[[1, 2, 3, 0]])), [cp.sum(x) == 2]), 2


class Segmentation(Family):
    """A noisy disc on an n by n grid."""

    transform = "min_cut"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        grid = np.linspace(-1, 1, n)
        self.image, self.weight = (np.hypot(grid, grid[:, None]) < 0.7) + 0.6 * rng.normal(size=(n, n)), 0.4

    def optimum(self) -> float:
        X = corners(self.image.size).reshape(-1, *self.image.shape)
        jumps = sum(np.abs(np.diff(X, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
        return np.min(((X - self.image) ** 2).sum(axis=(1, 2)) + self.weight * jumps)

    def _with(self, penalty) -> cp.Problem:
        X = cp.Variable(self.image.shape, boolean=True)
        jumps = penalty(X[1:] - X[:-1]) + penalty(X[:, 1:] - X[:, :-1])
        return cp.Problem(cp.Minimize(cp.sum_squares(X - self.image) + self.weight * jumps))

    def typed_with_abs(self) -> cp.Problem:
        return self._with(lambda steps: cp.sum(cp.abs(steps)))

    def typed_with_card(self) -> cp.Problem:
        return self._with(rf.card)

    def typed_with_a_laplacian_on_integers(self) -> cp.Problem:
        n, x = len(self.image), cp.Variable(self.image.size, integer=True)
        steps = sp.eye_array(n - 1, n, k=1) - sp.eye_array(n - 1, n)
        L = sp.kronsum(steps.T @ steps, steps.T @ steps).toarray()
        objective = cp.sum_squares(x - self.image.ravel()) + self.weight / 4 * (2 * x - 1) @ L @ (2 * x - 1)
        return cp.Problem(cp.Minimize(objective), [x >= 0, x <= 1])


class ProjectSelection(Family):
    transform = "min_cut"

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.profit = np.append(1, rng.normal(size=n - 1))
        self.project, self.needs = np.nonzero(np.tril(rng.random((n, n)) < 0.3, -1) | np.eye(n, k=-5, dtype=bool))

    def optimum(self) -> float:
        return max(self.profit @ x for x in corners(len(self.profit)) if np.all(x[self.project] <= x[self.needs]))

    def typed_with_precedences(self) -> cp.Problem:
        x = cp.Variable(len(self.profit), boolean=True)
        return cp.Problem(cp.Maximize(self.profit @ x), [x[i] <= x[j] for i, j in zip(self.project, self.needs)])

    def typed_with_products(self) -> cp.Problem:
        x = cp.Variable(len(self.profit), boolean=True)
        return cp.Problem(cp.Maximize(self.profit @ x), [cp.multiply(x[self.project], 1 - x[self.needs]) == 0])


class ContradictoryPrecedences(Family):
    transform, status = "min_cut", "infeasible"

    def optimum(self) -> float:
        return np.inf

    def typed_as_a_chain(self) -> cp.Problem:
        x = cp.Variable(4, boolean=True)
        return cp.Problem(cp.Minimize(cp.sum(x)), [x[:-1] <= x[1:], x[0] == 1, x[3] == 0])
