"""Problems that are convex in the products of their variables. Each answer is that of the lifted problem by hand."""

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
from scipy.optimize import linprog, minimize

from .family import Family, by_hand, on_grid, symmetric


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


class PoseGraph(Family):
    """Poses along a closed path, each measured from the one before it and, now and then, from an earlier one."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5, d: int = 3) -> None:
        self.n, self.d = n, d
        turns = [np.linalg.qr(rng.normal(size=(d, d)))[0] for _ in range(n)]
        places = np.cumsum(rng.normal(size=(n, d)), axis=0)
        self.edges = [(i, (i + 1) % n) for i in range(n)] + [(i, i + 3) for i in range(0, n - 3, 2)]
        self.turns = [turns[i].T @ turns[j] + 0.05 * rng.normal(size=(d, d)) for i, j in self.edges]
        self.steps = [turns[i].T @ (places[j] - places[i]) + 0.05 * rng.normal(size=d) for i, j in self.edges]

    def form(self) -> np.ndarray:
        """The loss is trace(F @ form @ F.T), where F has the rotations and then the positions side by side."""
        n, d = self.n, self.d
        pick = np.eye(n * d + n)
        misses = []
        for (i, j), turn, step in zip(self.edges, self.turns, self.steps):
            start, end = pick[d * i : d * i + d], pick[d * j : d * j + d]
            misses += [end - turn.T @ start, [pick[n * d + j] - pick[n * d + i] - step @ start]]
        return np.vstack(misses).T @ np.vstack(misses)

    def optimum(self) -> float:
        """With the positions eliminated, block coordinate descent from the spectral start; and its dual certificate."""
        n, d = self.n, self.d
        M = self.form()
        M = M[: n * d, : n * d] - M[: n * d, n * d :] @ np.linalg.pinv(M[n * d :, n * d :]) @ M[n * d :, : n * d]
        R = np.array([sla.polar(each)[0] for each in np.linalg.eigh(M)[1][:, :d].reshape(n, d, d)])
        blocks = M.reshape(n, d, n, d).swapaxes(1, 2)
        for _ in range(500):
            for i in range(n):
                R[i] = sla.polar(blocks[i, i] @ R[i] - np.einsum("jab,jbc->ac", blocks[i], R))[0]
        prices = (M @ R.reshape(-1, d)).reshape(n, d, d) @ R.swapaxes(1, 2)
        assert np.linalg.eigvalsh(M - sla.block_diag(*prices))[0] > -1e-7
        return float(np.trace(prices, axis1=1, axis2=2).sum())

    def loss(self, R: list[cp.Expression], t: cp.Expression) -> cp.Minimize:
        misses = []
        for (i, j), turn, step in zip(self.edges, self.turns, self.steps):
            misses += [cp.sum_squares(R[j] - R[i] @ turn), cp.sum_squares(t[j] - t[i] - R[i] @ step)]
        return cp.Minimize(sum(misses))

    def unknowns(self) -> tuple[list[cp.Expression], cp.Variable]:
        return [cp.Variable((self.d, self.d), name=f"R{i}") for i in range(self.n)], cp.Variable(
            (self.n, self.d), name="t"
        )

    def typed_floating(self) -> cp.Problem:
        R, t = self.unknowns()
        return cp.Problem(self.loss(R, t), [each.T @ each == np.eye(self.d) for each in R])

    def typed_anchored(self) -> cp.Problem:
        R, t = self.unknowns()
        anchor = [R[0] == np.eye(self.d), t[0] == 0]
        return cp.Problem(self.loss(R, t), [*anchor, *(each.T @ each == np.eye(self.d) for each in R)])

    def typed_stacked_with_orthonormal_rows(self) -> cp.Problem:
        stack, t = cp.Variable((self.n * self.d, self.d), name="stack"), cp.Variable((self.n, self.d), name="t")
        R = [stack[self.d * i : self.d * (i + 1)] for i in range(self.n)]
        return cp.Problem(self.loss(R, t), [each @ each.T == np.eye(self.d) for each in R])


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


class SensorNetwork(Family):
    """Distances among sensors and to anchors, of which one is far too long. The true places miss only that one."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.anchors = 1.5 * np.array([[np.cos(a), np.sin(a)] for a in np.arange(6) * np.pi / 3]) + 0.5
        places = rng.uniform(size=(n, 2))
        self.first, self.second = np.arange(n - 1), np.arange(1, n)
        self.between = np.sum((places[self.first] - places[self.second]) ** 2, axis=1)
        self.ranges = np.sum((places[:, None] - self.anchors) ** 2, axis=2)
        self.ranges[0, 0] += 2

    def optimum(self) -> float:
        return 2.0

    def typed_in_rows(self) -> cp.Problem:
        X = cp.Variable((len(self.ranges), 2), name="X")
        loss = cp.norm1(cp.sum(cp.square(X[self.first] - X[self.second]), axis=1) - self.between)
        for anchor, ranges in zip(self.anchors, self.ranges.T):
            loss += cp.norm1(cp.sum(cp.square(X - anchor[None]), axis=1) - ranges)
        return cp.Problem(cp.Minimize(loss))

    def typed_in_coordinates(self) -> cp.Problem:
        x, y = cp.Variable(len(self.ranges), name="x"), cp.Variable(len(self.ranges), name="y")
        misses = [cp.diff(x) ** 2 + cp.diff(y) ** 2 - self.between]
        misses += [(x - a) ** 2 + (y - b) ** 2 - ranges for (a, b), ranges in zip(self.anchors, self.ranges.T)]
        return cp.Problem(cp.Minimize(cp.sum(cp.abs(cp.hstack(misses)))))


