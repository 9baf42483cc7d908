"""Costs made of several traces. Each is settled by the eigenvalues of a mixture of their matrices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, root

from ...arrays import Array
from ...certificates.proof import Proof
from ...clock import check_clock
from ...programs.contract import Context, Finding, Program
from .polishing import orthonormalised
from .projection_program import Projection, Spectrum
from .proof import LevelOfRatio, MixedTraces, SumOfTraces, Threshold, TraceProblem, mixture

MARGINS = (1, 1e2, 1e4)
MOST_LEVELS = 100
UNUSED = 1e-9  # a trace with a smaller share of the mixture is taken not to be among the worst


def best_threshold(problem: TraceProblem, spectrum: Spectrum | None = None) -> Threshold:
    """The sharpest that the checker accepts."""
    spectrum = spectrum or Projection(problem).spectrum()
    for margin in MARGINS:
        threshold = spectrum.threshold(margin)
        if threshold.bound().value > -np.inf:
            break
    return threshold


def _cost(problem: TraceProblem, basis: Array) -> float:
    return problem.offset + float(np.vdot(basis, problem.C @ basis))


@dataclass(eq=False)
class TraceRatio(Program):
    """Minimise one trace over another, which `floor` keeps from being negative. The point is an orthonormal basis."""

    top: TraceProblem
    bottom: TraceProblem
    floor: Proof

    def direct(self, context: Context) -> Iterator[Finding]:
        """Dinkelbach's iteration, which is Newton's on the sum of the least eigenvalues."""
        bottom = self.bottom
        basis = Projection(mixture([bottom], [-1.0])).spectrum().basis
        level = _cost(self.top, basis) / _cost(bottom, basis)
        for _ in range(MOST_LEVELS):
            check_clock()
            excess = mixture([self.top, bottom], [1.0, -level])
            spectrum = Projection(excess).spectrum()
            reached = _cost(self.top, spectrum.basis) / _cost(bottom, spectrum.basis)
            if not reached < level:
                break
            level = reached
            basis = spectrum.basis
        yield self._finding(basis, level)
        # Where the denominator can be tiny, it magnifies the least shortfall. A slightly lower level has none.
        yield self._finding(basis, level - context.tolerance * abs(level) / 2)

    def _finding(self, basis: Array, level: float) -> Finding:
        excess = best_threshold(mixture([self.top, self.bottom], [1.0, -level]))
        return Finding(basis, LevelOfRatio(self.top, self.bottom, self.floor, level, excess.level, excess.W))


@dataclass(eq=False)
class WorstTrace(Program):
    """Minimise the largest of the traces. The point is an orthonormal basis."""

    problems: Sequence[TraceProblem]

    def direct(self, context: Context) -> Iterator[Finding]:
        shares = self._best_shares()
        yield self._finding(shares)
        shares = self._levelled(shares)
        yield self._finding(shares)
        yield Finding(self._between_ties(shares))

    def _spectrum(self, shares: Array) -> Spectrum:
        check_clock()
        return Projection(mixture(self.problems, shares)).spectrum()

    def _costs(self, basis: Array) -> Array:
        return np.array([_cost(problem, basis) for problem in self.problems])

    def _best_shares(self) -> Array:
        """The least cost of a mixture is concave in the shares, and its slopes are the traces at the best basis."""
        count = len(self.problems)
        even = np.full(count, 1 / count)
        first = self._costs(self._spectrum(even).basis)
        unit = np.ptp(first) or 1.0

        def loss(shares: Array) -> tuple[float, Array]:
            slopes = (first.max() - self._costs(self._spectrum(shares).basis)) / unit
            return shares @ slopes, slopes

        budget = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
        options = {"ftol": 1e-14, "maxiter": 200}
        found = minimize(loss, even, jac=True, bounds=[(0, 1)] * count, constraints=budget, options=options)
        return _on_simplex(found.x)

    def _levelled(self, shares: Array) -> Array:
        """A maximum gives only half the digits of its place. The rest come from making the worst traces equal."""
        used = np.flatnonzero(shares > UNUSED)

        def completed(others: Array) -> Array:
            return np.bincount(used, np.append(1 - others.sum(), others), len(shares))

        def differences(others: Array) -> Array:
            return np.diff(self._costs(self._spectrum(completed(others)).basis)[used])

        if len(used) == 1:
            return completed(np.zeros(0))
        return _on_simplex(completed(root(differences, shares[used[1:]], tol=1e-14).x))

    def _between_ties(self, shares: Array) -> Array:
        """Where the last eigenvalue ties with the next, any turn between their vectors is as good for the mixture."""
        spectrum = self._spectrum(shares)
        rank = spectrum.rank
        if not 0 < rank < spectrum.vectors.shape[1]:
            return spectrum.basis

        def turned(angle: float) -> Array:
            last = spectrum.vectors[:, rank - 1 : rank + 1] @ [np.cos(angle), np.sin(angle)]
            return np.column_stack([spectrum.vectors[:, : rank - 1], last])

        def worst(angle: float) -> float:
            return self._costs(turned(angle)).max()

        best = 0.0
        for reach in np.pi / 2 / 8.0 ** np.arange(14):
            best = min(best + np.linspace(-reach, reach, 17), key=worst)
        return orthonormalised(turned(best))

    def _finding(self, shares: Array) -> Finding:
        spectrum = self._spectrum(shares)
        threshold = best_threshold(spectrum.problem, spectrum)
        return Finding(spectrum.basis, MixedTraces(tuple(self.problems), shares, threshold.level, threshold.W))


def _on_simplex(shares: Array) -> Array:
    shares = np.maximum(shares, 0)
    return shares / shares.sum()


@dataclass(eq=False)
class OrderedTraces(Program):
    """Minimise Σ weights[j] * vⱼ'C vⱼ over orthonormal columns, where C is the form's. The point is those columns."""

    form: TraceProblem
    weights: Array

    def layers(self) -> Iterator[tuple[float, TraceProblem]]:
        """For each step between two sizes of weight: its signed height, and the trace of the columns beyond it."""
        for side in (1, -1):
            sizes = np.unique(side * self.weights[side * self.weights > 0])
            for size, height in zip(sizes, np.diff(sizes, prepend=0)):
                count = int(np.sum(side * self.weights >= size))
                yield side * height, replace(self.form, fewest=count, most=count)

    def places(self) -> Array:
        """Each column's among the eigenvalues. Positive weights take the least, and negative ones the largest."""
        places = np.argsort(np.argsort(-self.weights))
        return places + (self.weights < 0) * (len(self.form.C) - len(places))

    def direct(self, context: Context) -> Iterator[Finding]:
        values, vectors = np.linalg.eigh(self.form.C)
        thresholds = []
        heights = []
        for step, problem in self.layers():
            side = 1 if step > 0 else -1
            layer = replace(problem, C=side * problem.C)
            thresholds.append(best_threshold(layer, Spectrum(layer, side * values[::side], vectors[:, ::side])))
            heights.append(abs(step))
        yield Finding(orthonormalised(vectors[:, self.places()]), SumOfTraces(tuple(thresholds), np.array(heights)))
