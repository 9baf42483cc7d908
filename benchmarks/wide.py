"""Ordinary inputs across the families, against a model derived by hand or a specialist's code."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.optimize import brentq, linear_sum_assignment, linprog
from scipy.sparse.linalg import eigsh, spsolve

from problems.equalities import MaximumUtility

from .race import Race, certified, race

Build = Callable[[], cp.Problem]


def by_hand(problem: str, target: float, typed: Build, derived: Build, solver: str = cp.CLARABEL) -> Race:
    rival = "`problem.solve()`" if typed is derived else "the convex model by hand"
    return Race(problem, rival, target, certified(typed), lambda: derived().solve(solver=solver), repeats=3)


def factor_model(rng: np.random.Generator, assets: int) -> tuple[np.ndarray, np.ndarray]:
    """Loadings on 15 factors, and each asset's own variance."""
    return 0.05 * rng.normal(size=(assets, 15)), rng.uniform(0.01, 0.05, assets)


@race
def sparse_logistic(rng: np.random.Generator) -> Race:
    features = rng.normal(size=(2500, 40))
    labels = np.sign(features @ rng.normal(size=40) + 3 * rng.normal(size=2500))

    def typed() -> cp.Problem:
        weights = cp.Variable(40)
        margins = cp.multiply(labels, features @ weights)
        return cp.Problem(cp.Minimize(cp.sum(cp.logistic(-margins)) + 2 * cp.norm1(weights)))

    return by_hand("ℓ1 logistic regression, 2,500 × 40", 1.5, typed, typed)


@race
def inventory(rng: np.random.Generator) -> Race:
    demand, price = rng.uniform(1, 2, (2, 2000))

    def typed() -> cp.Problem:
        bought = cp.Variable(2000, bounds=[0, 3])
        stock = cp.cumsum(bought - demand)
        return cp.Problem(cp.Minimize(price @ bought + 0.01 * cp.sum(stock)), [stock >= 0, stock <= 10])

    return by_hand("stock as a running total, 2,000 periods", 1.5, typed, typed)


@race
def factor_variance(rng: np.random.Generator) -> Race:
    loadings, own = factor_model(rng, 3000)
    means = rng.uniform(0, 0.02, 3000)

    def typed() -> cp.Problem:
        w = cp.Variable(3000)
        risk = cp.quad_form(loadings.T @ w, np.eye(15) + 0.1) + own @ w**2
        return cp.Problem(cp.Minimize(risk - means @ w), [cp.sum(w) == 1, cp.norm1(w) <= 2])

    return by_hand("mean and variance, 3,000 assets, 15 correlated factors", 1.5, typed, typed)


@race
def capped_shares(rng: np.random.Generator) -> Race:
    wishes = rng.random(400) ** 4

    def typed() -> cp.Problem:
        x = cp.Variable(400, nonneg=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(x - wishes)), [x <= 2 * cp.mean(x)])

    return by_hand("400 shares, each at most twice their mean", 1.5, typed, typed)


@race
def warehouses(rng: np.random.Generator) -> Race:
    distances = np.linalg.norm(rng.random((25, 1, 2)) - rng.random((80, 2)), axis=2)
    rents = rng.uniform(0.4, 1.6, 25)

    def typed() -> cp.Problem:
        is_open = cp.Variable(25, boolean=True)
        shares = cp.Variable((25, 80), nonneg=True)
        cost = rents @ is_open + cp.vdot(distances, shares)
        return cp.Problem(cp.Minimize(cost), [cp.sum(shares, axis=0) == 1, shares <= is_open[:, None]])

    return by_hand("facility location, 25 × 80", 1.5, typed, typed, cp.HIGHS)


@race
def power_control(rng: np.random.Generator) -> Race:
    crosstalk = rng.random((120, 120)) * (1 - np.eye(120)) / 150
    noise = rng.uniform(0.02, 0.1, 120)

    def stated(limit: Callable[[cp.Expression, cp.Expression], cp.Constraint]) -> Build:
        def build() -> cp.Problem:
            power = cp.Variable(120, nonneg=True)
            return cp.Problem(cp.Minimize(cp.sum(power)), [limit(power, crosstalk @ power + noise)])

        return build

    typed = stated(lambda signal, rest: signal / rest >= 1.2)
    return by_hand("SINR limits, 120 links", 2, typed, stated(lambda signal, rest: signal >= 1.2 * rest))


@race
def defined_losses(rng: np.random.Generator) -> Race:
    resistance = rng.uniform(1, 3, 8000)

    def typed() -> cp.Problem:
        current, heat = cp.Variable(8000), cp.Variable(8000)
        limits = [heat == cp.multiply(resistance, current**2), cp.sum(current) == 5000, current >= 0]
        return cp.Problem(cp.Minimize(cp.sum(heat)), limits)

    def derived() -> cp.Problem:
        current = cp.Variable(8000)
        return cp.Problem(cp.Minimize(resistance @ current**2), [cp.sum(current) == 5000, current >= 0])

    return by_hand("8,000 losses defined by equalities", 2, typed, derived)


