"""Witnesses from eigenvalues and singular values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.linalg as sla

from ...arrays import EPS, Array, Sparse
from ...certificates.definite import accumulated, least_tail, safe_factor, spectral_error
from ...certificates.proof import Bound, Increasing, Proof
from ...certificates.rounding import charged_sum, is_rounding, is_semidefinite, rounding

# An image that is less certain than this share of its length is left out of a graded tail.
MOST_UNCERTAIN = 1e-7
# At unit length, equations and minors count only where they are this clearly independent.
CLEAR_MINORS = 1e-6


def slant(V: Array) -> float:
    """How far the columns are from orthonormal."""
    return float(np.linalg.norm(V.T @ V - np.eye(V.shape[1])))


@dataclass(frozen=True, eq=False)
class TraceProblem:
    """Minimise offset + trace(C Z) over the orthogonal projections Z of rank `fewest` to `most`.

    error       How far each entry of C may be off.
    blur        What else the cost may hold: neither that nor its slope is larger than this.
    distortion  How far Z's eigenvalues of 1 may be from 1.
    """

    C: Array
    offset: float
    fewest: int
    most: int
    error: Array | float = 0.0
    blur: float = 0.0
    distortion: float = 0.0

    def least_multiple(self, level: float) -> float:
        """Of level * rank."""
        return min(level * self.fewest, level * self.most)


def mixture(problems: Sequence[TraceProblem], weights: Sequence[float] | Array) -> TraceProblem:
    """The weighted sum of costs over the same projections, with the rounding of that sum among its errors."""
    pairs = list(zip(weights, problems))
    count = len(pairs)
    C = sum(weight * each.C for weight, each in pairs)
    offset = sum(weight * each.offset for weight, each in pairs)
    error = sum(abs(weight) * (each.error + accumulated(np.abs(each.C), count)) for weight, each in pairs)
    blur = sum(abs(weight) * (each.blur + accumulated(abs(each.offset), count)) for weight, each in pairs)
    distortion = max(each.distortion for each in problems)
    return TraceProblem(np.asarray(C), offset, problems[0].fewest, problems[0].most, error, blur, distortion)


@dataclass(frozen=True, eq=False)
class Threshold(Proof):
    """If C - level * I + WW' is semidefinite, then trace(C Z) >= level * trace(Z) - trace(WW')."""

    problem: TraceProblem
    level: float
    W: Array

    recomputes = "the bound, from an eigenvalue threshold that one Cholesky factorisation confirms"

    def bound(self) -> Bound:
        problem = self.problem
        W = self.W
        diagonal = np.diag_indices(len(W))
        shifted = problem.C + W @ W.T
        shifted[diagonal] -= self.level
        size = np.abs(problem.C) + np.abs(W) @ np.abs(W.T)
        size[diagonal] += abs(self.level)
        if safe_factor(shifted, problem.error + accumulated(size, W.shape[1] + 2)) is None:
            return Bound()
        depth = float(np.sum(W**2))
        reach = abs(self.level) * problem.most + depth
        charge = problem.blur + problem.distortion * reach + accumulated(reach, len(W)) + EPS * abs(problem.offset)
        return Bound(problem.offset + problem.least_multiple(self.level) - depth - charge)


@dataclass(frozen=True, eq=False)
class LevelOfRatio(Proof):
    """If top - ratio * bottom >= -e and bottom >= d > 0, then top / bottom >= ratio - e / d. If e is 0, so may d be.

    `floor` gives d, and `level` and `W` are the threshold that gives e.
    """

    top: TraceProblem
    bottom: TraceProblem
    floor: Proof
    ratio: float
    level: float
    W: Array

    recomputes = "the bound, from eigenvalue thresholds for the denominator and for the numerator less a multiple of it"

    def bound(self) -> Bound:
        least_bottom = self.floor.bound().value
        excess = Threshold(mixture([self.top, self.bottom], [1.0, -self.ratio]), self.level, self.W).bound().value
        if least_bottom > 0:
            return Bound(charged_sum(np.array([self.ratio, min(excess, 0) / least_bottom])))
        return Bound(self.ratio) if least_bottom == 0 and excess >= 0 else Bound()


@dataclass(frozen=True, eq=False)
class MixedTraces(Proof):
    """The largest of some costs is at least any weighted mean of them. `level` and `W` are that mean's threshold."""

    problems: tuple[TraceProblem, ...]
    shares: Array
    level: float
    W: Array

    recomputes = "the bound, from an eigenvalue threshold for a weighted mean of the terms"

    def bound(self) -> Bound:
        if np.any(self.shares < 0) or not self.shares.any():
            return Bound()
        least = Threshold(mixture(self.problems, self.shares), self.level, self.W).bound().value / self.shares.sum()
        return Bound(float(least - accumulated(abs(least), len(self.shares))))


