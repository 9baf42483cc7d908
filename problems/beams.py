"""Antennas and phases: problems that are convex in the products of their weights."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from scipy.optimize import minimize

from .family import Family, by_hand


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def gains(A: np.ndarray, X: cp.Expression) -> cp.Expression:
    """|A @ x|², in terms of X = x xᴴ."""
    return cp.real(cp.sum(cp.multiply(A @ X, A.conj()), axis=1))


class Precoder(Family):
    """The capacity of a channel, under limits on the total power and on each antenna's."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.H = rng.normal(size=(n, n))
        self.n = n

    def lifted(self) -> cp.Problem:
        Q = cp.Variable((self.n, self.n), PSD=True)
        rate = cp.log_det(np.eye(self.n) + self.H @ Q @ self.H.T)
        return cp.Problem(cp.Maximize(rate), [cp.trace(Q) <= self.n, cp.diag(Q) <= 1.1])

    def optimum(self) -> float:
        lifted = self.lifted()
        return by_hand(lifted.objective, lifted.constraints)

    def typed_with_squares(self) -> cp.Problem:
        F = cp.Variable((self.n, self.n), name="F")
        rate = cp.log_det(np.eye(self.n) + self.H @ F @ F.T @ self.H.T)
        return cp.Problem(cp.Maximize(rate), [cp.sum_squares(F) <= self.n, cp.sum(cp.square(F), axis=1) <= 1.1])

    def typed_transposed_with_norms(self) -> cp.Problem:
        G = cp.Variable((self.n, self.n), name="G")
        received = G @ self.H.T
        limits = [cp.norm(G, "fro") <= np.sqrt(self.n), cp.norm(G, axis=0) <= np.sqrt(1.1)]
        return cp.Problem(cp.Maximize(cp.log_det(received.T @ received + np.eye(self.n))), limits)

    def near_one_stream(self) -> tuple[cp.Problem, float]:
        f = cp.Variable((self.n, 1))
        rate = cp.log_det(np.eye(self.n) + self.H @ f @ f.T @ self.H.T)
        return cp.Problem(cp.Maximize(rate), [cp.sum_squares(f) <= 9]), np.log1p(9 * np.linalg.norm(self.H, 2) ** 2)


class LeastErrorPrecoder(Family):
    """The mean squared error over a complex channel. The best precoder shares the power among the channel's modes."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 2) -> None:
        self.H = complex_normal(rng, n, n)

    def optimum(self) -> float:
        power = cp.Variable(len(self.H), nonneg=True)
        errors = cp.inv_pos(1 + cp.multiply(sla.svdvals(self.H) ** 2, power))
        return by_hand(cp.Minimize(cp.sum(errors)), [cp.sum(power) <= 3])

    def typed_in_the_real_form(self) -> cp.Problem:
        F = cp.Variable(self.H.shape, complex=True, name="F")
        received = np.eye(len(self.H)) + self.H @ F @ F.H @ self.H.conj().T
        A, B = cp.real(received), cp.imag(received)
        return cp.Problem(cp.Minimize(cp.tr_inv(cp.bmat([[A, -B], [B, A]])) / 2), [cp.sum_squares(F) <= 3])


class PhaseSynchronisation(Family):
    """Phases from noisy differences. With little noise, the descent from the true ones ends at the optimum."""

    transform = "polar"
    needs_plain_variables = True

    def __init__(self, rng: np.random.Generator, n: int = 8) -> None:
        self.true = rng.uniform(-3, 3, n)
        self.first, self.second = np.triu_indices(n, 1)
        self.seen = self.true[self.first] - self.true[self.second] + 0.2 * rng.normal(size=len(self.first))

    def misses(self, phase: cp.Expression | np.ndarray) -> cp.Expression | np.ndarray:
        return phase[self.first] - phase[self.second] - self.seen

    def optimum(self) -> float:
        return -minimize(lambda phase: -np.cos(self.misses(phase)).sum(), self.true).fun

    def typed_with_cosines(self) -> cp.Problem:
        phase = cp.Variable(len(self.true), bounds=[0, 2 * np.pi], name="phase")
        return cp.Problem(cp.Maximize(cp.sum(cp.nlp.cos(self.misses(phase)))))


class PhaseRetrieval(Family):
    """Squared moduli, of which a few are far too large. The planted signal misses only those."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.A = complex_normal(rng, 14 * n, n)
        self.errors = np.append(rng.uniform(2, 5, 3), np.zeros(14 * n - 3))
        self.b = np.abs(self.A @ complex_normal(rng, n)) ** 2 / n + self.errors

    def optimum(self) -> float:
        return float(self.errors.sum())

    def typed_with_a_norm(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], complex=True, name="x")
        return cp.Problem(cp.Minimize(cp.norm1(cp.abs(self.A @ x) ** 2 - self.b)))

    def typed_with_conjugates(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], complex=True, name="x")
        miss = cp.real(cp.multiply(self.A @ x, cp.conj(self.A @ x))) - self.b
        return cp.Problem(cp.Minimize(cp.sum(cp.maximum(miss, -miss))))

    def near_squares_without_the_conjugate(self) -> tuple[cp.Problem, float]:
        """The real part of z² can be negative, though a Hermitian form of the same size could not."""
        z = cp.Variable(2, complex=True)
        return cp.Problem(cp.Minimize(cp.real(z[0] * z[0]) + cp.abs(z[1]) ** 2), [cp.abs(z) <= 2, cp.abs(z) >= 1]), -3.0


