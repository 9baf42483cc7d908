"""The mixing rate of a symmetric Markov chain."""

import cvxpy as cp
import numpy as np

from ..atoms import slem
from ..certificates.proof import Condition
from ..forms.graph import Call, Kind, Nodes
from ..forms.identities import vanishes_on_equalities
from ..forms.model import Model
from ..forms.normal import Substitution
from ..forms.text import show, show_names
from .base import Refusal, Step


def slem_to_norm(model: Model) -> Step | Refusal:
    """slem(W) becomes the spectral norm ‖W - 11'/n‖, which is convex.

    Exact where W is symmetric and stochastic: its largest eigenvalue is then 1, along the vector of ones.
    """
    if not any(isinstance(call.template, slem) for call in model.graph.calls.values()):
        return Refusal("there is no slem")
    model, graph, changes = model.normal, model.graph, []
    for node in model.parts(Kind.CALL).ids:
        template, atom = graph.calls[node].template, model.rows.at([node + 1])
        if not isinstance(template, slem) or template.args[0].is_complex():
            continue
        n = template.args[0].shape[0]
        W = atom.at(graph.children(np.array([node])).node).reshape(n, n)
        if missing := _missing(W, model):
            return Refusal(f"the matrix W in {show(atom)} is not known to be {missing}", near=True)
        norm = graph.call(Call(cp.sigma_max(cp.Variable((n, n))), (None,)), (W - 1 / n).ids.ravel())
        changes.append((show(atom), f"cp.norm(W - 1 / {n}, 2), where W is that matrix in {show_names(W)}"))
        model = model.mapped(Substitution(atom, norm.reshape(1)))
    if not changes:
        return Refusal("there is no slem of a real matrix")
    conditions = (Condition("the matrix is symmetric and nonnegative, and its rows sum to 1"),)
    return Step(
        model, "the second eigenvalue's modulus is a spectral norm", conditions=conditions, changes=tuple(changes)
    )


def _missing(W: Nodes, model: Model) -> str | None:
    if not vanishes_on_equalities(W - W.at(W.ids.T), model):
        return "symmetric; add W == W.T"
    if not vanishes_on_equalities(W.reduce() - 1.0, model):
        return "stochastic; add cp.sum(W, axis=1) == 1"
    low = model.ranges.of(W)[0]
    return None if np.all(np.maximum(low, low.T) >= 0) else "nonnegative; add W >= 0"
