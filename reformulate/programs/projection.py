"""A linear cost over orthogonal projections: an eigendecomposition, or the Fantope."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ..arrays import largest
from ..certificates.spectral import Threshold, TraceProblem
from ..errors import NoReformulation
from .base import Context, Finding, Program

LARGEST_SDP = 400


@dataclass(eq=False)
class Projection(Program):
    """Its point is an orthonormal basis of the projection's range, as the columns of a matrix."""

    problem: TraceProblem

    def write(self) -> cp.Problem:
        C, fewest, most = self.problem.C, self.problem.fewest, self.problem.most
        if len(C) > LARGEST_SDP:
            raise NoReformulation(f"The Fantope is not built past order {LARGEST_SDP}; name no solver.")
        Z = cp.Variable(C.shape, symmetric=True, name="Z")
        ranks = [cp.trace(Z) == most] if fewest == most else [cp.trace(Z) >= fewest, cp.trace(Z) <= most]
        return cp.Problem(cp.Minimize(cp.vdot(C / (largest(C) or 1), Z)), [Z >> 0, np.eye(len(C)) - Z >> 0, *ranks])

    def recover(self, context: Context) -> Iterator[Finding]:
        """Ties leave the solver's Z between projections, and any top eigenvectors of it will do."""
        exact, Z = next(self.direct(context)), self.convex.var_dict["Z"].value
        if Z is not None:
            rank = int(np.clip(np.round(np.trace(Z)), self.problem.fewest, self.problem.most))
            yield Finding(np.linalg.eigh(Z)[1][:, len(Z) - rank :], exact.proof)
            yield exact

    def direct(self, context: Context) -> Iterator[Finding]:
        problem = self.problem
        values, vectors = sla.eigh(problem.C, subset_by_index=[0, max(problem.most, 1) - 1])
        rank = int(np.clip(np.sum(values < 0), problem.fewest, problem.most))
        # The level is the price of rank: zero, unless a limit on the rank binds.
        is_free = np.sum(values < 0) == rank < problem.most
        level = 0.0 if is_free else values[max(rank, 1) - 1]
        W = vectors[:, :rank] * np.sqrt(np.maximum(level - values[:rank], 0))
        yield Finding(vectors[:, :rank], Threshold(problem, float(level), W))
