"""Constraints that say V'WV == I, however they are typed."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ..arrays import EPS, MOST_ENTRIES, Array
from ..certificates.definite import spectral_error
from ..certificates.quadric import Quadric
from ..graph.dependence import support
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.quadratic import is_quadratic
from ..programs.elimination import Elimination, flat_directions
from .affine import as_quadric
from .identities import RESEMBLANCE, SAMPLES, degrees, is_polynomial, match, unseen
from .matrices import Matrices
from .monotone import without_roots

MOST_SUBSPACE_ENTRIES = 10**7  # of the equalities that confine a frame, which are made dense


@dataclass(frozen=True, eq=False)
class Frame:
    """V = whitener @ U + null @ anything, with U orthonormal. `rows` marks the constraints that say so.

    is_ball     There is one column, whose length is only limited.
    distortion  How far U'U may be from the identity, in norm.
    tilt        How far the whitener's columns may lean out of the subspace to which V is confined.
    """

    place: Array
    whitener: Array
    null: Array
    rows: Array
    is_ball: bool = False
    distortion: float = 0.0
    tilt: float = 0.0

    @property
    def width(self) -> int:
        return self.place.shape[1]

    def sample(self, rng: np.random.Generator, reflection: int) -> Array:
        """A random feasible U. Square matrices fall into two classes, and `reflection` picks one."""
        U = np.linalg.qr(rng.normal(size=(self.whitener.shape[1], self.width)))[0]
        U *= rng.choice([-1, 1], self.width)
        if len(U) == self.width:
            U[:, 0] *= reflection * np.sign(np.linalg.det(U))
        return U * rng.uniform(0.5, 1) if self.is_ball else U

    def tangent(self, U: Array, slope: Array) -> Array:
        """The part of a slope along which U can move."""
        return slope if self.is_ball else slope - U @ (U.T @ slope + slope.T @ U) / 2

    def hides_null_from(self, node: Nodes, model: Model) -> bool:
        """Whether the expression is the same whatever V holds in the null space of W."""
        if not self.null.size:
            return True
        directions = np.zeros((len(model.variables), self.width, self.null.shape[1]))
        directions[self.place, np.arange(self.width)] = self.null[:, None]
        columns = directions.reshape(len(directions), -1)
        return is_quadratic(node) and as_quadric(node, model.variables).is_flat_along(columns)


def find_frame(matrices: Matrices, place: Array, allows_ball: bool = False, is_plain: bool = False) -> Frame | None:
    """The orthonormality of the columns of the matrix in `place`, or else of its rows.

    A plain frame has W = I. Its whitener is sparse, so it may have any height.
    """
    model = matrices.model
    chosen, rows = _quadratic_rows(model, place, allows_ball and place.shape[1] == 1)
    at_zero = matrices.values(rows)
    if not at_zero.any():
        return None
    # A row that fails at zero fixes the length of one column, and so holds W.
    lead = np.flatnonzero(at_zero)[0]
    length = rows[[lead]] / -at_zero[lead]
    x = np.random.default_rng(0).normal(size=len(model.variables))
    slope = model.at(length, x).gradient()
    touched = slope[place] != 0
    if touched.any(axis=0).sum() > 1:
        place = place.T
        touched = touched.T
    n, k = place.shape
    if k > n or (n * n > MOST_ENTRIES and not is_plain) or len(rows) < k * (k + 1) // 2:
        return None
    column = place[:, touched.any(axis=0).argmax()]
    multiples = slope[column] / (2 * x[column])
    is_multiple_of_identity = multiples[0] > 0 and np.ptp(multiples) <= 8 * EPS * multiples[0]
    if is_plain:
        if not (is_multiple_of_identity and np.isclose(multiples[0], 1)):
            return None
        whitener = sp.eye_array(n) / np.sqrt(multiples[0])
        null = np.zeros((n, 0))
    elif is_multiple_of_identity:
        whitener = np.eye(n) / np.sqrt(multiples[0])
        null = np.zeros((n, 0))
    else:
        whitener, null = _whitening(matrices.form(length, column))
    if whitener.shape[1] < k:
        return None
    return _confirmed(Frame(place, whitener, null, np.zeros(len(model.rows), bool)), model, chosen, rows)


def _rows_within(model: Model, place: Array) -> Array:
    """Which rows hold no variable but those of this matrix."""
    first, last = support(model.rows)
    return (first >= model.variables.ids[place.min()]) & (last <= model.variables.ids[place.max()])


def _quadratic_rows(model: Model, place: Array, allows_inequalities: bool) -> tuple[Array, Nodes]:
    """Which constraints are quadratic in this matrix alone, and those constraints without any roots."""
    chosen = np.flatnonzero(_rows_within(model, place) & (model.equal | allows_inequalities) & ~model.rows.is_affine())
    rows = model.rows[chosen]
    rooted = np.flatnonzero(~is_polynomial(rows))
    if len(rooted):
        applies, squared = without_roots(rows[rooted], model.ranges)
        rows = rows.updated(rooted[applies], squared)
    fits = degrees(rows, model.variables) == 2
    return chosen[fits], rows[fits]


def _whitening(form: Quadric) -> tuple[Array, Array]:
    """T with T'WT = I, and the null space of W. T has no columns unless W is definite on the rest."""
    flat = flat_directions(form)
    basis = None
    # The second round multiplies the factors out in the first one's basis, and so keeps the digits that W lost.
    for _ in range(3):
        W = flat.across(form, basis).A
        if not (len(W) and np.all(W.diagonal() > 0)):
            break
        unit = 1 / np.sqrt(W.diagonal())
        if basis is None and np.count_nonzero(W) == len(W):
            return flat.embedded(np.diag(unit)), flat.basis
        values, vectors = np.linalg.eigh(W * unit * unit[:, None])
        turn = unit[:, None] * vectors / np.sqrt(np.maximum(values, EPS))
        basis = turn if basis is None else basis @ turn
        if values[0] > 1e-2:
            return flat.embedded(basis), flat.basis
    return np.zeros((form.order, 0)), flat.basis


