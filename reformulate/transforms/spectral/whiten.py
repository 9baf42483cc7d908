"""Fits of limited rank that are weighted on either side, as reduced-rank regression is."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ...arrays import Array, Sparse, dense, positions, require_room
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import cancelled
from ...forms.monotone import under_roots
from ...graph.model import Model
from ...programs.elimination import CLEAR, Elimination
from ...writing.draft import Draft, Solved
from ...writing.replacing import named, value_at
from ...writing.trees import Tree, shaped
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .hulls import Fantope
from .kronecker import TwoSidedFit
from .low_rank import with_distance_outside
from .low_rank_program import LowRank
from .polishing import orthonormalised
from .squares import Squares, pseudo_inverse
from .unknowns import Unknown

_NOT_A_FIT = Refusal("the objective is not a least-squares fit of that matrix, weighted by rows and by columns")


@transform(Cost.DIRECT, needs=[continuous])
def whiten(model: Model) -> Step | Refusal:
    """Minimise ‖Y - A G C' - F T‖² over a free T and a G of limited rank, which may be typed as U @ V.T.

    A holds regressors, weights of rows or a ridge; C, weights of columns; F, an intercept. Taking F's span out of A and
    Y removes T. In orthonormal bases for A and C, what is left is the distance to a matrix of the same rank.
    Exact without other constraints; those are dropped.
    """
    unknown = Unknown.of(model)
    if unknown is None:
        return Refusal("no matrix of free entries has a limited rank")
    polynomial, outer_functions = under_roots(model.objective)
    squares = Squares.in_any_metric(polynomial)
    residuals = None if len(squares.rest) else _Residuals.of(squares, unknown)
    if residuals is None:
        return _NOT_A_FIT
    fit = TwoSidedFit.of(residuals.on_matrix, residuals.on_free, residuals.offset, unknown.shape)
    whitened = None if fit is None else _Whitened.of(fit)
    if whitened is None:
        return _NOT_A_FIT
    program = LowRank(whitened.Y, min(unknown.rank, whitened.Y.shape[1]))
    is_exact = unknown.rows == len(model.rows) + len(model.memberships) + len(model.limits)
    dropped = "" if is_exact else "; other constraints are dropped"
    back = (Increasing("shift", squares.constant + residuals.constant), *outer_functions)

    def write(draft: Draft) -> Draft:
        hull = Fantope(program.projection.problem)
        point = _written_point(unknown, residuals, whitened, hull.basis)
        written = hull.in_place_of(draft, point, (Increasing("shift", whitened.outside), *back))
        return replace(written, value=value_at(draft, point)) if is_exact else written

    return Step(
        program,
        f"after whitening, the best fit of rank {unknown.rank} comes from the top singular vectors",
        "equivalence" if is_exact else "relaxation",
        conditions=(Condition(f"the objective is a least-squares fit with one weighting for each side{dropped}"),),
        point_back=lambda V: _point(unknown, residuals, whitened.to_left @ V, whitened.to_right @ V),
        bound_back=(*with_distance_outside(whitened.outside, whitened.error), *back),
        write=write,
    )


@dataclass(frozen=True, eq=False)
class _Residuals:
    """The squares are ‖on_matrix @ G.ravel() + on_free @ t + offset‖² + constant. `inverse` is that of `on_free`."""

    on_matrix: Sparse
    on_free: Sparse
    offset: Array
    constant: float
    inverse: Sparse

    @classmethod
    def of(cls, squares: Squares, unknown: Unknown) -> "_Residuals | None":
        if not len(squares.bases) or unknown.has_a_factor_among(squares.bases):
            return None
        found = unknown.affine(squares.bases)
        if found is None or not found[0].nnz:
            return None
        on_matrix, on_free = map(squares.weighted, found[:2])
        offset = np.sqrt(squares.weights) * found[2]
        varies = np.diff(on_matrix.indptr) + np.diff(on_free.indptr) > 0
        constant = float(np.sum(offset[~varies] ** 2))
        if not varies.all():
            on_matrix, on_free, offset = on_matrix[varies], on_free[varies], offset[varies]
        inverse = pseudo_inverse(on_free)
        return None if inverse is None else cls(on_matrix, on_free, offset, constant, inverse)

    def best_free(self, G: Array) -> Array:
        miss = self.on_matrix @ G.ravel() + self.offset
        t = -self.inverse @ miss
        return t - self.inverse @ (miss + self.on_free @ t)


@dataclass(frozen=True, eq=False)
class _Side:
    """An orthonormal basis for a matrix's span, which may lean out by `tilt`; and a matrix that maps to that basis."""

    basis: Array | Sparse
    inverse: Array | Sparse
    tilt: float = 0.0

    @classmethod
    def of(cls, A: Sparse, F: Array) -> "_Side | None":
        """For what is left of A outside the span of F."""
        lengths = np.sqrt((A**2).sum(axis=0))
        are_apart = np.diff(A.indptr).max() <= 1 and lengths.all()
        if are_apart and (not F.size or A.shape[0] == A.shape[1]):  # mere weights, of which there may be very many
            inverse = sp.diags_array(1 / lengths, format="csr")
            return cls(A @ inverse, inverse)
        require_room(4 * A.shape[0] * A.shape[1])
        columns = _outside(F, dense(A))
        if not columns.any():
            return None
        lengths = np.linalg.norm(columns, axis=0)
        units = 1 / np.where(lengths > 0, lengths, np.inf)
        columns = columns * units
        basis, values, turn = sla.svd(columns, full_matrices=False)
        rank = _rank(columns, values, len(columns) - F.shape[1])
        error = spectral_error(columns)
        values = np.maximum(values[:rank], error)
        return cls(basis[:, :rank], units[:, None] * turn[:rank].T / values, error / values[-1])


