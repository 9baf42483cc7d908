"""Hidden convex forms under a few discrete rules. Each answer comes from trying every discrete choice."""

from itertools import product

import cvxpy as cp
import numpy as np

import reformulate as rf

from .family import Family, by_hand, corners


def market(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Excess returns, and a covariance with two factors."""
    loadings = 0.12 * rng.normal(size=(n, 2))
    return rng.uniform(0.02, 0.12, n), loadings @ loadings.T + np.diag(rng.uniform(0.01, 0.05, n))


def best_sharpe(mean: np.ndarray, covariance: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """Of the fully invested portfolios within these limits."""
    y = cp.Variable(len(mean))
    limits = [y >= low * cp.sum(y), y <= high * cp.sum(y), cp.norm(np.linalg.cholesky(covariance).T @ y) <= 1]
    return by_hand(cp.Maximize(mean @ y), limits)


class MinimumPositions(Family):
    """The best Sharpe ratio of two or three holdings, each between 25% and 60%."""

    transform = "homogenise"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.n = n
        self.mean, self.covariance = market(rng, n)

    def optimum(self) -> float:
        choices = (held for held in corners(self.n) if 2 <= held.sum() <= 3)
        return max(best_sharpe(self.mean, self.covariance, 0.25 * held, 0.6 * held) for held in choices)

    def typed_with_booleans(self) -> cp.Problem:
        w, held = cp.Variable(self.n, name="w"), cp.Variable(self.n, boolean=True, name="held")
        rules = [cp.sum(w) == 1, w >= 0.25 * held, w <= 0.6 * held, cp.sum(held) <= 3]
        return cp.Problem(cp.Maximize(self.mean @ w / cp.sqrt(cp.quad_form(w, self.covariance))), rules)

    def typed_with_a_norm_and_those_left_out(self) -> cp.Problem:
        w, out = cp.Variable(self.n, nonneg=True, name="w"), cp.Variable(self.n, boolean=True, name="out")
        rules = [cp.sum(w) == 1, w + out / 4 >= 0.25, w + 0.6 * out <= 0.6, cp.sum(out) >= self.n - 3]
        risk = cp.norm(np.linalg.cholesky(self.covariance).T @ w)
        return cp.Problem(cp.Maximize(cp.sum(cp.multiply(self.mean, w) / risk)), rules)

    def near_every_return_negative(self) -> tuple[cp.Problem, float]:
        w, held = cp.Variable(2), cp.Variable(2, boolean=True)
        rules = [cp.sum(w) == 1, w >= 0, w <= held, cp.sum(held) <= 1]
        return cp.Problem(cp.Maximize((w[0] - 2) / cp.norm(w)), rules), -1


class FewHoldings(Family):
    """The best Sharpe ratio of two holdings."""

    transform = "homogenise"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.n = n
        self.mean, self.covariance = market(rng, n)

    def optimum(self) -> float:
        pairs = (held for held in corners(self.n) if held.sum() == 2)
        return max(best_sharpe(self.mean, self.covariance, 0 * held, held) for held in pairs)

    def _with(self, w: cp.Variable, *rules: cp.Constraint) -> cp.Problem:
        return cp.Problem(cp.Maximize(self.mean @ w / cp.sqrt(cp.quad_form(w, self.covariance))), list(rules))

    def typed_with_a_budget(self) -> cp.Problem:
        w = cp.Variable(self.n, name="w")
        return self._with(w, cp.sum(w) == 1, w >= 0, rf.card(w) <= 2)

    def typed_at_any_scale(self) -> cp.Problem:
        w = cp.Variable(self.n, nonneg=True, name="w")
        return self._with(w, cp.sum(rf.nonzero(w)) <= 2)


class RoundLots(Family):
    """The best Sharpe ratio with weights in fifths."""

    transform = "homogenise"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.n = n
        self.mean, self.covariance = market(rng, n)

    def optimum(self) -> float:
        portfolios = (np.array(lots) for lots in product(range(4), repeat=self.n) if sum(lots) == 5)
        return max(self.mean @ w / np.sqrt(w @ self.covariance @ w) for w in portfolios)

    def _with(self, w: cp.Expression, *rules: cp.Constraint) -> cp.Problem:
        sharpe = self.mean @ w / cp.sqrt(cp.quad_form(w, self.covariance))
        return cp.Problem(cp.Maximize(sharpe), [cp.sum(w) == 1, *rules])

    def typed_with_a_finite_set(self) -> cp.Problem:
        w = cp.Variable(self.n, name="w")
        return self._with(w, cp.FiniteSet(w, [0, 0.2, 0.4, 0.6]))

    def typed_with_integers(self) -> cp.Problem:
        lots = cp.Variable(self.n, integer=True, name="lots")
        return self._with(lots / 5, lots >= 0, lots <= 3)


class MixedLogit(Family):
    """The assortment of at most three products that earns most from several kinds of customer."""

    transform = "boolean_ratios"

    def __init__(self, rng: np.random.Generator, n: int = 6, kinds: int = 3) -> None:
        self.n = n
        self.appeal = rng.uniform(0.1, 2, (kinds, n))
        self.price = rng.uniform(1, 4, n)

    def optimum(self) -> float:
        offers = (x for x in corners(self.n) if x.sum() <= 3)
        return max(np.sum(self.appeal * self.price @ x / (1 + self.appeal @ x)) for x in offers)

    def typed_in_vectors(self) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True, name="x")
        revenue = cp.sum((self.appeal * self.price) @ x / (1 + self.appeal @ x))
        return cp.Problem(cp.Maximize(revenue), [cp.sum(x) <= 3])

    def typed_by_shares(self) -> cp.Problem:
        x = cp.Variable(self.n, integer=True, name="x")
        shares = (cp.multiply(appeal, x) / (1 + appeal @ x) for appeal in self.appeal)
        return cp.Problem(cp.Maximize(sum(self.price @ share for share in shares)), [x >= 0, x <= 1, cp.sum(x) <= 3])

    def near_a_denominator_of_either_sign(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(2, boolean=True)
        return cp.Problem(cp.Minimize(1 / (1 - 3 * x[0] + x[1]) + x[0] / (2 + x[0] + x[1]))), -0.75


class RiskPooling(Family):
    """Customers share warehouses, whose safety stock is the root of the variance that they serve."""

    transform = "boolean_roots"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.shipping = rng.uniform(1, 4, (n, 2))
        self.variance = rng.uniform(1, 9, n)

    def optimum(self) -> float:
        plans = (np.c_[first, 1 - first] for first in corners(len(self.variance)))
        return min(np.sum(self.shipping * serve) + np.sqrt(self.variance @ serve).sum() for serve in plans)

    def typed_with_a_matrix(self) -> cp.Problem:
        serve = cp.Variable(self.shipping.shape, boolean=True, name="serve")
        cost = cp.sum(cp.multiply(self.shipping, serve)) + cp.sum(cp.sqrt(self.variance @ serve))
        return cp.Problem(cp.Minimize(cost), [cp.sum(serve, axis=1) == 1])

    def typed_with_complements_and_constraints(self) -> cp.Problem:
        first, stock = cp.Variable(len(self.variance), boolean=True, name="first"), cp.Variable(2, name="stock")
        cost = self.shipping[:, 0] @ first + self.shipping[:, 1] @ (1 - first) + cp.sum(stock)
        rules = [stock[0] >= (self.variance @ first) ** 0.5, stock[1] >= (self.variance @ (1 - first)) ** 0.5]
        return cp.Problem(cp.Minimize(cost), rules)

    def near_integers_up_to_two(self) -> tuple[cp.Problem, float]:
        n = cp.Variable(2, integer=True)
        return cp.Problem(cp.Minimize(cp.sqrt(n[0] + 2 * n[1]) - 0.9 * n[0]), [n >= 0, n <= 2]), np.sqrt(2) - 1.8


class Redundancy(Family):
    """The most reliable chain of stages within a budget. Each has up to five components, of which two must work."""

    transform = "tabulate"

    def __init__(self, rng: np.random.Generator, stages: int = 3) -> None:
        self.failure = rng.uniform(0.1, 0.4, stages)
        self.cost = rng.uniform(1, 3, stages)
        self.budget = 3.4 * self.cost.sum()

    def _stages(self, n: np.ndarray) -> np.ndarray:
        return 1 - self.failure**n * (1 + n * (1 / self.failure - 1))

    def optimum(self) -> float:
        designs = (np.array(n) for n in product(range(2, 6), repeat=len(self.cost)))
        return max(np.prod(self._stages(n)) for n in designs if self.cost @ n <= self.budget)

    def typed_with_integers(self) -> cp.Problem:
        n = cp.Variable(len(self.cost), integer=True, name="n")
        all_fail = cp.exp(cp.multiply(np.log(self.failure), n))
        stages = 1 - cp.multiply(all_fail, 1 + cp.multiply(1 / self.failure - 1, n))
        return cp.Problem(cp.Maximize(cp.prod(stages)), [n >= 2, n <= 5, self.cost @ n <= self.budget])

    def typed_with_a_boolean_for_each_number(self) -> cp.Problem:
        numbers = np.arange(2, 6)
        pick = cp.Variable((len(self.cost), 4), boolean=True, name="pick")
        stages = cp.sum(cp.multiply(self._stages(numbers[:, None]).T, pick), axis=1)
        rules = [cp.sum(pick, axis=1) == 1, self.cost @ pick @ numbers <= self.budget]
        return cp.Problem(cp.Maximize(cp.prod(stages)), rules)

    def near_factors_of_either_sign(self) -> tuple[cp.Problem, float]:
        n = cp.Variable(3, integer=True)
        return cp.Problem(cp.Minimize(cp.prod(cp.sqrt(n) - 1.5)), [n >= 0, n <= 4]), -(1.5**3)


class BulkDiscounts(Family):
    """Whole orders at concave costs."""

    transform = "tabulate"

    def __init__(self, rng: np.random.Generator) -> None:
        self.price = rng.uniform(1, 2, 3)
        self.size = rng.uniform(1, 2, 3)

    def optimum(self) -> float:
        orders = (np.array(n) for n in product(range(6), repeat=3))
        return min(self.price @ n**0.7 for n in orders if self.size @ n >= 11)

    def typed_with_integers(self) -> cp.Problem:
        n = cp.Variable(3, integer=True, name="n")
        return cp.Problem(cp.Minimize(self.price @ n**0.7), [n <= 5, self.size @ n >= 11])

    def typed_with_a_finite_set(self) -> cp.Problem:
        n = cp.Variable(3, name="n")
        return cp.Problem(cp.Minimize(self.price @ n**0.7), [cp.FiniteSet(n, np.arange(6)), self.size @ n >= 11])


class ParallelVessels(Family):
    """The cheapest vessels for a throughput: how many, how large, and how often a batch comes out."""

    transform = "log_finite_sets"

    def __init__(self, rng: np.random.Generator) -> None:
        self.demand = rng.uniform(10, 25)

    def optimum(self) -> float:
        n = np.arange(1, 5)
        volume = 3 * self.demand / n**2
        return float(np.min((n**1.5 * volume**0.6)[volume <= 9]))

    def _with(self, n: cp.Expression, *rules: cp.Constraint) -> cp.Problem:
        volume, time = cp.Variable(pos=True, name="volume"), cp.Variable(name="time")
        limits = [n * volume >= self.demand * time, n * time >= 3, volume <= 9, time >= 0.1]
        return cp.Problem(cp.Minimize(n**1.5 * volume**0.6), [*limits, *rules])

    def typed_with_an_integer(self) -> cp.Problem:
        n = cp.Variable(integer=True, name="n")
        return self._with(n, n >= 1, n <= 4)

    def typed_with_a_multiple_in_a_set(self) -> cp.Problem:
        n = cp.Variable(name="n")
        return self._with(n, cp.FiniteSet(2 * n, [2, 4, 6, 8]))

    def typed_with_booleans_and_a_definition(self) -> cp.Problem:
        n, pick = cp.Variable(pos=True, name="n"), cp.Variable(4, boolean=True, name="pick")
        return self._with(n, n == np.arange(1, 5) @ pick, cp.sum(pick) == 1)

    def near_a_number_that_may_be_zero(self) -> tuple[cp.Problem, float]:
        n, x, y = cp.Variable(integer=True), cp.Variable(pos=True), cp.Variable(pos=True)
        limits = [n >= 0, n <= 3, x <= 2, y <= 2, x >= 1, y >= 1]
        return cp.Problem(cp.Minimize(5 * n * x * y + 1 / (x * y)), limits), 0.25
