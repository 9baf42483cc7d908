"""Poses, positions and fits that are convex in the products of their real variables."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from .family import Family, on_grid, symmetric


class PoseGraph(Family):
    """Poses along a closed path, each measured from the one before it and, now and then, from an earlier one."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5, d: int = 3) -> None:
        self.n, self.d = n, d
        turns = [np.linalg.qr(rng.normal(size=(d, d)))[0] for _ in range(n)]
        places = np.cumsum(rng.normal(size=(n, d)), axis=0)
        self.edges = [(i, (i + 1) % n) for i in range(n)] + [(i, i + 3) for i in range(0, n - 3, 2)]
        self.turns = [turns[i].T @ turns[j] + 0.05 * rng.normal(size=(d, d)) for i, j in self.edges]
        self.steps = [turns[i].T @ (places[j] - places[i]) + 0.05 * rng.normal(size=d) for i, j in self.edges]

    def form(self) -> np.ndarray:
        """The loss is trace(F @ form @ F.T), where F has the rotations and then the positions side by side."""
        n, d = self.n, self.d
        pick = np.eye(n * d + n)
        misses = []
        for (i, j), turn, step in zip(self.edges, self.turns, self.steps):
            start, end = pick[d * i : d * i + d], pick[d * j : d * j + d]
            misses += [end - turn.T @ start, [pick[n * d + j] - pick[n * d + i] - step @ start]]
        return np.vstack(misses).T @ np.vstack(misses)

    def optimum(self) -> float:
        """With the positions eliminated, block coordinate descent from the spectral start; and its dual certificate."""
        n, d = self.n, self.d
        M = self.form()
        M = M[: n * d, : n * d] - M[: n * d, n * d :] @ np.linalg.pinv(M[n * d :, n * d :]) @ M[n * d :, : n * d]
        R = np.array([sla.polar(each)[0] for each in np.linalg.eigh(M)[1][:, :d].reshape(n, d, d)])
        blocks = M.reshape(n, d, n, d).swapaxes(1, 2)
        for _ in range(500):
            for i in range(n):
                R[i] = sla.polar(blocks[i, i] @ R[i] - np.einsum("jab,jbc->ac", blocks[i], R))[0]
        prices = (M @ R.reshape(-1, d)).reshape(n, d, d) @ R.swapaxes(1, 2)
        assert np.linalg.eigvalsh(M - sla.block_diag(*prices))[0] > -1e-7
        return float(np.trace(prices, axis1=1, axis2=2).sum())

    def loss(self, R: list[cp.Expression], t: cp.Expression) -> cp.Minimize:
        misses = []
        for (i, j), turn, step in zip(self.edges, self.turns, self.steps):
            misses += [cp.sum_squares(R[j] - R[i] @ turn), cp.sum_squares(t[j] - t[i] - R[i] @ step)]
        return cp.Minimize(sum(misses))

    def unknowns(self) -> tuple[list[cp.Expression], cp.Variable]:
        return [cp.Variable((self.d, self.d), name=f"R{i}") for i in range(self.n)], cp.Variable(
            (self.n, self.d), name="t"
        )

    def typed_floating(self) -> cp.Problem:
        R, t = self.unknowns()
        return cp.Problem(self.loss(R, t), [each.T @ each == np.eye(self.d) for each in R])

    def typed_anchored(self) -> cp.Problem:
        R, t = self.unknowns()
        anchor = [R[0] == np.eye(self.d), t[0] == 0]
        return cp.Problem(self.loss(R, t), [*anchor, *(each.T @ each == np.eye(self.d) for each in R)])

    def typed_stacked_with_orthonormal_rows(self) -> cp.Problem:
        stack, t = cp.Variable((self.n * self.d, self.d), name="stack"), cp.Variable((self.n, self.d), name="t")
        R = [stack[self.d * i : self.d * (i + 1)] for i in range(self.n)]
        return cp.Problem(self.loss(R, t), [each @ each.T == np.eye(self.d) for each in R])


