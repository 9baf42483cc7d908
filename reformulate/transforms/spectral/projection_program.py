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
from .graded import graded_eigh
from .polishing import orthonormalised
from .proof import Anchor, Semidefinite, Threshold, TraceProblem

LARGEST_SDP = 400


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
        C, fewest, most = self.problem.C, self.problem.fewest, self.problem.most
        if len(C) > LARGEST_SDP:
            raise NoReformulation(f"The Fantope is not built past order {LARGEST_SDP}; name no solver.")
        Z = cp.Variable(C.shape, symmetric=True, name="Z")
        ranks = [cp.trace(Z) == most] if fewest == most else [cp.trace(Z) >= fewest, cp.trace(Z) <= most]
        return cp.Problem(cp.Minimize(cp.vdot(C / (largest(C) or 1), Z)), [Z >> 0, np.eye(len(C)) - Z >> 0, *ranks])

    def recover(self, context: Context) -> Iterator[Finding]:
        """Ties leave the solver's Z between projections, and any top eigenvectors of it will do."""
        exact, Z = self.direct(context), self.convex.var_dict["Z"].value
        if Z is not None:
            rank = int(np.clip(np.round(np.trace(Z)), self.problem.fewest, self.problem.most))
            yield Finding(orthonormalised(np.linalg.eigh(Z)[1][:, len(Z) - rank :]))
            yield from exact

    def direct(self, context: Context) -> Iterator[Finding]:
        problem = self.problem
        spectrum = self.spectrum()
        yield spectrum.finding(margin=1)
        if self.floor > -np.inf:
            yield Finding(proof=WithinRange(self.floor))
        if self.cost_at and 0 < spectrum.rank < len(problem.C):
            yield Finding(proof=Anchor(problem, spectrum.parting, spectrum.basis, self.cost_at(spectrum.basis)))
        yield Finding(proof=Semidefinite(problem))
        yield spectrum.finding(margin=100)
        spectrum = Spectrum(problem, *graded_eigh(problem.C))
        for margin in (1, 1e2, 1e4):
            yield spectrum.finding(margin)

    def spectrum(self) -> "Spectrum":
        C = self.problem.C
        return Spectrum(self.problem, *sla.eigh(C, subset_by_index=[0, min(self.problem.most, len(C) - 1)]))


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The least eigenvalues, one more than a projection can take, and their vectors."""

    problem: TraceProblem
    values: Array
    vectors: Array

    @property
    def rank(self) -> int:
        return int(np.clip(np.sum(self.values < 0), self.problem.fewest, self.problem.most))

    @cached_property
    def basis(self) -> Array:
        return orthonormalised(self.vectors[:, : self.rank])

    @property
    def parting(self) -> float:
        """A level between the eigenvalues that are taken and the others, at which no other rank would pay."""
        below, above = self.values[self.rank - 1 : self.rank + 1]
        below = max(below, 0) if self.rank < self.problem.most else below
        above = min(above, 0) if self.rank > self.problem.fewest else above
        return float(below + above) / 2

    def finding(self, margin: float) -> Finding:
        """The threshold lies below its best level by `margin` times what the checker is likely to charge."""
        problem, rank = self.problem, self.rank
        # The level is the price of rank: zero, unless a limit on the rank binds.
        is_free = np.sum(self.values < 0) == rank < problem.most
        level = 0.0 if is_free else self.values[max(rank, 1) - 1]
        W = self.basis * np.sqrt(np.maximum(level - self.values[:rank], 0))
        weights = np.abs(self.vectors[:, : max(rank, 1)])
        diagonal = np.abs(problem.C.diagonal()) + abs(level) + np.sum(W**2, axis=1)
        charge = (len(W) + 4) ** 2 * EPS * diagonal @ weights**2
        if np.ndim(problem.error):
            charge += 4 * np.sum(weights * (problem.error @ weights), axis=0)
        return Finding(self.basis, Threshold(problem, float(level - margin * charge.max()), W))
