"""The nearest matrix of limited rank, as the best subspace for its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import accumulated
from ...programs.contract import Context, Finding, Program
from .graded import graded_svd
from .polishing import orthonormalised
from .projection_program import Projection
from .proof import GradedTail, SingularTail, TraceProblem


@dataclass(eq=False)
class LowRank(Program):
    """Minimise ‖Y - Y V V'‖² over orthonormal V with `rank` columns. The point is V."""

    Y: Array
    rank: int

    @cached_property
    def _projection(self) -> Projection:
        gram = self.Y.T @ self.Y
        lengths, total = np.sqrt(gram.diagonal()), float(np.trace(gram))
        error = accumulated(np.outer(lengths, lengths), len(self.Y))
        return Projection(
            TraceProblem(-gram, total, self.rank, self.rank, error, accumulated(total, sum(self.Y.shape)))
        )

    def write(self) -> cp.Problem:
        return self._projection.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        yield from islice(self._projection.recover(context), 1)
        yield from self.direct(context)

    def direct(self, context: Context) -> Iterator[Finding]:
        """The Gram matrix is several times faster, but loses a residual below a thousandth of the data."""
        Y, rank = self.Y, self.rank
        yield self._projection.spectrum().finding(margin=1)
        yield Finding(orthonormalised(sla.svd(Y, full_matrices=False)[2][:rank].T), SingularTail(Y, rank))
        V = graded_svd(Y)[1]
        yield Finding(orthonormalised(V[:, :rank]), GradedTail(Y, rank, V))
        yield Finding(proof=GradedTail(Y.T, rank, graded_svd(Y.T)[1]))
