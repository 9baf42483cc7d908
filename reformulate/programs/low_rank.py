"""The nearest matrix of limited rank, as the best subspace for its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from ..certificates.low_rank import SingularTail
from ..certificates.spectral import TraceProblem
from .base import Context, Finding, Program
from .projection import Projection


@dataclass(eq=False)
class LowRank(Program):
    """Minimise ‖Y - Y V V'‖² over orthonormal V with `rank` columns. The point is V."""

    Y: Array
    rank: int

    @cached_property
    def _projection(self) -> Projection:
        gram = self.Y.T @ self.Y
        return Projection(TraceProblem(-gram, float(np.trace(gram)), self.rank, self.rank))

    def write(self) -> cp.Problem:
        return self._projection.convex

    def recover(self, context: Context) -> Iterator[Finding]:
        yield from self._projection.recover(context)
        yield self._by_svd()

    def direct(self, context: Context) -> Iterator[Finding]:
        """The Gram matrix is several times faster, but loses a residual below a thousandth of the data."""
        yield from self._projection.direct(context)
        yield self._by_svd()

    def _by_svd(self) -> Finding:
        return Finding(sla.svd(self.Y, full_matrices=False)[2][: self.rank].T, SingularTail(self.Y, self.rank))
