"""The semidefinite relaxation of a sparse principal component."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array, largest
from ...programs.contract import Context, Finding, SelfSolving
from .proof import EntrywiseShift

LARGEST_FOR_CLARABEL = 40  # past this order, a first-order solver is faster


def sparse_fantope(order: int, k: int) -> tuple[cp.Variable, list[cp.Constraint]]:
    """A matrix, and what holds of v v' for each unit vector v with at most k nonzeros."""
    Z = cp.Variable((order, order), symmetric=True, name="fantope")
    return Z, [Z >> 0, cp.trace(Z) == 1, cp.sum(cp.abs(Z)) <= k]


@dataclass(eq=False)
class SparseComponent(SelfSolving):
    """Minimise v'Cv over unit vectors with at most k nonzeros. The other fields are those of `EntrywiseShift`."""

    C: Array
    k: int
    is_ball: bool
    error: float
    distortion: float

    narrows_gap = True

    def direct(self, context: Context) -> Iterator[Finding]:
        variable, constraints = sparse_fantope(len(self.C), self.k)
        size = largest(self.C) or 1
        problem = cp.Problem(cp.Minimize(cp.vdot(self.C / size, variable)), constraints)
        context.solve(problem, "CLARABEL" if len(self.C) <= LARGEST_FOR_CLARABEL else "SCS")
        Z = variable.value
        slack, level, _ = (constraint.dual_value for constraint in constraints)
        if Z is None or slack is None:
            return
        shift = size * (slack - level * np.eye(len(Z))) - self.C  # the slope of the limit on the entries
        proof = EntrywiseShift(self.C, self.k, shift, self.is_ball, self.error, self.distortion)
        _, vectors = np.linalg.eigh(Z)
        yield Finding(proof=proof, starts=(vectors[:, -1],))