class Multicast(Family):
    """One beam for three users. With so few, the relaxation has a solution of rank one (Huang and Palomar, 2010)."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 4) -> None:
        self.H = complex_normal(rng, 3, n)
        self.avoided = complex_normal(rng, n)

    def optimum(self) -> float:
        H = self.H @ sla.null_space(self.avoided[None])
        X = cp.Variable((H.shape[1],) * 2, hermitian=True)
        lifted = cp.Problem(cp.Maximize(cp.min(gains(H, X))), [X >> 0, cp.real(cp.trace(X)) <= 1])
        return lifted.solve(solver=cp.SCS, eps=1e-10)

    def typed_with_squares(self) -> cp.Problem:
        w = cp.Variable(len(self.avoided), complex=True, name="w")
        return cp.Problem(cp.Maximize(cp.min(cp.abs(self.H @ w) ** 2)), [cp.norm(w) <= 1, self.avoided @ w == 0])

    def typed_with_a_level(self) -> cp.Problem:
        w, level = cp.Variable(len(self.avoided), complex=True, name="w"), cp.Variable(name="level")
        limits = [cp.square(cp.abs(h @ w)) >= level for h in self.H]
        return cp.Problem(cp.Maximize(level), [*limits, cp.sum_squares(w) <= 1, self.avoided @ w == 0])

    def near_many_users(self) -> tuple[cp.Problem, float]:
        """A real beam in the plane is nearly across one of six directions, though the identity serves them all."""
        angles = np.arange(6) * np.pi / 6
        w = cp.Variable(2)
        received = np.c_[np.cos(angles), np.sin(angles)] @ w
        return cp.Problem(cp.Maximize(cp.min(received**2)), [cp.norm(w) <= 1]), np.sin(np.pi / 12) ** 2


class WorstInterference(Family):
    """Two beams, each for a group of users, and the least ratio of signal to interference and noise."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.H = [complex_normal(rng, 2, n), complex_normal(rng, 1, n)]

    def optimum(self) -> float:
        """Bisection on the power that a level takes."""
        X = [cp.Variable((self.H[0].shape[1],) * 2, hermitian=True) for _ in range(2)]
        level = cp.Parameter(nonneg=True)
        limits = [gains(H, X[k]) >= level * (gains(H, X[1 - k]) + 1) for k, H in enumerate(self.H)]
        power = cp.Problem(cp.Minimize(cp.real(cp.trace(X[0] + X[1]))), [X[0] >> 0, X[1] >> 0, *limits])
        low, high = 0.0, 50.0
        for _ in range(32):
            level.value = (low + high) / 2
            low, high = (level.value, high) if power.solve(solver=cp.SCS, eps=1e-9) <= 4 else (low, level.value)
        return low

    def typed_as_ratios(self) -> cp.Problem:
        W = cp.Variable((self.H[0].shape[1], 2), complex=True, name="W")
        ratios = [cp.abs(H @ W[:, k]) ** 2 / (cp.abs(H @ W[:, 1 - k]) ** 2 + 1) for k, H in enumerate(self.H)]
        return cp.Problem(cp.Maximize(cp.min(cp.hstack(ratios))), [cp.sum_squares(W) <= 4])
