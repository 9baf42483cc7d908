"""Problems that are hard in general, at sizes where the gap closes."""

from itertools import combinations, product

import cvxpy as cp
import numpy as np

import reformulate as rf

from .family import Family, by_hand, corners, covariance, on_grid, symmetric


class BooleanQuadratic(Family):
    transform = "search"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n, self.Q, self.weight = n, symmetric(rng, n), rng.uniform(1, 2, n)

    def optimum(self) -> float:
        return min(x @ self.Q @ x for x in corners(self.n) if 1 <= self.weight @ x <= 5)

    def _with(self, cost) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        return cp.Problem(cp.Minimize(cost(x)), [self.weight @ x >= 1, self.weight @ x <= 5])

    def typed_as_a_form(self) -> cp.Problem:
        return self._with(lambda x: cp.quad_form(x, self.Q))

    def typed_with_products(self) -> cp.Problem:
        return self._with(lambda x: cp.sum(cp.multiply(x, self.Q @ x)))


class BestSubset(Family):
    transform = "search"

    def __init__(self, rng: np.random.Generator) -> None:
        self.X, self.y = rng.normal(size=(12, 5)), rng.normal(size=12)

    def optimum(self) -> float:
        return min(np.linalg.lstsq(self.X[:, support], self.y)[1][0] for support in combinations(range(5), 2))

    def typed_with_card(self) -> cp.Problem:
        beta = cp.Variable(5)
        return cp.Problem(cp.Minimize(cp.sum_squares(self.y - self.X @ beta)), [rf.card(beta) <= 2])


class IntegerRatio(Family):
    transform = "integer_ratio"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n, (self.gain, self.cost) = n, rng.uniform(1, 3, (2, n))

    def optimum(self) -> float:
        return max(self.gain @ x / (1 + self.cost @ x) for x in corners(self.n) if x.sum() <= 3)

    def typed_as_a_quotient(self) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        return cp.Problem(cp.Maximize(self.gain @ x / (1 + self.cost @ x)), [cp.sum(x) <= 3])


class BipartiteCut(Family):
    """The heaviest cut of a bipartite graph takes every edge, which the semidefinite relaxation sees."""

    transform = "max_cut"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        side = rng.permutation(n) % 2
        self.n, (self.i, self.j) = n, np.nonzero(side[:, None] > side)
        self.weight = rng.uniform(0.5, 2, len(self.i))

    def optimum(self) -> float:
        return max(self.weight @ (x[self.i] != x[self.j]) for x in corners(self.n))

    def typed_with_booleans(self) -> cp.Problem:
        x = cp.Variable(self.n, boolean=True)
        return cp.Problem(cp.Maximize(self.weight @ cp.abs(x[self.i] - x[self.j])))

    def typed_with_signs(self) -> cp.Problem:
        s = cp.Variable(self.n)
        return cp.Problem(cp.Maximize(self.weight @ (1 - cp.multiply(s[self.i], s[self.j])) / 2), [s**2 == 1])

    def near_an_odd_cycle(self) -> tuple[cp.Problem, float]:
        s = cp.Variable(3)
        return cp.Problem(cp.Minimize(s @ s[[1, 2, 0]]), [s**2 == 1]), -1


