"""The least rank under convex constraints."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...atoms import rank
from ...certificates.proof import Condition, Increasing
from ...convexity.conic_form import ConicForm
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.following import following
from ...writing.replacing import valued_at_its_point
from ...writing.respeller import respelled
from ...writing.trees import signed
from ...writing.writer import Writer, as_entries
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous
from .least_rank_program import LeastRank


@transform(Cost.DIRECT, needs=[atom(rank), continuous])
def least_rank(model: Model) -> Step | Refusal:
    """Minimise the rank of an affine matrix over a convex set.

    The nuclear norm, reweighted, proposes a rank, and Newton's method makes a point of exactly that rank. The norm is
    no bound. That comes from a submatrix or a core that the constraints pin down, from a limit on the distance to a
    given matrix, or from their ruling out a rank of zero or one.
    """
    found = _rank_in(model.objective)
    if found is None:
        return Refusal("the objective is not a multiple of the rank of one real, affine matrix")
    G, weight = found
    feasible = model.edited(objective=model.graph.constants(np.zeros(1)))
    form = ConicForm(feasible)
    built = form.obstacle() or form.minimise(form.model.objective)
    if isinstance(built, str):
        return Refusal(built, near=True, leads=True)
    back = (Increasing("scale", weight), Increasing("shift", float(model.objective.offset()[0])))

    def write(draft: Draft) -> Draft:
        constraints = respelled(following(draft, feasible)).constraints
        matrix = as_entries(G.reshape(-1), G.ids.shape, Writer(draft.scope).expression)
        sign = draft.users_sign
        draft = draft.with_cost(sign, signed(sign, Computed(clear_rank, (), matrix)), back)
        caveat = "So `value` counts the clear singular values of this answer, whose rank need not be the least."
        return replace(valued_at_its_point(draft, cp.normNuc(matrix), constraints), caveat=caveat)

    return Step(
        LeastRank(feasible, G, built[0]),
        "the nuclear norm stands in for the rank, and its solution is polished to an exactly low rank",
        "relaxation",
        conditions=(Condition("every constraint is convex"),),
        bound_back=back,
        write=write,
    )


def _rank_in(objective: Nodes) -> tuple[Nodes, float] | None:
    """The matrix, and the positive weight of its rank, if that is the only term that varies."""
    terms = objective.terms().varying()
    output = objective.at(terms.node)
    if len(output) != 1 or output.kind[0] != Kind.OUTPUT or terms.weight[0] < 0:
        return None
    call = output.inner()
    template = objective.graph.calls[call.ids[0]].template
    if not isinstance(template, rank) or template.args[0].is_complex():
        return None
    G = call.inner()
    return (G.reshape(*template.args[0].shape), float(terms.weight[0])) if G.is_affine().all() else None


@standalone
def clear_rank(X: Array) -> Array:
    values = np.linalg.svd(X, compute_uv=False)
    return np.sum(values > 1e-4 * values[0]).astype(float)
