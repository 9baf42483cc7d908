"""Problems that become convex once a variable is replaced by its meaning, or a sign is known."""

import cvxpy as cp
import numpy as np

from .family import Family, on_grid


class NamedProduct(Family):
    """A product is given a name. Put back in its place, it completes a square."""

    transform = "substitute"

    def __init__(self, rng: np.random.Generator) -> None:
        self.price = rng.uniform(0.5, 2)

    def optimum(self) -> float:
        return on_grid(lambda x: np.exp(-x) + (x + self.price) ** 2, -5, 5)  # at y = 0, the least that it may be

    def typed_with_an_equality(self) -> cp.Problem:
        x, y, product = cp.Variable(), cp.Variable(nonneg=True), cp.Variable()
        cost = cp.exp(-x) + (x + self.price) ** 2 + y**2 + product + 3 * y
        return cp.Problem(cp.Minimize(cost), [product == x * y])


class RatioByItsLevel(Family):
    """The least t with n(x) <= t d(x) is the least ratio."""

    transform = "drop_epigraph"

    def __init__(self, rng: np.random.Generator) -> None:
        self.fixed = rng.uniform(1, 4)

    def optimum(self) -> float:
        return on_grid(lambda x: (x + self.fixed) / (2 * x + 1), 0, 5)

    def typed_with_a_product(self) -> cp.Problem:
        x, t = cp.Variable(), cp.Variable()
        return cp.Problem(cp.Minimize(t), [x + self.fixed <= t * (2 * x + 1), x >= 0, x <= 5])


class SignFromTwoConstraints(Family):
    """Only the sum of the constraints shows that y is positive, and so that x² / y is convex."""

    transform = "prove_signs"

    def __init__(self, rng: np.random.Generator) -> None:
        self.price = rng.uniform(0.5, 2)

    def optimum(self) -> float:
        def cost(y: np.ndarray) -> np.ndarray:
            return np.maximum(4 - y, 0) ** 2 / y + self.price * y + np.exp(-y)  # the best x is the nearest to 3

        return on_grid(cost, 1, 9)

    def typed_as_a_quotient(self) -> cp.Problem:
        x, y = cp.Variable(), cp.Variable()
        cost = (x - 3) ** 2 / y + self.price * y + cp.exp(-y)
        return cp.Problem(cp.Minimize(cost), [y - x >= 1, y + x >= 1])


class ProductOnALine(Family):
    """A product of two shares is concave along the line on which they add up to a constant."""

    transform = "eliminate"

    def __init__(self, rng: np.random.Generator) -> None:
        self.total = rng.uniform(1, 4)

    def optimum(self) -> float:
        return on_grid(lambda x: np.exp(x) - x * (self.total - x) + np.exp(x - self.total), -5, 5)

    def typed_with_a_budget(self) -> cp.Problem:
        x, y = cp.Variable(), cp.Variable()
        return cp.Problem(cp.Minimize(cp.exp(x) - x * y + cp.exp(-y)), [x + y == self.total])


class CompoundGrowth(Family):
    """Each stage is an increasing function of the last, so the largest start gives the largest end."""

    transform = "unroll"

    def __init__(self, rng: np.random.Generator, stages: int = 10) -> None:
        self.stages, self.most = stages, rng.uniform(0.8, 1.2)

    def optimum(self) -> float:
        level = self.most
        for _ in range(self.stages):
            level = np.exp(level / 4)
        return level

    def typed_with_a_variable_for_each_stage(self) -> cp.Problem:
        level = cp.Variable(self.stages + 1, name="level")
        growth = level[1:] == cp.exp(level[:-1] / 4)
        return cp.Problem(cp.Maximize(level[-1]), [growth, level[0] >= 0.1, level[0] <= self.most])
