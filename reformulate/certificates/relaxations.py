"""Bounds for problems that are hard in general."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, largest
from .conic import DualPoint
from .proof import Bound, Condition, Proof


@dataclass(frozen=True, eq=False)
class WithinRanges(Proof):
    """A proof that uses ranges which hold at every point cheaper than `ceiling`.

    Its resolution is kept to `finest`, so that a small term is not lost beside large ones that cancel.
    """

    inner: Proof
    ranges: tuple[Condition, ...]
    ceiling: float
    finest: float

    @property
    def recomputes(self) -> str:  # type: ignore[override]
        return self.inner.recomputes + f", given {len(self.ranges)} ranges with duals of their own" * bool(self.ranges)

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.inner.trusts, "ranges from interval arithmetic")

    def bound(self) -> Bound:
        bound = self.inner.bound() if all(condition.holds() for condition in self.ranges) else Bound()
        return replace(bound, value=min(bound.value, self.ceiling), resolution=min(bound.resolution, self.finest))


@dataclass(frozen=True)
class EngineBound(Proof):
    """What a branch-and-bound engine reports. Its search tree is not kept, so nothing can be recomputed."""

    engine: str
    value: float
    resolution: float

    @property
    def recomputes(self) -> str:  # type: ignore[override]
        return f"nothing about the bound, which is {self.engine}'s own"

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        return (f"the bound of {self.engine}'s search",)

    def bound(self) -> Bound:
        return Bound(self.value, self.resolution)


@dataclass(frozen=True, eq=False)
class MomentDual(Proof):
    """A dual point of a moment relaxation. The residual of a moment that lies in [-1, 1] is charged in full.

    Any other monomial can grow without end, so its residual must be mere rounding beside its own terms.
    """

    dual: DualPoint
    is_boxed: Array  # for each moment
    resolution: float

    recomputes = "the bound, from a sum-of-squares dual of the moment relaxation"

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.is_boxed.all() else ("that changing coefficients in their eighth digit does not matter",)

    def bound(self) -> Bound:
        conic, is_open = self.dual.conic, ~self.is_boxed
        if not (np.isfinite(self.dual.z).all() and np.isfinite(self.dual.x).all()):
            return Bound()
        z = conic.cones.member(self.dual.z, dual=True)
        sizes, weakest = np.abs(z), np.abs(z)
        for order, rows in conic.cones.blocks:
            i, j = np.tril_indices(order)
            diagonal = np.maximum(z[rows[..., i == j]], 0)
            sizes[rows] = np.sqrt(diagonal[..., i] * diagonal[..., j])
            weakest[rows] = np.minimum(diagonal[..., i], diagonal[..., j])
        # What should be zero comes out as noise. Dropping whole rows and columns keeps a matrix semidefinite.
        for noise in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
            kept = weakest >= noise * largest(z)
            residual, terms = (
                np.abs(conic.q + conic.A.T @ (z * kept)),
                np.abs(conic.q) + abs(conic.A.T) @ (sizes * kept),
            )
            value, drift = -conic.b @ (z * kept), 2 * residual[is_open] @ (np.abs(self.dual.x[is_open]) + 1)
            if np.all(residual[is_open] <= 1e-8 * terms[is_open]) and drift <= 1e-6 * abs(value) + self.resolution:
                least = conic.c + value - drift - residual[self.is_boxed].sum()
                return Bound(float(least), self.resolution, asymptotic=bool(is_open.any()))
        return Bound()


@dataclass(frozen=True, eq=False)
class DiagonalShift(Proof):
    """For signs s, s'Cs = Σ y + s'(C - diag y)s, and the second term is at least n times the least eigenvalue."""

    C: Array
    y: Array
    finest: float  # a limit on the resolution

    recomputes = "the bound, from one eigenvalue of the cost with a shifted diagonal"

    def bound(self) -> Bound:
        n, shifted = len(self.y), self.C - np.diag(self.y)
        least, noise = sla.eigvalsh(shifted, subset_by_index=[0, 0])[0], 8 * n * EPS * np.linalg.norm(shifted)
        return Bound(float(self.y.sum() + n * least - noise), min(1e-11 * float(np.abs(self.C).sum()), self.finest))


@dataclass(frozen=True, eq=False)
class ClusterDual(Proof):
    """Peng and Wei's bound on k-means: with s = sqrt(weights), a's + the k least eigenvalues of D - sym(a s') - N.

    D holds the halved, weighted squared distances, and N is any nonnegative matrix. The spectral bound needs neither.
    """

    points: Array
    weights: Array
    k: int
    a: Array | None = None
    N: Array | None = None

    recomputes = "the bound, from the eigenvalues of the points' scatter or of their shifted distances"

    def distances(self) -> Array:
        s, squares = np.sqrt(self.weights), ((self.points[:, None] - self.points) ** 2).sum(axis=2)
        return squares * np.outer(s, s) / 2

    def bound(self) -> Bound:
        s = np.sqrt(self.weights)
        centred = s[:, None] * (self.points - np.average(self.points, axis=0, weights=self.weights))
        resolution = 1e-12 * float(np.sum(centred**2))
        if self.a is None or self.N is None:
            return Bound(float(np.sum(sla.svdvals(centred)[self.k - 1 :] ** 2)), resolution)
        M = self.distances() - np.outer(self.a, s) - np.maximum(self.N, 0)
        return Bound(float(self.a @ s + sla.eigvalsh((M + M.T) / 2, subset_by_index=[0, self.k - 1]).sum()), resolution)


@dataclass(frozen=True, eq=False)
class EntrywiseShift(Proof):
    """A unit vector with k nonzeros has ‖v v'‖₁ <= k, so v'Cv >= the least eigenvalue of C + U, less k max |U|."""

    C: Array
    k: int
    U: Array
    is_ball: bool

    recomputes = "the bound, from one eigenvalue of the matrix with a small entrywise shift"

    def bound(self) -> Bound:
        least = (
            sla.eigvalsh(self.C + (self.U + self.U.T) / 2, subset_by_index=[0, 0])[0] - self.k * np.abs(self.U).max()
        )
        return Bound(float(min(least, 0) if self.is_ball else least), 1e-12 * float(np.abs(self.C).max()))