def _rank(columns: Array, values: Array, most: int) -> int:
    """A dependence counts only where it holds to the rounding of each entry."""
    clear = int(np.sum(values > CLEAR * values[0]))
    most = min(most, len(values))
    if clear >= most:
        return most
    elimination = Elimination.of(columns, CLEAR)
    return most if elimination.null_space() is None else len(elimination.pivots)


def _outside(F: Array, matrix: Array) -> Array:
    """The matrix less its part in F's span. Each entry keeps its own digits, however large a common offset is."""
    if not F.size:
        return matrix
    F = F / np.abs(F).max(axis=0)
    inverse = np.linalg.pinv(F)
    rest = matrix - F @ (inverse @ matrix)
    rest = rest - F @ (inverse @ rest)
    return np.where(cancelled(rest, np.abs(matrix)).any(axis=0), rest, 0.0)


@dataclass(frozen=True, eq=False)
class _Whitened:
    """For the top right singular vectors V of this tall Y, the best G is (to_left @ V) @ (to_right @ V).T.

    `outside` is the squared distance that no rank can remove, and `error` how far rounding can move the distance.
    """

    Y: Array
    to_left: Array
    to_right: Array
    outside: float
    error: float

    @classmethod
    def of(cls, fit: TwoSidedFit) -> "_Whitened | None":
        left = _Side.of(fit.A, fit.F)
        right = _Side.of(fit.C, np.zeros((0, 0)))
        if left is None or right is None:
            return None
        target = _outside(fit.F, fit.Y)
        Y = left.basis.T @ target @ right.basis
        outside = float(np.sum((target - left.basis @ Y @ right.basis.T) ** 2))
        error = 2 * spectral_error(target) + (left.tilt + right.tilt) * float(np.linalg.norm(target))
        is_wide = Y.shape[1] > len(Y)
        if is_wide:
            Y = Y.T
            maps = dense(left.inverse), right.inverse @ Y
        else:
            maps = left.inverse @ Y, dense(right.inverse)
        to_left, to_right = maps[::-1] if fit.is_transposed else maps
        return cls(Y, to_left, to_right, outside, error)


def _point(unknown: Unknown, residuals: _Residuals, left: Array, right: Array) -> Array:
    G = left @ right.T
    pieces = [G] if len(unknown.pieces) == 1 else _as_factors(left, right, unknown.rank)
    variables = unknown.model.variables
    x = np.zeros(len(variables))
    for nodes, values in zip([*unknown.pieces, unknown.others], [*pieces, residuals.best_free(G)]):
        x[positions(variables.ids, nodes.ids.ravel())] = values.ravel()
    return x


def _as_factors(left: Array, right: Array, width: int) -> list[Array]:
    """Of the same product and this width. The second is made orthonormal, as loadings are often asked to be."""
    basis = orthonormalised(np.linalg.qr(right)[0])
    missing = (0, 0), (0, width - left.shape[1])
    return [np.pad(left @ (right.T @ basis), missing), np.pad(basis, missing)]


def _written_point(unknown: Unknown, residuals: _Residuals, whitened: _Whitened, V: Tree) -> Solved:
    factors = [named(whitened.to_left, "to_left") @ V, named(whitened.to_right, "to_right") @ V]
    G = factors[0] @ factors[1].T
    if missing := unknown.rank - V.shape[1]:
        factors = [cp.hstack([factor, np.zeros((factor.shape[0], missing))]) for factor in factors]
    point = list(zip([G] if len(unknown.pieces) == 1 else factors, unknown.pieces))
    if len(unknown.others):
        slopes = cp.Constant(residuals.inverse @ residuals.on_matrix, name="slopes")
        free = named(-residuals.inverse @ residuals.offset, "level") - slopes @ shaped(G, (G.size,))
        point.append((free, unknown.others))
    return point
