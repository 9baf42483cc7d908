"""Prices and likelihoods, which are convex in other variables than those that people type."""

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq
from scipy.special import lambertw

from .family import Family, on_grid


class ExponentialDemand(Family):
    transform = "change_variable"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.market, self.decay = rng.uniform(300, 900, n), rng.uniform(0.005, 0.02, n)

    def optimum(self) -> float:
        def sales(price_of_stock: float) -> np.ndarray:
            return self.market * np.exp(-1 - self.decay * price_of_stock)

        price_of_stock = brentq(lambda price: sales(price).sum() - 200, 0, 1e4)
        return (1 / self.decay + price_of_stock) @ sales(price_of_stock)

    def typed_with_vectors(self) -> cp.Problem:
        price = cp.Variable(len(self.market), nonneg=True)
        demand = cp.multiply(self.market, cp.exp(-cp.multiply(self.decay, price)))
        return cp.Problem(cp.Maximize(price @ demand), [cp.sum(demand) <= 200])

    def typed_in_a_loop(self) -> cp.Problem:
        prices = [cp.Variable() for _ in self.market]
        demands = [cp.exp(np.log(size) - decay * p) for size, decay, p in zip(self.market, self.decay, prices)]
        return cp.Problem(cp.Maximize(sum(p * d for p, d in zip(prices, demands))), [sum(demands) <= 200])

    def typed_as_a_quotient(self) -> cp.Problem:
        price = cp.Variable(len(self.market), nonneg=True)
        demand = self.market / cp.exp(cp.multiply(self.decay, price))
        return cp.Problem(cp.Maximize(price @ demand), [cp.sum(demand) <= 200])

    def typed_with_demand_spelled_twice(self) -> cp.Problem:
        price = cp.Variable(len(self.market), nonneg=True)
        fall = cp.multiply(self.decay, price)
        revenue = price @ cp.multiply(self.market, cp.exp(-fall))
        return cp.Problem(cp.Maximize(revenue), [cp.sum(cp.exp(np.log(self.market) - fall)) <= 200])

    def near_with_two_segments(self) -> tuple[cp.Problem, float]:
        def revenue(p, lib):
            return p * (50 * lib.exp(-p) + lib.exp(-p / 40))

        price = cp.Variable(bounds=[0, 100])
        return cp.Problem(cp.Maximize(revenue(price, cp))), -on_grid(lambda p: -revenue(p, np), 0, 100)


class ElasticDemand(Family):
    transform = "change_variable"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.market, self.cost = rng.uniform(1e5, 5e5, n), rng.uniform(8, 12, n)
        self.elasticity = np.round(rng.uniform(1.4, 2.4, n), 1)

    def optimum(self) -> float:
        def prices(price_of_stock: float) -> np.ndarray:
            return (self.cost + price_of_stock) * self.elasticity / (self.elasticity - 1)

        best = prices(brentq(lambda price: self.market @ prices(price) ** -self.elasticity - 100, 0, 1e4))
        return (best - self.cost) @ (self.market * best**-self.elasticity)

    def typed_in_a_loop(self) -> cp.Problem:
        price = cp.Variable(len(self.cost), pos=True)
        demand = cp.hstack([size * price[k] ** -self.elasticity[k] for k, size in enumerate(self.market)])
        return cp.Problem(cp.Maximize((price - self.cost) @ demand), [cp.sum(demand) <= 100])


class LogitDemand(Family):
    transform = "change_variable"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.appeal, self.cost = rng.uniform(2, 4, n), rng.uniform(15, 35, n)

    def optimum(self) -> float:
        return 10 * lambertw(np.exp(self.appeal - self.cost / 10 - 1).sum()).real

    def typed_as_one_ratio(self) -> cp.Problem:
        price = cp.Variable(len(self.cost))
        pull = cp.exp(self.appeal - price / 10)
        return cp.Problem(cp.Maximize((price - self.cost) @ pull / (1 + cp.sum(pull))), [price >= self.cost])

    def typed_with_shares(self) -> cp.Problem:
        price = cp.Variable(len(self.cost))
        pull = cp.exp(self.appeal - price / 10)
        return cp.Problem(cp.Maximize(cp.sum(cp.multiply(price - self.cost, pull / (1 + cp.sum(pull))))))


class RegressionWithUnknownNoise(Family):
    transform = "reciprocal"

    def __init__(self, rng: np.random.Generator, n: int = 20) -> None:
        self.X = np.c_[np.ones(n), rng.normal(size=n)]
        self.y = self.X @ [170, 3] + 8 * rng.normal(size=n)

    def optimum(self) -> float:
        n = len(self.y)
        return n / 2 * (np.log(np.linalg.lstsq(self.X, self.y)[1][0] / n) + 1)

    def _with(self, misfit) -> cp.Problem:
        beta, sigma = cp.Variable(2), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(len(self.y) * cp.log(sigma) + misfit(self.y - self.X @ beta, sigma)))

    def typed_over_the_variance(self) -> cp.Problem:
        return self._with(lambda residual, sigma: cp.sum_squares(residual) / (2 * sigma**2))

    def typed_standardised(self) -> cp.Problem:
        return self._with(lambda residual, sigma: cp.sum(cp.square(residual / sigma)) / 2)
