"""Risk measures, errors, entropies and likelihoods, as their fields write them."""

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq, linprog, minimize
from scipy.special import entr, softmax

from .family import Family, by_hand


class OmegaRatio(Family):
    transform = "divide_out"

    def __init__(self, rng: np.random.Generator, days: int = 30, n: int = 4) -> None:
        self.returns = rng.normal(0.02, 0.04, (days, n)) + rng.normal(0, 0.04, (days, 1))

    def optimum(self) -> float:
        """With weights scaled so that the losses add up to 1."""
        days, n = self.returns.shape
        rows = np.vstack([np.c_[-self.returns, -np.eye(days)], np.r_[np.zeros(n), np.ones(days)]])
        return 1 - linprog(np.r_[-self.returns.sum(axis=0), np.zeros(days)], rows, np.eye(days + 1)[-1]).fun

    def _with(self, omega) -> cp.Problem:
        w = cp.Variable(self.returns.shape[1], nonneg=True, name="w")
        return cp.Problem(cp.Maximize(omega(self.returns @ w)), [cp.sum(w) == 1])

    def typed_as_gains_over_losses(self) -> cp.Problem:
        return self._with(lambda excess: cp.sum(cp.pos(excess)) / cp.sum(cp.neg(excess)))

    def typed_in_means(self) -> cp.Problem:
        return self._with(lambda excess: cp.mean(cp.maximum(excess, 0)) / -cp.mean(cp.minimum(excess, 0)))

    def typed_with_absolute_values(self) -> cp.Problem:
        return self._with(lambda excess: (cp.norm1(excess) + cp.sum(excess)) / (2 * cp.sum(cp.pos(-excess))))

    def near_gains_above_another_threshold(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(bounds=[0, 3])
        return cp.Problem(cp.Maximize(cp.pos(x - 2) / (cp.pos(1 - x) + 1))), 1.0


class LossAversion(Family):
    """Gains count once, and losses three times."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator) -> None:
        self.returns = rng.normal(0.02, 0.04, (20, 3))

    def optimum(self) -> float:
        w = cp.Variable(3, nonneg=True)
        return by_hand(cp.Maximize(cp.sum(cp.minimum(self.returns @ w, 3 * self.returns @ w))), [cp.sum(w) == 1])

    def typed_as_gains_less_losses(self) -> cp.Problem:
        w = cp.Variable(3, nonneg=True, name="w")
        excess = self.returns @ w
        return cp.Problem(cp.Maximize(cp.sum(cp.pos(excess)) - 3 * cp.sum(cp.neg(excess))), [cp.sum(w) == 1])


class Triangulation(Family):
    transform = "bisection"

    def __init__(self, rng: np.random.Generator, count: int = 4) -> None:
        self.axes = np.linalg.qr(rng.normal(size=(count, 3, 3)))[0]
        seen = self.axes @ rng.normal(0, 0.5, 3) + [0, 0, 6]
        self.pixels = seen[:, :2] / seen[:, 2:] + rng.normal(0, 0.02, (count, 2))

    def optimum(self) -> float:
        def room(unknowns: np.ndarray) -> np.ndarray:
            seen = self.axes @ unknowns[:3] + [0, 0, 6]
            return unknowns[3] - np.linalg.norm(seen[:, :2] / seen[:, 2:] - self.pixels, axis=1)

        rules = {"type": "ineq", "fun": room}
        return minimize(lambda unknowns: unknowns[3], [0, 0, 0, 1], constraints=rules, tol=1e-14).fun

    def views(self) -> tuple[cp.Expression, cp.Expression, cp.Expression]:
        x = cp.Variable(3, name="x")
        return self.axes[:, 0] @ x, self.axes[:, 1] @ x, self.axes[:, 2] @ x + 6

    def typed_in_vectors(self) -> cp.Problem:
        across, up, depth = self.views()
        errors = cp.norm(cp.vstack([across / depth, up / depth]) - self.pixels.T, axis=0)
        return cp.Problem(cp.Minimize(cp.max(errors)), [depth >= 0.1])

    def typed_in_a_loop(self) -> cp.Problem:
        across, up, depth = self.views()
        errors = [cp.norm(cp.hstack([across[k], up[k]]) / depth[k] - pixel) for k, pixel in enumerate(self.pixels)]
        return cp.Problem(cp.Minimize(cp.maximum(*errors)), [depth >= 0.1])

    def typed_with_a_limit_on_each_error(self) -> cp.Problem:
        across, up, depth = self.views()
        worst = cp.Variable(name="worst")
        errors = cp.sqrt((across / depth - self.pixels[:, 0]) ** 2 + (self.pixels[:, 1] - up / depth) ** 2)
        return cp.Problem(cp.Minimize(worst), [errors <= worst, depth >= 0.1])

    def near_errors_over_two_depths(self) -> tuple[cp.Problem, float]:
        x = cp.Variable(bounds=[1, 3])
        return cp.Problem(cp.Maximize(cp.norm(cp.hstack([1 / x, 2 / (4 - x)])))), np.hypot(1 / 3, 2)


class EntropyGain(Family):
    """What a noisy channel adds to the entropy of its input."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.channel = rng.dirichlet(np.ones(n + 1), n).T

    def optimum(self) -> float:
        def gain(p: np.ndarray) -> float:
            return entr(self.channel @ p).sum() - entr(p).sum()

        return minimize(lambda z: gain(softmax(z)), np.zeros(self.channel.shape[1]), tol=1e-12).fun

    def _with(self, entropy) -> cp.Problem:
        p = cp.Variable(self.channel.shape[1], nonneg=True, name="p")
        return cp.Problem(cp.Minimize(entropy(self.channel @ p) - entropy(p)), [cp.sum(p) == 1])

    def typed_with_entr(self) -> cp.Problem:
        return self._with(lambda p: cp.sum(cp.entr(p)))

    def typed_with_logarithms(self) -> cp.Problem:
        return self._with(lambda p: -p @ cp.log(p))

    def near_too_little_of_the_input(self) -> tuple[cp.Problem, float]:
        """It is concave, so its least value is at an end."""
        p = cp.Variable(2, nonneg=True)
        mixed = np.array([[0.9, 0.2], [0.1, 0.8]]) @ p
        problem = cp.Problem(cp.Minimize(cp.sum(cp.entr(mixed)) - 0.01 * cp.sum(cp.entr(p))), [cp.sum(p) == 1])
        shares = np.geomspace(1e-300, 1, 10_001)
        grid = np.array([1 - shares, shares])
        return problem, (entr([[0.9, 0.2], [0.1, 0.8]] @ grid).sum(axis=0) - 0.01 * entr(grid).sum(axis=0)).min()


class ChannelCapacity(Family):
    """The most mutual information, in the spellings of its definition. The answer is Blahut and Arimoto's."""

    transform = "respell"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.channel = (rng.dirichlet(np.ones(n), n) + np.eye(n)) / 2

    def optimum(self) -> float:
        p = softmax(np.zeros(len(self.channel)))
        for _ in range(500):
            divergences = np.sum(self.channel * np.log(self.channel / (p @ self.channel)), axis=1)
            p = softmax(np.log(p) + divergences)
        return p @ divergences

    def _with(self, information) -> cp.Problem:
        p = cp.Variable(len(self.channel), nonneg=True, name="p")
        return cp.Problem(cp.Maximize(information(p, p @ self.channel)), [cp.sum(p) == 1])

    def typed_as_a_double_sum(self) -> cp.Problem:
        pairs = list(np.ndenumerate(self.channel))
        return self._with(lambda p, q: sum(p[i] * w * cp.log(w / q[j]) for (i, j), w in pairs))

    def typed_as_a_divergence(self) -> cp.Problem:
        return self._with(lambda p, q: cp.sum(cp.rel_entr(cp.diag(p) @ self.channel, cp.outer(p, q))))


class WeibullLifetimes(Family):
    transform = "log_variable"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 12) -> None:
        self.hours = 800 * rng.weibull(1.5, n)

    def optimum(self) -> float:
        """At the root of the profile score."""
        hours = self.hours
        logs = np.log(hours)
        shape = brentq(lambda k: 1 / k + logs.mean() - hours**k @ logs / np.sum(hours**k), 0.1, 20)
        z = shape * logs - np.log(np.mean(hours**shape))
        return np.sum(np.log(shape) + z - logs - np.exp(z))

    def _variables(self) -> tuple[cp.Variable, cp.Variable]:
        return cp.Variable(pos=True, name="shape"), cp.Variable(pos=True, name="scale")

    def typed_in_logarithms(self) -> cp.Problem:
        shape, scale = self._variables()
        z = shape * (np.log(self.hours) - cp.log(scale))
        return cp.Problem(cp.Maximize(cp.sum(cp.log(shape) + z - np.log(self.hours) - cp.exp(z))))

    def typed_as_the_density(self) -> cp.Problem:
        shape, scale = self._variables()
        ages = cp.log(self.hours / scale)
        each = cp.log(shape / scale) + (shape - 1) * ages - cp.exp(shape * ages)
        return cp.Problem(cp.Maximize(cp.sum(each)), [scale <= 1e5])

    def typed_with_an_exponential_scale(self) -> cp.Problem:
        shape, _ = self._variables()
        scale = cp.exp(cp.Variable(name="intercept"))
        ages = cp.log(self.hours / scale)
        return cp.Problem(cp.Maximize(cp.sum(cp.log(shape / scale) + (shape - 1) * ages - cp.exp(shape * ages))))

    def typed_with_a_rate_and_a_spread(self) -> cp.Problem:
        spread, rate = self._variables()
        z = cp.log(rate * self.hours) / spread
        return cp.Problem(cp.Maximize(cp.sum(z - cp.log(spread * self.hours) - cp.exp(z))))