@race
def factor_sharpe(rng: np.random.Generator) -> Race:
    loadings, own = factor_model(rng, 2500)
    means = rng.uniform(0.01, 0.1, 2500)

    def variance(w: cp.Variable) -> cp.Expression:
        return cp.sum_squares(loadings.T @ w) + own @ w**2

    def typed() -> cp.Problem:
        w = cp.Variable(2500)
        return cp.Problem(cp.Maximize(means @ w / cp.sqrt(variance(w))), [cp.sum(w) == 1, w >= 0])

    def derived() -> float:
        y = cp.Variable(2500)
        return cp.Problem(cp.Minimize(variance(y)), [means @ y == 1, y >= 0]).solve(solver=cp.CLARABEL) ** -0.5

    return Race("Sharpe ratio, 2,500 assets, 15 factors", "the QP by hand", 2, certified(typed), derived, repeats=3)


@race
def worst_ratio(rng: np.random.Generator) -> Race:
    tops = rng.normal(size=(120, 80))
    bottoms = rng.uniform(0.1, 1, (120, 80))

    def typed() -> cp.Problem:
        x = cp.Variable(80)
        return cp.Problem(cp.Minimize(cp.max((tops @ x + 4) / (bottoms @ x + 2))), [x >= 0, x <= 1])

    def dinkelbach() -> float:
        x = np.ones(80)
        while True:
            weights = bottoms @ x + 2
            level = np.max((tops @ x + 4) / weights)
            rows = np.column_stack([tops - level * bottoms, -weights])
            found = linprog(np.eye(81)[-1], rows, np.full(120, 2 * level - 4), bounds=[*[(0, 1)] * 80, (None, None)])
            if found.fun > -1e-9:
                return level
            x = found.x[:-1]

    return Race("the worst of 120 ratios", "Dinkelbach's iteration on `linprog`", 2, certified(typed), dinkelbach, 3)


@race
def likelihood(rng: np.random.Generator) -> Race:
    X = rng.normal(size=(3000, 15))
    y = X @ rng.normal(size=15) + 3 * rng.normal(size=3000)

    def typed() -> cp.Problem:
        slopes, noise = cp.Variable(15), cp.Variable(pos=True)
        return cp.Problem(cp.Minimize(3000 * cp.log(noise) + cp.sum_squares((y - X @ slopes) / noise) / 2))

    def derived() -> cp.Problem:
        scaled, precision = cp.Variable(15), cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(precision * y - X @ scaled) / 2 - 3000 * cp.log(precision)))

    return by_hand("normal likelihood, 3,000 × 15", 2, typed, derived)


@race
def equal_risk(rng: np.random.Generator) -> Race:
    loadings, own = factor_model(rng, 150)
    S = loadings @ loadings.T + np.diag(own)

    def typed() -> cp.Problem:
        w = cp.Variable(150, nonneg=True)
        shares = cp.multiply(w, S @ w)
        return cp.Problem(cp.Minimize(cp.quad_form(w, S)), [cp.sum(w) == 1, shares == cp.quad_form(w, S) / 150])

    def barrier() -> float:
        y = cp.Variable(150)
        cp.Problem(cp.Minimize(cp.quad_form(y, S, assume_PSD=True) - cp.sum(cp.log(y)))).solve(solver=cp.CLARABEL)
        w = y.value / y.value.sum()
        return w @ S @ w

    return Race("risk parity, 150 assets", "the log barrier by hand", 2, certified(typed), barrier, repeats=3)


@race
def banded_trust_region(rng: np.random.Generator) -> Race:
    n = 10_000
    upper = sp.diags_array([rng.normal(size=n), rng.normal(size=n - 2)], offsets=[0, 2])
    A = sp.csc_array(upper + upper.T)
    b = rng.normal(size=n)

    def typed() -> cp.Problem:
        x = cp.Variable(n)
        return cp.Problem(cp.Minimize(x @ (A @ x) + 2 * b @ x), [cp.sum_squares(x) <= 64])

    def secular() -> float:
        def step(shift: float) -> np.ndarray:
            return spsolve(A + shift * sp.eye_array(n, format="csc"), -b)

        least = -eigsh(A, 1, which="SA", v0=b)[0][0]
        shift = brentq(lambda shift: 1 / 8 - 1 / np.linalg.norm(step(shift)), least + 1e-6, least + np.linalg.norm(b))
        return b @ step(shift) - 64 * shift

    return Race("trust region, n = 10,000, sparse", "`eigsh` and `spsolve`", 3, certified(typed), secular, repeats=3)


