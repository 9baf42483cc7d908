"""Other ways to say that a matrix is semidefinite, as cones on one real matrix."""

import cvxpy as cp
import numpy as np

from ..graph.calls import Call
from ..graph.model import Membership, Model
from ..graph.nodes import Kind, Nodes
from ..graph.normal import simplify


def with_real_cones(model: Model) -> Model:
    """A complex matrix is semidefinite where [[Re, -Im], [Im, Re]] is."""
    cones = tuple(map(_real, model.memberships))
    return model if cones == model.memberships else model.edited(memberships=cones).with_ranges_of(model)


def _real(cone: Membership) -> Membership:
    if not cone.is_a(cp.PSD) or cone.matrix is not None or cone.call.template.args[0].ndim != 2:
        return cone
    parts = cone.arguments.reshape(2, *cone.call.template.args[0].shape)
    real, imaginary = parts.ids
    return _cone(parts.at(np.block([[real, (-parts[1]).ids], [imaginary, real]])), cone.origin)


def with_cones_for_eigenvalues(model: Model) -> Model:
    """A row lambda_max(M) + a <= 0 is M + a I << 0, where M is real and not affine. Its symmetry is not required."""
    graph = model.graph
    if not graph.calls:
        return model
    terms = model.rows.terms()
    cones = {}
    for place in np.flatnonzero((model.rows.at(terms.node).kind == Kind.OUTPUT) & (terms.weight > 0)):
        row = terms.row[place]
        (node,) = graph.inputs(terms.node[place])
        atom = graph.calls[node].template
        entries = Nodes(graph, graph.inputs(node))
        is_real_matrix = isinstance(atom, cp.lambda_max) and atom.args[0].ndim == 2 and not atom.args[0].is_complex()
        if is_real_matrix and not model.equal[row] and not entries.is_affine().all():
            limit = entries.at(terms.node[place]) - model.rows[row] / terms.weight[place]
            room = limit * np.eye(atom.args[0].shape[0]) - entries.reshape(*atom.args[0].shape)
            cones[row] = _cone(room, model.origin[row])
    if not cones:
        return model
    kept = model.keeping(~np.isin(np.arange(len(model.rows)), list(cones)))
    return kept.edited(memberships=(*model.memberships, *cones.values())).with_ranges_of(model)


def _cone(matrix: Nodes, origin: int) -> Membership:
    return Membership(Call(cp.PSD(cp.Variable(matrix.ids.shape)), (None,)), simplify(matrix.reshape(-1)), origin)
