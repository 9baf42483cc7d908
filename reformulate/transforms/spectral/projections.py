"""Constraints that make a square matrix an orthogonal projection, and limit its rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np

from ...arrays import EPS, Array
from ...atoms import rank
from ...certificates.rounding import rounding
from ...forms.identities import degrees, match, unseen
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes

# Ranks are whole, so a limit on one is read if it is certain to within this.
MOST_DOUBT = 0.1


@dataclass(frozen=True, eq=False)
class SquareMatrix:
    """A model whose variables are the entries `ids` of one square matrix."""

    model: Model
    ids: Array

    @classmethod
    def of(cls, model: Model) -> "SquareMatrix | None":
        for array in model.arrays:
            ids = array.ids
            is_square = ids.ndim == 2 and len(ids) == ids.shape[1]
            may_hold_all = is_square and ids.size >= len(model.variables)
            if may_hold_all and np.array_equal(model.graph.distinct(ids.ravel()), model.variables.ids):
                return cls(model, ids)
        return None

    @property
    def order(self) -> int:
        return len(self.ids)

    def point(self, Z: Array) -> Array:
        return Z.take(self._places)

    def values(self, nodes: Nodes, Z: Array) -> Array:
        return self.model.at(nodes, self.point(Z)).value

    def value_and_slope(self, node: Nodes, Z: Array) -> tuple[float, Array]:
        """The slope is that among symmetric matrices."""
        values = self.model.at(node, self.point(Z))
        gradient = values.gradient()[self.ids - self.model.variables.ids[0]] / self._copies
        return float(values.value[0]), (gradient + gradient.T) / 2

    def with_rank_as_trace(self, nodes: Nodes) -> Nodes:
        """The same expressions on projections, with the trace for each term that is the matrix's rank."""
        if not any(isinstance(call.template, rank) for call in nodes.graph.calls.values()):
            return nodes
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        for k in np.flatnonzero(atoms.kind == Kind.OUTPUT):
            call = atoms[[k]].inner()
            is_rank = isinstance(nodes.graph.calls[call.ids[0]].template, rank)
            if is_rank and np.array_equal(call.inner().ids, self.ids.ravel()):
                atoms = atoms.updated(k, nodes.at(self.ids.diagonal()).reduce())
        return atoms.totals(terms.row, terms.size, terms.weight)

    @cached_property
    def _places(self) -> Array:
        """Where each variable stands in the flattened matrix."""
        places = np.empty(len(self.model.variables), int)
        places[self.ids.ravel() - self.model.variables.ids[0]] = np.arange(self.ids.size)
        return places

    @cached_property
    def _copies(self) -> Array:
        """How often each entry's variable occurs in the matrix."""
        return np.where(self.ids == self.ids.T, 2 - np.eye(self.order), 1)


def projection_rows(matrix: SquareMatrix) -> tuple[Array, bool]:
    """Which rows are equalities that every projection meets, and whether those leave nothing else."""
    is_met, is_idempotent, is_symmetric = _rows_as_typed(matrix)
    is_unread = matrix.model.equal & ~is_met
    if is_idempotent and is_symmetric and np.count_nonzero(is_unread) < matrix.order:
        return is_met, True
    is_found, is_projection = _rows_by_probing(matrix, matrix.model.equal if is_idempotent else is_unread, is_symmetric)
    return is_met | is_found, is_projection


def _rows_as_typed(matrix: SquareMatrix) -> tuple[Array, bool, bool]:
    """The rows that set Z or Z.T equal to the other, or to a product of two such. It takes no arithmetic.

    Then whether they make a symmetric Z idempotent, and whether they make Z symmetric.
    """
    model = matrix.model
    Z = matrix.ids

    def is_z(ids: Array) -> bool:
        return np.array_equal(ids, Z) or np.array_equal(ids, Z.T)

    products = [each for each in model.graph.matrix_products if is_z(each[0].ids) and is_z(each[1].ids)]
    is_met = np.zeros(len(model.rows), bool)
    is_symmetric = np.array_equal(Z, Z.T)
    is_idempotent = False
    for rows, one, other in _equated_matrices(model, Z.shape):
        if not is_z(one):
            one, other = other, one
        if not is_z(one):
            continue
        if np.array_equal(other, one.T):
            is_met[rows] = is_symmetric = True
        for left, right, product in products:
            if np.array_equal(other, product.ids):
                is_met[rows] = is_idempotent = True
                is_symmetric = is_symmetric or np.array_equal(left.ids, right.ids.T)  # as Z.T @ Z is
    return is_met, is_idempotent, is_symmetric


def _equated_matrices(model: Model, shape: tuple[int, ...]) -> Iterator[tuple[slice, Array, Array]]:
    """The rows and the two sides of each constraint that equates two matrices of this shape."""
    ends = np.flatnonzero(model.origin[1:] != model.origin[:-1]) + 1
    for start, stop in pairwise([0, *ends, len(model.rows)]):
        own = slice(start, stop)
        if stop - start != prod(shape) or not model.equal[own].all():
            continue
        if sides := _two_sides(model.rows[own]):
            yield own, sides[0].reshape(shape), sides[1].reshape(shape)


