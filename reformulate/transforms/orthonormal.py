"""Matrices with orthonormal columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, largest
from ..certificates.proof import Condition
from ..certificates.spectral import TraceProblem
from ..forms.frames import Frame, find_frame, within_subspace
from ..forms.graph import ONE, Nodes
from ..forms.identities import AGREEMENT
from ..forms.matrices import Matrices
from ..forms.model import Model
from ..forms.monotone import polynomial_within
from ..forms.normal import factors, simplify
from ..forms.ratio import as_ratio
from ..programs.projection import Projection
from .base import Refusal, Step, refuse_discrete


def orthonormal(model: Model) -> Step | Refusal:
    """Minimise trace(V'AV) or trace(B'V) under V'WV == I, or trace(U'CV) under one such constraint on each.

    After whitening by W, the first is linear in the projection V V'. The other two are sums of singular
    values, and so of eigenvalues of [0, C; C', 0]. The Fantope is then exact; other constraints are dropped.
    """
    if refusal := refuse_discrete(model, memberships=True):
        return refusal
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
    peeled = polynomial_within(model.objective, model)
    matrices = replace(matrices, places=[frame.place for frame in frames])
    found = peeled and _Objective(matrices, frames, peeled[0]).recognise()
    if not peeled or not found:
        return Refusal("the objective is not a trace of V.T @ A @ V, B.T @ V or U.T @ C @ V there", near=True)
    problem, bases = found
    is_exact = np.all(sum(frame.rows for frame in frames)) and not model.memberships and not len(model.limits)
    return Step(
        Projection(problem),
        "over orthonormal columns the objective is a sum of eigenvalues, and the Fantope is their convex hull",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition("the constraints say V.T @ W @ V == I" + ("" if is_exact else "; the others are dropped")),
            Condition("the objective equals that trace at random orthonormal matrices"),
        ),
        point_back=lambda basis: matrices.point(*(frame.whitener @ U for frame, U in zip(frames, bases(basis)))),
        bound_back=peeled[1],
    )


def _normalised(matrices: Matrices) -> Model:
    """A correlation ignores the scale of its two vectors, so their norms may be taken to be 1."""
    model = matrices.model
    if len(model.rows) or len(matrices.places) != 2 or any(place.shape[1] > 1 for place in matrices.places):
        return model
    offset = model.objective.offset()
    top, bottom = as_ratio(model.objective - offset)
    sizes = factors(simplify(bottom**2))
    a, b = (np.random.default_rng(0).normal(size=place.shape) for place in matrices.places)
    if bottom.ids[0] == ONE or not np.array_equal(sizes.weight, [1, 1]):
        return model
    once, again = (matrices.values(top / bottom, s * a, t * b) for s, t in ((1, 1), (2, 7)))
    is_scale_free = np.abs(once - again) <= AGREEMENT * np.abs(once)
    return model.edited(objective=top + offset).adding(top.at(sizes.node) - 1.0, equal=True) if is_scale_free else model


@dataclass(frozen=True, eq=False)
class _Objective:
    matrices: Matrices
    frames: list[Frame]
    node: Nodes

    def recognise(self) -> tuple[TraceProblem, Callable[[Array], list[Array]]] | None:
        """The problem over projections, and the map from its basis to each frame's orthonormal matrix."""
        matrices, (first, *others), k = self.matrices, self.frames, self.frames[0].width
        if others:
            C = first.whitener.T @ matrices.coupling(self.node, first.place, others[0].place) @ others[0].whitener
            offset = self._offset(lambda U, V: np.vdot(U, C @ V), C)
            return None if offset is None else (_dilation(C, offset, k), lambda basis: _polar_halves(basis, len(C)))
        B = first.whitener.T @ matrices.model.at(self.node, matrices.point()).gradient()[first.place]
        if (offset := self._offset(lambda U: np.vdot(U, B), B)) is not None:
            return _dilation(B, offset, k), lambda basis: [np.inner(*_polar_halves(basis, len(B)))]
        A = first.whitener.T @ matrices.coupling(self.node, first.place, first.place) @ first.whitener
        offset = self._offset(lambda U: np.vdot(U, A @ U), A)
        return None if offset is None else (TraceProblem((A + A.T) / 2, offset, k, k), lambda basis: [basis])

    def _offset(self, guess: Callable[..., float], data: Array) -> float | None:
        """The constant by which the objective exceeds a guess at random feasible points, if it is a constant."""
        rng, excesses, size = np.random.default_rng(0), [], np.linalg.norm(data)
        for reflection in (1, -1, 1):
            bases, points = zip(*(frame.sample(rng, reflection) for frame in self.frames))
            value = self.matrices.values(self.node, *points)[0]
            excesses.append(value - guess(*bases))
        noise = (AGREEMENT + 100 * EPS * max(frame.condition for frame in self.frames)) * (size + largest(excesses))
        return float(excesses[0]) if np.ptp(excesses) <= noise else None


def _dilation(C: Array, offset: float, k: int) -> TraceProblem:
    m, n = C.shape
    return TraceProblem(np.block([[np.zeros((m, m)), C], [C.T, np.zeros((n, n))]]), offset, k, k)


def _polar_halves(basis: Array, split: int) -> list[Array]:
    return [sla.polar(half)[0] for half in (basis[:split], basis[split:])]
