"""Network flows, typed with integers."""

import cvxpy as cp
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import bellman_ford

from .family import Family


class ShortestPath(Family):
    """Heights make some costs negative, but no cycle."""

    transform = "network_flow"

    def __init__(self, rng: np.random.Generator, n: int = 7) -> None:
        arcs = (rng.random((n, n)) < 0.4) & ~np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
        (self.tails, self.heads), height = np.nonzero(arcs), 2 * rng.normal(size=n)
        self.n, self.cost = n, rng.uniform(0.5, 3, arcs.sum()) + height[self.heads] - height[self.tails]

    def optimum(self) -> float:
        lengths = np.zeros((self.n, self.n))
        lengths[self.tails, self.heads] = self.cost
        return bellman_ford(lengths, indices=0)[-1]

    def typed_with_an_incidence_matrix(self) -> cp.Problem:
        take, nodes = cp.Variable(len(self.cost), boolean=True), np.eye(self.n)
        return cp.Problem(
            cp.Minimize(self.cost @ take), [(nodes[self.tails] - nodes[self.heads]).T @ take == nodes[0] - nodes[-1]]
        )

    def typed_node_by_node(self) -> cp.Problem:
        take, supply = cp.Variable(len(self.cost), integer=True), np.eye(self.n)[0] - np.eye(self.n)[-1]
        balance = [(self.tails == v) @ take == (self.heads == v) @ take + supply[v] for v in range(self.n)]
        return cp.Problem(cp.Minimize(self.cost @ take), [*balance, take >= -0.5])

    def near_an_odd_cycle(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(3, boolean=True)
        return cp.Problem(cp.Maximize(cp.sum(x)), [x + x[[1, 2, 0]] <= 1]), 1


class Assignment(Family):
    """Whole costs, so that several assignments tie."""

    transform = "network_flow"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.gain = rng.integers(1, 4, (n, n + 1)).astype(float)

    def optimum(self) -> float:
        return self.gain[linear_sum_assignment(self.gain, maximize=True)].sum()

    def typed_with_a_matrix(self) -> cp.Problem:
        X = cp.Variable(self.gain.shape, boolean=True)
        return cp.Problem(cp.Maximize(cp.vdot(self.gain, X)), [X.sum(axis=1) == 1, X.sum(axis=0) <= 1])

    def typed_with_two_sided_limits(self) -> cp.Problem:
        X = cp.Variable(self.gain.shape, integer=True)
        limits = [X >= 0, X.sum(axis=1) >= 0.5, 2 * X.sum(axis=1) <= 3, X.mean(axis=0) <= 1 / len(self.gain)]
        return cp.Problem(cp.Maximize(cp.trace(self.gain.T @ X)), limits)


class TooFewSeats(Family):
    transform, status = "network_flow", "infeasible"

    def optimum(self) -> float:
        return np.inf

    def typed_as_an_assignment(self) -> cp.Problem:
        X = cp.Variable((4, 3), boolean=True)
        return cp.Problem(cp.Minimize(cp.sum(X)), [X.sum(axis=1) == 1, X.sum(axis=0) <= 1.5])
