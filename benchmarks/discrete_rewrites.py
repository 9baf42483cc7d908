"""Hidden convex forms under discrete rules, against the mixed-integer model that one would derive by hand."""

import cvxpy as cp
import numpy as np
import pyscipopt as scip

from problems.discrete_rewrites import market

from .race import Race, certified, race, searched


def by_highs(objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint]) -> float:
    return searched(cp.Problem(objective, constraints))


def by_scip(objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint]) -> float:
    return cp.Problem(objective, constraints).solve(solver=cp.SCIP)


@race
def minimum_positions(rng: np.random.Generator) -> Race:
    n, most, low, high = 24, 6, 0.05, 0.3
    mean, covariance = market(rng, n)

    def typed() -> cp.Problem:
        w, held = cp.Variable(n), cp.Variable(n, boolean=True)
        rules = [cp.sum(w) == 1, w >= low * held, w <= high * held, cp.sum(held) <= most]
        return cp.Problem(cp.Maximize(mean @ w / cp.sqrt(cp.quad_form(w, covariance))), rules)

    def homogenised() -> float:
        y, t, scale, held = cp.Variable(n), cp.Variable(n, nonneg=True), cp.Variable(), cp.Variable(n, boolean=True)
        big = np.sqrt(np.linalg.inv(covariance).sum())  # over the least volatility
        rules = [cp.sum(y) == scale, y >= low * t, y <= high * t, cp.sum(held) <= most, cp.sum(t) <= most * scale]
        rules += [t <= scale, t <= big * held, t >= scale - big * (1 - held)]
        return by_scip(cp.Maximize(mean @ y), [*rules, cp.norm(np.linalg.cholesky(covariance).T @ y) <= 1])

    name = "Sharpe ratio, 6 of 24 assets, minimum positions"
    return Race(name, "the MISOCP by hand, SCIP", 2, certified(typed), homogenised, repeats=3)


@race
def batch_plant(rng: np.random.Generator) -> Race:
    """Grossmann and Sargent's design of a plant: how many vessels of what volume at each stage."""
    products, stages, numbers = 6, 8, np.arange(1, 5)
    size, hours = rng.uniform(1, 6, (products, stages)), rng.uniform(2, 12, (products, stages))
    demand, price = rng.uniform(1e5, 2.5e5, products), rng.uniform(200, 500, stages)

    def typed() -> cp.Problem:
        n, volume = cp.Variable(stages, integer=True), cp.Variable(stages, pos=True)
        batch, cycle = cp.Variable(products, pos=True), cp.Variable(products, pos=True)
        rules = [n >= 1, n <= 4, volume >= 300, volume <= 3000, demand @ (cycle / batch) <= 6000]
        rules += [volume >= size[i] * batch[i] for i in range(products)]
        rules += [cycle[i] * n >= hours[i] for i in range(products)]
        return cp.Problem(cp.Minimize(price @ cp.multiply(n, volume**0.6)), rules)

    def in_logarithms() -> float:
        """CVXPY cannot hand exponential cones to SCIP, so this is typed in PySCIPOpt."""
        model = scip.Model()
        model.hideOutput()
        pick = [[model.addVar(vtype="B") for _ in numbers] for _ in range(stages)]
        n = [scip.quicksum(np.log(number) * z for number, z in zip(numbers, row)) for row in pick]
        volume = [model.addVar(lb=np.log(300), ub=np.log(3000)) for _ in range(stages)]
        batch, cycle = ([model.addVar(lb=None) for _ in range(products)] for _ in range(2))
        for j in range(stages):
            model.addCons(scip.quicksum(pick[j]) == 1)
            for i in range(products):
                model.addCons(volume[j] >= np.log(size[i, j]) + batch[i])
                model.addCons(cycle[i] + n[j] >= np.log(hours[i, j]))
        model.addCons(scip.quicksum(demand[i] * scip.exp(cycle[i] - batch[i]) for i in range(products)) <= 6000)
        cost = model.addVar(obj=1)
        model.addCons(scip.quicksum(price[j] * scip.exp(n[j] + 0.6 * volume[j]) for j in range(stages)) <= cost)
        model.optimize()
        return model.getObjVal()

    name = "batch plant, 6 products, 8 stages"
    return Race(name, "in logarithms by hand, PySCIPOpt", 2, certified(typed), in_logarithms, repeats=3)