def _confirmed(frame: Frame, model: Model, chosen: Array, rows: Nodes) -> Frame | None:
    """The frame with the rows that are multiples of the entries of U'U - I, if each entry has one.

    In U every direction has the same size, so none hides beside another.
    """
    rng = np.random.default_rng(0)
    upper = np.triu_indices(frame.width)
    order = frame.whitener.shape[1]

    def values(U: Array) -> Array:
        x = np.zeros(len(model.variables))
        x[frame.place] = frame.whitener @ U
        return model.at(rows, x).value

    probes = rng.normal(size=(2, order, frame.width)) / np.sqrt(order)
    targets = np.array([(U.T @ U - np.eye(frame.width))[upper] for U in probes])
    entry, multiple = match(np.array([values(U) for U in probes]), targets, 10 * RESEMBLANCE)
    fits = (entry >= 0) & (model.equal[chosen] | (multiple > 0))
    if len(np.unique(entry[fits])) < len(upper[0]):
        return None
    if frame.null.size:
        weights = rng.uniform(1, 2, fits.sum()) / multiple[fits]
        if not frame.hides_null_from(rows[fits].reduce(weights=weights).reshape(1), model):
            return None
    misses = np.array([values(frame.sample(rng, (-1) ** k))[fits] / multiple[fits] for k in range(SAMPLES)])
    distortion = unseen(float(np.linalg.norm(misses, axis=1).max()) + EPS, order, 2)
    is_said = np.isin(np.arange(len(model.rows)), chosen[fits])
    return replace(frame, rows=is_said, is_ball=not model.equal[is_said].any(), distortion=distortion)


def within_subspace(frame: Frame, model: Model) -> Frame:
    """The frame with linear equalities absorbed, if together they say C @ V == 0, as centring does."""
    n, k = frame.place.shape
    rows = model.equal & model.rows.is_affine() & _rows_within(model, frame.place)
    if not 0 < rows.sum() * n * k <= MOST_SUBSPACE_ENTRIES or frame.null.size:
        return frame
    A, b = model.rows[rows].affine(model.variables)
    A = A[:, frame.place.T.ravel()].toarray()
    C = A.reshape(-1, n)
    dependence = Elimination.of(C.T)
    C = C[dependence.pivots] @ frame.whitener
    # C @ V == 0 implies the rows, so they say the same where they remove as many dimensions.
    is_same = len(Elimination.of(A).pivots) == k * len(C) and dependence.null_space() is not None
    if b.any() or not is_same or not 0 < len(C) <= n - k:
        return frame
    C /= np.linalg.norm(C, axis=1, keepdims=True)
    _, values, vectors = sla.svd(C)
    tilt = spectral_error(C) / values[-1]
    return replace(frame, whitener=frame.whitener @ vectors[len(C) :].T, rows=frame.rows | rows, tilt=tilt)
