"""Matrices with orthonormal columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...certificates.quadric import Quadric
from ...forms.affine import as_quadric
from ...forms.frames import Frame, find_frame, within_subspace
from ...forms.identities import HIGHEST_DEGREE, SAMPLES, Samples, degrees, floor_of, without_constant
from ...forms.matrices import Matrices
from ...forms.monotone import polynomial_within
from ...forms.ratio import as_ratio
from ...graph.model import Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import factors, simplify
from ...graph.quadratic import is_quadratic
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .polishing import orthonormalised
from .projection_program import Projection
from .proof import TraceProblem


@transform(Cost.DIRECT, needs=[continuous])
def orthonormal(model: Model) -> Step | Refusal:
    """Minimise trace(V'AV) or trace(B'V) under V'WV == I, or trace(U'CV) under one such constraint on each.

    After whitening by W, the first is linear in the projection V V'. The other two are sums of singular
    values, and so of eigenvalues of [0, C; C', 0]. The Fantope is then exact; other constraints are dropped.
    """
    matrices = Matrices.of(model)
    if (
        matrices is None
        or len(matrices.places) > 2
        or any(len(np.unique(p[:2, :2])) < p[:2, :2].size for p in matrices.places)
    ):
        return Refusal("its variables must be one or two plain matrices")
    if len(matrices.places) == 1 and min(matrices.places[0].shape) == 1:
        return Refusal("a single vector is a case for s_lemma")
    matrices = replace(matrices, model=(model := _normalised(matrices)))
    frames = [frame for place in matrices.places if (frame := find_frame(matrices, place, len(matrices.places) == 2))]
    if len(frames) < len(matrices.places) or len({frame.width for frame in frames}) > 1:
        return Refusal("the constraints do not say that each matrix has orthonormal columns")
    frames = [within_subspace(frame, model) for frame in frames]
    matrices = replace(matrices, places=[frame.place for frame in frames])
    refusal = Refusal("the objective is not a trace of V.T @ A @ V, B.T @ V or U.T @ C @ V there", near=True)
    if (peeled := polynomial_within(model.objective, model)) is None:
        return refusal
    objective, constant = without_constant(peeled[0])
    if (found := _Objective(matrices, frames, objective).recognise()) is None:
        return refusal
    program, bases = found
    is_exact = np.all(sum(frame.rows for frame in frames)) and not model.memberships and not len(model.limits)
    return Step(
        replace(program, floor=floor_of(objective)),
        "over orthonormal columns the objective is a sum of eigenvalues, and the Fantope is their convex hull",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition("the constraints say V.T @ W @ V == I" + ("" if is_exact else "; the others are dropped")),
            Condition("the objective equals that trace there, and the bound allows for any difference"),
        ),
        point_back=lambda basis: matrices.point(*(frame.whitener @ U for frame, U in zip(frames, bases(basis)))),
        bound_back=(Increasing("shift", constant), *peeled[1]),
    )


def _normalised(matrices: Matrices) -> Model:
    """A correlation ignores the scale of its two vectors, so their norms may be taken to be 1."""
    model = matrices.model
    if len(model.rows) or len(matrices.places) != 2 or any(place.shape[1] > 1 for place in matrices.places):
        return model
    offset = model.objective.offset()
    top, bottom = as_ratio(model.objective - offset)
    sizes = factors(simplify(bottom**2))
    if bottom.ids[0] == ONE or not np.array_equal(sizes.weight, [1, 1]):
        return model
    vectors = [model.variables[place.ravel()] for place in matrices.places]
    parts = model.graph.concatenate([top, top.at(sizes.node)])
    for side in (1, -1):  # the top must be bilinear, and each size a form in one vector
        found = np.array([degrees(parts, vector, side) for vector in vectors])
        if found.T.tolist() not in ([[1, 1], [2, 0], [0, 2]], [[1, 1], [0, 2], [2, 0]]):
            return model
    return model.edited(objective=top + offset).adding(top.at(sizes.node) - 1.0, equal=True)


Bases = Callable[[Array], list[Array]]  # from the basis of a projection to each frame's orthonormal matrix


@dataclass(frozen=True, eq=False)
class _Objective:
    matrices: Matrices
    frames: list[Frame]
    node: Nodes

    @cached_property
    def _degree(self) -> float:
        return float(degrees(self.node, self.matrices.model.variables)[0])

    @cached_property
    def _quadric(self) -> Quadric | None:
        is_spelled = self._degree <= 2 and is_quadratic(self.node)
        return as_quadric(self.node, self.matrices.model.variables) if is_spelled else None

    def recognise(self) -> tuple[Projection, Bases] | None:
        model, k = self.matrices.model, self.frames[0].width
        if not self._degree <= HIGHEST_DEGREE or not all(
            each.hides_null_from(self.node, model) for each in self.frames
        ):
            return None
        if len(self.frames) == 2:
            C = self._coupling()
            fit = self._fit(lambda U, V: (np.sum(U * (C @ V)), [C @ V, C.T @ U]))
            return fit and (Projection(_dilation(C, k, *fit)), lambda basis: _polar_halves(basis, len(C)))
        if exact := self._by_columns():
            return Projection(exact), lambda basis: [basis]
        (B,) = self._probe(np.zeros((self.frames[0].whitener.shape[1], k)))[1]
        if fit := self._fit(lambda U: (np.sum(U * B), [B])):

            def bases(basis: Array) -> list[Array]:
                return [orthonormalised(np.inner(*_polar_halves(basis, len(B))))]

            return Projection(_dilation(B, k, *fit), cost_at=lambda basis: self._cost_at(*bases(basis))), bases
        A = self._coupling()
        fit = self._fit(lambda U: (np.sum(U * (A @ U)), [2 * A @ U]))
        return fit and (Projection(TraceProblem((A + A.T) / 2, fit[0], k, k, blur=fit[1])), lambda basis: [basis])

    def _by_columns(self) -> TraceProblem | None:
        """The problem, if the objective is the same form of each column, entry by entry, and has no other term."""
        (frame,), quadric = self.frames, self._quadric
        if quadric is None or frame.tilt or quadric.magnitudes.b.any() or quadric.magnitudes.c:
            return None
        first, *others = forms = [quadric.form_of(column) for column in frame.place.T]
        count = sum(form.left.linear.nnz + form.right.linear.nnz for form in forms)
        if count != quadric.left.linear.nnz + quadric.right.linear.nnz:
            return None
        if sum(len(form.weight) for form in forms) != quadric.is_curved.sum():  # a product spans two columns
            return None
        A, error = _whitened(first, frame.whitener)
        for form in others:
            other, other_error = _whitened(form, frame.whitener)
            if np.any(np.abs(other - A) > error + other_error):
                return None
            error = np.maximum(error, np.abs(other - A) + other_error)
        return TraceProblem(A, 0.0, frame.width, frame.width, error, distortion=frame.distortion)

    def _coupling(self) -> Array:
        """A guess at the whitened matrix between the first frame and the last, which may be the same."""
        left, right = self.frames[0], self.frames[-1]
        if self._quadric is None:
            return left.whitener.T @ self.matrices.coupling(self.node, left.place, right.place) @ right.whitener
        form = self._quadric.form_of(np.concatenate([frame.place[:, 0] for frame in self.frames]))
        A = _whitened(form, sla.block_diag(*(frame.whitener for frame in self.frames)))[0]
        split = left.whitener.shape[1]
        return A if left is right else 2 * A[:split, split:]

    def _probe(self, *bases: Array) -> tuple[float, list[Array], float]:
        """The objective where the frames hold these whitened matrices, its slopes in them, and the size of those."""
        point = self.matrices.point(*(frame.whitener @ U for frame, U in zip(self.frames, bases)))
        values = self.matrices.model.at(self.node, point)
        gradient = values.gradient()
        slopes = [frame.whitener.T @ gradient[frame.place] for frame in self.frames]
        sizes = [
            np.abs(frame.whitener.T) @ np.abs(gradient[frame.place]) if frame.tilt else slope
            for frame, slope in zip(self.frames, slopes)
        ]
        return float(values.value[0]), slopes, _length(sizes)

    def _fit(self, guess: Callable[..., tuple[float, list[Array]]]) -> tuple[float, float] | None:
        """(offset, blur), if at random feasible points the objective resembles a guess plus a constant.

        The guess gives its value and its slopes. The objective's slopes show what a large constant would hide.
        """
        rng, samples = np.random.default_rng(0), Samples()
        for count in range(SAMPLES):
            bases = [frame.sample(rng, (-1) ** count) for frame in self.frames]
            value, slopes, size = self._probe(*bases)
            guessed, guessed_slopes = guess(*bases)
            misses = [f.tangent(U, a - b) for f, U, a, b in zip(self.frames, bases, slopes, guessed_slopes)]
            samples.add(value, guessed, _length(misses), size)
        order = max(frame.whitener.shape[1] for frame in self.frames)
        slack = sum(frame.distortion + frame.tilt for frame in self.frames)
        return samples.fit(order, self.frames[0].width, self._degree, slack)

    def _cost_at(self, U: Array) -> float:
        """The least that the objective can be at the feasible point nearest to U."""
        value, _, size = self._probe(U)
        frame = self.frames[0]
        slant = np.linalg.norm(U.T @ U - np.eye(frame.width)) + spectral_error(U)
        return float(value - size * (slant + (frame.distortion + frame.tilt) * np.sqrt(frame.width)))


def _length(matrices: list[Array]) -> float:
    return float(np.linalg.norm(np.vstack(matrices)))


def _whitened(form: Quadric, whitener: Array) -> tuple[Array, Array]:
    """The form's matrix in whitened variables, and how far each entry may be off."""
    if np.count_nonzero(whitener) > whitener.shape[1]:
        expansion = form.expansion(whitener)
        return expansion.A, expansion.A_error
    kept, column = np.nonzero(whitener.T)[::-1]
    units = np.outer(whitener[kept, column], whitener[kept, column])
    block = np.ix_(kept, kept)
    return form.A[block] * units, form.error[block] * np.abs(units)


def _dilation(C: Array, k: int, offset: float, blur: float) -> TraceProblem:
    m, n = C.shape
    return TraceProblem(np.block([[np.zeros((m, m)), C], [C.T, np.zeros((n, n))]]), offset, k, k, blur=blur)


def _polar_halves(basis: Array, split: int) -> list[Array]:
    return [orthonormalised(sla.polar(half)[0]) for half in (basis[:split], basis[split:])]
