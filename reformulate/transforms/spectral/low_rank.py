"""The nearest matrix of limited rank."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ...arrays import Array, dense, require_room
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...forms.monotone import polynomial_within
from ...graph.model import Model
from ...programs.pencil import is_clearly_definite
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft, Solved
from ...writing.replacing import named, value_at
from ...writing.trees import shaped
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .distances import Distance
from .hulls import Fantope
from .limited_rank import RankConstraint, ThinProduct
from .low_rank_program import LowRank
from .spans import Span

_NOT_A_DISTANCE = Refusal(
    "the objective is not the unweighted distance from that low-rank matrix to a given one", near=True
)


@transform(Cost.DIRECT, needs=[continuous])
def low_rank(model: Model) -> Step | Refusal:
    """Minimise ‖Y - G‖² where rank(G) <= k, or G is a product U @ V.T or Z @ Z.T with k columns.

    The best G projects Y onto its top singular vectors; a semidefinite G first drops Y's negative
    eigenvalues. Exact without weights, masks, other constraints or ties among the entries, as in a Hankel
    matrix. Such constraints and ties are dropped.
    """
    matrix = RankConstraint.of(model) or ThinProduct.of(model)
    if matrix is None:
        return Refusal("no matrix has a limited rank")
    if isinstance(matrix, RankConstraint) and matrix.always_holds:
        others = np.delete(np.arange(len(model.rows)), matrix.row)
        return Step(model.keeping(others), f"every matrix of that shape has a rank of at most {matrix.rank}")
    peeled = polynomial_within(model.objective, model)
    if peeled is None:
        return _NOT_A_DISTANCE
    polynomial, outer_functions = peeled
    distance = Distance.of(polynomial, matrix.G)
    if distance is None or not distance.is_unweighted:
        return _NOT_A_DISTANCE
    target = _Target.of(distance.target, matrix)
    is_alone = matrix.constraints_used == len(model.rows) + len(model.memberships) + len(model.limits)
    is_free = matrix.is_untied and target.columns.is_filled and target.rows.is_filled
    dropped = "" if is_alone else "; other constraints are dropped"
    dropped += "" if is_free else "; ties among the entries are dropped"
    is_exact = is_alone and is_free
    program = LowRank(target.tall, min(matrix.rank, target.tall.shape[1]))
    back = (*distance.bound_back, *outer_functions)

    def write(draft: Draft) -> Draft:
        hull = Fantope(program.projection.problem)
        unreachable = target.bound_back[:1]  # the rest only allows for rounding
        point = _written_point(matrix, target, hull)
        written = hull.in_place_of(draft, point, (*unreachable, *back))
        # A close fit is lost in the difference of two traces, but not in the residual itself.
        return replace(written, value=value_at(draft, point)) if is_exact else written

    return Step(
        program,
        f"the nearest matrix of rank {matrix.rank} comes from the top singular vectors",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition(f"the objective is a squared distance{dropped}"),),
        point_back=lambda V: matrix.point(*target.factors(V)),
        bound_back=(*target.bound_back, *back),
        write=write,
    )


def with_distance_outside(outside: float, error: float) -> tuple[Increasing, ...]:
    """From a squared distance within a subspace to the whole, whose root may be off by `error`."""
    return Increasing("shift", outside), Increasing("power", 0.5), Increasing("shift", -error), Increasing("power", 2)


@dataclass(frozen=True, eq=False)
class _Target:
    """The part of Y that G could match at any rank, in the bases of the spans of G's columns and rows.

    `bound_back` leads from the squared distance to that part to the squared distance to Y itself.
    """

    reachable: Array
    columns: Span
    rows: Span
    is_symmetric: bool
    bound_back: tuple[Increasing, ...] = ()

    @classmethod
    def of(cls, Y: Array, matrix: RankConstraint | ThinProduct) -> "_Target":
        columns, rows = matrix.spans()
        columns = columns.needed_for(Y)
        rows = columns if matrix.is_symmetric else rows.needed_for(Y.T)
        reachable = rows.inward(columns.inward(Y).T).T
        if matrix.is_semidefinite and not _is_symmetric_and_definite(reachable):
            reachable = _semidefinite_part(reachable)
        elif columns.is_whole and rows.is_whole:
            return cls(Y, columns, rows, matrix.is_symmetric)
        outside = float(np.sum((Y - rows.outward(columns.outward(reachable).T).T) ** 2))
        # That part is computed with an error, which moves the distance by no more than its own norm.
        error = 2 * spectral_error(Y) + (columns.tilt + rows.tilt) * float(np.linalg.norm(Y))
        return cls(reachable, columns, rows, matrix.is_symmetric, with_distance_outside(outside, error))

    @property
    def is_wide(self) -> bool:
        return self.reachable.shape[1] > len(self.reachable)

    @property
    def tall(self) -> Array:
        return self.reachable.T if self.is_wide else self.reachable

    def factors(self, V: Array) -> tuple[Array, Array]:
        """(left, right) with G = left @ right.T, from the top right singular vectors of `tall`."""
        if self.is_symmetric:
            values, turn = np.linalg.eigh(V.T @ self.reachable @ V)
            right = V @ turn * np.sqrt(np.abs(values))
            left = right * np.sign(values)
        elif self.is_wide:
            left = V
            right = self.tall @ V
        else:
            left = self.tall @ V
            right = V
        return self.columns.outward(left), self.rows.outward(right)


def _written_point(matrix: RankConstraint | ThinProduct, target: _Target, hull: Fantope) -> Solved:
    """What `factors` and the matrix's `point` do, as trees."""
    Y = named(target.reachable, "Y")
    if isinstance(matrix, RankConstraint):
        P = hull.projection
        return [(P @ (Y @ P) if target.is_symmetric else P @ Y if target.is_wide else Y @ P, matrix.G)]
    V = hull.basis
    if target.is_symmetric:
        halves = [Computed(scaled_to_factor, V.shape, V, Y)] * 2
    else:
        halves = [V, Y.T @ V] if target.is_wide else [Y @ V, V]
    sides = zip(halves, (target.columns, target.rows))
    factors = [half if span.is_whole else named(span.basis, "span") @ half for half, span in sides]
    if missing := matrix.rank - V.shape[1]:
        factors = [cp.hstack([factor, np.zeros((factor.shape[0], missing))]) for factor in factors]
    pieces = list(zip(factors, (matrix.left, matrix.right)))[: 1 if target.is_symmetric else 2]
    entries = matrix.model.graph.concatenate([nodes for _, nodes in pieces])
    variables = matrix.model.variables
    if np.array_equal(np.sort(entries.ids), variables.ids):
        return pieces
    require_room(len(entries) * len(variables))
    to_variables = named(np.linalg.pinv(dense(entries.affine(variables)[0])), "to_variables")
    vectors = [shaped(factor, (factor.size,)) for factor, _ in pieces]
    return to_variables @ (cp.hstack(vectors) if len(vectors) > 1 else vectors[0])


@standalone
def scaled_to_factor(V: Array, Y: Array) -> Array:
    values, turn = np.linalg.eigh(V.T @ Y @ V)
    return V @ turn * np.sqrt(np.abs(values))


def _is_symmetric_and_definite(Y: Array) -> bool:
    return np.array_equal(Y, Y.T) and is_clearly_definite(Y)


def _semidefinite_part(Y: Array) -> Array:
    values, vectors = np.linalg.eigh((Y + Y.T) / 2)
    return (vectors * np.maximum(values, 0)) @ vectors.T
