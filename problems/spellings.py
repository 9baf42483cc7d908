"""Problems that are convex, though not as typed."""

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize

import reformulate as rf

from .family import Family, by_hand, covariance, on_grid


class MeanDeviation(Family):
    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.mean, self.S = rng.uniform(0, 0.3, n), covariance(rng, n)

    def optimum(self) -> float:
        w = cp.Variable(len(self.mean), nonneg=True)
        return by_hand(cp.Minimize(2 * cp.norm(np.linalg.cholesky(self.S).T @ w) - self.mean @ w), [cp.sum(w) == 1])

    def _with(self, variance) -> cp.Problem:
        w = cp.Variable(len(self.mean), nonneg=True)
        return cp.Problem(cp.Minimize(2 * cp.sqrt(variance(w)) - self.mean @ w), [cp.sum(w) == 1])

    def typed_with_quad_form(self) -> cp.Problem:
        return self._with(lambda w: cp.quad_form(w, self.S))

    def typed_term_by_term(self) -> cp.Problem:
        return self._with(lambda w: sum(self.S[i, j] * w[i] * w[j] for i, j in np.ndindex(self.S.shape)))

    def typed_with_an_outer_product(self) -> cp.Problem:
        return self._with(lambda w: cp.trace(self.S @ cp.outer(w, w)))

    def typed_with_a_definition(self) -> cp.Problem:
        w, risk = cp.Variable(len(self.mean), nonneg=True), cp.Variable()
        return cp.Problem(cp.Minimize(2 * cp.sqrt(risk) - self.mean @ w), [cp.sum(w) == 1, risk == w @ (self.S @ w)])

    def typed_with_a_linear_definition(self) -> cp.Problem:
        w, y = cp.Variable(len(self.mean), nonneg=True), cp.Variable(len(self.mean))
        return cp.Problem(cp.Minimize(2 * cp.sqrt(w @ y) - self.mean @ w), [cp.sum(w) == 1, y == self.S @ w])

    def near_an_indefinite_form(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(2)
        return cp.Problem(cp.Minimize(cp.sqrt(x[0] * x[1] + 1) + 0.1 * x[0]), [cp.abs(x) <= 0.5]), 0.75**0.5 - 0.05


class SquareRootRule(Family):
    """Share out a budget to minimise a sum of reciprocals."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.load = rng.uniform(0.5, 2, n)

    def optimum(self) -> float:
        return np.sqrt(self.load).sum() ** 2 / 3

    def typed_as_quotients(self) -> cp.Problem:
        x = cp.Variable(len(self.load))
        return cp.Problem(cp.Minimize(cp.sum(self.load / (x + 1))), [x >= -1, cp.sum(x + 1) <= 3])

    def typed_as_queues(self) -> cp.Problem:
        x = cp.Variable(len(self.load))
        return cp.Problem(cp.Minimize(cp.sum(x / (x - self.load) - 1)), [x >= self.load, cp.sum(x - self.load) <= 3])

    def typed_with_hyperbolas(self) -> cp.Problem:
        x, t = cp.Variable(len(self.load)), cp.Variable(len(self.load))
        return cp.Problem(cp.Minimize(cp.sum(t)), [cp.multiply(x + 1, t) >= self.load, x >= -1, cp.sum(x + 1) == 3])

    def typed_with_squares_over_lines(self) -> cp.Problem:
        x, y = cp.Variable(len(self.load)), cp.Variable(len(self.load))
        return cp.Problem(cp.Minimize(cp.sum(y**2 / -x)), [x <= 0, cp.sum(x) == -3, y == np.sqrt(self.load)])

    def typed_with_signs_that_take_a_solve(self) -> cp.Problem:
        u, v = cp.Variable(len(self.load)), cp.Variable(len(self.load))
        limits = [u + 2 * v >= 0, 2 * u + v >= 0, cp.sum(u + v) <= 3]
        return cp.Problem(cp.Minimize(cp.sum(self.load / (u + v))), limits)

    def near_an_unsigned_denominator(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize(x), [1 / x <= 1, x >= -3]), -3


class LargestProduct(Family):
    transform = "peel"

    def __init__(self, rng: np.random.Generator) -> None:
        self.price = rng.uniform(0.5, 2, 3)

    def optimum(self) -> float:
        return np.prod(2 / self.price)

    def _with(self, objective) -> cp.Problem:
        x = cp.Variable(3)
        return cp.Problem(cp.Maximize(objective(x + 1)), [x >= -1, self.price @ (x + 1) <= 6])

    def typed_as_a_product(self) -> cp.Problem:
        return self._with(lambda y: y[0] * y[1] * y[2])

    def typed_through_logarithms(self) -> cp.Problem:
        return self._with(lambda y: cp.exp(cp.sum(cp.log(y))))

    def typed_through_roots(self) -> cp.Problem:
        return self._with(lambda y: (cp.sqrt(y[0] * y[1]) * cp.sqrt(y[2])) ** 2)

    def typed_as_a_reciprocal(self) -> cp.Problem:
        return self._with(lambda y: 1 / (1 + 1 / cp.prod(y) - 1))


class NearestDistribution(Family):
    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.q, self.cost = rng.uniform(0.5, 2, n), rng.normal(size=n)

    def optimum(self) -> float:
        return -np.log(self.q @ np.exp(-self.cost))

    def _with(self, divergence) -> cp.Problem:
        p, q = cp.Variable(len(self.q)), cp.Variable(len(self.q))
        return cp.Problem(cp.Minimize(divergence(p, q) + self.cost @ p), [cp.sum(p) == 1, q >= 0, q <= self.q])

    def typed_with_a_quotient(self) -> cp.Problem:
        return self._with(lambda p, q: p @ cp.log(p / q))

    def typed_with_a_difference(self) -> cp.Problem:
        return self._with(lambda p, q: cp.sum(cp.multiply(p, cp.log(p) - cp.log(q))))

    def typed_in_a_loop_upside_down(self) -> cp.Problem:
        return self._with(lambda p, q: -sum(p[i] * cp.log(self.q[i] / p[i]) for i in range(p.size)))

    def typed_as_a_softmax(self) -> cp.Problem:
        x = cp.Variable(len(self.q))
        return cp.Problem(cp.Maximize(-cp.log(self.q @ cp.exp(x))), [x >= -self.cost])


class LogisticRegression(Family):
    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 30) -> None:
        self.X = rng.normal(size=(n, 2)) + 0.3

    def optimum(self) -> float:
        return minimize(lambda b: np.logaddexp(0, -self.X @ b).sum(), np.zeros(2), tol=1e-10).fun

    def typed_with_log_and_exp(self) -> cp.Problem:
        return cp.Problem(cp.Minimize(cp.sum(cp.log(1 + cp.exp(-self.X @ cp.Variable(2))))))

    def typed_with_probabilities(self) -> cp.Problem:
        odds = cp.exp(self.X @ cp.Variable(2))
        return cp.Problem(cp.Minimize(-cp.sum(cp.log(odds / (1 + odds)))))


class SharedBand(Family):
    """With equal gains, the best split of band and power gives the capacity of the whole."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator) -> None:
        self.gain = rng.uniform(1, 9)

    def optimum(self) -> float:
        return 2 * np.log(1 + self.gain * 3 / 2)

    def _with(self, rate) -> cp.Problem:
        band, power = cp.Variable(3, nonneg=True), cp.Variable(3, nonneg=True)
        return cp.Problem(cp.Maximize(cp.sum(rate(band, self.gain * power))), [cp.sum(band) == 2, cp.sum(power) == 3])

    def typed_with_log(self) -> cp.Problem:
        return self._with(lambda band, signal: cp.multiply(band, cp.log(1 + signal / band)))

    def typed_with_one_fraction(self) -> cp.Problem:
        return self._with(lambda band, signal: cp.multiply(cp.log((band + signal) / band), band))


class Perspectives(Family):
    """Time t for each of three jobs of size x, at an energy t f(x / t): all run at one speed."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator) -> None:
        self.work = rng.uniform(0.5, 2, 3)

    def optimum(self) -> float:
        speed = self.work.sum() / 2
        return 2 * (np.exp(speed) + np.sqrt(1 + speed**2) + 2 * speed - 1)

    def _with(self, total) -> cp.Problem:
        t, x = cp.Variable(3), cp.Variable(3)
        power = cp.exp(x / t) + cp.sqrt(1 + (x / t) ** 2) + cp.huber(x / t + 2) - 4
        return cp.Problem(cp.Minimize(total(t, power)), [t >= 0, cp.sum(t) == 2, x == self.work])

    def typed_as_an_inner_product(self) -> cp.Problem:
        return self._with(lambda t, power: t @ power)


class MonotoneWrappers(Family):
    transform = "rearrange"

    def __init__(self, rng: np.random.Generator) -> None:
        self.c = rng.normal(size=2)

    def optimum(self) -> float:
        return on_grid(lambda angle: self.c @ [np.cos(angle), np.sin(angle)], 0, 7)

    def _with(self, limit) -> cp.Problem:
        x = cp.Variable(2)
        return cp.Problem(cp.Minimize(self.c @ x), [limit(cp.sum_squares(x)), x >= -2, x[0] + x[1] <= 3])

    def typed_under_a_logarithm(self) -> cp.Problem:
        return self._with(lambda q: cp.log(1 + q) <= np.log(2))

    def typed_as_a_density(self) -> cp.Problem:
        return self._with(lambda q: cp.exp(-q / 2) >= np.exp(-0.5))

    def typed_as_a_fraction(self) -> cp.Problem:
        return self._with(lambda q: 3 / (2 + q) >= 1)

    def typed_under_a_small_power(self) -> cp.Problem:
        return self._with(lambda q: (q + 7) ** (1 / 3) <= 2)


class FastestMixing(Family):
    transform = "slem_to_norm"

    def __init__(self, rng: np.random.Generator) -> None:
        self.n = int(rng.integers(3, 7))

    def optimum(self) -> float:
        return np.cos(np.pi / self.n)

    def typed_with_a_matrix(self) -> cp.Problem:
        W, apart = cp.Variable((self.n, self.n)), np.abs(np.subtract.outer(range(self.n), range(self.n))) > 1
        return cp.Problem(cp.Minimize(rf.slem(W)), [W >= 0, W == W.T, cp.sum(W, axis=0) == 1, W[apart] == 0])

    def typed_with_edge_weights(self) -> cp.Problem:
        w, D = cp.Variable(self.n - 1, nonneg=True), np.diff(np.eye(self.n), axis=0)
        W = np.eye(self.n) - D.T @ cp.diag(w) @ D
        return cp.Problem(cp.Minimize(rf.slem(W)), [cp.diag(W) >= 0])

    def near_an_asymmetric_chain(self) -> tuple[cp.Problem, float]:
        W = cp.Variable((2, 2), nonneg=True)
        return cp.Problem(cp.Minimize(rf.slem(W)), [cp.sum(W, axis=1) == 1, W[0, 0] == 0.9]), 0
