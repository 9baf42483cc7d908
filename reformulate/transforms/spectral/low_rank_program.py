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
    def projection(self) -> Projection:
        """The same cost as ‖Y‖² - trace(Y'Y Z), for the projection Z = V V'."""
        gram = self.Y.T @ self.Y
        lengths = np.sqrt(gram.diagonal())
        total = float(np.trace(gram))
        error = accumulated(np.outer(lengths, lengths), len(self.Y))
        blur = accumulated(total, sum(self.Y.shape))
        return Projection(TraceProblem(-gram, total, self.rank, self.rank, error, blur))

    def write(self) -> cp.Problem:
        return self.projection.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        yield from islice(self.projection.recover(context), 1)  # the solver's own point
        yield from self.direct(context)

    def direct(self, context: Context) -> Iterator[Finding]:
        """The Gram matrix is several times faster, but loses a residual below a thousandth of the data."""
        yield self.projection.spectrum().finding(margin=1)
        for sharper in (self._by_svd, self._by_graded_columns, self._by_graded_rows):
            if context.remaining <= 0:
                return
            yield sharper()

    def _by_svd(self) -> Finding:
        vectors = sla.svd(self.Y, full_matrices=False)[2]
        return Finding(orthonormalised(vectors[: self.rank].T), SingularTail(self.Y, self.rank))

    def _by_graded_columns(self) -> Finding:
        _, V = graded_svd(self.Y)
        return Finding(orthonormalised(V[:, : self.rank]), GradedTail(self.Y, self.rank, V))

    def _by_graded_rows(self) -> Finding:
        _, U = graded_svd(self.Y.T)
        return Finding(proof=GradedTail(self.Y.T, self.rank, U))
