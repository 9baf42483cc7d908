"""Either/or rules, thresholds and concave costs, which binary variables make convex."""

from itertools import combinations, pairwise, permutations, product

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

import reformulate as rf

from .family import Family, by_hand, corners


class Battery(Family):
    """At a negative price it would pay to charge and discharge at once, and so burn energy."""

    transform = "complementarity"
    EFFICIENCY = 0.9

    def __init__(self, rng: np.random.Generator, hours: int = 5) -> None:
        self.hours = hours
        self.price = 10 - 50 * np.cos(np.arange(hours) * np.pi / 12) ** 3 + rng.normal(0, 8, hours)

    def stated(self, exclusion) -> cp.Problem:
        charge = cp.Variable(self.hours, nonneg=True, name="charge")
        discharge = cp.Variable(self.hours, nonneg=True, name="discharge")
        level = 100 + cp.cumsum(self.EFFICIENCY * charge - discharge / self.EFFICIENCY)
        rules = [charge <= 50, discharge <= 50, level >= 0, level <= 200, level[-1] == 100]
        return cp.Problem(cp.Maximize(self.price @ (discharge - charge)), rules + exclusion(charge, discharge))

    def optimum(self) -> float:
        fixed = (self.stated(lambda c, d, on=on: [c <= 50 * on, d <= 50 * (1 - on)]) for on in corners(self.hours))
        return max(problem.solve(solver=cp.HIGHS) for problem in fixed)

    def typed_with_products(self) -> cp.Problem:
        return self.stated(lambda c, d: [cp.multiply(c, d) == 0])

    def typed_with_one_inner_product(self) -> cp.Problem:
        return self.stated(lambda c, d: [c @ d <= 0])

    def typed_with_minima(self) -> cp.Problem:
        return self.stated(lambda c, d: [cp.minimum(c, d) == 0])

    def typed_with_either(self) -> cp.Problem:
        return self.stated(lambda c, d: [rf.either(c[t] == 0, d[t] == 0) for t in range(self.hours)])

    def near_products_that_may_cancel(self) -> tuple[cp.Problem, float]:
        x, y = cp.Variable(2), cp.Variable(2)
        return cp.Problem(cp.Maximize(cp.sum(x) + y[0]), [x @ y == 0, cp.abs(x) <= 1, cp.abs(y) <= 1]), 3


class JobShop(Family):
    """No start has an upper limit, so the big-Ms come from the best schedule."""

    transform = "search"

    def __init__(self, rng: np.random.Generator, jobs: int = 3, machines: int = 2) -> None:
        self.takes = rng.uniform(1, 9, (jobs, machines))
        self.routes = np.array([rng.permutation(machines) for _ in range(jobs)])

    def stated(self, apart) -> cp.Problem:
        """`apart` is handed, for two jobs on one machine, by how much each ends after the other starts."""
        start = cp.Variable(self.takes.shape, nonneg=True, name="start")
        end = start + self.takes
        jobs = len(self.takes)
        job = np.arange(jobs)[:, None]
        rules = [end[job, self.routes[:, :-1]] <= start[job, self.routes[:, 1:]]]
        first, second = np.triu_indices(jobs, 1)
        overlaps = (cp.vec(end[a] - start[b], order="C") for a, b in ((first, second), (second, first)))
        return cp.Problem(cp.Minimize(cp.max(end)), rules + apart(*overlaps))

    def optimum(self) -> float:
        jobs, machines = self.takes.shape
        return min(map(self._makespan, product(permutations(range(jobs)), repeat=machines)))

    def _makespan(self, orders) -> float:
        arcs = [((j, a), (j, b)) for j, route in enumerate(self.routes) for a, b in pairwise(route)]
        arcs += [((a, m), (b, m)) for m, order in enumerate(orders) for a, b in pairwise(order)]
        start = np.zeros(self.takes.shape)
        for _ in range(start.size + 1):
            earlier = start.copy()
            for before, after in arcs:
                start[after] = max(start[after], start[before] + self.takes[before])
        return (start + self.takes).max() if np.array_equal(start, earlier) else np.inf

    def typed_with_either(self) -> cp.Problem:
        return self.stated(lambda a, b: [rf.either(one <= 0, other <= 0) for one, other in zip(a, b)])

    def typed_with_implies(self) -> cp.Problem:
        def apart(a, b):
            is_first = cp.Variable(a.shape, boolean=True, name="is_first")
            return [rf.implies(is_first, a <= 0), rf.implies(1 - is_first, b <= 0)]

        return self.stated(apart)

    def typed_with_minima(self) -> cp.Problem:
        return self.stated(lambda a, b: [cp.minimum(a, b) <= 0])


