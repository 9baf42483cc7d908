"""A quadratic objective under one quadratic constraint."""

from functools import partial

from ...certificates.proof import Condition
from ...forms.affine import centre_of
from ...forms.identities import floor_of
from ...forms.monotone import peel_until
from ...graph.model import Model
from ...graph.quadratic import is_quadratic
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise
from .one_constraint import MOST_SPELLINGS, one_constraint
from .program import MOST_VARIABLES, TwoQuadratics
from .proof import QuadraticPair
from .semidefinite import lifted_pair
from .trust_region import TrustRegion

_TOO_LARGE = f"it takes at most {MOST_VARIABLES:,} variables, except for a sparse quadratic on a ball"


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def s_lemma(model: Model) -> Step | Refusal:
    """Minimise a quadratic subject to low <= q(x) <= high and linear equalities; neither quadratic need be convex.

    With the equalities eliminated, the Lagrangian dual in the one multiplier is a semidefinite
    program. It is exact where some point lies strictly between the limits, or for an equality
    where q takes values on both sides of it.
    """
    is_large = len(model.variables) > MOST_VARIABLES
    if is_large and not _has_only_curved_limits(model):
        return Refusal(_TOO_LARGE)
    model = model.normal
    peeled = peel_until(model.objective, model, is_quadratic)
    if peeled is None:
        return Refusal("the objective is not quadratic")
    objective, back = peeled
    constraint = one_constraint(model)
    if isinstance(constraint, Refusal):
        return constraint
    flat = constraint.flat
    pair = QuadraticPair(flat.quadric(objective), flat.quadric(constraint.limited), constraint.low, constraint.high)
    if is_large and not (pair.cost.is_sparse and TrustRegion.of(pair)):
        return Refusal(_TOO_LARGE)
    conditions = [Condition("the objective is quadratic, and there is one quadratic constraint")]
    if constraint.eliminated:
        equalities = counted(constraint.eliminated, "linear equality", "linear equalities")
        conditions.append(Condition(f"{equalities} eliminated"))
    centre = centre_of(pair.limited, pair.cost)
    return Step(
        TwoQuadratics(pair, centre, floor_of(objective)),
        "with one quadratic constraint there is no duality gap, so the semidefinite relaxation is exact",
        conditions=tuple(conditions),
        point_back=flat.point,
        bound_back=back,
        write=partial(lifted_pair, pair=pair, flat=flat, centre=centre, bound_back=back),
    )


def _has_only_curved_limits(model: Model) -> bool:
    rows, _ = model.constraints
    return 0 < len(rows) <= MOST_SPELLINGS and not rows.is_affine().any()
