"""The nearest matrix of limited rank."""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ...arrays import Array, dense
from ...atoms import rank
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import rounded_down
from ...forms.identities import RESEMBLANCE
from ...forms.monotone import polynomial_within
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import simplify
from ...programs.elimination import CLEAR, Elimination, balanced_solution
from ...programs.pencil import is_clearly_definite
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .distances import Distance
from .low_rank_program import LowRank


@dataclass(frozen=True, eq=False)
class _Span:
    """An orthonormal basis, or None for the whole space; and how far it may lean out of the true span."""

    basis: Array | None = None
    tilt: float = 0.0

    def inward(self, matrix: Array) -> Array:
        return matrix if self.basis is None else self.basis.T @ matrix

    def needed_for(self, Y: Array) -> "_Span":
        """The whole space, if Y's columns lie in the span anyway: that relaxes nothing, and adds no error."""
        if self.basis is None:
            return self
        outside = np.linalg.norm(Y - self.outward(self.inward(Y)), axis=0)
        return self if np.any(outside > self.tilt * np.linalg.norm(Y, axis=0)) else _Span()

    def outward(self, matrix: Array) -> Array:
        return matrix if self.basis is None else self.basis @ matrix


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A matrix G of the model whose rank is at most `rank`, with its columns and rows in the given spans."""

    G: Nodes
    rank: int
    is_symmetric: bool
    is_semidefinite: bool
    spans: tuple[_Span, _Span]
    point: Callable[[Array, Array], Array]  # of the model, at which G = left @ right.T
    limit: Array  # the row that limits the rank, if there is one


@transform(Cost.DIRECT, needs=[continuous])
def low_rank(model: Model) -> Step | Refusal:
    """Minimise ‖Y - G‖² where rank(G) <= k, or G is a product U @ V.T or Z @ Z.T with k columns.

    The best G projects Y onto its top singular vectors; a semidefinite G first drops Y's negative
    eigenvalues. Exact without weights, masks or other constraints; such constraints are dropped.
    """
    if (candidate := _limited_by_rank(model) or _limited_by_factors(model)) is None:
        return Refusal("no matrix has a limited rank")
    if len(candidate.limit) and candidate.rank >= min(candidate.G.ids.shape) and not model.equal[candidate.limit].any():
        others = np.setdiff1d(np.arange(len(model.rows)), candidate.limit)
        return Step(model.keeping(others), f"every matrix of that shape has a rank of at most {candidate.rank}")
    peeled = polynomial_within(model.objective, model)
    distance = peeled and Distance.of(peeled[0], candidate.G)
    if not peeled or not distance or np.ptp(distance.weights) > RESEMBLANCE * distance.weights.min():
        return Refusal(
            "the objective is not the unweighted distance from that low-rank matrix to a given one", near=True
        )
    columns, rows = (span.needed_for(Y) for span, Y in zip(candidate.spans, (distance.target, distance.target.T)))
    if candidate.is_symmetric:
        rows = columns
    inner, inner_back = _reachable(distance.target, columns, rows, candidate.is_semidefinite)
    # Where the weights differ in their last digits, the least of them still gives a bound.
    scale, shift = Increasing("scale", float(distance.weights.min())), Increasing("shift", distance.least)
    is_wide = inner.shape[1] > len(inner)
    tall = inner.T if is_wide else inner

    def point_back(V: Array) -> Array:
        if candidate.is_symmetric:
            values, turn = np.linalg.eigh(V.T @ inner @ V)
            right = V @ turn * np.sqrt(np.abs(values))
            left = right * np.sign(values)
        else:
            left, right = (V, tall @ V) if is_wide else (tall @ V, V)
        return candidate.point(columns.outward(left), rows.outward(right))

    met = len(candidate.limit) * (1 + candidate.is_semidefinite)
    is_exact = met == len(model.rows) + len(model.memberships) + len(model.limits)
    return Step(
        LowRank(tall, min(candidate.rank, tall.shape[1])),
        f"the nearest matrix of rank {candidate.rank} comes from the top singular vectors",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition("the objective is a squared distance" + ("" if is_exact else "; other constraints are dropped")),
        ),
        point_back=point_back,
        bound_back=(*inner_back, scale, shift, *peeled[1]),
    )


def _reachable(Y: Array, columns: _Span, rows: _Span, is_semidefinite: bool) -> tuple[Array, tuple[Increasing, ...]]:
    """The part of Y that G could match at any rank, in the spans' bases; and the way to the distance from Y itself.

    That part is computed with an error, which moves the distance by no more than its own norm.
    """
    inner = rows.inward(columns.inward(Y).T).T
    is_whole = columns.basis is None and rows.basis is None
    if is_semidefinite and not (np.array_equal(inner, inner.T) and is_clearly_definite(inner)):
        values, vectors = np.linalg.eigh((inner + inner.T) / 2)
        inner = (vectors * np.maximum(values, 0)) @ vectors.T
    elif is_whole:
        return Y, ()
    outside = float(np.sum((Y - rows.outward(columns.outward(inner).T).T) ** 2))
    error = 2 * spectral_error(Y) + (columns.tilt + rows.tilt) * float(np.linalg.norm(Y))
    return inner, (
        Increasing("shift", outside),
        Increasing("power", 0.5),
        Increasing("shift", -error),
        Increasing("power", 2),
    )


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
        level = -model.rows[limits.row].offset() / limits.weight
        most = rounded_down(level, np.abs(level) + 1)[0]
        is_semidefinite = is_symmetric and any(
            np.array_equal(simplify(cone.arguments).ids, G.ids.ravel())
            for cone in model.memberships
            if cone.is_a(cp.PSD)
        )

        def point(left: Array, right: Array, G: Nodes = G) -> Array:
            x = np.zeros(len(model.variables))
            x[G.ids - first] = left @ right.T
            return x

        if most >= 0 and (is_symmetric or G.ids.size == len(model.variables)):
            return _Candidate(G, int(most), is_symmetric, is_semidefinite, (_Span(), _Span()), point, limits.row)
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
            return balanced_solution(A, np.append(U, V))

        columns = _span(left, model)
        return _Candidate(
            G,
            left.ids.shape[1],
            is_square,
            is_square,
            (columns, columns if is_square else _span(right, model)),
            point,
            np.zeros(0, int),
        )
    return None


def _span(factor: Nodes, model: Model) -> _Span:
    """Where a factor's columns can lie, as for one that is centred. A span that is too large would only relax."""
    A = factor.affine(model.variables)[0]
    if A.nnz <= A.shape[0] and len(np.unique(A.indices)) == A.shape[0]:
        return _Span()
    A = A.reshape(len(factor), -1).tocsc()
    columns = np.unique(dense(A[:, np.diff(A.indptr) > 0]), axis=1)
    elimination = Elimination.of(columns, CLEAR)
    if elimination.null_space() is not None:
        columns = columns[:, elimination.pivots]
    if not 0 < columns.shape[1] < len(columns):
        return _Span()
    columns /= np.linalg.norm(columns, axis=0)
    basis, values, _ = sla.svd(columns, full_matrices=False)
    return _Span(basis, spectral_error(columns) / max(values[-1], spectral_error(columns)))