def _two_sides(rows: Nodes) -> tuple[Array, Array] | None:
    """The nodes a and b, if each row is a nonzero multiple of a - b."""
    if np.any(rows.kind != Kind.SUM):
        return None
    terms = rows.children()
    if terms.width == 1 and terms.weight.all() and np.all(terms.node > ONE):
        return _two_sides(rows.at(terms.node))
    if terms.width != 2:
        return None
    first, weight = terms.column(0)
    second, other_weight = terms.column(1)
    return (first, second) if weight.all() and np.array_equal(weight, -other_weight) else None


def _rows_by_probing(matrix: SquareMatrix, equalities: Array, is_symmetric: bool) -> tuple[Array, bool]:
    """Any spelling, from the rows' values at random matrices."""
    model = matrix.model
    n = matrix.order
    is_met = np.zeros(len(model.rows), bool)
    chosen = np.flatnonzero(equalities)
    if np.count_nonzero(~model.rows[chosen].is_affine()) < n * (n + 1) // 2:  # each entry of Z @ Z needs one
        return is_met, False
    chosen = chosen[degrees(model.rows[chosen], model.variables) <= 2]
    rows = model.rows[chosen]
    # Like a projection's, these rows are no longer than about 1, so no term of the identities dwarfs another.
    general = np.random.default_rng(0).normal(size=(2, n, n)) / np.sqrt(2 * n)
    is_met[chosen], is_idempotent = _idempotence(matrix, rows, general + general.swapaxes(1, 2))
    if not is_idempotent or is_symmetric:
        return is_met, is_idempotent
    return is_met, _say_symmetric(matrix, rows, general)


def _idempotence(matrix: SquareMatrix, rows: Nodes, probes: Array) -> tuple[Array, bool]:
    """At two symmetric matrices: which rows vanish or are entries of Z @ Z - Z, and whether every entry is there."""
    upper = ~np.tri(matrix.order, k=-1, dtype=bool)
    values = np.array([matrix.values(rows, Z) for Z in probes])
    targets = np.array([(Z @ Z.T - Z)[upper] for Z in probes])  # half the work of Z @ Z
    entry, _ = match(values, targets, _rounding_of_squares(probes))
    return (entry >= 0) | ~values.any(axis=0), _covers(entry, targets.shape[1])


def _say_symmetric(matrix: SquareMatrix, rows: Nodes, probes: Array) -> bool:
    """At two general matrices: whether the rows include Z == Z.T, Z.T @ Z == Z or Z @ Z.T == Z."""
    above_diagonal = np.triu_indices(matrix.order, 1)
    identities = (
        lambda Z: (Z - Z.T)[above_diagonal],
        lambda Z: (Z.T @ Z - Z).ravel(),
        lambda Z: (Z @ Z.T - Z).ravel(),
    )
    values = np.array([matrix.values(rows, Z) for Z in probes])
    for identity in identities:
        targets = np.array([identity(Z) for Z in probes])
        entry, _ = match(values, targets, _rounding_of_squares(probes))
        if _covers(entry, targets.shape[1]):
            return True
    return False


def _rounding_of_squares(matrices: Array) -> float:
    """The rounding of the terms of an entry of Z @ Z - Z, for any of these Z. It is about that of the number 1."""
    squares = matrices**2
    longest = max(squares.sum(axis=1).max(), squares.sum(axis=2).max())
    return float(rounding(longest + np.sqrt(longest)))


def _covers(matches: Array, count: int) -> bool:
    """Whether each of so many targets was matched."""
    return bool(np.bincount(matches + 1, minlength=count + 1)[1:].all())


@dataclass(frozen=True, eq=False)
class RankLimits:
    """The `rows` that are affine in the rank on projections, as trace(Z) and ‖Z‖² are; and the limits that they set."""

    rows: Array
    fewest: int
    most: int

    @classmethod
    def among(cls, candidates: Array, matrix: SquareMatrix) -> "RankLimits":
        model = matrix.model
        n = matrix.order
        rows = matrix.with_rank_as_trace(model.rows[candidates])
        degree = degrees(rows, model.variables)
        offset, slope, miss = _line_in_rank(rows, matrix)
        doubt = unseen(miss, n, 2 * degree) / np.abs(slope)
        fits = (degree <= 2) & (doubt < MOST_DOUBT)
        is_limit = np.zeros(len(model.rows), bool)
        is_limit[candidates] = fits
        level = -offset[fits] / slope[fits]
        is_lower = model.equal[is_limit] | (slope[fits] < 0)
        is_upper = model.equal[is_limit] | (slope[fits] > 0)
        fewest = (level - doubt[fits])[is_lower].max(initial=0)
        most = (level + doubt[fits])[is_upper].min(initial=n)
        return cls(is_limit, int(np.ceil(fewest)), int(np.floor(most)))


def _line_in_rank(rows: Nodes, matrix: SquareMatrix) -> tuple[Array, Array, Array]:
    """Each row's offset and slope between rank 0 and full rank, and how far random projections miss that line."""
    n = matrix.order
    at_zero = matrix.values(rows, np.zeros((n, n)))
    at_identity = matrix.values(rows, np.eye(n))
    slope = (at_identity - at_zero) / n
    miss = EPS * (np.abs(at_zero) + np.abs(at_identity))
    for seed, k in enumerate((1, min(2, n), 1)):
        basis = random_basis(n, k, seed)
        miss = np.maximum(miss, np.abs(matrix.values(rows, basis @ basis.T) - at_zero - slope * k))
    return at_zero, slope, miss


def random_basis(n: int, k: int, seed: int) -> Array:
    basis, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(n, k)))
    return basis
