"""Optimal power flow, in rectangular and in polar form."""

import cvxpy as cp
import numpy as np

from .family import Family


class PowerFlow(Family):
    """A ring of buses with some chords. The first few have generators, and the others loads."""

    transform = "lift"
    needs_plain_variables = True  # real and imaginary parts in units of their own have no common phase

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.n = n
        self.sources = np.arange(0, n, 3)
        self.sinks = np.setdiff1d(np.arange(n), self.sources)
        self.Y = np.zeros((n, n), complex)
        for i, j in [(i, (i + 1) % n) for i in range(n)] + [(i, i + 4) for i in range(0, n - 4, 3)]:
            line = np.eye(n)[i] - np.eye(n)[j]
            self.Y += np.outer(line, line) / (rng.uniform(0.02, 0.04) + 1j * rng.uniform(0.05, 0.12))
        self.load = rng.uniform(0.2, 0.6, len(self.sinks)) * (1 + 0.3j)
        self.price = rng.uniform(10, 13, len(self.sources))

    def cost(self, P: cp.Expression) -> cp.Minimize:
        return cp.Minimize(self.price @ P + 2 * cp.sum_squares(P))

    def limits(self, P: cp.Expression, Q: cp.Expression) -> list[cp.Constraint]:
        return [P >= 0.1, P <= 1.5, Q >= -1, Q <= 1]

    def dispatch(self, power: cp.Expression, others: list[cp.Constraint]) -> cp.Problem:
        P, Q = cp.real(power[self.sources]), cp.imag(power[self.sources])
        return cp.Problem(self.cost(P), [power[self.sinks] == -self.load, *self.limits(P, Q), *others])

    def lifted(self) -> cp.Problem:
        W = cp.Variable((self.n, self.n), hermitian=True)
        squares = cp.real(cp.diag(W))
        return self.dispatch(
            cp.sum(cp.multiply(W, self.Y.conj()), axis=1), [W >> 0, squares >= 0.94**2, squares <= 1.06**2]
        )

    def optimum(self) -> float:
        return self.lifted().solve(solver=cp.SCS, eps=1e-10, max_iters=200_000)

    def typed_in_complex_voltages(self) -> cp.Problem:
        V = cp.Variable(self.n, complex=True, name="V")
        others = [cp.abs(V) >= 0.94, cp.abs(V) <= 1.06, cp.imag(V[0]) == 0]
        return self.dispatch(cp.multiply(V, cp.conj(self.Y @ V)), others)

    def typed_with_currents(self) -> cp.Problem:
        V, current = cp.Variable(self.n, complex=True, name="V"), cp.Variable(self.n, complex=True, name="current")
        others = [current == self.Y @ V, cp.abs(V) ** 2 >= 0.94**2, cp.abs(V) ** 2 <= 1.06**2]
        return self.dispatch(cp.multiply(V, cp.conj(current)), others)

    def typed_in_real_numbers(self) -> cp.Problem:
        e, f = cp.Variable(self.n, name="e"), cp.Variable(self.n, name="f")
        P, Q = cp.Variable(len(self.sources), name="P"), cp.Variable(len(self.sources), name="Q")
        G, B = self.Y.real, self.Y.imag
        active = cp.multiply(e, G @ e - B @ f) + cp.multiply(f, G @ f + B @ e)
        reactive = cp.multiply(f, G @ e - B @ f) - cp.multiply(e, G @ f + B @ e)
        balance = [active[self.sources] == P, reactive[self.sources] == Q]
        balance += [active[self.sinks] == -self.load.real, reactive[self.sinks] == -self.load.imag]
        voltages = [e**2 + f**2 >= 0.94**2, e**2 + f**2 <= 1.06**2, f[0] == 0, e[0] >= 0]
        return cp.Problem(self.cost(P), [*balance, *self.limits(P, Q), *voltages])


class PolarPowerFlow(PowerFlow, Family):
    """The same in magnitudes and angles."""

    transform = "polar"

    def balanced(self, active: cp.Expression, reactive: cp.Expression, others: list[cp.Constraint]) -> cp.Problem:
        P, Q = cp.Variable(len(self.sources), name="P"), cp.Variable(len(self.sources), name="Q")
        balance = [active[self.sources] == P, reactive[self.sources] == Q]
        balance += [active[self.sinks] == -self.load.real, reactive[self.sinks] == -self.load.imag]
        return cp.Problem(self.cost(P), [*balance, *self.limits(P, Q), *others])

    def typed_with_matrices(self) -> cp.Problem:
        v, angle = cp.Variable(self.n, name="v"), cp.Variable(self.n, name="angle")
        G, B = self.Y.real, self.Y.imag
        differences = angle[:, None] - angle[None, :]
        cos, sin = cp.nlp.cos(differences), cp.nlp.sin(differences)
        active = cp.multiply(v, (cp.multiply(G, cos) + cp.multiply(B, sin)) @ v)
        reactive = cp.multiply(v, (cp.multiply(G, sin) - cp.multiply(B, cos)) @ v)
        return self.balanced(active, reactive, [v >= 0.94, v <= 1.06, angle[0] == 0])

    def typed_line_by_line_in_degrees(self) -> cp.Problem:
        v, angle = cp.Variable(self.n, bounds=[0.94, 1.06], name="v"), cp.Variable(self.n, name="angle")

        def injected(wave: type, i: int) -> cp.Expression:
            phases = np.pi / 180 * (angle[i] - angle) - np.angle(self.Y[i])
            return sum(v[i] * v[j] * abs(self.Y[i, j]) * wave(phases[j]) for j in np.flatnonzero(self.Y[i]))

        active, reactive = (cp.hstack([injected(wave, i) for i in range(self.n)]) for wave in (cp.nlp.cos, cp.nlp.sin))
        return self.balanced(active, reactive, [angle[0] == 30, cp.abs(cp.diff(angle)) <= 45])

    def near_a_limit_on_the_angle(self) -> tuple[cp.Problem, float]:
        v, angle = cp.Variable(2, bounds=[1, 2]), cp.Variable(2)
        flow = v[0] * v[1] * cp.nlp.sin(angle[0] - angle[1])
        return cp.Problem(cp.Maximize(flow), [cp.abs(angle[0] - angle[1]) <= 0.5]), 4 * np.sin(0.5)

    def near_a_magnitude_that_vanishes(self) -> tuple[cp.Problem, float]:
        """The angle still matters where v is 0."""
        v, angle = cp.Variable(bounds=[0, 1]), cp.Variable()
        return cp.Problem(cp.Minimize(v * cp.nlp.sin(angle) + 3 * v + cp.nlp.cos(angle))), -1.0
