"""The nearest matrix of limited rank."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..arrays import Array, largest
from ..atoms import rank
from ..certificates.proof import Condition, Increasing
from ..forms.graph import ONE, Kind, Nodes
from ..forms.identities import AGREEMENT
from ..forms.model import Model
from ..forms.monotone import polynomial_within
from ..forms.normal import simplify
from ..forms.values import Values
from ..programs.low_rank import LowRank
from .base import Refusal, Step, refuse_discrete


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A matrix G of the model whose rank is at most `rank`, with its columns and rows in the given spans."""

    G: Nodes
    rank: int
    is_symmetric: bool
    is_semidefinite: bool
    spans: tuple[Array | None, Array | None]  # orthonormal bases; None for the whole space
    point: Callable[[Array, Array], Array]  # of the model, at which G = left @ right.T
    rows: int  # how many constraints that takes care of


def low_rank(model: Model) -> Step | Refusal:
    """Minimise ‖Y - G‖² where rank(G) <= k, or G is a product U @ V.T or Z @ Z.T with k columns.

    The best G projects Y onto its top singular vectors; a semidefinite G first drops Y's negative
    eigenvalues. Exact without weights, masks or other constraints; such constraints are dropped.
    """
    if refusal := refuse_discrete(model, memberships=True):
        return refusal
    if (candidate := _limited_by_rank(model) or _limited_by_factors(model)) is None:
        return Refusal("no matrix has a limited rank")
    peeled = polynomial_within(model.objective, model)
    distance = peeled and _distance(model, peeled[0], candidate)
    if not peeled or not distance:
        return Refusal(
            "the objective is not the unweighted distance from that low-rank matrix to a given one", near=True
        )
    weight, Y, offset = distance
    columns, rows = candidate.spans
    inner = Y if columns is None else columns.T @ Y
    inner = inner if rows is None else inner @ rows
    if candidate.is_semidefinite:
        values, vectors = np.linalg.eigh(inner)
        inner = (vectors * np.maximum(values, 0)) @ vectors.T
    if inner is not Y:
        offset += weight * np.sum((Y - _outward(rows, _outward(columns, inner).T).T) ** 2)
    is_wide = inner.shape[1] > len(inner)
    tall = inner.T if is_wide else inner

    def point_back(V: Array) -> Array:
        if candidate.is_symmetric:
            values, turn = np.linalg.eigh(V.T @ inner @ V)
            right = V @ turn * np.sqrt(np.abs(values))
            left = right * np.sign(values)
        else:
            left, right = (V, tall @ V) if is_wide else (tall @ V, V)
        return candidate.point(_outward(columns, left), _outward(rows, right))

    is_exact = candidate.rows == len(model.rows) + len(model.memberships) + len(model.limits)
    return Step(
        LowRank(tall, min(candidate.rank, tall.shape[1])),
        f"the nearest matrix of rank {candidate.rank} comes from the top singular vectors",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(
                "the objective equals a squared distance at a random point"
                + "; other constraints are dropped" * (not is_exact)
            ),
        ),
        point_back=point_back,
        bound_back=(Increasing("scale", weight), Increasing("shift", offset), *peeled[1]),
    )


def _outward(span: Array | None, matrix: Array) -> Array:
    return matrix if span is None else span @ matrix


def _limited_by_rank(model: Model) -> _Candidate | None:
    graph, first = model.graph, model.variables.ids[:1]
    for node, call in graph.calls.items():
        if not isinstance(call.template, rank) or call.template.args[0].is_complex():
            continue
        terms = model.rows.terms()
        limits = terms[(terms.node == node + 1) & (terms.total(terms.node != ONE) == 1)[terms.row]]
        limits = limits[(limits.weight > 0) | model.equal[limits.row]]
        G = model.rows.at(graph.children(np.array([node])).node).reshape(*call.template.args[0].shape)
        if len(limits.row) != 1 or not np.all(G.kind == Kind.VARIABLE) or np.ptp(G.ids) + 1 != len(model.variables):
            continue
        is_symmetric = np.array_equal(G.ids, G.ids.T)
        most = np.floor(1e-9 - model.rows[limits.row].offset()[0] / limits.weight[0])
        is_semidefinite = is_symmetric and any(
            np.array_equal(simplify(cone.arguments).ids, G.ids.ravel())
            for cone in model.memberships
            if cone.name == "PSD"
        )

        def point(left: Array, right: Array, G: Nodes = G) -> Array:
            x = np.zeros(len(model.variables))
            x[G.ids - first] = left @ right.T
            return x

        if most >= 0 and (is_symmetric or G.ids.size == len(model.variables)):
            return _Candidate(G, int(most), is_symmetric, is_semidefinite, (None, None), point, 1 + is_semidefinite)
    return None