class SensorNetwork(Family):
    """Distances among sensors and to anchors, of which one is far too long. The true places miss only that one."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.anchors = 1.5 * np.array([[np.cos(a), np.sin(a)] for a in np.arange(6) * np.pi / 3]) + 0.5
        places = rng.uniform(size=(n, 2))
        self.first, self.second = np.arange(n - 1), np.arange(1, n)
        self.between = np.sum((places[self.first] - places[self.second]) ** 2, axis=1)
        self.ranges = np.sum((places[:, None] - self.anchors) ** 2, axis=2)
        self.ranges[0, 0] += 2

    def optimum(self) -> float:
        return 2.0

    def typed_in_rows(self) -> cp.Problem:
        X = cp.Variable((len(self.ranges), 2), name="X")
        loss = cp.norm1(cp.sum(cp.square(X[self.first] - X[self.second]), axis=1) - self.between)
        for anchor, ranges in zip(self.anchors, self.ranges.T):
            loss += cp.norm1(cp.sum(cp.square(X - anchor[None]), axis=1) - ranges)
        return cp.Problem(cp.Minimize(loss))

    def typed_in_coordinates(self) -> cp.Problem:
        x, y = cp.Variable(len(self.ranges), name="x"), cp.Variable(len(self.ranges), name="y")
        misses = [cp.diff(x) ** 2 + cp.diff(y) ** 2 - self.between]
        misses += [(x - a) ** 2 + (y - b) ** 2 - ranges for (a, b), ranges in zip(self.anchors, self.ranges.T)]
        return cp.Problem(cp.Minimize(cp.sum(cp.abs(cp.hstack(misses)))))


class RegularisedTotalLeastSquares(Family):
    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.A = rng.normal(size=(3 * n, n))
        self.b = self.A @ np.sin(np.linspace(0, 3, n)) + 0.3 * rng.normal(size=3 * n)
        self.D = np.diff(np.eye(n), axis=0)
        self.roughness = 2.0 / n

    def optimum(self) -> float:
        """The dual: the best multiplier's least eigenvalue."""
        data = np.c_[self.A, -self.b]
        limit = sla.block_diag(self.D.T @ self.D, -self.roughness)
        return -on_grid(lambda prices: -np.linalg.eigvalsh(data.T @ data + prices[:, None, None] * limit)[:, 0], 0, 200)

    def typed_with_squares(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], name="x")
        ratio = cp.sum_squares(self.A @ x - self.b) / (1 + cp.sum_squares(x))
        return cp.Problem(cp.Minimize(ratio), [cp.sum_squares(cp.diff(x)) <= self.roughness])

    def typed_with_norms(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], name="x")
        ratio = cp.norm(self.A @ x - self.b) ** 2 / (x @ x + 1)
        return cp.Problem(cp.Minimize(ratio), [cp.norm(self.D @ x) <= np.sqrt(self.roughness)])


class BallWithACut(Family):
    """An indefinite quadratic on the unit ball, with a cut that takes away the best point."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.Q, self.g = 2 * symmetric(rng, n), rng.normal(size=n)
        lowest = np.linalg.eigh(self.Q)[1][:, 0]
        self.a = -np.sign(lowest @ self.g) * lowest + 0.1 * rng.normal(size=n)

    def lifted(self) -> cp.Problem:
        M = cp.Variable((len(self.g) + 1,) * 2, PSD=True)
        X, x = M[1:, 1:], M[0, 1:]
        limits = [M[0, 0] == 1, cp.trace(X) <= 1, cp.norm(0.1 * x - X @ self.a) <= 0.1 - self.a @ x]
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(self.Q, X)) + 2 * self.g @ x), limits)

    def optimum(self) -> float:
        return self.lifted().solve(cp.CLARABEL)

    def typed_with_a_norm(self) -> cp.Problem:
        x = cp.Variable(len(self.g), name="x")
        return cp.Problem(cp.Minimize(cp.quad_form(x, self.Q) + 2 * self.g @ x), [cp.norm(x) <= 1, self.a @ x <= 0.1])

    def typed_with_products(self) -> cp.Problem:
        x = cp.Variable(len(self.g), name="x")
        return cp.Problem(cp.Minimize(x @ (self.Q @ x + 2 * self.g)), [0.2 - 2 * self.a @ x >= 0, 2 * x @ x - 2 <= 0])
