"""A number that multiplies matrices."""

import cvxpy as cp
import numpy as np
from scipy.linalg import eigvalsh

from .family import Family, covariance


class DecayRate(Family):
    """Each system is diagonal in one skew basis. So a Lyapunov matrix reaches the rate of the slowest mode."""

    transform = "pencil"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 3, count: int = 2) -> None:
        basis = np.eye(n) + rng.normal(size=(n, n)) / (3 * np.sqrt(n))
        self.rates = rng.uniform(0.5, 2, (count, n))
        self.systems = [basis @ np.diag(-rates) @ np.linalg.inv(basis) for rates in self.rates]
        self.identity = np.eye(n)

    def optimum(self) -> float:
        return self.rates.min()

    def _variables(self) -> tuple[cp.Variable, cp.Variable]:
        return cp.Variable(self.identity.shape, symmetric=True, name="P"), cp.Variable(name="rate")

    def typed_as_a_multiple(self) -> cp.Problem:
        P, rate = self._variables()
        decays = [A.T @ P + P @ A + 2 * rate * P << 0 for A in self.systems]
        return cp.Problem(cp.Maximize(rate), [*decays, P >> self.identity])

    def typed_as_a_shifted_system(self) -> cp.Problem:
        P, rate = self._variables()
        shifted = [A + rate * self.identity for A in self.systems]
        return cp.Problem(
            cp.Maximize(rate), [*(A.T @ P + P @ A << 0 for A in shifted), P >> self.identity, cp.trace(P) == 500]
        )

    def typed_by_the_time_constant(self) -> cp.Problem:
        P, time = self._variables()
        decays = [time * (A.T @ P + P @ A) << -2 * P for A in self.systems]
        stable = [A.T @ P + P @ A << 0 for A in self.systems]
        return cp.Problem(cp.Maximize(1 / time), [*decays, *stable, P >> self.identity, time >= 0])

    def near_an_indefinite_multiplier(self) -> tuple[cp.Problem, float]:
        """The feasible values are t <= -1 and t >= 1."""
        y, t = cp.Variable(bounds=[-1, 1]), cp.Variable(bounds=[-3, 3])
        return cp.Problem(cp.Minimize(t), [t * y * np.eye(2) >> np.ones((2, 2)) / 2]), -3.0

    def near_a_square_of_either_sign(self) -> tuple[cp.Problem, float]:
        P, t = self._variables()
        return cp.Problem(cp.Minimize(t), [t**2 * P >> P, P >> self.identity, cp.abs(t) <= 3]), -3.0


class ContractionRate(Family):
    transform = "pencil"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A = rng.normal(size=(n, n))

    def optimum(self) -> float:
        return np.abs(np.linalg.eigvals(self.A)).max()

    def _with(self, rule) -> cp.Problem:
        P, rho = cp.Variable(self.A.shape, symmetric=True, name="P"), cp.Variable(nonneg=True, name="rho")
        return cp.Problem(cp.Minimize(rho), [rule(P, rho), P >> np.eye(len(self.A))])

    def typed_with_a_square(self) -> cp.Problem:
        return self._with(lambda P, rho: self.A.T @ P @ self.A << rho**2 * P)

    def typed_in_blocks(self) -> cp.Problem:
        return self._with(lambda P, rho: cp.bmat([[rho * P, self.A.T @ P], [P @ self.A, rho * P]]) >> 0)


class PeakGain(Family):
    """The H-infinity norm, by the bounded real lemma. A symmetric system has its peak at frequency zero."""

    transform = "power_variable"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.A = -covariance(rng, n) - np.eye(n)
        self.B = rng.normal(size=(n, 2))

    def optimum(self) -> float:
        return eigvalsh(self.B.T @ np.linalg.solve(-self.A, self.B)).max()

    def _with(self, rule) -> cp.Problem:
        P, gain = cp.Variable(self.A.shape, symmetric=True, name="P"), cp.Variable(nonneg=True, name="gain")
        return cp.Problem(cp.Minimize(gain), [rule(self.A @ P + P @ self.A + self.B @ self.B.T, P @ self.B, gain) << 0])

    def typed_in_blocks(self) -> cp.Problem:
        return self._with(lambda drift, F, gain: cp.bmat([[drift, F], [F.T, -(gain**2) * np.eye(2)]]))

    def typed_as_a_riccati_inequality(self) -> cp.Problem:
        return self._with(lambda drift, F, gain: drift + gain**-2 * F @ F.T)

    def near_a_gain_of_either_sign(self) -> tuple[cp.Problem, float]:
        t = cp.Variable(bounds=[-3, 3])
        return cp.Problem(cp.Minimize(t), [t**2 * np.eye(2) >> np.ones((2, 2))]), -3.0


class DiagonalPreconditioner(Family):
    """Of order 2, unit diagonal is best (Forsythe and Straus)."""

    transform = "pencil"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator) -> None:
        self.M = covariance(rng, 2)

    def optimum(self) -> float:
        least, most = eigvalsh(self.M, np.diag(self.M.diagonal()))
        return most / least

    def typed_as_a_sandwich(self) -> cp.Problem:
        d, kappa = cp.Variable(2, nonneg=True, name="d"), cp.Variable(name="kappa")
        return cp.Problem(cp.Minimize(kappa), [cp.diag(d) << self.M, self.M << kappa * cp.diag(d)])
