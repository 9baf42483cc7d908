"""Geometric programs."""

import cvxpy as cp
import numpy as np

from .family import Family, by_hand


class LargestBox(Family):
    """With each pair of faces priced, the best box spends the same on each."""

    transform = "log_change"

    def __init__(self, rng: np.random.Generator) -> None:
        self.price = rng.uniform(0.5, 3, 3)

    def optimum(self) -> float:
        return np.sqrt(np.prod(10 / self.price))

    def _cost(self, x, y, z) -> cp.Expression:
        return self.price[0] * x * y + self.price[1] * y * z + self.price[2] * x * z

    def typed_with_positive_variables(self) -> cp.Problem:
        x, y, z = (cp.Variable(pos=True) for _ in range(3))
        return cp.Problem(cp.Maximize(x * y * z), [self._cost(x, y, z) <= 30])

    def typed_with_limits(self) -> cp.Problem:
        v = cp.Variable(3)
        return cp.Problem(cp.Maximize(cp.prod(v)), [30 - self._cost(*v) - 0 * v[0] >= 0, v >= 0.01])

    def typed_with_nonnegative_variables(self) -> cp.Problem:
        v = cp.Variable(3, nonneg=True)
        return cp.Problem(cp.Maximize(cp.geo_mean(v) ** 3), [self._cost(*v) / 30 <= 1])

    def typed_with_a_factored_difference(self) -> cp.Problem:
        (a, b, c), (x, y, z) = self.price, (cp.Variable(pos=True) for _ in range(3))
        return cp.Problem(cp.Maximize(x * y * z), [y * (a * x + b * z) <= z * (30 / z - c * x)])

    def near_unsigned_variables(self) -> tuple[cp.Problem, float]:
        x, y = cp.Variable(), cp.Variable()
        return cp.Problem(cp.Minimize(x + y), [x * y >= 1, x**2 <= 9, y**2 <= 9]), -6

    def near_a_reversed_posynomial(self) -> tuple[cp.Problem, float]:
        x, y = cp.Variable(pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(x + 1.1 * y), [x**2 + y**2 >= 2.5, x >= 0.5, y >= 0.5]), 2.05

    def near_a_zero_optimum(self) -> tuple[cp.Problem, float]:
        x, y = cp.Variable(nonneg=True), cp.Variable(nonneg=True)
        return cp.Problem(cp.Minimize(x + y + x * y), [y >= 1]), 1


class GateSizing(Family):
    """Sizes x and arrival times T on a random circuit; the least delay under an area limit."""

    transform = "log_change"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n, self.drive, self.load = n, rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, n)
        self.inputs = [sorted(set(rng.integers(max(0, i - 20), i, 2))) if i else [] for i in range(n)]
        self.outputs = [[j for j in range(i, min(n, i + 21)) if i in self.inputs[j]] for i in range(n)]

    def typed_in_loops(self) -> cp.Problem:
        x, T = cp.Variable(self.n, pos=True), cp.Variable(self.n, pos=True)
        limits = [cp.sum(x) <= 3 * self.n]
        for i in range(self.n):
            delay = self.drive[i] * (1 + sum(self.load[j] * x[j] for j in self.outputs[i])) / x[i]
            limits += [T[j] + delay <= T[i] for j in self.inputs[i]] or [delay <= T[i]]
            limits.append(x[i] >= 1)
        return cp.Problem(cp.Minimize(cp.max(T)), limits)

    def typed_as_one_expression(self) -> cp.Problem:
        x, T = cp.Variable(self.n, bounds=[1, None]), []
        for i in range(self.n):
            delay = self.drive[i] * (1 + sum(self.load[j] * x[j] for j in self.outputs[i])) * x[i] ** -1
            T.append(delay + (cp.max(cp.hstack([T[j] for j in self.inputs[i]])) if i else 0))
        return cp.Problem(cp.Minimize(cp.maximum(*T)), [cp.sum(x) <= 3 * self.n])

    def optimum(self) -> float:
        u, t = cp.Variable(self.n), cp.Variable(self.n)
        limits = [cp.log_sum_exp(u) <= np.log(3 * self.n), u >= 0]
        for i in range(self.n):
            delay = [np.log(self.drive[i]) - u[i]]
            delay += [delay[0] + np.log(self.load[j]) + u[j] for j in self.outputs[i]]
            limits += [
                cp.log_sum_exp(cp.hstack(delay + start)) <= t[i] for start in [[t[j]] for j in self.inputs[i]] or [[]]
            ]
        return np.exp(by_hand(cp.Minimize(cp.max(t)), limits))


