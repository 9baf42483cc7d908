"""Recognises polynomials by their values at random points, whatever their spelling.

Two polynomials that agree at a random point of an irreducible set agree on all of it, with
probability one. That costs one evaluation, where expanding a product of matrices would cost n³ terms.
"""

import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression
from scipy.sparse.linalg import lsqr

from ..arrays import Array, largest
from .graph import Kind, Nodes
from .model import Model
from .normal import is_whole, simplify

# Values agree when they differ by less than this share of their terms.
AGREEMENT = 1e-12


def is_polynomial(nodes: Nodes) -> Array:
    graph = nodes.graph
    fits = np.ones(graph.size, bool)
    for kind, ids in graph.layers(nodes.ids):
        children = graph.children(ids)
        inner = fits[children.node]
        if kind == Kind.PRODUCT:
            inner &= is_whole(children.weight) & (children.weight >= 0)
        elif kind == Kind.CALL:
            atoms = [graph.calls[node].template for node in ids]
            inner &= np.array([isinstance(a, AffAtom) and not isinstance(a, DivExpression) for a in atoms])[
                children.row
            ]
        fits[ids] = children.all(inner) & (kind in (Kind.SUM, Kind.PRODUCT, Kind.CALL, Kind.OUTPUT))
    return fits[nodes.ids]


def vanishes_on_equalities(nodes: Nodes, model: Model) -> bool:
    """Whether the linear equalities alone make these affine expressions zero."""
    nodes, rows = simplify(nodes.reshape(-1)), model.rows[model.equal & model.rows.is_affine()]
    if not nodes.is_affine().all():
        return False
    (A, b), (C, d) = rows.affine(model.variables), nodes.affine(model.variables)
    unit = 1 / np.maximum(abs(A).sum(axis=1), np.finfo(float).tiny)
    x = np.random.default_rng(0).normal(size=len(model.variables))
    for _ in range(2 * (len(b) > 0)):
        x -= lsqr(A * unit[:, None], (A @ x + b) * unit, atol=1e-15, btol=1e-15, conlim=0)[0]
    return bool(np.all(np.abs(C @ x + d) <= 100 * AGREEMENT * (abs(C) @ (np.abs(x) + 1) + np.abs(d))))


def match(values: Array, targets: Array) -> tuple[Array, Array]:
    """For each column of `values`, the column of `targets` that it is a multiple of, or -1; and the multiple.

    Each has two rows: the functions at two random points.
    """
    with np.errstate(all="ignore"):
        keys, known = np.arctan(values[0] / values[1]), np.arctan(targets[0] / targets[1])
        order, queries = np.argsort(known), np.argsort(keys)  # a search in order stays in the cache
        known, nearest = known[order], np.empty(len(keys), int)
        nearest[queries] = order[np.searchsorted((known[:-1] + known[1:]) / 2, keys[queries])]
        target = targets.take(nearest, axis=1)
        multiple = np.sum(values * target, axis=0) / np.sum(target**2, axis=0)
        fits = np.abs(values - multiple * target).max(axis=0) <= AGREEMENT * np.abs(multiple) * largest(targets)
    return np.where(fits & (multiple != 0), nearest, -1), multiple
