"""The moment relaxation of a polynomial problem. Its first order is Shor's, with products of the linear constraints."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, spans, starts
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.proof import Proof
from ...programs.correction import ConicEquations
from ...programs.solution import Solution, without_noise
from .proof import NegativeSquares, SumOfSquares

MOST_PRODUCT_TERMS = 400_000
# The squares get this share of their diagonal to spare, with which they absorb the coefficients' rounding.
INWARD = 1e-11


def keys_of(count: int) -> Array:
    """A monomial is known by the sum of its variables' random keys, so that multiplying is adding."""
    return np.random.default_rng(0).integers(1, 2**63, count, dtype=np.uint64)


def monomials(count: int, degree: int, among: Array | None = None) -> Array:
    """The keys of all monomials up to a degree, 1 first and then the variables, or just those `among`."""
    keys = np.append(np.uint64(0), keys_of(count) if among is None else keys_of(count)[among])
    chosen = np.array(list(combinations_with_replacement(range(len(keys)), degree)), dtype=int)
    return keys[chosen].sum(axis=1, dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Polynomials:
    """Each term has the `row` of its polynomial, which never falls. `degrees` has one entry for each polynomial."""

    row: Array
    key: Array
    coefficient: Array
    degrees: Array

    @property
    def counts(self) -> Array:
        return np.bincount(self.row, minlength=len(self.degrees))

    def normalised(self) -> "Polynomials":
        """Each with a largest coefficient of 1. One without a variable is left as 0."""
        size = np.zeros(len(self.degrees))
        np.maximum.at(size, self.row, np.abs(self.coefficient))
        return Polynomials(
            self.row, self.key, self.coefficient / size[self.row] * (self.degrees > 0)[self.row], self.degrees
        )

    def shifted(self, which: Array, keys: Array, scales: Array | float = 1.0) -> "Polynomials":
        """Polynomial which[k] times the monomial keys[k] and scales[k]."""
        counts = self.counts[which]
        index, row = spans(starts(self.counts)[which], counts), np.arange(len(which)).repeat(counts)
        scale = np.broadcast_to(scales, len(which))[row]
        return Polynomials(row, self.key[index] + keys[row], self.coefficient[index] * scale, self.degrees[which])

    def products(self, degree: int) -> "Polynomials":
        """Products of two, up to a degree: as many as are affordable, the sparsest first."""
        usable = np.flatnonzero((self.degrees > 0) & (self.degrees < degree))[:1500]
        i, j = (usable[index] for index in np.triu_indices(len(usable), 1))
        i, j = (side[self.degrees[i] + self.degrees[j] <= degree] for side in (i, j))
        work = self.counts[i] * self.counts[j]
        kept = np.argsort(work, kind="stable")[np.cumsum(np.sort(work)) <= MOST_PRODUCT_TERMS]
        left = self.shifted(i[kept], np.zeros(len(kept), np.uint64))
        spread = self.shifted(j[kept][left.row], left.key, left.coefficient)
        return Polynomials(left.row[spread.row], spread.key, spread.coefficient, np.full(len(kept), degree))


def matrix_order(count: int, order: int) -> int:
    return comb(count + order, order)


@dataclass(frozen=True, eq=False)
class Relaxation:
    conic: Conic
    keys: Array
    count: int

    @classmethod
    def of(
        cls, cost: Polynomials, limits: Polynomials, equalities: Polynomials, count: int, order: int, products: bool
    ) -> "Relaxation":
        one = Polynomials(np.zeros(1, int), np.zeros(1, np.uint64), np.ones(1), np.zeros(1, int))
        zeros = []
        for degree in np.unique(equalities.degrees[equalities.degrees > 0]):
            which, keys = np.flatnonzero(equalities.degrees == degree), monomials(count, 2 * order - degree)
            zeros.append(equalities.shifted(which.repeat(len(keys)), np.tile(keys, len(which))))
        rooms = order - (limits.degrees + 1) // 2
        flat = np.flatnonzero((rooms == 0) & (limits.degrees > 0))
        signs = [
            limits.shifted(flat, np.zeros(len(flat), np.uint64)),
            *([limits.products(2 * order)] if products else []),
        ]
        blocks, orders = [], []
        for source, k, room in [
            (one, 0, order),
            *((limits, k, rooms[k]) for k in np.flatnonzero((rooms > 0) & (limits.degrees > 0))),
        ]:
            basis = monomials(count, room)
            i, j = np.tril_indices(len(basis))
            blocks.append(source.shifted(np.full(len(i), k), basis[i] + basis[j], np.where(i == j, 1, np.sqrt(2))))
            orders.append(len(basis))
        keys = np.unique(monomials(count, 2 * order))

        def matrix(rows: Polynomials) -> sp.csr_array:
            return sp.csr_array(
                (rows.coefficient, (rows.row, np.searchsorted(keys, rows.key))), (len(rows.degrees), len(keys))
            )

        rows, q = sp.vstack(list(map(matrix, [*zeros, *signs, *blocks])), format="csr"), matrix(cost).toarray()[0]
        cones = Cones(
            sum(len(part.degrees) for part in zeros), sum(len(part.degrees) for part in signs), psd=np.array(orders)
        )
        return cls(Conic.linear(q[1:], float(q[0]), -rows[:, 1:], rows[:, [0]].toarray().ravel(), cones), keys, count)

    def proof(self, solution: Solution, is_boxed: Array) -> Proof:
        """A moment in [-1, 1] pays for its residual. Any other can grow without end, so its residual has to go."""
        if solution.hint == "solved":
            return _corrected(self.conic, solution.z, is_boxed)
        costless = replace(self.conic, q=np.zeros(len(is_boxed)), c=0.0)
        return NegativeSquares(_corrected(costless, solution.z, is_boxed))

    def samples(self, x: Array, count: int) -> Array:
        """The mean of the measure that the moments describe, the ends of its main axis, and draws from its Gaussian."""
        basis = monomials(self.count, 1)
        moments = np.append(1, x)[np.searchsorted(self.keys, basis[:, None] + basis)]
        mean = moments[0, 1:]
        values, vectors = np.linalg.eigh(moments[1:, 1:] - np.outer(mean, mean))
        spread = vectors * np.sqrt(np.maximum(values, 0))
        draws = np.random.default_rng(0).normal(size=(count, self.count)) @ spread.T
        return mean + np.vstack([0 * mean, spread[:, -1], -spread[:, -1], draws])[: 1 if values[-1] < 1e-9 else None]


def _corrected(conic: Conic, z: Array, is_boxed: Array) -> SumOfSquares:
    is_open = ~is_boxed
    equations = ConicEquations(conic.A.T.tocsr()[is_open], conic.q[is_open], conic.cones, dual=True)
    for start in without_noise(conic, z) if is_open.any() else ():
        found = equations.solved(start * (1 + INWARD * conic.cones.inward))
        if found is not None and (proof := SumOfSquares(conic, found, is_boxed)).bound().value > -np.inf:
            return proof
    return SumOfSquares(conic, z, is_boxed)
