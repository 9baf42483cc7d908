"""Convex problems, which end every chain that has no special program of its own."""

from dataclasses import replace

import numpy as np

from ...certificates.proof import Condition
from ...convexity.conic_form import ConicForm
from ...convexity.shared_sums import with_shared_sums_named
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind
from ...programs.conic import Convex
from ...writing.respeller import respelled
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous


@transform(Cost.DIRECT, needs=[continuous], is_pointwise=True)
def convex(model: Model) -> Step | Refusal:
    """A problem that follows the DCP rules, or that earlier steps made convex, as a conic program. Always exact.

    CVXPY's word is not enough: it takes a slightly indefinite quadratic form for a convex one.
    """
    if model.spelling is None:
        return _to_conic(model, "what remains is convex")
    not_dcp = Refusal("it does not follow the DCP rules")
    if model.spelling.is_plainly_nonconvex:
        return not_dcp
    if model.spelling.is_dcp:
        return _as_typed(model)
    step = _to_conic(model, "the problem is convex, and is solved as it stands")
    return step if isinstance(step, Refusal) else not_dcp  # ours names the obstacle, as CVXPY's verdict would not


def _as_typed(model: Model) -> Step | Refusal:
    """No rule of a DCP problem needs to look into its sums, so the shared ones need not be written out."""
    named = with_shared_sums_named(model)
    step = _to_conic(named, "the problem is convex, and is solved as it stands")
    if isinstance(step, Refusal):
        return step
    added = slice(len(model.rows), len(named.rows))
    return replace(
        step,
        write=lambda draft: draft if draft.problem().is_dcp() else respelled(draft),
        point_back=lambda x: x[: len(model.variables)],
        multipliers_back=lambda multipliers: np.delete(multipliers, added),
    )


@transform(Cost.REWRITE, needs=[continuous], is_pointwise=True)
def respell(model: Model) -> Step | Refusal:
    """A problem that is convex but not DCP as typed, as a conic program. Always exact."""
    if model.spelling is None:
        return Refusal("it is not the user's own spelling")
    step = _to_conic(model, "the problem is convex, though CVXPY cannot tell from its spelling")
    if isinstance(step, Step) and model.spelling.is_dcp:
        return Refusal("it follows the DCP rules")
    return step


def _to_conic(model: Model, summary: str) -> Step | Refusal:
    curved = np.flatnonzero(model.equal & ~model.normal.rows.is_affine())
    if len(curved) and model.graph.calls:  # a call may be an affine atom that was too large to spell out
        curved = curved[~involves(model.normal.rows[curved], model.normal.parts(Kind.CALL))]
    if len(curved):
        return Refusal(f"{model.name(curved[0])}: an equality must be affine", near=True, leads=True)
    form = ConicForm(model)
    if obstacle := form.obstacle():
        return Refusal(obstacle, near=True, leads=True)
    built = form.minimise(form.model.objective)
    if isinstance(built, str):
        return Refusal(f"the objective: {built}", near=True, leads=True)
    conic, layout = built
    size = len(model.variables)
    return Step(
        Convex(conic, form.multipliers(layout), has_interior=not (model.equal.any() or model.memberships)),
        summary,
        conditions=(Condition("the objective and every constraint are convex"),),
        point_back=lambda x: x[:size],
        multipliers_back=lambda multipliers: multipliers,
        write=respelled,
        keeps_domains=True,
    )