@dataclass(frozen=True, eq=False)
class SumOfTraces(Proof):
    """A positive sum of costs is at least that sum of their bounds."""

    thresholds: tuple[Threshold, ...]
    heights: Array

    recomputes = "the bound, from an eigenvalue threshold for each of the nested subspaces"

    def bound(self) -> Bound:
        if not np.all(self.heights > 0):
            return Bound()
        return Bound(charged_sum(self.heights * [each.bound().value for each in self.thresholds]))


@dataclass(frozen=True, eq=False)
class Semidefinite(Proof):
    """Where C is semidefinite to the rounding of its entries, as a Laplacian is, trace(C Z) is at least zero."""

    problem: TraceProblem

    recomputes = "that the matrix is semidefinite, so that the trace is at least zero"

    def bound(self) -> Bound:
        problem = self.problem
        size = np.abs(problem.C)
        holds = is_rounding(problem.error, size).all() and is_semidefinite(problem.C, rounding(size))
        return Bound(problem.offset - problem.blur) if holds else Bound()


@dataclass(frozen=True, eq=False)
class EigenvalueGap(Proof):
    """No projection costs much less than P = VV', which costs `cost`, where `level` parts C's eigenvalues in two.

    Let (C - level I)(I - 2P) have a symmetric part above g I, and a skew part of size t. Then Z costs at least
    cost + g ‖Z - P‖² - t ‖Z - P‖. So errors count only by their squares, and a fit that is nearly exact is proved.
    """

    problem: TraceProblem
    level: float
    V: Array
    cost: float

    recomputes = "the bound, from the cost at the point and the gap between the eigenvalues"
    trusts = ("the objective's value at that projection",)

    def bound(self) -> Bound:
        problem = self.problem
        V = self.V
        shifted = problem.C - self.level * np.eye(len(V))
        turned = shifted - 2 * (shifted @ V) @ V.T
        error = 4 * (slant(V) + problem.distortion) * np.linalg.norm(shifted) + spectral_error(shifted)
        error += np.linalg.norm(np.broadcast_to(problem.error, shifted.shape))
        gap = _least_eigenvalue(turned + turned.T) / 2 - error
        if not gap > 0:
            return Bound()
        skew = np.linalg.norm(turned - turned.T) / 2 + error + problem.blur
        other_ranks = problem.least_multiple(self.level) - self.level * V.shape[1]
        return Bound(float(self.cost + other_ranks - skew**2 / (4 * gap)))


@dataclass(frozen=True, eq=False)
class SingularTail(Proof):
    """No matrix of this rank is nearer to Y, in squares, than the sum of its remaining squared singular values."""

    Y: Array
    rank: int

    recomputes = "the bound, from the singular values"

    def bound(self) -> Bound:
        return Bound(least_tail(self.Y, self.rank))


@dataclass(frozen=True, eq=False)
class GradedTail(Proof):
    """The same for columns in very different units, where each singular value needs an error of its own.

    If Y V is U diag(lengths), then Y's singular values are at least those lengths times σ_min(U) / ‖V‖.
    """

    Y: Array
    rank: int
    V: Array

    recomputes = "the bound, from the lengths of the data's images of nearly singular vectors"

    def bound(self) -> Bound:
        images = self.Y @ self.V
        lengths = np.linalg.norm(images, axis=0)
        errors = accumulated(np.linalg.norm(np.abs(self.Y) @ np.abs(self.V), axis=0), len(self.V))
        kept = errors < MOST_UNCERTAIN * lengths  # any choice of columns gives a bound
        if not self.rank < kept.sum() <= len(images):
            return Bound(0.0)
        U = images[:, kept] / lengths[kept]
        least = sla.svdvals(U)[-1] - spectral_error(U) - np.linalg.norm(errors[kept] / lengths[kept])
        shrinkage = max(least, 0) / (sla.svdvals(self.V)[0] + spectral_error(self.V))
        longest_first = np.sort(lengths[kept])[::-1]
        tail = shrinkage * longest_first[self.rank :]
        return Bound(float(np.sum(tail**2)))


@dataclass(frozen=True, eq=False)
class EntrywiseShift(Proof):
    """A unit vector with k nonzeros has ‖v v'‖₁ <= k, so v'Cv >= the least eigenvalue of C + U, less k max |U|.

    `error` says how far C may be off, in norm; `distortion`, how far the squared length may be from 1.
    """

    C: Array
    k: int
    U: Array
    is_ball: bool
    error: float
    distortion: float

    recomputes = "the bound, from one eigenvalue of the matrix with a small entrywise shift"

    def bound(self) -> Bound:
        shifted = self.C + (self.U + self.U.T) / 2
        least = _least_eigenvalue(shifted) - self.k * np.abs(self.U).max()
        least -= abs(self.error) + spectral_error(np.abs(self.C) + self.k * np.abs(self.U))
        least -= abs(self.distortion * least)
        return Bound(float(min(least, 0) if self.is_ball else least))


