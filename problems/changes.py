"""Quasiconvex problems, and those that are convex in other variables."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from scipy.optimize import linprog

from .family import Family, by_hand, covariance, on_grid, symmetric
from .ratios import MaximumSharpe


class LogSharpe(Family):
    transform = "peel"

    def __init__(self, rng: np.random.Generator) -> None:
        self.market = MaximumSharpe(rng)

    def optimum(self) -> float:
        return np.log(self.market.optimum())

    def _with(self, objective) -> cp.Problem:
        w = cp.Variable(len(self.market.mean), nonneg=True)
        return cp.Problem(cp.Maximize(objective(self.market.mean @ w, w @ self.market.S @ w)), [cp.sum(w) == 1])

    def typed_as_a_difference(self) -> cp.Problem:
        return self._with(lambda mean, variance: cp.log(mean) - cp.log(variance) / 2)

    def typed_as_a_squared_ratio(self) -> cp.Problem:
        return self._with(lambda mean, variance: cp.log(mean**2 / variance) / 2)


class WorstRatio(Family):
    transform = "bisection"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.A, self.B = rng.normal(size=(5, n)), rng.uniform(0.2, 1, (5, n))

    def optimum(self) -> float:
        low, high = -20.0, 20.0
        for _ in range(45):
            t, n = (low + high) / 2, self.A.shape[1]
            rows = np.c_[self.A - t * self.B, -np.ones(5)]
            slack = linprog(np.eye(n + 1)[n], rows, np.full(5, t - 3), bounds=[(0, 1)] * n + [(None, None)]).fun
            low, high = (t, high) if slack > 0 else (low, t)
        return high

    def _parts(self) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
        x = cp.Variable(self.A.shape[1])
        return self.A @ x + 3, self.B @ x + 1, [x >= 0, x <= 1]

    def typed_with_max(self) -> cp.Problem:
        top, bottom, limits = self._parts()
        return cp.Problem(cp.Minimize(cp.max(top / bottom)), limits)

    def typed_with_an_epigraph(self) -> cp.Problem:
        (top, bottom, limits), t = self._parts(), cp.Variable()
        return cp.Problem(cp.Minimize(t), [*limits, top / bottom <= t])

    def typed_multiplied_out(self) -> cp.Problem:
        (top, bottom, limits), t = self._parts(), cp.Variable()
        return cp.Problem(cp.Minimize(t), [*limits, top <= t * bottom, t <= 100])

    def near_a_coefficient_that_can_vanish(self) -> tuple[cp.Problem, float]:
        x, t = cp.Variable(), cp.Variable()
        return cp.Problem(cp.Minimize(t), [x * t >= x + x**2, x >= 0, x <= 1, t >= -5]), -5


class MaximumMargin(Family):
    transform = "charnes_cooper"

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.labels = np.repeat([1.0, -1.0], n // 2)
        self.X = rng.normal(size=(n, 2)) + 3 * self.labels[:, None]

    def _margins(self) -> tuple[cp.Expression, cp.Variable]:
        a = cp.Variable(2)
        return cp.multiply(self.labels, self.X @ a - cp.Variable()), a

    def optimum(self) -> float:
        margins, a = self._margins()
        return 1 / by_hand(cp.Minimize(cp.norm(a)), [margins >= 1])

    def typed_as_a_ratio(self) -> cp.Problem:
        margins, a = self._margins()
        return cp.Problem(cp.Maximize(cp.min(margins) / cp.norm(a)))

    def typed_with_distances(self) -> cp.Problem:
        (margins, a), t = self._margins(), cp.Variable()
        return cp.Problem(cp.Maximize(t), [margins / cp.norm(a) >= t])


class GeneralisedEigenvalue(Family):
    transform = "bisection"

    def __init__(self, rng: np.random.Generator) -> None:
        self.A, self.D, self.B = symmetric(rng, 3) + 3 * np.eye(3), symmetric(rng, 3), covariance(rng, 3)

    def optimum(self) -> float:
        return on_grid(np.vectorize(lambda x: sla.eigvalsh(self.A + x * self.D, self.B + x * np.eye(3))[-1]), 0, 1)

    def typed_with_the_atom(self) -> cp.Problem:
        x = cp.Variable(bounds=[0, 1])
        return cp.Problem(cp.Minimize(cp.gen_lambda_max(self.A + x * self.D, self.B + x * np.eye(3))))


class SizeTimesRate(Family):
    """A battery's size, and the share of it that is charged in each hour."""

    transform = "absorb_scale"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.demand, self.tariff = rng.uniform(2, 9, n), rng.uniform(0.1, 0.5, n)

    def _cost(self, size, energy) -> cp.Minimize:
        return cp.Minimize(self.tariff @ (self.demand + energy) + 2 * cp.max(self.demand + energy) + 0.3 * size)

    def optimum(self) -> float:
        size, energy = cp.Variable(bounds=[0, 20]), cp.Variable(len(self.demand))
        limits = [energy >= -0.5 * size, energy <= 0.3 * size, cp.abs(cp.cumsum(energy)) <= size / 2]
        return by_hand(self._cost(size, energy), limits)

    def typed_in_energy(self) -> cp.Problem:
        size, rate = cp.Variable(nonneg=True), cp.Variable(len(self.demand), bounds=[-0.5, 0.3])
        return cp.Problem(self._cost(size, size * rate), [size <= 20, cp.abs(size * cp.cumsum(rate)) <= size / 2])

    def typed_with_a_state_of_charge(self) -> cp.Problem:
        size, rate, level = cp.Variable(), cp.Variable(len(self.demand)), cp.Variable(len(self.demand) + 1)
        limits = [size >= 0, size <= 20, rate >= -0.5, rate <= 0.3, level[0] == 0.5, cp.diff(level) == rate]
        return cp.Problem(self._cost(size, rate * size), [*limits, level >= 0, level <= 1])

    def near_a_rate_with_its_own_cost(self) -> tuple[cp.Problem, float]:
        size, rate = cp.Variable(bounds=[0, 1]), cp.Variable(bounds=[-1, 1])
        return cp.Problem(cp.Minimize(3 * size * rate + 2.5 * size - rate)), -1


