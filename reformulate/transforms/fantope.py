"""Optimisation over orthogonal projections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, largest
from ..atoms import rank
from ..certificates.proof import Condition, Increasing
from ..certificates.spectral import TraceProblem
from ..forms.graph import Kind, Nodes
from ..forms.identities import AGREEMENT, is_polynomial, match
from ..forms.model import Model
from ..forms.monotone import peel_until
from ..programs.projection import Projection
from .base import Refusal, Step, refuse_discrete


def fantope(model: Model) -> Step | Refusal:
    """Minimise f(Z) over symmetric Z with Z @ Z == Z and a limited rank, where f is linear on such Z.

    Their convex hull is the Fantope {0 ⪯ Z ⪯ I, trace Z = k}, on which a linear function has the same
    minimum. So f is first made linear, with Z² = Z. Exact without other constraints; those are dropped.
    """
    if refusal := refuse_discrete(model, memberships=True):
        return refusal
    ids = next(
        (ids for _, ids in model.graph.names if np.array_equal(model.graph.distinct(ids.ravel()), model.variables.ids)),
        None,
    )
    if ids is None or ids.ndim != 2 or len(ids) != ids.shape[1]:
        return Refusal("its only variable must be a square matrix")
    Z = _Matrix(model, ids)
    used, is_projection = Z.projection_rows()
    if not is_projection:
        return Refusal(
            "the constraints do not say that the matrix is symmetric and that Z @ Z == Z", near=bool(used.any())
        )
    limits, fewest, most = Z.ranks(~used)
    if fewest > most:
        return Refusal("no projection has the rank that is asked for", near=True)
    linear = Z.linearise(fewest, most)
    if linear is None:
        return Refusal("the objective is not linear on projections", near=True)
    C, offset, back = linear
    is_exact = np.all(used | limits) and not model.memberships and not len(model.limits)
    size = f"{most}" if fewest == most else f"{fewest} to {most}"
    return Step(
        Projection(TraceProblem(C, offset, fewest, most)),
        f"the objective is linear on projections of rank {size}, so their convex hull, the Fantope, can replace them",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(
                "the constraints define orthogonal projections" + ("" if is_exact else "; the others are dropped")
            ),
            Condition("the objective equals a linear function at random projections"),
        ),
        point_back=lambda basis: Z.point(basis @ basis.T),
        bound_back=back,
    )


@dataclass(frozen=True, eq=False)
class _Matrix:
    """A model whose variables are the entries `ids` of one square matrix."""

    model: Model
    ids: Array

    def point(self, matrix: Array) -> Array:
        return matrix.take(self._places)

    @cached_property
    def _places(self) -> Array:
        """Where each variable stands in the flattened matrix."""
        places = np.empty(len(self.model.variables), int)
        places[self.ids.ravel() - self.model.variables.ids[0]] = np.arange(self.ids.size)
        return places

    def values(self, nodes: Nodes, matrix: Array) -> Array:
        return self.model.at(nodes, self.point(matrix)).value

    def ranks(self, candidates: Array) -> tuple[Array, int, int]:
        """The rows that are affine in the rank on projections, as trace(Z) and ‖Z‖² are; and the limits they set."""
        model, n = self.model, len(self.ids)
        rows = self._rank_as_trace(model.rows[candidates])
        none, every = (self.values(rows, k * np.eye(n)) for k in (0, 1))
        slope, fits = (every - none) / n, is_polynomial(rows) & (every != none)
        for k in {1, min(2, n)}:
            miss = self.values(rows, _random_projection(n, k)) - none - slope * k
            fits &= np.abs(miss) <= AGREEMENT * (np.abs(none) + np.abs(every))
        limits = candidates.copy()
        limits[candidates] = fits
        level, equal = np.round(-none[fits] / slope[fits], 9), model.equal[limits]
        fewest, most = level[equal | (slope[fits] < 0)].max(initial=0), level[equal | (slope[fits] > 0)].min(initial=n)
        return limits, int(np.ceil(fewest)), int(np.floor(most))

    def _rank_as_trace(self, nodes: Nodes) -> Nodes:
        graph, terms = nodes.graph, nodes.terms()
        atoms = nodes.at(terms.node)
        for k in np.flatnonzero(atoms.kind == Kind.OUTPUT):
            call = atoms[[k]].children().node
            if isinstance(graph.calls[call[0]].template, rank) and np.array_equal(
                graph.children(call).node, self.ids.ravel()
            ):
                atoms = atoms.updated(k, nodes.at(self.ids.diagonal()).reduce())
        return atoms.totals(terms.row, terms.size, terms.weight)

    def projection_rows(self) -> tuple[Array, bool]:
        """The equalities that every projection meets, and whether they leave nothing else."""
        model, n, rng = self.model, len(self.ids), np.random.default_rng(0)
        chosen = np.flatnonzero(model.equal)
        chosen = chosen[is_polynomial(model.rows[chosen])]
        rows, upper, used = model.rows[chosen], ~np.tri(n, k=-1, dtype=bool), np.zeros(len(model.rows), bool)
        general = rng.normal(size=(2, n, n))
        symmetric = general + general.swapaxes(1, 2)
        values = np.array([self.values(rows, Z) for Z in symmetric])
        entry, _ = match(values, np.array([(Z @ Z.T - Z)[upper] for Z in symmetric]))  # half the work of Z @ Z
        used[chosen] = (entry >= 0) | ~values.any(axis=0)
        is_idempotent = _covers(entry, n * (n + 1) // 2)
        if not is_idempotent or np.array_equal(self.ids, self.ids.T):
            return used, is_idempotent
        # Z == Z.T makes it symmetric, and so does Z.T @ Z == Z or Z @ Z.T == Z.
        values, off = np.array([self.values(rows, Z) for Z in general]), np.triu_indices(n, 1)
        for target in (lambda Z: (Z - Z.T)[off], lambda Z: (Z.T @ Z - Z).ravel(), lambda Z: (Z @ Z.T - Z).ravel()):
            targets = np.array([target(Z) for Z in general])
            if _covers(match(values, targets)[0], targets.shape[1]):
                return used, True
        return used, False

    def linearise(self, fewest: int, most: int) -> tuple[Array, float, tuple[Increasing, ...]] | None:
        """(C, c, f) with objective = f(trace(C Z) + c) on projections."""
        model, n = self.model, len(self.ids)
        peeled = peel_until(self._rank_as_trace(model.objective), model, lambda node: bool(is_polynomial(node).all()))
        if peeled is None:
            return None
        objective, back = peeled
        # If f = c + <B, Z> + <M, Z²>, then on projections f = c + <B + M, Z>, and B + M is its gradient at I / 2.
        gradient = model.at(objective, self.point(np.eye(n) / 2)).gradient()[self.ids - model.variables.ids[0]]
        gradient /= np.where(self.ids == self.ids.T, 2 - np.eye(n), 1)
        C, offset = (gradient + gradient.T) / 2, float(self.values(objective, np.zeros((n, n)))[0])
        for k in {fewest, (fewest + most) // 2, most, min(fewest + 1, most)}:
            Z = _random_projection(n, k)
            if abs(self.values(objective, Z)[0] - offset - np.vdot(C, Z)) > AGREEMENT * (abs(offset) + n * largest(C)):
                return None
        return C, offset, back


def _covers(matches: Array, count: int) -> bool:
    """Whether each of so many targets was matched."""
    return bool(np.bincount(matches + 1, minlength=count + 1)[1:].all())


def _random_projection(n: int, k: int) -> Array:
    basis = np.linalg.qr(np.random.default_rng(k).normal(size=(n, k)))[0]
    return basis @ basis.T