@race
def assortment(rng: np.random.Generator) -> Race:
    n, kinds, most = 50, 8, 10
    appeal, price = rng.uniform(0, 1, (kinds, n)), rng.uniform(1, 3, n)

    def typed() -> cp.Problem:
        x = cp.Variable(n, boolean=True)
        return cp.Problem(cp.Maximize(cp.sum((appeal * price) @ x / (2 + appeal @ x))), [cp.sum(x) <= most])

    def linearised() -> float:
        x, y, t = cp.Variable((1, n), boolean=True), cp.Variable((kinds, 1)), cp.Variable((kinds, n))
        low, high = 1 / (2 + appeal.sum(axis=1, keepdims=True)), 1 / 2
        rules = [cp.sum(x) <= most, 2 * y + cp.sum(cp.multiply(appeal, t), axis=1, keepdims=True) == 1]
        rules += [t <= high * x, t >= low @ x, t <= y - low @ (1 - x), t >= y - high * (1 - x)]
        rules += [cp.sum(t, axis=1, keepdims=True) <= most * y]
        return by_highs(cp.Maximize(cp.sum(cp.multiply(appeal * price, t))), rules)

    name = "mixed logit, 10 of 50 products, 8 kinds of customer"
    return Race(name, "the MILP by hand, HiGHS", 2, certified(typed), linearised, repeats=3)


@race
def risk_pooling(rng: np.random.Generator) -> Race:
    customers, sites = 30, 6
    shipping, variance = rng.uniform(100, 900, (customers, sites)), rng.uniform(100, 900, customers)

    def with_stock(stock_of) -> tuple[cp.Minimize, list[cp.Constraint]]:
        serve, opened = cp.Variable((customers, sites), boolean=True), cp.Variable((1, sites), boolean=True)
        cost = 400 * cp.sum(opened) + cp.sum(cp.multiply(shipping, serve)) + 25 * cp.sum(stock_of(serve))
        return cp.Minimize(cost), [cp.sum(serve, axis=1) == 1, serve <= opened]

    def typed() -> cp.Problem:
        return cp.Problem(*with_stock(lambda serve: cp.sqrt(variance @ serve)))

    def with_norms() -> float:
        return by_scip(*with_stock(lambda serve: cp.norm(cp.multiply(np.sqrt(variance)[:, None], serve), axis=0)))

    name = "risk pooling, 30 customers, 6 sites"
    return Race(name, "the MISOCP by hand, SCIP", 2, certified(typed), with_norms, repeats=3)


@race
def redundancy(rng: np.random.Generator) -> Race:
    stages, numbers = 60, np.arange(1, 7)
    failure, use = rng.uniform(0.05, 0.35, stages), rng.uniform(1, 10, (3, stages))
    budgets = 3 * use.sum(axis=1)

    def typed() -> cp.Problem:
        n = cp.Variable(stages, integer=True)
        reliability = cp.prod(1 - cp.exp(cp.multiply(np.log(failure), n)))
        return cp.Problem(cp.Maximize(reliability), [n >= 1, n <= 6, use @ n <= budgets])

    def with_tables() -> float:
        pick = cp.Variable((stages, len(numbers)), boolean=True)
        logarithm = cp.sum(cp.multiply(np.log(1 - failure[:, None] ** numbers), pick))
        return np.exp(by_highs(cp.Maximize(logarithm), [cp.sum(pick, axis=1) == 1, use @ pick @ numbers <= budgets]))

    return Race("redundancy, 60 stages, 3 budgets", "the MILP by hand, HiGHS", 2, certified(typed), with_tables)
