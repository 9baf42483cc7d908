"""Filters whose taps are seen only through their gains."""

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

from .family import Family


class Lowpass(Family):
    """The filter with the least gain in the stopband, of those whose gain in the passband is within 5% of 1."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 8, transition: float = 0.17) -> None:
        self.n = n
        w = np.linspace(0, np.pi, 8 * n)
        edge = rng.uniform(0.2, 0.3)
        self.passband, self.stopband = w[w <= edge * np.pi], w[w >= (edge + transition) * np.pi]

    def response(self, w: np.ndarray) -> np.ndarray:
        return np.exp(-1j * np.outer(w, np.arange(self.n)))

    def spectrum(self, w: np.ndarray) -> np.ndarray:
        """The squared gains are this times the autocorrelation."""
        return np.cos(np.outer(w, np.arange(self.n))) * np.where(np.arange(self.n), 2, 1)

    def optimum(self) -> float:
        """The linear program in the autocorrelation, on a very fine grid."""
        passing, stopped, every = map(self.spectrum, (self.passband, self.stopband, np.linspace(0, np.pi, 20_000)))
        A = np.vstack([passing, -passing, -every, stopped])
        peak = np.append(np.zeros(len(A) - len(stopped)), -np.ones(len(stopped)))
        b = np.append(np.repeat([1.05**2, -(1.05**-2)], len(passing)), np.zeros(len(every) + len(stopped)))
        options = {"primal_feasibility_tolerance": 1e-10}
        return np.sqrt(linprog(np.eye(self.n + 1)[-1], np.c_[A, peak], b, bounds=(None, None), options=options).fun)

    def typed_with_moduli(self) -> cp.Problem:
        h = cp.Variable(self.n, name="h")
        gain = cp.abs(self.response(self.passband) @ h)
        return cp.Problem(
            cp.Minimize(cp.max(cp.abs(self.response(self.stopband) @ h))), [gain >= 1 / 1.05, gain <= 1.05]
        )

    def typed_with_a_peak_variable(self) -> cp.Problem:
        h, peak = cp.Variable(self.n, name="h"), cp.Variable(name="peak")
        gain = cp.abs(self.response(self.passband) @ h)
        limits = [
            cp.min(gain) >= 1 / 1.05,
            cp.norm(gain, "inf") <= 1.05,
            cp.abs(self.response(self.stopband) @ h) <= peak,
        ]
        return cp.Problem(cp.Minimize(peak), limits)

    def typed_in_sines_and_cosines(self) -> cp.Problem:
        h = cp.Variable(self.n, name="h")
        passing, stopped = (
            (self.response(w).real @ h) ** 2 + (self.response(w).imag @ h) ** 2 for w in (self.passband, self.stopband)
        )
        return cp.Problem(
            cp.Minimize(cp.sqrt(cp.max(stopped))), [passing >= 1.05**-2, passing <= 1.05**2, cp.sum(h) >= 0]
        )


class Ripple(Lowpass, Family):
    """The other way round: the least ripple under that gain in the stopband is 5% again."""

    transform = "drop_epigraph"

    def optimum(self) -> float:
        return 1.05

    def typed_with_a_reciprocal(self) -> cp.Problem:
        h, ripple = cp.Variable(self.n, name="h"), cp.Variable(pos=True, name="ripple")
        gain = cp.abs(self.response(self.passband) @ h)
        stopped = cp.abs(self.response(self.stopband) @ h) <= Lowpass.optimum(self)
        return cp.Problem(cp.Minimize(ripple), [1 / ripple <= gain, gain <= ripple, stopped])

    def near_a_negative_level(self) -> tuple[cp.Problem, float]:
        x, t = cp.Variable(bounds=[1, 2]), cp.Variable(bounds=[-3, 3])
        return cp.Problem(cp.Minimize(t), [1 / t <= x**2]), -3.0
