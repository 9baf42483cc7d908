"""The mixing rate of a symmetric Markov chain."""

import cvxpy as cp
import numpy as np

from ...atoms import slem
from ...certificates.proof import Condition, Increasing
from ...forms.identities import vanishes_on_equalities
from ...graph.calls import Call
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom

_SIGNS = "nonnegative; add W >= 0"


@transform(Cost.REWRITE, needs=[atom(slem)])
def slem_to_norm(model: Model) -> Step | Refusal:
    """slem(W) becomes the spectral norm ‖W - 11'/n‖, which is convex.

    Exact where W is symmetric and stochastic: its largest eigenvalue is then 1, along the vector of ones.
    """
    model = original = model.normal
    graph = model.graph
    back: tuple[Increasing, ...] = ()
    for node in model.parts(Kind.CALL).ids:
        template = graph.calls[node].template
        atom = model.rows.at([node + 1])
        if not isinstance(template, slem) or template.args[0].is_complex():
            continue
        n = template.args[0].shape[0]
        W = atom.at(graph.children(np.array([node])).node).reshape(n, n)
        missing = _missing(W, model)
        # With negative entries another eigenvalue may pass 1. Then slem >= 1, so only norms below 1 are bounds.
        if missing == _SIGNS and _is_whole_objective(atom, model):
            missing = None
            back = (Increasing("cap", float(model.objective.terms().weight[0])),)
        if missing:
            return Refusal(f"the matrix W in {show(atom)} is not known to be {missing}", near=True, leads=True)
        norm = graph.call(Call(cp.sigma_max(cp.Variable((n, n))), (None,)), (W - 1 / n).ids.ravel())
        model = model.mapped(Substitution(atom, norm.reshape(1)))
    if model is original:
        return Refusal("there is no slem of a real matrix")
    properties = "symmetric" if back else "symmetric and nonnegative"
    return Step(
        model,
        "the second eigenvalue's modulus is a spectral norm",
        "relaxation" if back else "equivalence",
        conditions=(Condition(f"the matrix is {properties}, and its rows sum to 1"),),
        bound_back=back,
    )


def _is_whole_objective(atom: Nodes, model: Model) -> bool:
    """Whether a positive multiple of the atom is minimised, and the atom occurs nowhere else."""
    goal = model.objective.terms()
    return np.array_equal(goal.node, atom.ids) and goal.weight[0] > 0 and not involves(model.rows, atom).any()


def _missing(W: Nodes, model: Model) -> str | None:
    if not vanishes_on_equalities(W - W.at(W.ids.T), model):
        return "symmetric; add W == W.T"
    if not vanishes_on_equalities(W.reduce() - 1.0, model):
        return "stochastic; add cp.sum(W, axis=1) == 1"
    low = model.ranges.of(W)[0]
    return None if np.all(np.maximum(low, low.T) >= 0) else _SIGNS
