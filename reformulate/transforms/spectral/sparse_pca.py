"""A quadratic over sparse unit vectors."""

import numpy as np

from ...certificates.proof import Condition, Increasing
from ...forms.affine import as_quadric
from ...forms.counts import Counts
from ...forms.frames import Frame, find_frame
from ...forms.matrices import Matrices
from ...graph.model import Model
from ...graph.nodes import Kind
from ...graph.quadratic import Quadratic
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, term
from .hulls import over_sparse_fantope
from .sparse_pca_program import SparseComponent

MOST_VARIABLES = 100


@transform(Cost.SEARCH, needs=[continuous, elementwise, term(Kind.NONZERO)])
def sparse_pca(model: Model) -> Step | Refusal:
    """Minimise v'Cv over unit vectors, or the unit ball, with at most k nonzeros.

    Z = v v' lies in the Fantope and has entries that add up to at most k in size. That is a relaxation.
    """
    if len(model.variables) > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES} continuous variables")
    counts = Counts.of(model)
    matrices = Matrices.of(model)
    if counts is None or matrices is None or not _is_one_limited_vector(matrices, counts):
        return Refusal("it needs one vector, and a limit on its nonzeros")
    is_quadratic = counts.counts_each(model.variables) and Quadratic.of(model.objective).is_complete().all()
    frame = _unit_vector(matrices) if is_quadratic else None
    if frame is None:
        return Refusal("it needs a quadratic objective over unit vectors")
    cost = as_quadric(model.objective, model.variables)
    k = int(counts.limits[0])
    if cost.magnitudes.b.any() or k < 1:
        return Refusal("the objective has a linear term")
    whitener = frame.whitener
    C = whitener.T @ cost.A @ whitener
    error = float(np.linalg.norm(whitener.T @ cost.error @ whitener))
    program = SparseComponent(C, k, frame.is_ball, error, frame.distortion)
    return Step(
        program,
        "the vector's outer product relaxes to the Fantope, with a limit on the sum of its entries' sizes",
        "relaxation",
        conditions=(Condition(f"the objective is quadratic, over unit vectors with at most {k} nonzeros"),),
        point_back=lambda v: whitener @ v,
        bound_back=(Increasing("shift", cost.c),),
        write=lambda draft: over_sparse_fantope(draft, program, whitener, cost.c),
    )


def _is_one_limited_vector(matrices: Matrices, counts: Counts) -> bool:
    return len(matrices.places) == 1 and len(counts.limits) == 1 and not counts.prices.any()


def _unit_vector(matrices: Matrices) -> Frame | None:
    """The constraint on the length, if whitening only scales each entry, and so keeps the zeros."""
    place = matrices.places[0].reshape(-1, 1)
    frame = find_frame(matrices, place, allows_ball=True)
    if frame is None or frame.null.size or np.count_nonzero(frame.whitener) != len(matrices.model.variables):
        return None
    return frame