class NearestOfTwoDiscs(Family):
    transform = "search"

    def __init__(self, rng: np.random.Generator) -> None:
        self.centres = rng.uniform(2, 5, (2, 2)) * [[1], [-1]]

    def optimum(self) -> float:
        return (np.linalg.norm(self.centres, axis=1).min() - 1) ** 2

    def typed_with_norms(self) -> cp.Problem:
        x = cp.Variable(2, name="x")
        return cp.Problem(cp.Minimize(cp.sum_squares(x)), [rf.either(*(cp.norm(x - c) <= 1 for c in self.centres))])

    def typed_with_cones(self) -> cp.Problem:
        x = cp.Variable(2, name="x")
        discs = (cp.SOC(cp.Constant(1.0), x - c) for c in self.centres)
        return cp.Problem(cp.Minimize(cp.sum_squares(x)), [rf.either(*discs)])


class VolumeDiscounts(Family):
    """Each supplier's price falls in steps. The least cost has all but one at a knot."""

    transform = "search"
    KNOTS = np.array([0.0, 10, 25, 50])

    def __init__(self, rng: np.random.Generator, suppliers: int = 3) -> None:
        self.prices = -np.sort(-rng.uniform(2, 9, (suppliers, 3)))
        self.costs = np.pad(np.cumsum(self.prices * np.diff(self.KNOTS), axis=1), ((0, 0), (1, 0)))
        self.demand = rng.uniform(20, 30) * suppliers

    def optimum(self) -> float:
        count = len(self.prices)
        others = product(self.KNOTS, repeat=count - 1)
        orders = [np.insert(rest, k, self.demand - sum(rest)) for rest in others for k in range(count)]
        totals = [sum(np.interp(a, self.KNOTS, own) for a, own in zip(x, self.costs)) for x in orders]
        return min(total for total, x in zip(totals, orders) if 0 <= x.min() <= x.max() <= 50)

    def _with(self, cost) -> cp.Problem:
        x = cp.Variable(len(self.prices), name="x")
        total = sum(cost(x[k], self.prices[k], self.costs[k]) for k in range(x.size))
        return cp.Problem(cp.Minimize(total), [x >= 0, x <= 50, cp.sum(x) == self.demand])

    def typed_with_interp(self) -> cp.Problem:
        return self._with(lambda x, prices, costs: rf.interp(x, self.KNOTS, costs))

    def typed_as_the_least_of_lines(self) -> cp.Problem:
        return self._with(lambda x, prices, costs: cp.min(costs[:-1] + cp.multiply(prices, x - self.KNOTS[:-1])))

    def typed_with_rebates(self) -> cp.Problem:
        return self._with(lambda x, prices, costs: prices[0] * x + np.diff(prices) @ cp.pos(x - self.KNOTS[1:-1]))

    def near_a_table_that_ends(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize(rf.interp(x, [0, 1, 2], [1, 0, 2]) - x), [x >= 0, x <= 9]), -7


