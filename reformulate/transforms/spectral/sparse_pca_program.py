"""The semidefinite relaxation of a sparse principal component."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...arrays import Array, largest
from ...programs.contract import Context, Finding, SelfSolving
from .proof import EntrywiseShift

LARGEST_FOR_CLARABEL = 40  # past this order, a first-order solver is faster


@dataclass(eq=False)
class SparseComponent(SelfSolving):
    """Minimise v'Cv over unit vectors with at most k nonzeros. The other fields are those of `EntrywiseShift`."""

    C: Array
    k: int
    is_ball: bool
    error: float
    distortion: float

    narrows_gap = True

    def write(self) -> cp.Problem:
        Z = cp.Variable(self.C.shape, PSD=True, name="Z")
        E = cp.Variable(self.C.shape)  # a copy of Z, whose multiplier is the proof's shift
        cost = cp.vdot(self.C / (largest(self.C) or 1), Z)
        return cp.Problem(cp.Minimize(cost), [Z == E, cp.trace(Z) == 1, cp.sum(cp.abs(E)) <= self.k])

    def direct(self, context: Context) -> Iterator[Finding]:
        problem = self.write()
        context.solve(problem, "CLARABEL" if len(self.C) <= LARGEST_FOR_CLARABEL else "SCS")
        Z = problem.var_dict["Z"].value
        multiplier = problem.constraints[0].dual_value
        if Z is None or multiplier is None:
            return
        shift = largest(self.C) * multiplier
        proof = EntrywiseShift(self.C, self.k, shift, self.is_ball, self.error, self.distortion)
        _, vectors = np.linalg.eigh(Z)
        yield Finding(proof=proof, starts=(vectors[:, -1],))
