"""Problems over functions."""

import cvxpy as cp
import numpy as np
from scipy.interpolate import BSpline, make_smoothing_spline
from scipy.special import factorial

import reformulate as rf

from .family import Family, by_hand


def curve(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.cumsum(rng.uniform(0.5, 1.5, n))
    return x, np.abs(x % 12 - 6) + 0.3 * rng.normal(size=n)


class SmoothingSpline(Family):
    transform = "spline"

    def __init__(self, rng: np.random.Generator, n: int = 12, price: float = 2.0) -> None:
        (self.x, self.y), self.price = curve(rng, n), price

    def optimum(self) -> float:
        return self.y @ (self.y - make_smoothing_spline(self.x, self.y, lam=self.price)(self.x))

    def typed_plainly(self) -> cp.Problem:
        f = rf.Function()
        return cp.Problem(cp.Minimize(cp.sum_squares(self.y - f(self.x)) + self.price * rf.roughness(f)))

    def typed_unsorted_and_repeated(self) -> cp.Problem:
        f, x, y = rf.Function(), 1e3 * self.x, self.y
        loss = (cp.sum_squares(y[::-1] - f(x[::-1])) + sum((f(a) - b) ** 2 for a, b in zip(x, y))) / 2
        return cp.Problem(cp.Minimize(1e9 * self.price * rf.roughness(f, 2) + loss + 0 * f(x[0] + 1e-9)))

    def typed_with_a_limit(self) -> cp.Problem:
        f, t = rf.Function(), cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(self.y - f(self.x)) + self.price * t), [rf.roughness(f) <= t])

    def near_a_reward_for_roughness(self) -> tuple[cp.Problem, float]:
        f = rf.Function()
        return cp.Problem(cp.Minimize(cp.sum_squares(self.y - f(self.x)) - rf.roughness(f))), -np.inf


class RobustQuintic(Family):
    """The natural spline of order 3 is among the quintic splines with knots at the inputs."""

    transform = "spline"

    def __init__(self, rng: np.random.Generator, n: int = 9) -> None:
        self.x, self.y = curve(rng, n)

    def optimum(self) -> float:
        x, (nodes, weights) = self.x, np.polynomial.legendre.leggauss(3)
        basis, c = BSpline(np.r_[[x[0]] * 5, x, [x[-1]] * 5], np.eye(len(x) + 4), 5), cp.Variable(len(x) + 4)
        half = np.diff(x)[:, None] / 2
        third = np.sqrt(half * weights).reshape(-1, 1) * basis((x[:-1, None] + half * (nodes + 1)).ravel(), 3)
        return by_hand(
            cp.Minimize(cp.norm1(self.y - basis(x) @ c) + 0.5 * cp.sum_squares(third @ c)), [basis(x[0]) @ c == 4]
        )

    def typed_with_a_fixed_value(self) -> cp.Problem:
        f = rf.Function()
        return cp.Problem(cp.Minimize(cp.norm1(self.y - f(self.x)) + 0.5 * rf.roughness(f, 3)), [f(self.x[0]) == 4])


class AdaptiveSplines(Family):
    """Three separate fits, of orders 0, 1 and 2. The oracle tries a fine grid of knots."""

    transform = "spline"

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.x, self.y = curve(rng, n)

    def optimum(self) -> float:
        total, knots = 0.0, np.union1d(self.x, np.linspace(self.x[0], self.x[-1], 2500))
        for k in range(3):
            own = knots if k > 1 else self.x
            kinks = (self.x[:, None] >= own) * (self.x[:, None] - own) ** k / factorial(k)
            trend, jumps = cp.Variable(k + 1), cp.Variable(len(own))
            fit = np.vander(self.x, k + 1) @ trend + kinks @ jumps
            total += by_hand(cp.Minimize(cp.sum_squares(self.y - fit) + 0.3 * cp.norm1(jumps)))
        return total

    def typed_as_one_problem(self) -> cp.Problem:
        functions = [rf.Function() for _ in range(3)]
        costs = (cp.sum_squares(self.y - f(self.x)) + 0.3 * rf.variation(f, k) for k, f in enumerate(functions))
        return cp.Problem(cp.Minimize(sum(costs)))
