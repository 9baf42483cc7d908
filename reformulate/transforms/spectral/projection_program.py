"""A linear cost over orthogonal projections: an eigendecomposition, or the Fantope."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ...arrays import EPS, Array, largest
from ...certificates.proof import WithinRange
from ...errors import NoReformulation
from ...programs.contract import Context, Finding, Program
from ...writing.replacing import between
from .graded import graded_eigh
from .polishing import orthonormalised
from .proof import EigenvalueGap, Semidefinite, Threshold, TraceProblem

LARGEST_SDP = 400


def fantope_of(problem: TraceProblem) -> tuple[cp.Variable, list[cp.Constraint]]:
    """A matrix, and the constraints that keep it in the convex hull of the problem's projections."""
    order = len(problem.C)
    if order > LARGEST_SDP:
        raise NoReformulation(f"The Fantope is not written past order {LARGEST_SDP}. The direct route has no limit.")
    Z = cp.Variable((order, order), PSD=True, name="fantope")
    return Z, [np.eye(order) - Z >> 0, *between(problem.fewest or -np.inf, cp.trace(Z), problem.most)]


@dataclass(eq=False)
class Projection(Program):
    """Its point is an orthonormal basis of the projection's range, as the columns of a matrix.

    floor    The least that the cost's terms allow.
    cost_at  The least that the cost can be at such a point, where the cost depends on the projection alone.
    """

    problem: TraceProblem
    floor: float = -np.inf
    cost_at: Callable[[Array], float] | None = None

    def write(self) -> cp.Problem:
        Z, constraints = fantope_of(self.problem)
        C = self.problem.C
        return cp.Problem(cp.Minimize(cp.vdot(C / (largest(C) or 1), Z)), constraints)

    def recover(self, context: Context) -> Iterator[Finding]:
        """Ties leave the solver's Z between projections, and any top eigenvectors of it will do."""
        Z = self.convex.var_dict["fantope"].value
        if Z is None:
            return
        rank = int(np.clip(np.round(np.trace(Z)), self.problem.fewest, self.problem.most))
        _, vectors = np.linalg.eigh(Z)
        yield Finding(orthonormalised(vectors[:, len(Z) - rank :]))
        yield from self.direct(context)

    def direct(self, context: Context) -> Iterator[Finding]:
        """The first finding usually settles it. The others are for an optimum that is small beside the data."""
        problem = self.problem
        spectrum = self.spectrum()
        yield spectrum.finding(margin=1)
        if self.floor > -np.inf:
            yield Finding(proof=WithinRange(self.floor))
        if context.remaining <= 0:
            return
        if self.cost_at and 0 < spectrum.rank < len(problem.C):
            yield Finding(proof=EigenvalueGap(problem, spectrum.parting, spectrum.basis, self.cost_at(spectrum.basis)))
        yield Finding(proof=Semidefinite(problem))
        yield spectrum.finding(margin=100)
        if context.remaining <= 0:
            return
        graded = Spectrum(problem, *graded_eigh(problem.C))
        for margin in (1, 1e2, 1e4):
            yield graded.finding(margin)

    def spectrum(self) -> "Spectrum":
        C = self.problem.C
        values, vectors = sla.eigh(C, subset_by_index=[0, min(self.problem.most, len(C) - 1)])
        return Spectrum(self.problem, values, vectors)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The least eigenvalues, one more than a projection can take, and their vectors."""

    problem: TraceProblem
    values: Array
    vectors: Array

    @property
    def rank(self) -> int:
        """Of the best projection, which takes the negative eigenvalues as far as the limits allow."""
        return int(np.clip(np.sum(self.values < 0), self.problem.fewest, self.problem.most))

    @cached_property
    def basis(self) -> Array:
        return orthonormalised(self.vectors[:, : self.rank])

    @property
    def parting(self) -> float:
        """A level between the eigenvalues that are taken and the others, at which no other rank would pay."""
        below, above = self.values[self.rank - 1 : self.rank + 1]
        if self.rank < self.problem.most:
            below = max(below, 0)
        if self.rank > self.problem.fewest:
            above = min(above, 0)
        return float(below + above) / 2

    def finding(self, margin: float) -> Finding:
        return Finding(self.basis, self.threshold(margin))

    def threshold(self, margin: float) -> Threshold:
        """It lies below its best level by `margin` times what the checker is likely to charge."""
        level = self._price_of_rank()
        W = self.basis * np.sqrt(np.maximum(level - self.values[: self.rank], 0))
        return Threshold(self.problem, float(level - margin * self._likely_charge(level, W)), W)

    def _price_of_rank(self) -> float:
        """Zero, unless a limit on the rank binds."""
        is_free = np.sum(self.values < 0) == self.rank < self.problem.most
        return 0.0 if is_free else self.values[max(self.rank, 1) - 1]

    def _likely_charge(self, level: float, W: Array) -> float:
        """The errors of the checker's factorisation and of C, along the worst of the eigenvectors that are taken."""
        problem = self.problem
        weights = np.abs(self.vectors[:, : max(self.rank, 1)])
        diagonal = np.abs(problem.C.diagonal()) + abs(level) + np.sum(W**2, axis=1)
        charges = (len(W) + 4) ** 2 * EPS * diagonal @ weights**2
        if np.ndim(problem.error):
            charges += 4 * np.sum(weights * (problem.error @ weights), axis=0)
        return charges.max()
