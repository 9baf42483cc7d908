"""Complex variables."""

import cvxpy as cp
import numpy as np

from .family import Family, by_hand


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


class HermitianGain(Family):
    transform = "s_lemma"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        self.G = complex_normal(rng, n, n)

    def optimum(self) -> float:
        return np.linalg.norm(self.G, 2) ** 2

    def typed_as_a_form(self) -> cp.Problem:
        z = cp.Variable(len(self.G), complex=True)
        return cp.Problem(cp.Maximize(cp.real(z.H @ (self.G.conj().T @ self.G) @ z)), [cp.norm(z) <= 1])

    def typed_with_moduli(self) -> cp.Problem:
        z = cp.Variable(len(self.G), complex=True)
        return cp.Problem(cp.Maximize(cp.sum(cp.abs(self.G @ z) ** 2)), [cp.real(cp.conj(z) @ z) == 1])


class TwoBalls(Family):
    """An indefinite Hermitian quadratic over the intersection of a ball and the outside of another."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 3) -> None:
        G, (self.b, self.centre) = complex_normal(rng, n, n), 0.2 * complex_normal(rng, 2, n)
        self.H = G + G.conj().T

    def optimum(self) -> float:
        n, Z = len(self.b), cp.Variable((len(self.b) + 1,) * 2, hermitian=True)
        z, size = Z[:n, n], cp.real(cp.trace(Z[:n, :n]))
        distance = size - 2 * cp.real(self.centre.conj() @ z) + np.linalg.norm(self.centre) ** 2
        cost = cp.real(cp.trace(self.H @ Z[:n, :n]) + self.b.conj() @ z)
        return by_hand(cp.Minimize(cost), [Z >> 0, Z[n, n] == 1, size <= 1, distance >= 1.1])

    def typed_with_norms(self) -> cp.Problem:
        z = cp.Variable(len(self.b), complex=True)
        cost = cp.real(z.H @ self.H @ z + self.b.conj() @ z)
        return cp.Problem(cp.Minimize(cost), [cp.norm(z) <= 1, cp.sum_squares(z - self.centre) >= 1.1])


class Beamforming(Family):
    """The least power that gives every user a signal-to-interference ratio of 2."""

    transform = "fix_phase"

    def __init__(self, rng: np.random.Generator, users: int = 3) -> None:
        self.H = complex_normal(rng, users, users + 1)

    def optimum(self) -> float:
        q, H = np.ones(len(self.H)), self.H
        for _ in range(3000):  # the fixed point of the dual uplink powers
            q = 1 / (1.5 * np.diag(H @ np.linalg.solve(np.eye(H.shape[1]) + H.conj().T * q @ H, H.conj().T)).real)
        return 0.5 * q.sum()

    def typed_as_ratios(self) -> cp.Problem:
        W, own = cp.Variable(self.H.T.shape, complex=True), np.eye(len(self.H))
        power = cp.abs(self.H @ W) ** 2
        sinr = cp.diag(power) / (cp.sum(cp.multiply(1 - own, power), axis=1) + 0.5)
        return cp.Problem(cp.Minimize(cp.sum_squares(W)), [sinr >= 2])

    def typed_with_amplitudes(self) -> cp.Problem:
        beams = [cp.Variable(self.H.shape[1], complex=True) for _ in self.H]
        heard = [cp.hstack([*(h @ w for w in beams), np.sqrt(0.5)]) for h in self.H]
        limits = [np.sqrt(1.5) * cp.abs(h @ w) >= cp.norm(total) for h, w, total in zip(self.H, beams, heard)]
        return cp.Problem(cp.Minimize(sum(cp.norm(w) ** 2 for w in beams)), limits)

    def typed_with_total_power(self) -> cp.Problem:
        W = cp.Variable(self.H.T.shape, complex=True)
        limits = [3 * cp.abs(h @ W[:, k]) ** 2 >= 2 * (cp.sum_squares(h @ W) + 0.5) for k, h in enumerate(self.H)]
        return cp.Problem(cp.Minimize(cp.norm(W, "fro") ** 2), limits)

    def near_a_preferred_phase(self) -> tuple[cp.Problem, float]:
        z = cp.Variable(2, complex=True)
        return cp.Problem(cp.Minimize(cp.norm1(z + np.array([0.5j, 0]))), [cp.abs(z[0]) >= 1]), 0.5
