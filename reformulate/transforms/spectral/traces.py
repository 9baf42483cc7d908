"""A polynomial of matrices with orthonormal columns, as a linear cost over projections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import spectral_error
from ...certificates.quadric import Quadric
from ...certificates.rounding import rounding
from ...forms.affine import as_quadric
from ...forms.frames import Frame
from ...forms.identities import HIGHEST_DEGREE, SAMPLES, SampledComparison, degrees
from ...forms.matrices import Matrices
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.quadratic import is_quadratic
from ...writing.draft import Draft
from .hulls import BoundBack, over_bases, over_spectral_ball
from .polishing import orthonormalised
from .projection_program import Projection
from .proof import TraceProblem, slant

MOST_TWO_SIDED = 1500  # entries of a frame, whose Hessian is made dense


class WeightedColumns(NamedTuple):
    """A polynomial of U is at least offset + Σ weights[j] * vⱼ'C vⱼ, where V = U @ turn and C is the form's."""

    form: TraceProblem
    weights: Array
    turn: Array | None = None
    offset: float = 0.0


class Trace(NamedTuple):
    program: Projection
    point_back: Callable[[Array], Array]
    write: Callable[[Draft, BoundBack], Draft]  # given the way back from the polynomial


class _Probe(NamedTuple):
    """The objective at a point, its slopes in the frames' whitened matrices, and the size of those."""

    value: float
    slopes: list[Array]
    slope_size: float