class EntropicValueAtRisk(Family):
    transform = "reciprocal"

    def __init__(self, rng: np.random.Generator, n: int = 25) -> None:
        self.returns = rng.normal(0.2, 1, (n, 2))

    def optimum(self) -> float:
        w, t, z, n = cp.Variable(2, nonneg=True), cp.Variable(), cp.Variable(), len(self.returns)
        u = cp.Variable(n)
        limits = [cp.ExpCone(-self.returns @ w - z, t * np.ones(n), u), cp.sum(u) <= t, cp.sum(w) == 1]
        return by_hand(cp.Minimize(z - t * np.log(0.4 * n)), limits)

    def typed_with_log_sum_exp(self) -> cp.Problem:
        w, s = cp.Variable(2, nonneg=True), cp.Variable(nonneg=True)
        evar = (cp.log_sum_exp(-s * (self.returns @ w)) - np.log(0.4 * len(self.returns))) / s
        return cp.Problem(cp.Minimize(evar), [cp.sum(w) == 1])

    def typed_with_a_mean(self) -> cp.Problem:
        w, s = cp.Variable(2, nonneg=True), cp.Variable()
        evar = cp.inv_pos(s) * cp.log(cp.mean(cp.exp(-(s * self.returns) @ w)) / 0.4)
        return cp.Problem(cp.Minimize(evar), [cp.sum(w) == 1, s <= 1000])


class RiskBudgets(Family):
    transform = "risk_parity"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.S, self.b = covariance(rng, n), rng.dirichlet(np.full(n, 5))

    def optimum(self) -> float:
        y, d = np.ones(len(self.b)), self.S.diagonal()
        for _ in range(300):  # cyclical coordinate descent
            for i in range(len(y)):
                others = self.S[i] @ y - d[i] * y[i]
                y[i] = (np.sqrt(others**2 + 4 * d[i] * self.b[i]) - others) / (2 * d[i])
        return y @ self.S @ y / y.sum() ** 2

    def _with(self, balances) -> cp.Problem:
        w = cp.Variable(len(self.b), nonneg=True)
        return cp.Problem(cp.Minimize(cp.quad_form(w, self.S)), [cp.sum(w) == 1, *balances(w)])

    def typed_against_the_variance(self) -> cp.Problem:
        return self._with(lambda w: [cp.multiply(w, self.S @ w) == self.b * cp.quad_form(w, self.S)])

    def typed_in_pairs(self) -> cp.Problem:
        return self._with(lambda w: [cp.diff(cp.diag(w) @ self.S @ w / self.b) == 0])

    def typed_as_fractions(self) -> cp.Problem:
        return self._with(lambda w: [w[i] * (self.S[i] @ w) / (w @ self.S @ w) == b for i, b in enumerate(self.b)])

    def typed_with_a_common_level(self) -> cp.Problem:
        return self._with(lambda w: [cp.multiply(w, self.S @ w) == self.b * cp.Variable()])

    def near_short_sales(self) -> tuple[cp.Problem, float]:
        w = cp.Variable(2)
        return cp.Problem(cp.Minimize(w[0]), [cp.sum(w) == 1, w[0] ** 2 == 4 * w[1] ** 2, w >= -5]), 2 / 3
