"""A quadratic over sparse unit vectors."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from ...arrays import largest
from ...certificates.proof import Condition, Increasing
from ...forms.affine import as_quadric
from ...forms.counts import Counts
from ...forms.frames import find_frame
from ...forms.matrices import Matrices
from ...graph.model import Model
from ...graph.nodes import Kind
from ...graph.quadratic import Quadratic
from ...programs.contract import Context, Finding, Routine
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, term
from .proof import EntrywiseShift

MOST_VARIABLES = 100


@transform(Cost.BOUND, needs=[continuous, elementwise, term(Kind.NONZERO)])
def sparse_pca(model: Model) -> Step | Refusal:
    """Minimise v'Cv over unit vectors, or the unit ball, with at most k nonzeros.

    Z = v v' lies in the Fantope and has entries that add up to at most k in size. That is a relaxation.
    """
    if len(model.variables) > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES} continuous variables")
    counts, matrices, n = Counts.of(model), Matrices.of(model), len(model.variables)
    if (
        counts is None
        or matrices is None
        or len(matrices.places) != 1
        or len(counts.limits) != 1
        or counts.prices.any()
    ):
        return Refusal("it needs one vector, and a limit on its nonzeros")
    frame, quadratic = (
        find_frame(matrices, matrices.places[0].reshape(-1, 1), allows_ball=True),
        Quadratic.of(model.objective),
    )
    is_plain = counts.counts_each(model.variables) and quadratic.is_complete().all()
    if not is_plain or frame is None or frame.null.size or np.count_nonzero(frame.whitener) != n:
        return Refusal("it needs a quadratic objective over unit vectors")
    cost, k = as_quadric(model.objective, model.variables), int(counts.limits[0])
    if cost.magnitudes.b.any() or k < 1:
        return Refusal("the objective has a linear term")
    C = frame.whitener.T @ cost.A @ frame.whitener
    error = float(np.linalg.norm(frame.whitener.T @ cost.error @ frame.whitener))

    def write() -> cp.Problem:
        Z, E = cp.Variable((n, n), PSD=True, name="Z"), cp.Variable((n, n))
        return cp.Problem(
            cp.Minimize(cp.vdot(C / (largest(C) or 1), Z)), [Z == E, cp.trace(Z) == 1, cp.sum(cp.abs(E)) <= k]
        )

    def run(context: Context) -> Iterator[Finding]:
        context.solve(problem := write(), "CLARABEL" if n <= 40 else "SCS")
        if (Z := problem.var_dict["Z"].value) is not None and (U := problem.constraints[0].dual_value) is not None:
            start = frame.whitener @ np.linalg.eigh(Z)[1][:, -1]
            yield Finding(
                proof=EntrywiseShift(C, k, largest(C) * U, frame.is_ball, error, frame.distortion), starts=(start,)
            )

    return Step(
        Routine(run, write),
        "the vector's outer product relaxes to the Fantope, with a limit on the sum of its entries' sizes",
        "relaxation",
        conditions=(Condition(f"the objective is quadratic, over unit vectors with at most {k} nonzeros"),),
        bound_back=(Increasing("shift", cost.c),),
    )