@dataclass(frozen=True, eq=False)
class TraceObjective:
    """A polynomial in one frame or two. U and V are their whitened matrices, which have orthonormal columns."""

    node: Nodes
    model: Model
    frames: Sequence[Frame]

    def recognised(self) -> Trace | None:
        if not self._is_readable:
            return None
        if len(self.frames) == 2:
            return self._as_bilinear()
        exact = self._over_bases(self._same_form_of_each_column())
        return exact or self._as_linear() or self._over_bases(self._sampled_form())

    def on_projections(self) -> TraceProblem | None:
        """The polynomial of one frame as a linear cost in U U', if it is one."""
        return self._same_form_of_each_column() or self._sampled_form() if self._is_readable else None

    def weighted_columns(self) -> WeightedColumns | None:
        """The polynomial of one frame as trace(U'A U N), if it is one."""
        return self._with_a_weight_for_each_column() or self._with_a_matrix_of_weights() if self._is_readable else None

    def _with_a_weight_for_each_column(self) -> WeightedColumns | None:
        """Read entry by entry, so that it has no blur."""
        forms = self._forms_of_columns
        if forms is None:
            return None
        matrices = np.array([A.ravel() for A, _ in forms])
        column, entry = np.unravel_index(np.abs(matrices).argmax(), matrices.shape)
        weights = matrices[:, entry] / matrices[column, entry]
        is_blank = [not (A.any() or np.any(error)) for A, error in forms]
        if not np.array_equal(weights == 0, is_blank):
            return None
        unweighted = [
            (A / weight, (error + rounding(np.abs(A))) / abs(weight))
            for (A, error), weight in zip(forms, weights)
            if weight
        ]
        form = self._common_form(unweighted)
        return None if form is None else WeightedColumns(form, weights)

    def _with_a_matrix_of_weights(self) -> WeightedColumns | None:
        """N's eigenvectors turn the columns into ones with a weight each."""
        (frame,) = self.frames
        if frame.place.size > MOST_TWO_SIDED or self._slope_at_zero.any() or self._quadric is None:
            return None
        whitener = sla.block_diag(*[frame.whitener] * frame.width)
        hessian, _ = _whitened(self._quadric.form_of(frame.place.T.ravel()), whitener)
        N, A = _kronecker_guess(hessian, frame.width)
        weights, turn = np.linalg.eigh(N)
        fit = self._fit(lambda U: (weights @ np.sum(U @ turn * (A @ U @ turn), axis=0), [2 * A @ U @ N]))
        if fit is None or not weights.any():
            return None
        offset, blur = fit
        form = TraceProblem(A, 0.0, frame.width, frame.width)
        return WeightedColumns(form, weights, turn, offset - blur)

    def as_constant(self) -> tuple[float, float] | None:
        """(value, blur), if the polynomial of one frame seems to be the same at every feasible point."""
        return self._fit(lambda U: (0.0, [np.zeros_like(U)])) if self._is_readable else None

    @property
    def _is_readable(self) -> bool:
        is_low = self._degree <= HIGHEST_DEGREE
        return is_low and all(frame.hides_null_from(self.node, self.model) for frame in self.frames)

    def _as_bilinear(self) -> Trace | None:
        """trace(U'CV)."""
        C = self._coupling()
        fit = self._fit(lambda U, V: (np.sum(U * (C @ V)), [C @ V, C.T @ U]))
        if fit is None:
            return None
        program = Projection(_dilation(C, self._width, *fit))
        write = partial(over_spectral_ball, C, fit[0], self.frames)
        return Trace(program, lambda basis: self._point(*_polar_halves(basis, len(C))), write)

    def _as_linear(self) -> Trace | None:
        """trace(B'U)."""
        B = self._slope_at_zero
        fit = self._fit(lambda U: (np.sum(U * B), [B]))
        if fit is None:
            return None

        def matrix_of(basis: Array) -> Array:
            left, right = _polar_halves(basis, len(B))
            return orthonormalised(np.inner(left, right))

        problem = _dilation(B, self._width, *fit)
        program = Projection(problem, cost_at=lambda basis: self._least_cost_at(matrix_of(basis)))
        write = partial(over_spectral_ball, B, fit[0], self.frames)
        return Trace(program, lambda basis: self._point(matrix_of(basis)), write)

    def _over_bases(self, problem: TraceProblem | None) -> Trace | None:
        if problem is None:
            return None
        return Trace(Projection(problem), self._point, partial(over_bases, problem, self.frames))

    def _sampled_form(self) -> TraceProblem | None:
        """trace(U'AU), from samples."""
        A = self._coupling()
        fit = self._fit(lambda U: (np.sum(U * (A @ U)), [2 * A @ U]))
        if fit is None:
            return None
        offset, blur = fit
        return TraceProblem((A + A.T) / 2, offset, self._width, self._width, blur=blur)

    def _same_form_of_each_column(self) -> TraceProblem | None:
        """trace(U'AU), read entry by entry, so that it has no blur."""
        forms = self._forms_of_columns
        return None if forms is None else self._common_form(forms)

    def _common_form(self, forms: Sequence[tuple[Array, Array]]) -> TraceProblem | None:
        """If the matrices differ by no more than their errors."""
        (frame,) = self.frames
        (A, error), *others = forms
        for other, other_error in others:
            difference = np.abs(other - A)
            if np.any(difference > error + other_error):
                return None
            error = np.maximum(error, difference + other_error)
        return TraceProblem(A, 0.0, frame.width, frame.width, error, distortion=frame.distortion)

    @cached_property
    def _forms_of_columns(self) -> list[tuple[Array, Array]] | None:
        """The whitened matrix of each column and its error, if the polynomial is just the sum of such forms."""
        (frame,) = self.frames
        if frame.tilt or self._slope_at_zero.any():  # which is far quicker to see than the entries
            return None
        quadric = self._quadric
        if quadric is None or quadric.magnitudes.b.any() or quadric.magnitudes.c:
            return None
        forms = [quadric.form_of(column) for column in frame.place.T]
        return [_whitened(form, frame.whitener) for form in forms] if _make_up(forms, quadric) else None

    @property
    def _width(self) -> int:
        return self.frames[0].width

    @cached_property
    def _matrices(self) -> Matrices:
        return Matrices(self.model, [frame.place for frame in self.frames])

    @cached_property
    def _degree(self) -> float:
        return float(degrees(self.node, self.model.variables)[0])

    @cached_property
    def _slope_at_zero(self) -> Array:
        (frame,) = self.frames
        (slope,) = self._probe(np.zeros((frame.whitener.shape[1], frame.width))).slopes
        return slope

    @cached_property
    def _quadric(self) -> Quadric | None:
        is_spelled_out = self._degree <= 2 and is_quadratic(self.node)
        return as_quadric(self.node, self.model.variables) if is_spelled_out else None

    def _point(self, *whitened: Array) -> Array:
        return self._matrices.point(*(frame.whitener @ U for frame, U in zip(self.frames, whitened)))

    def _coupling(self) -> Array:
        """A guess at the whitened matrix between the first frame and the last, which may be the same."""
        left = self.frames[0]
        right = self.frames[-1]
        if self._quadric is None:
            return left.whitener.T @ self._matrices.coupling(self.node, left.place, right.place) @ right.whitener
        first_columns = np.concatenate([frame.place[:, 0] for frame in self.frames])
        whitener = sla.block_diag(*(frame.whitener for frame in self.frames))
        A, _ = _whitened(self._quadric.form_of(first_columns), whitener)
        split = left.whitener.shape[1]
        return A if left is right else 2 * A[:split, split:]

    def _probe(self, *whitened: Array) -> _Probe:
        values = self.model.at(self.node, self._point(*whitened))
        gradient = values.gradient()
        slopes = []
        sizes = []
        for frame in self.frames:
            own = gradient[frame.place]
            slopes.append(frame.whitener.T @ own)
            # A tilted frame can lean towards a slope that it would otherwise cancel.
            sizes.append(np.abs(frame.whitener.T) @ np.abs(own) if frame.tilt else slopes[-1])
        return _Probe(float(values.value[0]), slopes, _length(sizes))

    def _fit(self, guess: Callable[..., tuple[float, list[Array]]]) -> tuple[float, float] | None:
        """(offset, blur), if at random feasible points the objective resembles a guess plus a constant.

        The guess gives its value and its slopes. The objective's slopes show what a large constant would hide.
        """
        rng = np.random.default_rng(0)
        samples = SampledComparison()
        for count in range(SAMPLES):
            whitened = [frame.sample(rng, reflection=(-1) ** count) for frame in self.frames]
            probe = self._probe(*whitened)
            guessed_value, guessed_slopes = guess(*whitened)
            misses = [
                frame.tangent(U, slope - guessed)
                for frame, U, slope, guessed in zip(self.frames, whitened, probe.slopes, guessed_slopes)
            ]
            samples.add(probe.value, guessed_value, _length(misses), probe.slope_size)
        order = max(frame.whitener.shape[1] for frame in self.frames)
        slack = sum(frame.distortion + frame.tilt for frame in self.frames)
        return samples.fit(order, self._width, self._degree, slack)

    def _least_cost_at(self, U: Array) -> float:
        """The least that the objective can be at the feasible point nearest to U."""
        (frame,) = self.frames
        probe = self._probe(U)
        distance = slant(U) + spectral_error(U) + (frame.distortion + frame.tilt) * np.sqrt(frame.width)
        return float(probe.value - probe.slope_size * distance)