@race
def pca_by_projector(rng: np.random.Generator) -> Race:
    X = rng.normal(size=(1500, 150)) * np.linspace(3, 1, 150)

    def typed() -> cp.Problem:
        P = cp.Variable((150, 150), symmetric=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(X - X @ P)), [P @ P == P, cp.trace(P) == 4])

    def tail() -> float:
        return np.sum(sla.svd(X, full_matrices=False)[1][4:] ** 2)

    return Race("PCA typed with a projector, 1,500 × 150", "`scipy.linalg.svd`", 3, certified(typed), tail, repeats=3)


@race
def assignment(rng: np.random.Generator) -> Race:
    worth = rng.random((600, 600))

    def typed() -> cp.Problem:
        pairs = cp.Variable((600, 600), boolean=True)
        return cp.Problem(cp.Maximize(cp.vdot(worth, pairs)), [pairs.sum(axis=0) == 1, pairs.sum(axis=1) == 1])

    def theirs() -> float:
        return worth[linear_sum_assignment(worth, maximize=True)].sum()

    return Race("assignment, 600 × 600", "`linear_sum_assignment`", 10, certified(typed), theirs, repeats=3)


@race
def soft_landing(rng: np.random.Generator) -> Race:
    steps, dt = 120, 0.15

    def stated(is_relaxed: bool) -> cp.Problem:
        place, speed, push = cp.Variable((steps + 1, 2)), cp.Variable((steps + 1, 2)), cp.Variable((steps, 2))
        motion = [
            place[1:] == place[:-1] + dt * speed[:-1],
            speed[1:] == speed[:-1] + dt * (push - np.array([[0, 1.6]])),
        ]
        ends = [place[0] == [30, 80], speed[0] == [2, -6], place[-1] == 0, speed[-1] == 0]
        thrust = cp.Variable(steps) if is_relaxed else cp.norm(push, axis=1)
        slack = [cp.norm(push, axis=1) <= thrust] if is_relaxed else []
        return cp.Problem(cp.Minimize(cp.sum(thrust)), [*motion, *ends, *slack, thrust >= 1, thrust <= 4])

    return by_hand("landing with a least thrust, 120 steps", 2.5, lambda: stated(False), lambda: stated(True))


@race
def patient_utility(rng: np.random.Generator) -> Race:
    data = MaximumUtility(rng, 2000)
    data.discount = 0.999 ** np.arange(2000)

    def derived() -> cp.Problem:
        return data.stated(lambda wealth, after: [wealth <= after])

    return by_hand("maximum utility, 2,000 periods at a discount of 0.999", 2.5, data.problem, derived)


@race
def small_lasso(rng: np.random.Generator) -> Race:
    X = rng.normal(size=(30, 10))

    def typed() -> cp.Problem:
        x = cp.Variable(10)
        return cp.Problem(cp.Minimize(cp.sum_squares(X @ x - 1) + cp.norm1(x)), [x <= 0.1])

    return by_hand("a lasso of 10 variables", 1.5, typed, typed)


@race
def small_ratio(rng: np.random.Generator) -> Race:
    prices, costs = rng.random((2, 10))
    uses = rng.random((5, 10))

    def typed() -> cp.Problem:
        x = cp.Variable(10, nonneg=True)
        return cp.Problem(cp.Maximize(prices @ x / (costs @ x + 1)), [uses @ x <= 3])

    def derived() -> cp.Problem:
        y, scale = cp.Variable(10, nonneg=True), cp.Variable(nonneg=True)
        return cp.Problem(cp.Maximize(prices @ y), [uses @ y <= 3 * scale, costs @ y + scale == 1])

    return by_hand("a ratio of 10 variables", 2, typed, derived)


@race
def small_geometric(rng: np.random.Generator) -> Race:
    delays, areas = rng.uniform(0.5, 2, (2, 10))

    def typed() -> cp.Problem:
        x = cp.Variable(10, pos=True)
        return cp.Problem(cp.Minimize(delays @ (1 / x) + x[:-1] @ x[1:]), [areas @ x <= 6])

    def derived() -> cp.Problem:
        u = cp.Variable(10)
        return cp.Problem(cp.Minimize(delays @ cp.exp(-u) + cp.sum(cp.exp(u[:-1] + u[1:]))), [areas @ cp.exp(u) <= 6])

    return by_hand("a geometric program of 10 variables", 2, typed, derived)


@race
def small_utility(rng: np.random.Generator) -> Race:
    data = MaximumUtility(rng, 5)

    def derived() -> cp.Problem:
        return data.stated(lambda wealth, after: [wealth <= after])

    return by_hand("a relaxed equality of 11 variables", 2, data.problem, derived)