def _limited_by_factors(model: Model) -> _Candidate | None:
    for left, right, G in model.graph.matrix_products:
        if left.ids.shape[1] >= max(G.ids.shape) or not np.isin(model.graph.below(left.ids), model.variables.ids).any():
            continue
        left, right = simplify(left), simplify(right.at(right.ids.T))
        both = model.graph.concatenate([left, right])
        if (
            not both.is_affine().all()
            or both.offset().any()
            or not np.isin(both.terms().node, model.variables.ids).all()
        ):
            continue
        is_square, A = np.array_equal(left.ids, right.ids), both.affine(model.variables)[0]

        def point(U: Array, V: Array, A: sp.csr_array = A, width: int = left.ids.shape[1]) -> Array:
            U, V = (np.pad(factor, ((0, 0), (0, width - factor.shape[1]))) for factor in (U, V))
            return lsqr(A, np.append(U, V), atol=1e-15, btol=1e-15)[0]

        columns = _span(left, model)
        return _Candidate(
            G,
            left.ids.shape[1],
            is_square,
            is_square,
            (columns, columns if is_square else _span(right, model)),
            point,
            0,
        )
    return None


def _span(factor: Nodes, model: Model) -> Array | None:
    """Where a factor's columns can lie, as for one that is centred."""
    A = factor.affine(model.variables)[0]
    if A.nnz <= A.shape[0] and len(np.unique(A.indices)) == A.shape[0]:
        return None
    A = A.reshape(len(factor), -1).tocsr()
    return sla.orth((A @ A.T).toarray(), rcond=1e-13)


def _distance(model: Model, objective: Nodes, candidate: _Candidate) -> tuple[float, Array, float] | None:
    """(a, Y, c) with the objective equal to a ‖G - Y‖² + c."""
    G, count = candidate.G, len(model.variables)
    degree = 1 if np.all(G.kind == Kind.VARIABLE) else 2
    watched = model.variables if degree == 1 else model.graph.concatenate([model.variables, G])
    origin = Values(objective, watched, np.zeros(len(watched)))
    start, slope = origin.value[0], origin.gradient()
    slope = slope[G.ids - model.variables.ids[0]] if degree == 1 else slope[count:].reshape(G.ids.shape)
    if candidate.is_symmetric:
        slope = slope / (2 - np.eye(len(slope))) if degree == 1 else (slope + slope.T) / 2
    rng, size = np.random.default_rng(0), largest(slope) or 1.0

    def curvature() -> tuple[float, float]:
        """The weight a as seen from a random point with G of this size, and the size of what it is a difference of."""
        x = (rng.random(count) - 0.4) * size ** (1 / degree)
        value, entries = model.at(objective, x).value[0], model.at(G, x).value
        square = np.vdot(entries, entries)
        return (value - start - np.vdot(entries, slope)) / square, (abs(value) + abs(start)) / square

    weight, blur = curvature()
    for _ in range(3):
        if not blur < 300 * weight:  # G was too small beside Y
            size *= (blur / max(weight, 1e-12 * blur)) ** 0.5
            weight, blur = curvature()
    if not (weight > 0 and abs(curvature()[0] - weight) <= AGREEMENT * blur):
        return None
    Y = slope / (-2 * weight)
    offset = start - weight * np.vdot(Y, Y)
    return weight, Y, float(offset) if abs(offset) > AGREEMENT * abs(start) else 0.0