def _kronecker_guess(hessian: Array, k: int) -> tuple[Array, Array]:
    """Symmetric N and A with the Hessian equal to kron(N, A), but for terms that are constant on a frame."""
    n = len(hessian) // k
    blocks = hessian.reshape(k, n, k, n).swapaxes(1, 2)
    blocks = blocks - np.multiply.outer(np.trace(blocks, axis1=2, axis2=3), np.eye(n) / n)
    if n == k:  # then the rows are orthonormal too
        blocks = blocks - np.multiply.outer(np.eye(k) / k, np.trace(blocks))
    a, b, i, j = np.unravel_index(np.abs(blocks).argmax(), blocks.shape)
    N = blocks[:, :, i, j] / (blocks[a, b, i, j] or 1.0)
    A = blocks[a, b]
    return (N + N.T) / 2, (A + A.T) / 2


def _make_up(forms: list[Quadric], whole: Quadric) -> bool:
    """Whether the columns' forms have all of the whole's coefficients, and no product spans two columns."""
    has_every_coefficient = sum(map(_coefficient_count, forms)) == _coefficient_count(whole)
    return has_every_coefficient and sum(len(form.weight) for form in forms) == whole.is_curved.sum()


def _coefficient_count(form: Quadric) -> int:
    return form.left.linear.nnz + form.right.linear.nnz


def _length(matrices: list[Array]) -> float:
    return float(np.linalg.norm(np.vstack(matrices)))


def _whitened(form: Quadric, whitener: Array) -> tuple[Array, Array]:
    """The form's matrix in whitened variables, and how far each entry may be off."""
    only_scales = np.count_nonzero(whitener) <= whitener.shape[1]
    if not only_scales:
        expansion = form.expansion(whitener)
        return expansion.A, expansion.A_error
    column, kept = np.nonzero(whitener.T)
    scales = whitener[kept, column]
    units = np.outer(scales, scales)
    block = np.ix_(kept, kept)
    return form.A[block] * units, form.error[block] * np.abs(units)


def _dilation(C: Array, k: int, offset: float, blur: float) -> TraceProblem:
    """The eigenvalues of [0, C; C', 0] are C's singular values and their negatives."""
    m, n = C.shape
    dilated = np.block([[np.zeros((m, m)), C], [C.T, np.zeros((n, n))]])
    return TraceProblem(dilated, offset, k, k, blur=blur)


def _polar_halves(basis: Array, split: int) -> list[Array]:
    """The orthonormal matrices nearest to the two halves of a dilation's eigenvectors."""
    return [orthonormalised(sla.polar(half)[0]) for half in (basis[:split], basis[split:])]