class LargeHoldings(Family):
    """The weights above a threshold may total only so much."""

    transform, needs_plain_variables, ends_at_jumps = "search", True, True

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.mean = rng.uniform(0.02, 0.15, n)
        self.threshold, self.most, self.total = 0.9 / n, 1.8 / n, 0.5

    def optimum(self) -> float:
        ones = np.ones((1, len(self.mean)))
        limits = ((large, np.c_[0 * large, np.where(large, self.most, self.threshold)]) for large in corners(ones.size))
        solved = (linprog(-self.mean, [large], [self.total], ones, [1], bounds) for large, bounds in limits)
        return max(-each.fun for each in solved if each.success)

    def _with(self, is_large) -> cp.Problem:
        w = cp.Variable(len(self.mean), name="w")
        return cp.Problem(
            cp.Maximize(self.mean @ w), [w >= 0, w <= self.most, cp.sum(w) == 1, w @ is_large(w) <= self.total]
        )

    def typed_with_nonzero(self) -> cp.Problem:
        return self._with(lambda w: rf.nonzero(cp.pos(w - self.threshold)))

    def typed_with_sign(self) -> cp.Problem:
        return self._with(lambda w: (cp.sign(w - self.threshold) + 1) / 2)

    def typed_with_holds(self) -> cp.Problem:
        return self._with(lambda w: 1 - rf.holds(w <= self.threshold))

    def near_a_threshold_that_cannot_be_passed(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize(x + 10 * rf.holds(x <= 5)), [x >= 0, x <= 5]), 10


class ValueAtRisk(Family):
    transform = "search"

    def __init__(self, rng: np.random.Generator, days: int = 8, assets: int = 3, rank: int = 3) -> None:
        self.losses = rng.normal(0.03, 0.04, (days, assets)) + rng.normal(0, 0.02, (days, 1))
        self.rank = rank

    def optimum(self) -> float:
        w = cp.Variable(self.losses.shape[1], nonneg=True)
        kept = combinations(self.losses, len(self.losses) - self.rank + 1)
        return min(by_hand(cp.Minimize(cp.max(np.array(rows) @ w)), [cp.sum(w) == 1]) for rows in kept)

    def _with(self, risk) -> cp.Problem:
        w = cp.Variable(self.losses.shape[1], name="w")
        return cp.Problem(cp.Minimize(risk(self.losses @ w)), [w >= 0, cp.sum(w) == 1])

    def typed_with_the_largest(self) -> cp.Problem:
        return self._with(lambda loss: cp.sum_largest(loss, self.rank) - cp.sum_largest(loss, self.rank - 1))

    def typed_with_the_smallest(self) -> cp.Problem:
        k = len(self.losses) - self.rank + 1
        return self._with(lambda loss: cp.sum_smallest(loss, k) - cp.sum_smallest(loss, k - 1))

    def typed_as_a_chance_constraint(self) -> cp.Problem:
        w, t = cp.Variable(self.losses.shape[1], name="w"), cp.Variable(name="t")
        misses = len(self.losses) - cp.sum(rf.holds(self.losses @ w <= t))
        return cp.Problem(cp.Minimize(t), [w >= 0, cp.sum(w) == 1, t >= -1, misses <= self.rank - 1])


class UnitCommitment(Family):
    """Each generator has a quadratic cost, a least output and a price for being on."""

    transform = "search"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.curve, self.slope, self.fixed = rng.uniform(0.02, 0.1, n), rng.uniform(1, 3, n), rng.uniform(40, 120, n)
        self.least, self.most = rng.uniform(5, 15, n), rng.uniform(80, 120, n)
        self.demand = 22.0 * n

    def optimum(self) -> float:
        x = cp.Variable(len(self.fixed))
        limits = ((on, [x >= self.least * on, x <= self.most * on, cp.sum(x) == self.demand]) for on in corners(x.size))
        return min(self.fixed @ on + by_hand(cp.Minimize(self.running(x)), rules) for on, rules in limits)

    def running(self, x: cp.Variable) -> cp.Expression:
        return self.curve @ x**2 + self.slope @ x

    def _with(self, switched) -> cp.Problem:
        x, on = cp.Variable(len(self.fixed), name="x"), cp.Variable(len(self.fixed), boolean=True, name="on")
        return cp.Problem(cp.Minimize(self.running(x) + self.fixed @ on), [cp.sum(x) == self.demand, *switched(x, on)])

    def typed_with_limits(self) -> cp.Problem:
        return self._with(lambda x, on: [x >= cp.multiply(self.least, on), x <= cp.multiply(self.most, on)])

    def typed_with_implies(self) -> cp.Problem:
        return self._with(
            lambda x, on: [x >= 0, x <= self.most, rf.implies(on, x >= self.least), rf.implies(1 - on, x == 0)]
        )