class RegularisedTotalLeastSquares(Family):
    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 6) -> None:
        self.A = rng.normal(size=(3 * n, n))
        self.b = self.A @ np.sin(np.linspace(0, 3, n)) + 0.3 * rng.normal(size=3 * n)
        self.D = np.diff(np.eye(n), axis=0)
        self.roughness = 2.0 / n

    def optimum(self) -> float:
        """The dual: the best multiplier's least eigenvalue."""
        data = np.c_[self.A, -self.b]
        limit = sla.block_diag(self.D.T @ self.D, -self.roughness)
        return -on_grid(lambda prices: -np.linalg.eigvalsh(data.T @ data + prices[:, None, None] * limit)[:, 0], 0, 200)

    def typed_with_squares(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], name="x")
        ratio = cp.sum_squares(self.A @ x - self.b) / (1 + cp.sum_squares(x))
        return cp.Problem(cp.Minimize(ratio), [cp.sum_squares(cp.diff(x)) <= self.roughness])

    def typed_with_norms(self) -> cp.Problem:
        x = cp.Variable(self.A.shape[1], name="x")
        ratio = cp.norm(self.A @ x - self.b) ** 2 / (x @ x + 1)
        return cp.Problem(cp.Minimize(ratio), [cp.norm(self.D @ x) <= np.sqrt(self.roughness)])


class BallWithACut(Family):
    """An indefinite quadratic on the unit ball, with a cut that takes away the best point."""

    transform = "lift"

    def __init__(self, rng: np.random.Generator, n: int = 5) -> None:
        self.Q, self.g = 2 * symmetric(rng, n), rng.normal(size=n)
        lowest = np.linalg.eigh(self.Q)[1][:, 0]
        self.a = -np.sign(lowest @ self.g) * lowest + 0.1 * rng.normal(size=n)

    def lifted(self) -> cp.Problem:
        M = cp.Variable((len(self.g) + 1,) * 2, PSD=True)
        X, x = M[1:, 1:], M[0, 1:]
        limits = [M[0, 0] == 1, cp.trace(X) <= 1, cp.norm(0.1 * x - X @ self.a) <= 0.1 - self.a @ x]
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(self.Q, X)) + 2 * self.g @ x), limits)

    def optimum(self) -> float:
        return self.lifted().solve(cp.CLARABEL)

    def typed_with_a_norm(self) -> cp.Problem:
        x = cp.Variable(len(self.g), name="x")
        return cp.Problem(cp.Minimize(cp.quad_form(x, self.Q) + 2 * self.g @ x), [cp.norm(x) <= 1, self.a @ x <= 0.1])

    def typed_with_products(self) -> cp.Problem:
        x = cp.Variable(len(self.g), name="x")
        return cp.Problem(cp.Minimize(x @ (self.Q @ x + 2 * self.g)), [0.2 - 2 * self.a @ x >= 0, 2 * x @ x - 2 <= 0])
