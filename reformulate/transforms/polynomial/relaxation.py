"""The moment relaxation of a polynomial problem. Its first order is Shor's, with products of the linear constraints."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, spans, starts
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.proof import Proof
from ...programs.correction import ConicEquations
from ...programs.solution import Solution, without_noise
from .proof import NegativeSquares, SumOfSquares

MOST_PRODUCT_TERMS = 400_000
MOST_FACTORS = 1500  # constraints that are multiplied in pairs
# The squares get this share of their diagonal to spare, with which they absorb the coefficients' rounding.
INWARD = 1e-11


def keys_of(count: int) -> Array:
    """A monomial is known by the sum of its variables' random keys, so that multiplying is adding."""
    return np.random.default_rng(0).integers(1, 2**63, count, dtype=np.uint64)


def monomials(count: int, degree: int, among: Array | None = None) -> Array:
    """The keys of all monomials up to a degree, 1 first and then the variables, or just those `among`."""
    variables = keys_of(count) if among is None else keys_of(count)[among]
    keys = np.append(np.uint64(0), variables)
    chosen = np.array(list(combinations_with_replacement(range(len(keys)), degree)), dtype=int)
    return keys[chosen].sum(axis=1, dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Polynomials:
    """Each term has the `row` of its polynomial, which never falls. `degrees` has one entry for each polynomial."""

    row: Array
    key: Array
    coefficient: Array
    degrees: Array

    @classmethod
    def one(cls) -> "Polynomials":
        return cls(np.zeros(1, int), np.zeros(1, np.uint64), np.ones(1), np.zeros(1, int))

    def __len__(self) -> int:
        return len(self.degrees)

    @property
    def counts(self) -> Array:
        return np.bincount(self.row, minlength=len(self))

    def normalised(self) -> "Polynomials":
        """Each with a largest coefficient of 1. One without a variable is left as 0."""
        size = np.zeros(len(self))
        np.maximum.at(size, self.row, np.abs(self.coefficient))
        has_variable = self.degrees > 0
        return replace(self, coefficient=self.coefficient / size[self.row] * has_variable[self.row])

    def chosen(self, which: Array) -> "Polynomials":
        return self.times(which, np.zeros(len(which), np.uint64))

    def times(self, which: Array, keys: Array, scales: Array | float = 1.0) -> "Polynomials":
        """Polynomial which[k] times the monomial keys[k] and scales[k]."""
        counts = self.counts[which]
        terms = spans(starts(self.counts)[which], counts)
        row = np.arange(len(which)).repeat(counts)
        scale = np.broadcast_to(scales, len(which))[row]
        return Polynomials(row, self.key[terms] + keys[row], self.coefficient[terms] * scale, self.degrees[which])

    def products(self, degree: int) -> "Polynomials":
        """Products of two, up to a degree: as many as are affordable, the sparsest first."""
        usable = np.flatnonzero((self.degrees > 0) & (self.degrees < degree))[:MOST_FACTORS]
        pairs = usable[np.array(np.triu_indices(len(usable), 1))]
        pairs = pairs[:, self.degrees[pairs].sum(axis=0) <= degree]
        work = self.counts[pairs].prod(axis=0)
        sparsest_first = np.argsort(work, kind="stable")
        is_affordable = np.cumsum(work[sparsest_first]) <= MOST_PRODUCT_TERMS
        first, second = pairs[:, sparsest_first[is_affordable]]
        left = self.chosen(first)
        by_term = self.times(second[left.row], left.key, left.coefficient)
        return Polynomials(left.row[by_term.row], by_term.key, by_term.coefficient, np.full(len(first), degree))

    def matrix(self, keys: Array) -> Sparse:
        """The coefficients, with a column for each of these sorted keys."""
        columns = np.searchsorted(keys, self.key)
        return sp.csr_array((self.coefficient, (self.row, columns)), (len(self), len(keys)))


def matrix_order(count: int, order: int) -> int:
    return comb(count + order, order)


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A conic program in the moments of `count` variables. The first of the `keys`, that of 1, has no column."""

    conic: Conic
    keys: Array
    count: int

    @classmethod
    def of(
        cls, cost: Polynomials, limits: Polynomials, equalities: Polynomials, count: int, order: int, products: bool
    ) -> "Relaxation":
        zeros = _multiples(equalities, count, 2 * order)
        # A limit is multiplied by the squares of polynomials of the degree that it leaves room for.
        rooms = order - (limits.degrees + 1) // 2
        has_variable = limits.degrees > 0
        signs = [limits.chosen(np.flatnonzero(has_variable & (rooms == 0)))]
        if products:
            signs.append(limits.products(2 * order))
        localised = np.flatnonzero(has_variable & (rooms > 0))
        blocks = [_localising_matrix(Polynomials.one(), 0, count, order)]
        blocks += [_localising_matrix(limits, int(k), count, rooms[k]) for k in localised]
        orders = [matrix_order(count, room) for room in (order, *rooms[localised])]
        cones = Cones(sum(map(len, zeros)), sum(map(len, signs)), psd=np.array(orders))

        keys = np.unique(monomials(count, 2 * order))
        rows = sp.vstack([part.matrix(keys) for part in (*zeros, *signs, *blocks)], format="csr")
        constants = rows[:, [0]].toarray().ravel()
        q = cost.matrix(keys).toarray()[0]
        return cls(Conic.linear(q[1:], float(q[0]), -rows[:, 1:], constants, cones), keys, count)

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
        if values[-1] < 1e-9:  # the measure is a single point
            return mean[None]
        spread = vectors * np.sqrt(np.maximum(values, 0))
        main_axis = spread[:, -1]
        draws = np.random.default_rng(0).normal(size=(count, self.count)) @ spread.T
        return mean + np.vstack([0 * mean, main_axis, -main_axis, draws])


def _multiples(equalities: Polynomials, count: int, highest: int) -> list[Polynomials]:
    """Each equality times each monomial that keeps it within the highest degree."""
    multiples = []
    for degree in np.unique(equalities.degrees[equalities.degrees > 0]):
        which = np.flatnonzero(equalities.degrees == degree)
        keys = monomials(count, highest - degree)
        multiples.append(equalities.times(which.repeat(len(keys)), np.tile(keys, len(which))))
    return multiples


def _localising_matrix(polynomials: Polynomials, which: int, count: int, degree: int) -> Polynomials:
    """One polynomial times m m', for the monomials m up to a degree, as the triangle that a semidefinite cone takes."""
    basis = monomials(count, degree)
    i, j = np.tril_indices(len(basis))
    return polynomials.times(np.full(len(i), which), basis[i] + basis[j], np.where(i == j, 1, np.sqrt(2)))


def _corrected(conic: Conic, z: Array, is_boxed: Array) -> SumOfSquares:
    """The dual as a proof, if possible with no residual on the moments that are not boxed."""
    is_open = ~is_boxed
    if not is_open.any():
        return SumOfSquares(conic, z, is_boxed)
    equations = ConicEquations(conic.A.T.tocsr()[is_open], conic.q[is_open], conic.cones, dual=True)
    for start in without_noise(conic, z):
        found = equations.solved(start * (1 + INWARD * conic.cones.inward))
        if found is None:
            continue
        proof = SumOfSquares(conic, found, is_boxed)
        if proof.bound().value > -np.inf:
            return proof
    return SumOfSquares(conic, z, is_boxed)