class PowerControl(Family):
    """The best worst signal-to-interference ratio is the reciprocal of a Perron root."""

    transform = "log_change"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.G = rng.uniform(0.05, 0.3, (n, n)) * (rng.random((n, n)) < 0.7) * (1 - np.eye(n))

    def optimum(self) -> float:
        return 1 / np.abs(np.linalg.eigvals(self.G + 0.1 / 3)).max()

    def typed_as_a_minimum_of_ratios(self) -> cp.Problem:
        p = cp.Variable(len(self.G), pos=True)
        return cp.Problem(cp.Maximize(cp.min(p / (0.1 + self.G @ p))), [cp.sum(p) <= 3])

    def typed_with_an_epigraph(self) -> cp.Problem:
        p, t = cp.Variable(len(self.G), pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Maximize(t), [t * (0.1 + self.G @ p) <= p, cp.sum(p) <= 3])


class CanOfGivenArea(Family):
    transform = "relax_posynomial"

    def __init__(self, rng: np.random.Generator) -> None:
        self.area = rng.uniform(1, 9)

    def optimum(self) -> float:
        return 2 * (self.area / 6) ** 1.5

    def typed_with_an_equality(self) -> cp.Problem:
        r, h = cp.Variable(pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Maximize(r**2 * h), [2 * r**2 + 2 * r * h == self.area, h <= 100 * r])


class VanishingTerm(Family):
    transform, status = "log_change", "not_attained"

    def __init__(self, rng: np.random.Generator) -> None:
        self.c = rng.uniform(0.5, 2)

    def optimum(self) -> float:
        return 2 * np.sqrt(self.c)

    def typed_in_the_objective(self) -> cp.Problem:
        x, y = cp.Variable(pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(x + self.c / x + x / y))

    def typed_in_a_constraint(self) -> cp.Problem:
        x, y = cp.Variable(pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(x), [2 * np.sqrt(self.c) / x + x / y <= 1])

    def near_a_slack_constraint(self) -> tuple[cp.Problem, float]:
        x, y = cp.Variable(pos=True), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(x + 1 / x), [x / 3 + x / y <= 1]), 2


class StockSizes(Family):
    """The largest section under a limit on width² × height, where the width comes from a catalogue."""

    transform = "log_finite_sets"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator) -> None:
        self.widths, self.limit = np.array([1.0, 2.0, 5.0]), rng.uniform(7, 9)

    def optimum(self) -> float:
        return float(np.max(self.widths * np.minimum(3, self.limit / self.widths**2)))

    def typed_with_a_finite_set(self) -> cp.Problem:
        width, height = cp.Variable(pos=True, name="width"), cp.Variable(pos=True, name="height")
        limits = [cp.FiniteSet(width, self.widths), width**2 * height <= self.limit, height <= 3]
        return cp.Problem(cp.Maximize(width * height), limits)

    def typed_with_quotients(self) -> cp.Problem:
        width, height = cp.Variable(pos=True, name="width"), cp.Variable(pos=True, name="height")
        limits = [cp.FiniteSet(width, self.widths), height <= self.limit / width / width, height / 3 <= 1]
        return cp.Problem(cp.Maximize(height * width), limits)
