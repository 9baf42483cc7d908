"""Optimisation over orthogonal projections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import EPS, Array
from ...atoms import rank
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import rounding
from ...forms.identities import (
    HIGHEST_DEGREE,
    SAMPLES,
    Samples,
    degrees,
    floor_of,
    is_polynomial,
    match,
    unseen,
    without_constant,
)
from ...forms.monotone import peel_until
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .polishing import projection_onto
from .projection_program import Projection
from .proof import TraceProblem


@transform(Cost.DIRECT, needs=[continuous])
def fantope(model: Model) -> Step | Refusal:
    """Minimise f(Z) over symmetric Z with Z @ Z == Z and a limited rank, where f is linear on such Z.

    Their convex hull is the Fantope {0 ⪯ Z ⪯ I, trace Z = k}, on which a linear function has the same
    minimum. So f is first made linear, with Z² = Z. Exact without other constraints; those are dropped.
    """
    ids = next(
        (own.ids for own in model.arrays if np.array_equal(model.graph.distinct(own.ids.ravel()), model.variables.ids)),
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
    program, back = linear
    is_exact = np.all(used | limits) and not model.memberships and not len(model.limits)
    size = f"{most}" if fewest == most else f"{fewest} to {most}"
    return Step(
        program,
        f"the objective is linear on projections of rank {size}, so their convex hull, the Fantope, can replace them",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(
                "the constraints define orthogonal projections" + ("" if is_exact else "; the others are dropped")
            ),
            Condition("the objective is linear on projections, and the bound allows for any difference"),
        ),
        point_back=lambda basis: Z.point(projection_onto(basis)),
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
        degree = degrees(rows, model.variables)
        none, every = (self.values(rows, k * np.eye(n)) for k in (0, 1))
        slope = (every - none) / n
        miss = EPS * (np.abs(none) + np.abs(every))
        for seed, k in enumerate((1, min(2, n), 1)):
            basis = _random_basis(n, k, seed)
            miss = np.maximum(miss, np.abs(self.values(rows, basis @ basis.T) - none - slope * k))
        # Ranks are whole, so what the samples may have missed usually changes no limit.
        doubt = unseen(miss, n, 2 * degree) / np.abs(slope)
        fits = (degree <= 2) & (doubt < 0.1)
        limits = candidates.copy()
        limits[candidates] = fits
        level, doubt, slope, equal = -none[fits] / slope[fits], doubt[fits], slope[fits], model.equal[limits]
        fewest = (level - doubt)[equal | (slope < 0)].max(initial=0)
        most = (level + doubt)[equal | (slope > 0)].min(initial=n)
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
        chosen = chosen[degrees(model.rows[chosen], model.variables) <= 2]
        rows, upper, used = model.rows[chosen], ~np.tri(n, k=-1, dtype=bool), np.zeros(len(model.rows), bool)
        # Like a projection's, these rows are no longer than about 1, so no term of the identities dwarfs another.
        general = rng.normal(size=(2, n, n)) / np.sqrt(2 * n)
        symmetric = general + general.swapaxes(1, 2)
        values = np.array([self.values(rows, Z) for Z in symmetric])
        targets = np.array([(Z @ Z.T - Z)[upper] for Z in symmetric])  # half the work of Z @ Z
        entry, _ = match(values, targets, _rounding_of_squares(symmetric))
        used[chosen] = (entry >= 0) | ~values.any(axis=0)
        is_idempotent = _covers(entry, n * (n + 1) // 2)
        if not is_idempotent or np.array_equal(self.ids, self.ids.T):
            return used, is_idempotent
        # Z == Z.T makes it symmetric, and so does Z.T @ Z == Z or Z @ Z.T == Z.
        values, off = np.array([self.values(rows, Z) for Z in general]), np.triu_indices(n, 1)
        for target in (lambda Z: (Z - Z.T)[off], lambda Z: (Z.T @ Z - Z).ravel(), lambda Z: (Z @ Z.T - Z).ravel()):
            targets = np.array([target(Z) for Z in general])
            if _covers(match(values, targets, _rounding_of_squares(general))[0], targets.shape[1]):
                return used, True
        return used, False

    def linearise(self, fewest: int, most: int) -> tuple[Projection, tuple[Increasing, ...]] | None:
        """The program for trace(C Z) + c, and f with objective = f(trace(C Z) + c) on projections."""
        model, n = self.model, len(self.ids)
        peeled = peel_until(self._rank_as_trace(model.objective), model, lambda node: bool(is_polynomial(node).all()))
        if peeled is None:
            return None
        objective, constant = without_constant(peeled[0])
        back = (Increasing("shift", constant), *peeled[1])
        degree = float(degrees(objective, model.variables)[0])
        if not degree <= HIGHEST_DEGREE:
            return None
        # If f = c + <B, Z> + <M, Z²>, then on projections f = c + <B + M, Z>, and B + M is its gradient at I / 2.
        C = self._probe(objective, np.eye(n) / 2)[1]
        if degree <= 1:
            offset = float(self.values(objective, np.zeros((n, n)))[0])
            return Projection(TraceProblem(C, offset, fewest, most)), back
        if (fit := self._fit(objective, C, np.linspace(fewest, most, max(SAMPLES, int(degree) + 1)), degree)) is None:
            return None
        problem = TraceProblem(C, fit[0], fewest, most, blur=fit[1])
        return Projection(problem, floor_of(objective), lambda basis: self._cost_at(objective, basis)), back

    def _probe(self, objective: Nodes, Z: Array) -> tuple[float, Array]:
        """The value, and the slope among symmetric matrices."""
        values = self.model.at(objective, self.point(Z))
        gradient = values.gradient()[self.ids - self.model.variables.ids[0]] / self._copies
        return float(values.value[0]), (gradient + gradient.T) / 2

    @cached_property
    def _copies(self) -> Array:
        """How often each entry's variable occurs in the matrix."""
        return np.where(self.ids == self.ids.T, 2 - np.eye(len(self.ids)), 1)

    def _fit(self, objective: Nodes, C: Array, ranks: Array, degree: float) -> tuple[float, float] | None:
        samples = Samples()
        for seed, k in enumerate(ranks.round().astype(int)):
            V = _random_basis(len(C), k, seed)
            value, slope = self._probe(objective, V @ V.T)
            miss = (slope - C) @ V
            size = np.linalg.norm(slope) + np.linalg.norm(C)
            samples.add(value, np.vdot(V, C @ V), 2 * float(np.linalg.norm(miss - V @ (V.T @ miss))), float(size))
        return samples.fit(len(C), int(ranks[-1]), 2 * degree)

    def _cost_at(self, objective: Nodes, V: Array) -> float:
        """The least that the objective can be at the projection nearest to V V'."""
        value, slope = self._probe(objective, V @ V.T)
        slant = np.linalg.norm(V.T @ V - np.eye(V.shape[1])) + spectral_error(V)
        return float(value - slant * np.linalg.norm(slope))


def _rounding_of_squares(matrices: Array) -> float:
    """The rounding of the terms of an entry of Z @ Z - Z, for any of these Z. It is about that of the number 1."""
    squares = matrices**2
    longest = max(squares.sum(axis=1).max(), squares.sum(axis=2).max())
    return float(rounding(longest + np.sqrt(longest)))


def _covers(matches: Array, count: int) -> bool:
    """Whether each of so many targets was matched."""
    return bool(np.bincount(matches + 1, minlength=count + 1)[1:].all())


def _random_basis(n: int, k: int, seed: int) -> Array:
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(n, k)))[0]
