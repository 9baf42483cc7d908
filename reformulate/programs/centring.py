"""Coordinates in which a conic program's terms do not cancel.

A common offset, as in timestamps, makes terms large beside their sum. A solver then loses its digits, and the checker
takes a real residual for rounding. Both changes here are computed in twice the precision, so they lose nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ..arrays import EPS, Array, Sparse, column_products, dense, rescaled
from ..certificates.conic import Conic
from ..certificates.rounding import is_rounding
from ..compensated import accurate_affine, accurate_dot, accurate_product

MOST_COLUMNS = 500  # that are compared with each other: those with the most entries
MOST_SHEARS = 6
# Columns this near to dependent cost a solver, or a Gram matrix, too many digits.
ILL_CONDITIONED = 1e-3


@dataclass(frozen=True, eq=False)
class ShiftAndShear:
    """x = origin + y + shear @ y. No column is both changed and used by the shear, so its square is zero."""

    before: Conic
    origin: Array
    shear: Sparse

    def outward(self, y: Array, is_point: bool = True) -> Array:
        return accurate_affine(y, (self.shear, y)) + self.origin * is_point


@dataclass(frozen=True, eq=False)
class Centred:
    """A program in new variables, with its rows and its dual unchanged."""

    given: Conic
    conic: Conic
    changes: tuple[ShiftAndShear, ...] = ()

    @classmethod
    def of(cls, conic: Conic) -> "Centred":
        """The program as it is."""
        return cls(conic, conic)

    def former_size(self, y: Array, z: Array) -> float:
        """The size of the Lagrangian's terms before each change, which rounded them; 0 if there was none.

        It is the size at the optimum that counts, so each variable may go on until it has made up the duality gap.
        """
        if not self.changes:
            return 0.0
        conic = self.conic
        effects = np.abs(conic.q) + np.abs(z) @ abs(conic.A)
        gap = abs(z @ (conic.b - conic.A @ y))
        further = gap / np.where(effects > 0, effects, np.inf)
        size = 0.0
        for change in reversed(self.changes):
            before = change.before
            y = change.outward(y)
            further = further + abs(change.shear) @ further
            effects = np.abs(before.q) + np.abs(z) @ abs(before.A)
            size += abs(before.c) + np.abs(z) @ np.abs(before.b) + effects @ np.abs(y)
        beyond = min(effects @ further, gap / EPS)  # a column that needs more is all rounding, and no direction
        return float(size + beyond)

    @property
    def former_offsets(self) -> Array:
        """For each row, the sizes that its constant has had."""
        later = [np.abs(change.before.b) for change in self.changes[1:]]
        return sum(later, np.abs(self.given.b))

    def outward(self, y: Array, is_point: bool = True) -> Array:
        """A point, or a direction, in the variables that the program came in."""
        for change in reversed(self.changes):
            y = change.outward(y, is_point)
        return y

    def inward(self, x: Array, since: "Centred | None" = None) -> Array:
        """A point in the present variables, from those that the program came in, or from some earlier ones."""
        for change in self.changes[len(since.changes) if since else 0 :]:
            x = x - change.origin
            x = accurate_affine(x, (change.shear, -x))
        return x

    def about(self, origin: Array) -> "Centred":
        conic = self.conic
        q = accurate_affine(conic.q, (conic.P, origin))
        b = accurate_affine(conic.b, (conic.A, -origin))
        c = accurate_dot(np.r_[conic.c, conic.q / 2, q / 2], np.r_[1, origin, origin])
        change = ShiftAndShear(conic, origin, sp.csr_array(conic.P.shape))
        return Centred(self.given, replace(conic, q=q, b=b, c=c), (*self.changes, change))

    def sheared(self, x: Array, z: Array, nearness: float) -> "Centred":
        """Each column that is this near to the span of others, with rows weighed by z, becomes what is left of it.

        What is left may be near to the others' again, as for powers of a timestamp, so this is repeated.
        """
        centred = self
        for _ in range(MOST_SHEARS):
            conic = centred.conic
            shear = _shear(conic, centred.inward(x, self), z, nearness)
            if shear is None:
                break
            basis = sp.csr_array(shear + sp.eye_array(len(x)))
            P = sp.csr_array(basis.T @ conic.P @ basis)
            q = accurate_affine(conic.q, (shear.T.tocsr(), conic.q))
            conic = replace(conic, P=P, q=q, A=accurate_product(conic.A, basis))
            centred = Centred(
                self.given, conic, (*centred.changes, ShiftAndShear(centred.conic, np.zeros(len(x)), shear))
            )
        return centred


def _shear(conic: Conic, x: Array, z: Array, nearness: float) -> Sparse | None:
    columns = _comparable(conic, z)
    if len(columns) < 2:
        return None
    terms = rescaled(conic.A[:, columns], z, np.ones(len(columns)))
    curved = np.abs(conic.P.diagonal() * x)[columns]  # a term of each column that no other shares
    gram = column_products(terms) + np.diag(curved**2)
    unit = 1 / np.sqrt(gram.diagonal())
    if not np.isfinite(unit).all() or not unit.all():
        return None
    factor, order, rank, _ = sla.lapack.dpstrf(gram * unit * unit[:, None], tol=nearness**2)
    if rank == len(columns):
        return None
    strong, weak = np.split(order - 1, [rank])
    terms = rescaled(sp.vstack([terms, sp.diags_array(curved)], format="csr"), 1.0, unit)
    terms = terms[abs(terms).sum(axis=1) > 0]
    spanning = terms[:, strong]
    spanned = dense(terms[:, weak])
    weights = np.zeros((len(strong), len(weak)))
    for _ in range(4):
        weights += sla.cho_solve((factor[:rank, :rank], False), spanning.T @ (spanned - spanning @ weights))
    # A column that is the rounded sum of others is left as it is: what remains of it is no direction to fit.
    remainders = np.linalg.norm(spanned - spanning @ weights, axis=0)
    is_real = ~is_rounding(remainders, 1 + np.abs(weights).sum(axis=0))
    used, changed = np.nonzero((np.abs(weights) > 1e-12) & is_real)
    if not len(used):
        return None
    values = -weights[used, changed] * unit[strong[used]] / unit[weak[changed]]
    return sp.csr_array((values, (columns[strong[used]], columns[weak[changed]])), conic.P.shape)


def _comparable(conic: Conic, z: Array) -> Array:
    """The columns with several terms. Those of a full quadratic are out: its matrix has already lost the digits."""
    A = conic.A
    counts = np.bincount(A.indices, (z != 0).repeat(np.diff(A.indptr)) & (A.data != 0), A.shape[1])
    counts[np.diff(conic.P.indptr) > 1] = 0
    fullest = np.argsort(-counts, kind="stable")[:MOST_COLUMNS]
    return fullest[counts[fullest] > 1]
