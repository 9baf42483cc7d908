"""Constraints that say V'WV == I, however they are typed."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, MOST_ENTRIES, Array
from .dependence import support
from .identities import is_polynomial, match
from .matrices import Matrices
from .model import Model
from .monotone import without_roots


@dataclass(frozen=True, eq=False)
class Frame:
    """V = whitener @ U + null @ anything, with U orthonormal. `rows` marks the constraints that say so."""

    place: Array
    whitener: Array
    null: Array
    condition: float
    rows: Array
    is_ball: bool  # one column, whose length is only limited

    @property
    def width(self) -> int:
        return self.place.shape[1]

    def sample(self, rng: np.random.Generator, reflection: int) -> tuple[Array, Array]:
        """A random feasible (U, V). Square matrices fall into two classes, and `reflection` picks one."""
        U = np.linalg.qr(rng.normal(size=(self.whitener.shape[1], self.width)))[0]
        if len(U) == self.width:
            U[:, 0] *= reflection * np.sign(np.linalg.det(U))
        U *= rng.uniform(0.5, 1) if self.is_ball else 1
        unseen = self.null @ rng.normal(size=(self.null.shape[1], self.width))
        return U, self.whitener @ U + unseen * np.abs(self.whitener).max()


def find_frame(matrices: Matrices, place: Array, allows_ball: bool = False) -> Frame | None:
    """The orthonormality of the columns of the matrix in `place`, or else of its rows."""
    model = matrices.model
    first, last = support(model.rows)
    own = (first >= model.variables.ids[place.min()]) & (last <= model.variables.ids[place.max()])
    chosen = np.flatnonzero(own & (model.equal | (allows_ball and place.shape[1] == 1)))
    chosen = chosen[~model.rows[chosen].is_affine()]
    rows = model.rows[chosen]
    if len(rooted := np.flatnonzero(~is_polynomial(rows))):
        applies, squared = without_roots(rows[rooted], model.ranges)
        rows = rows.updated(rooted[applies], squared)
    chosen, rows = chosen[is_polynomial(rows)], rows[is_polynomial(rows)]
    at_zero = matrices.values(rows)
    if not at_zero.any():
        return None
    # A row that fails at zero fixes the length of one column, and so holds W.
    lead = np.flatnonzero(at_zero)[:1]
    points = np.random.default_rng(0).normal(size=(2, len(model.variables)))
    touched = model.at(rows[lead], points[0]).gradient()[place] != 0
    if touched.any(axis=0).sum() > 1:
        place, touched = place.T, touched.T
    (n, k), column = place.shape, place[:, [touched.any(axis=0).argmax()]]
    if k > n or n * n > MOST_ENTRIES or len(rows) < k * (k + 1) // 2:
        return None
    values, upper = np.array([model.at(rows, x).value for x in points]), np.triu_indices(k)
    multiple = (values[0, lead] - at_zero[lead]) / -at_zero[lead] / np.sum(points[0][column] ** 2)
    for build in (lambda: multiple * np.eye(n), lambda: matrices.coupling(rows[lead], column, column) / -at_zero[lead]):
        W = build()
        entry, factor = match(values, np.array([(x[place].T @ W @ x[place] - np.eye(k))[upper] for x in points]))
        fits = (entry >= 0) & (model.equal[chosen] | (factor > 0))
        if len(np.unique(entry[fits])) == len(upper[0]):
            return _whitened(
                place, W, np.isin(np.arange(len(model.rows)), chosen[fits]), not model.equal[chosen[fits]].any()
            )
    return None


def within_subspace(frame: Frame, model: Model) -> Frame:
    """The frame with linear equalities absorbed, if together they say C @ V == 0, as centring does."""
    first, last = support(model.rows)
    ids, (n, k) = model.variables.ids[frame.place], frame.place.shape
    rows = model.equal & model.rows.is_affine() & (first >= ids.min()) & (last <= ids.max())
    if not 0 < rows.sum() * n * k <= 10**7 or frame.null.size:
        return frame
    A, b = model.rows[rows].affine(model.variables)
    A = A[:, frame.place.T.ravel()].toarray()
    C, rank = A.reshape(-1, n), np.linalg.matrix_rank
    basis = sla.null_space(C @ frame.whitener)
    # C @ V == 0 implies the rows, so they say the same where they remove as many dimensions.
    if b.any() or rank(A) != k * (n - basis.shape[1]) or basis.shape[1] < k:
        return frame
    return replace(frame, whitener=frame.whitener @ basis, rows=frame.rows | rows)


def _whitened(place: Array, W: Array, rows: Array, is_ball: bool) -> Frame | None:
    unit = np.sqrt(np.where(W.diagonal() > 0, W.diagonal(), 1))
    is_diagonal = np.count_nonzero(W) == np.count_nonzero(W.diagonal())
    values, vectors = (
        (W.diagonal() / unit**2, np.eye(len(W))) if is_diagonal else np.linalg.eigh(W / np.outer(unit, unit))
    )
    is_seen = values > 8 * len(W) * EPS * values.max()
    if values.min() < -8 * len(W) * EPS * values.max() or is_seen.sum() < place.shape[1]:
        return None
    vectors = vectors / unit[:, None]
    whitener, condition = vectors[:, is_seen] / np.sqrt(values[is_seen]), values.max() / values[is_seen].min()
    return Frame(place, whitener, vectors[:, ~is_seen], condition, rows, is_ball)
