"""Matrices with orthonormal columns."""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition, Increasing
from ...forms.frames import Frame, find_frame, within_subspace
from ...forms.identities import degrees, floor_of, without_constant
from ...forms.matrices import Matrices
from ...forms.monotone import polynomial_within
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.normal import factors, simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .traces import TraceObjective

_NOT_A_TRACE = Refusal("the objective is not a trace of V.T @ A @ V, B.T @ V or U.T @ C @ V there", near=True)


@transform(Cost.DIRECT, needs=[continuous])
def orthonormal(model: Model) -> Step | Refusal:
    """Minimise trace(V'AV) or trace(B'V) under V'WV == I, or trace(U'CV) under one such constraint on each.

    After whitening by W, the first is linear in the projection V V'. The other two are sums of singular
    values, and so of eigenvalues of [0, C; C', 0]. The Fantope is then exact; other constraints are dropped.
    """
    matrices = Matrices.of(model) if len(model.arrays) <= 2 else None
    if matrices is None or any(map(is_symmetric, matrices.places)):
        return Refusal("its variables must be one or two plain matrices")
    if len(matrices.places) == 1 and min(matrices.places[0].shape) == 1:
        return Refusal("a single vector is a case for s_lemma")
    model = _correlation_with_unit_norms(matrices) or model
    frames = frames_of(replace(matrices, model=model))
    if frames is None:
        return Refusal("the constraints do not say that each matrix has orthonormal columns")
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return _NOT_A_TRACE
    polynomial, outer_functions = peeled
    objective, constant = without_constant(polynomial)
    frames = [within_subspace(frame, model) for frame in frames]
    trace = TraceObjective(objective, model, frames).recognised()
    if trace is None:
        return _NOT_A_TRACE
    is_used = np.any([frame.rows for frame in frames], axis=0)
    is_exact = is_used.all() and not model.memberships and not len(model.limits)
    dropped = "" if is_exact else "; the others are dropped"
    program, point_back, write = trace
    back = (Increasing("shift", constant), *outer_functions)
    return Step(
        replace(program, floor=floor_of(objective)),
        "over orthonormal columns the objective is linear in one matrix, so a convex hull can replace them",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(f"the constraints say V.T @ W @ V == I{dropped}"),
            Condition("the objective equals that trace there, and the bound allows for any difference"),
        ),
        point_back=point_back,
        bound_back=back,
        write=lambda draft: write(draft, back),
    )


def is_symmetric(place: Array) -> bool:
    """Its corner shows whether a matrix repeats its variables."""
    corner = place[:2, :2]
    return len(np.unique(corner)) < corner.size


def frames_of(matrices: Matrices) -> list[Frame] | None:
    """One for each matrix, all of one width."""
    if not _has_enough_rows(matrices):
        return None
    frames = []
    for place in matrices.places:
        frame = find_frame(matrices, place, allows_ball=len(matrices.places) == 2)
        if frame is None:
            return None
        frames.append(frame)
    return frames if frames[0].width == frames[-1].width else None


def _has_enough_rows(matrices: Matrices) -> bool:
    """Each distinct entry of V'WV needs a nonlinear row: an equality, unless V is a vector. This walks no graph."""
    widths = {min(place.shape) for place in matrices.places}
    if len(widths) > 1:
        return False
    (k,) = widths
    is_candidate = ~matrices.model.rows.is_affine() & (matrices.model.equal | (k == 1))
    return np.count_nonzero(is_candidate) >= len(matrices.places) * k * (k + 1) // 2


def _correlation_with_unit_norms(matrices: Matrices) -> Model | None:
    """A correlation ignores the scale of its two vectors, so their norms may be taken to be 1."""
    model = matrices.model
    are_two_vectors = [place.shape[1] for place in matrices.places] == [1, 1]
    if len(model.rows) or not are_two_vectors or not len(divisors(model.objective).node):
        return None
    offset = model.objective.offset()
    top, bottom = as_ratio(model.objective - offset)
    under_root = factors(simplify(bottom**2))
    if not np.array_equal(under_root.weight, [1, 1]):
        return None
    squared_norms = top.at(under_root.node)
    parts = model.graph.concatenate([top, squared_norms])
    vectors = [model.variables[place.ravel()] for place in matrices.places]
    # The top must be bilinear, and each squared norm a form in one vector: in the highest degree, and the lowest.
    for side in (1, -1):
        of_top, *of_norms = np.column_stack([degrees(parts, vector, side) for vector in vectors]).tolist()
        if of_top != [1, 1] or sorted(of_norms) != [[0, 2], [2, 0]]:
            return None
    return model.edited(objective=top + offset).adding(squared_norms - 1.0, equal=True)