@dataclass(frozen=True, eq=False)
class SpectralDual(Proof):
    """‖A x + b‖² + 2 * price * ‖X‖* >= 2 z'b - ‖z‖², if A'z, in the shape of X, has no singular value above the price.

    x lists the entries of X. The witness z is first shrunk until that holds.
    """

    A: Sparse
    b: Array
    shape: tuple[int, int]
    price: float
    z: Array

    recomputes = "the bound, from a residual whose image has no singular value above the ridge's weight"

    def bound(self) -> Bound:
        image = (self.A.T @ self.z).reshape(self.shape)
        longest_sum = int(np.bincount(self.A.indices, minlength=1).max())
        error = accumulated(float(np.linalg.norm(abs(self.A).T @ np.abs(self.z))), longest_sum + 2)
        norm = sla.svdvals(image)[0] + spectral_error(image) + error
        z = self.z * (self.price / max(norm, self.price))
        terms = z * (2 * self.b - z)
        return Bound(float(terms.sum() - accumulated(np.abs(z) @ (2 * np.abs(self.b) + np.abs(z)), len(z))))


@dataclass(frozen=True, eq=False)
class KnownMinor(Proof):
    """A submatrix is within `radius` of `middle`, entry by entry. Its singular values above the radius's norm stay.

    Values below `faint` do not count.
    """

    middle: Array
    radius: Array
    faint: float

    recomputes = "the bound, from the singular values of a submatrix that the constraints pin down"
    trusts = ("ranges from interval arithmetic",)

    def bound(self) -> Bound:
        if not self.middle.size or not self.faint >= 0:
            return Bound(0.0)
        reach = sla.svdvals(np.abs(self.radius))[0] + spectral_error(self.radius) + spectral_error(self.middle)
        return Bound(float(np.sum(sla.svdvals(self.middle) > reach + self.faint)))


@dataclass(frozen=True, eq=False)
class IndependentMinors(Proof):
    """No matrix X of rank below two has <A[k], X> + b[k] == 0 for each k (Johnston, Lovitz and Vijayaraghavan, 2023).

    The solutions span some orthonormal N[i]. The 2 × 2 minors of Σ t[i] N[i] are linear in t t', whose length is ‖t‖².
    So they cannot all vanish if that map has no small singular value.
    """

    A: Array
    b: Array

    recomputes = "the bound, from the independence of the 2 × 2 minors on the solutions of the linear equalities"

    def bound(self) -> Bound:
        if not self.b.any():
            return Bound(0.0)
        basis, tilt = self.span()
        minors = _minors_of_pairs(basis)
        gram = minors @ minors.T
        least = _least_eigenvalue(gram) - accumulated(float(np.trace(gram)), sum(minors.shape))
        # The part of a unit matrix that leans out of the span moves its minors by at most twice that.
        return Bound(2.0 if np.sqrt(max(least, 0)) > CLEAR_MINORS + 4 * tilt else 0.0)

    def span(self) -> tuple[Array, float]:
        """The basis, and how far a solution may lean out of it. A faint equation is left out, which only widens it."""
        rows = self.A.reshape(len(self.b), -1)
        lengths = np.linalg.norm(rows, axis=1)
        lengths[lengths == 0] = 1
        rows = rows / lengths[:, None]
        b = self.b / lengths
        b /= np.abs(b).max()
        homogeneous = rows - np.outer(b, b @ rows) / (b @ b)
        _, values, vectors = sla.svd(homogeneous)
        clear = values[values > CLEAR_MINORS]
        tilt = 4 * spectral_error(rows) / clear.min(initial=1.0)
        return vectors[len(clear) :].reshape(-1, *self.A.shape[1:]), tilt


def _minors_of_pairs(basis: Array) -> Array:
    """A row for each pair of matrices: what its coordinate of t t', in an orthonormal basis, adds to each minor."""
    i, k = (each[:, None] for each in np.triu_indices(basis.shape[1], 1))
    j, m = np.triu_indices(basis.shape[2], 1)
    a, b, c, d = (basis[:, row, column].reshape(len(basis), -1) for row, column in ((i, j), (i, m), (k, j), (k, m)))
    p, q = np.triu_indices(len(basis))
    weights = np.where(p == q, 0.5, np.sqrt(0.5))
    return weights[:, None] * (a[p] * d[q] + a[q] * d[p] - b[p] * c[q] - b[q] * c[p])


@dataclass(frozen=True, eq=False)
class TooFar(Proof):
    """The `excess` of a constraint grows with the squared distance to Y. It rules out each rank whose best has any."""

    Y: Array
    excess: tuple[Increasing, ...]

    recomputes = "the bound, from the singular values of the matrix that a constraint keeps it near to"

    def bound(self) -> Bound:
        tails = np.sqrt(np.cumsum(sla.svdvals(self.Y)[::-1] ** 2))
        # Once for the values' own error, and as often again as `rank` may overlook beside the largest.
        squares = np.maximum(tails - (1 + max(self.Y.shape)) * spectral_error(self.Y), 0) ** 2
        return Bound(float(sum(reduce(lambda t, function: function(t), self.excess, each) > 0 for each in squares)))


def _least_eigenvalue(matrix: Array) -> float:
    return sla.eigvalsh(matrix, subset_by_index=[0, 0])[0]
