"""A quadratic on a ball, a sphere or a shell, solved with products alone (Gould, Lucidi, Roma and Toint, 1999)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest, rescaled
from ...certificates.quadric import Directions
from ...programs.contract import Finding
from ...programs.pencil import HUGE, Separable
from .lanczos import Krylov
from .proof import Multiplier, QuadraticPair, SparseMultiplier

# The iteration stops once a residual is this share of its terms.
CONVERGED = 1e-12
# An eigenvalue's error goes with the square of its vector's residual, so that may be larger.
EIGENVECTOR_CONVERGED = 1e-8
# A singular Lagrangian gets a multiplier that is larger by this share of the tolerance.
NUDGE = 0.01
# The share of the Lagrangian's least known curvature that a sparse witness claims.
CLAIMED = 1e-3


@dataclass(frozen=True, eq=False)
class TrustRegion:
    """The pair at centre + unit * y: minimise y'Ay + 2b'y subject to low <= ‖y‖² <= high.

    The limited function is `side` times ‖y‖², plus a constant.
    """

    pair: QuadraticPair
    centre: Array
    unit: Array
    side: float
    A: Sparse | Array
    b: Array
    low: float
    high: float

    @classmethod
    def of(cls, pair: QuadraticPair) -> "TrustRegion | None":
        """If the limited function weighs the square of each variable, and its limits enclose some room."""
        if not pair.limited.is_diagonal:
            return None
        curvatures = pair.limited.sparse_A.diagonal()
        side = float(np.sign(curvatures[0]))
        if not np.all(side * curvatures > 0):
            return None
        centre = -pair.limited.b / curvatures
        centred = pair.about(centre)
        low, high = sorted(side * (end - centred.limited.c) for end in (pair.low, pair.high))
        if not 0 < high < np.inf:
            return None
        unit = 1 / np.sqrt(side * curvatures)
        cost = centred.cost
        A = rescaled(cost.sparse_A, unit, unit) if cost.is_sparse else cost.A * unit * unit[:, None]
        b = cost.b * unit
        if not 0 < largest(A) + largest(b) < HUGE:
            return None
        return cls(pair, centre, unit, side, A, b, low, high)

    def findings(self, tolerance: float) -> Iterator[Finding]:
        """The span of b, A @ b, ... holds the optimum, unless b misses the least eigenvector: the hard case."""
        span = self._span() if self.b.any() else None
        if span is not None:
            yield from self._within(span, None, tolerance)
        yield from self._within(span, self._least_eigenvector(), tolerance)

    def _span(self) -> Krylov:
        for span in Krylov.growing(self.A, self.b):
            separable = self._separable(span.values, span.start_coordinates)
            v = separable.multiplier() or 0.0
            y = separable.reach(separable.stationary(v), v)
            if span.residual(y) <= CONVERGED * np.linalg.norm(self.b):
                break
        return span

    def _least_eigenvector(self) -> Array:
        start = np.random.default_rng(0).normal(size=len(self.b))
        for span in Krylov.growing(self.A, start):
            least = np.eye(1, len(span.values))
            if span.residual(least[0]) <= EIGENVECTOR_CONVERGED * largest(span.values):
                break
        (vector,) = span.points(least)
        return vector / np.linalg.norm(vector)

    def _separable(self, curvatures: Array, slopes: Array) -> Separable:
        ones = np.ones(len(slopes))
        return Separable(curvatures, slopes, ones, 0 * ones, self.low if self.low > 0 else -np.inf, self.high)

    def _within(self, span: Krylov | None, eigenvector: Array | None, tolerance: float) -> Iterator[Finding]:
        """The optimum over the span and the eigenvector, of which at least one is given."""
        curvatures = np.zeros(0) if span is None else span.values
        slopes = np.zeros(0) if span is None else span.start_coordinates
        if eigenvector is not None:
            curvatures = np.append(curvatures, eigenvector @ (self.A @ eigenvector))
            slopes = np.append(slopes, 0.0)
        separable = self._separable(curvatures, slopes)
        v = separable.multiplier()
        if v is None:
            return
        least = curvatures.min()
        nudged = max(v, NUDGE * tolerance * abs(least) - least)
        coordinates = np.array([separable.stationary(v), separable.stationary(nudged)])
        y, stationary = np.zeros((2, len(self.b))) if span is None else span.points(coordinates[:, : len(span.values)])
        if v != 0:
            y = _stretched(y, self.high if v > 0 else self.low, eigenvector)
        yield Finding(self.centre + self.unit * y, self._proof(nudged, stationary, least + nudged))

    def _proof(self, v: float, stationary: Array, least_curvature: float) -> Multiplier:
        x = self.centre + self.unit * stationary
        flat = Directions.none(len(x))
        if not sp.issparse(self.A):
            return Multiplier(self.pair, self.side * v, x, flat)
        return SparseMultiplier(self.pair, self.side * v, x, flat, floor=CLAIMED * least_curvature / self.unit**2)


def _stretched(y: Array, square: float, direction: Array | None) -> Array:
    """y, with this squared length. If it is short, it moves along the unit direction where there is one."""
    missing = square - y @ y
    if direction is not None and missing > 0:
        along = y @ direction
        y = y + direction * missing / (along + np.copysign(np.sqrt(along**2 + missing), along))
    return y * np.sqrt(square / (y @ y)) if y.any() else y