class SparsestSolution(Family):
    transform = "sparsest"

    def __init__(self, rng: np.random.Generator, n: int = 10) -> None:
        self.A = rng.normal(size=(7, n))
        self.y = self.A[:, rng.choice(n, 2, replace=False)] @ rng.uniform(1, 2, 2)

    def optimum(self) -> float:
        supports = (s for size in range(1, 4) for s in combinations(range(self.A.shape[1]), size))
        return next(len(s) for s in supports if np.linalg.lstsq(self.A[:, s], self.y)[1][0] < 1e-20)

    def typed_with_card(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(rf.card(x)), [self.A @ x == self.y])

    def near_a_small_third_entry(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(self.A.shape[1])
        return cp.Problem(cp.Minimize(rf.card(x)), [self.A @ x == self.A[:, :3] @ [1, 2, 1e-10]]), 3


class WideExactFit(Family):
    """More coefficients than observations. A few fit exactly, so the loss meets its floor."""

    transform, has_convex_form = "wide_regression", False

    def __init__(self, rng: np.random.Generator, n: int = 100) -> None:
        self.X = rng.normal(size=(40, n))
        self.y = self.X[:, rng.choice(n, 2, replace=False)] @ rng.uniform(1, 2, 2)

    def optimum(self) -> float:
        return 1.0

    def typed_with_a_limit(self) -> cp.Problem:
        beta = cp.Variable(self.X.shape[1])
        return cp.Problem(cp.Minimize(1 + cp.sum_squares(self.y - self.X @ beta)), [rf.card(beta) <= 2])


class FewLargeHoldings(Family):
    """At most two of five weights may pass a half, which those that add up to 1 never do.

    No engine takes the eigenvalue.
    """

    transform = "drop_counts"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.risk = covariance(rng, n)

    def _with(self, w: cp.Variable) -> tuple[cp.Minimize, list[cp.Constraint]]:
        return cp.Minimize(cp.lambda_max(self.risk + cp.diag(w))), [cp.sum(w) == 1, w >= 0]

    def optimum(self) -> float:
        return by_hand(*self._with(cp.Variable(len(self.risk))))

    def typed_with_card(self) -> cp.Problem:
        objective, limits = self._with(w := cp.Variable(len(self.risk)))
        return cp.Problem(objective, [*limits, rf.card(cp.pos(w - 0.5)) <= 2])


class WholeLoads(Family):
    """No engine takes an eigenvalue. Each unit earns more than it can add to that, so the relaxation is whole."""

    transform = "drop_integers"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A, self.gain = symmetric(rng, n), rng.uniform(1.5, 2, n)

    def optimum(self) -> float:
        loads = product(range(4), repeat=len(self.A))
        return min(np.linalg.eigvalsh(self.A + np.diag(load))[-1] - self.gain @ load for load in loads)

    def typed_with_lambda_max(self) -> cp.Problem:
        load = cp.Variable(len(self.A), integer=True)
        return cp.Problem(cp.Minimize(cp.lambda_max(self.A + cp.diag(load)) - self.gain @ load), [load >= 0, load <= 3])


class FewSensors(Family):
    """The worst direction is to be seen as well as two of five sensors can."""

    transform, has_convex_form = "every_case", False

    def __init__(self, rng: np.random.Generator) -> None:
        self.sights = [np.outer(a, a) for a in rng.normal(size=(5, 2))]

    def optimum(self) -> float:
        return max(np.linalg.eigvalsh(sum(pair))[0] for pair in combinations(self.sights, 2))

    def typed_with_lambda_min(self) -> cp.Problem:
        used = cp.Variable(len(self.sights), boolean=True)
        information = sum(is_used * sight for is_used, sight in zip(used, self.sights))
        return cp.Problem(cp.Maximize(cp.lambda_min(information)), [cp.sum(used) <= 2.5])


class ExactSaturation(Family):
    """The curve passes through the data, so the loss meets its floor. No engine takes an arctangent."""

    transform, has_convex_form = "local_search", False

    def __init__(self, rng: np.random.Generator) -> None:
        self.t, (height, rate) = np.linspace(0, 3, 8), rng.uniform(1, 2, 2)
        self.y = height * np.arctan(rate * self.t)

    def optimum(self) -> float:
        return 1.0

    def typed_with_atan(self) -> cp.Problem:
        height, rate = cp.Variable(), cp.Variable()
        return cp.Problem(cp.Minimize(1 + cp.sum_squares(height * cp.nlp.atan(rate * self.t) - self.y)))


class FarthestCorner(Family):
    transform = "moments"

    def __init__(self, rng: np.random.Generator) -> None:
        self.A, self.b = rng.normal(size=(4, 3)), rng.normal(size=4)

    def optimum(self) -> float:
        return max(np.sum((self.A @ x - self.b) ** 2) for x in product([-1, 2], repeat=3))

    def typed_with_squares(self) -> cp.Problem:
        x = cp.Variable(3)
        return cp.Problem(cp.Maximize(cp.sum_squares(self.A @ x - self.b)), [x >= -1, x <= 2])


class DoubleWell(Family):
    transform = "univariate"

    def __init__(self, rng: np.random.Generator) -> None:
        self.tilt = rng.uniform(0.2, 1)

    def _height(self, x):
        return x**4 - 3 * x**2 + self.tilt * x

    def optimum(self) -> float:
        return on_grid(self._height, -3, 3)

    def typed_with_powers(self) -> cp.Problem:
        return cp.Problem(cp.Minimize(self._height(cp.Variable())))


class ConcaveLotSizing(Family):
    """Economies of scale and a price for each batch. Some best plan makes a batch only when the stock is empty."""

    transform, has_convex_form, needs_plain_variables = "spatial", False, True

    def __init__(self, rng: np.random.Generator, periods: int = 4) -> None:
        self.demand = rng.uniform(200, 900, periods)

    def optimum(self) -> float:
        best = [0.0]
        for end in range(1, len(self.demand) + 1):
            batches = (self.demand[start:end] for start in range(end))
            costs = (900 + 60 * own.sum() ** 0.7 + 1.5 * own @ np.arange(len(own)) for own in batches)
            best.append(min(earlier + cost for earlier, cost in zip(best, costs)))
        return best[-1]

    def typed_with_counts(self) -> cp.Problem:
        make = cp.Variable(len(self.demand), nonneg=True)
        stock = cp.cumsum(make - self.demand)
        cost = 900 * rf.card(make) + 60 * cp.sum(make**0.7) + 1.5 * cp.sum(stock)
        return cp.Problem(cp.Minimize(cost), [stock >= 0, stock[-1] == 0])


class Wells(Family):
    """Each variable has wells of its own, and a budget ties them together."""

    transform, has_convex_form = "spatial", False

    def __init__(self, rng: np.random.Generator) -> None:
        self.rate, self.tilt = rng.uniform(2, 4), rng.uniform(0.1, 0.3)

    def optimum(self) -> float:
        return on_grid(lambda x: np.sin(self.rate * x) + self.tilt * x + (1 - x) * np.exp(-((1 - x) ** 2)), -3, 3)

    def _with(self, wave) -> cp.Problem:
        x, y = cp.Variable(), cp.Variable()
        cost = wave(self.rate * x) + self.tilt * x + y * cp.exp(-(y**2))
        return cp.Problem(cp.Minimize(cost), [x + y == 1, x >= -3, x <= 3])

    def typed_with_a_sine(self) -> cp.Problem:
        return self._with(cp.nlp.sin)

    def typed_with_a_cosine(self) -> cp.Problem:
        return self._with(lambda angle: cp.nlp.cos(angle - np.pi / 2))

    def near_a_well_too_narrow_to_see(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize(x - 2 * cp.exp(-((1e11 * (x - 0.3)) ** 2))), [x >= 0, x <= 1]), -1.7

    def near_a_faint_logarithm(self) -> tuple[cp.Problem, float]:
        x = cp.Variable()
        return cp.Problem(cp.Minimize((x - 1) ** 2 + 1e-3 * cp.log(x) + 1), [x <= 2]), -np.inf
