"""Geometric programs in logarithms, and the witness that their infimum is out of reach."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from .cones import Cones, Conic
from .conic import BACKWARD_ERROR, DualPoint
from .proof import Bound, Proof

# A multiplier below this cannot be told from an interior-point solver's zero.
BINDING = 1e-4


@dataclass(frozen=True, eq=False)
class Geometric:
    """Minimise cost'u + offset, subject to equalities @ u == targets and posynomials at most 1.

    Term k is exp(exponents[k] @ u + logs[k]), and belongs to the posynomial `owner[k]`.
    """

    cost: Array
    offset: float
    exponents: Sparse
    logs: Array
    owner: Array
    equalities: Sparse
    targets: Array

    def without(self, terms: Array) -> "Geometric":
        if not terms.any():
            return self
        return replace(self, exponents=self.exponents[~terms], logs=self.logs[~terms], owner=self.owner[~terms])

    @cached_property
    def conic(self) -> Conic:
        """One linear row for each posynomial; a term that has company gets a cone and a variable."""
        _, row, counts = np.unique(self.owner, return_inverse=True, return_counts=True)
        lone, shared = np.flatnonzero(counts[row] == 1), np.flatnonzero(counts[row] > 1)
        m, k, each = len(counts), len(shared), np.arange(len(shared))
        place = sp.csr_array((np.ones(len(lone)), (row[lone], lone)), shape=(m, len(row)))
        totals = sp.csr_array((np.ones(k), (row[shared], each)), shape=(m, k))
        first = sp.csr_array((-np.ones(k), (3 * each, shared)), shape=(3 * k, len(row)))
        third = sp.csr_array((-np.ones(k), (3 * each + 2, each)), shape=(3 * k, k))
        blocks = [[self.equalities, None], [place @ self.exponents, totals], [first @ self.exponents, third]]
        b = np.concatenate([self.targets, (counts > 1) - place @ self.logs, np.tile([0, 1, 0], k) - first @ self.logs])
        cones = Cones(zero=len(self.targets), nonneg=m, exp=k)
        return Conic.linear(np.append(self.cost, np.zeros(k)), self.offset, sp.block_array(blocks), b, cones)

    def multipliers(self, z: Array, posynomials: Array) -> Array:
        """The share of a dual point that belongs to these posynomials; 0 for those that have no terms."""
        spread = np.zeros(max(self.owner.max(initial=0), posynomials.max(initial=0)) + 1)
        spread[np.unique(self.owner)] = z[self.conic.cones.rows["nonneg"]]
        return spread[posynomials]

    def vanishing(self, direction: Array) -> Array | None:
        """The terms that tend to zero in this direction; None if it raises a term or breaks an equality."""
        rates, noise = self.exponents @ direction, BACKWARD_ERROR * (abs(self.exponents) @ np.abs(direction))
        keeps = np.abs(self.equalities @ direction) <= BACKWARD_ERROR * (abs(self.equalities) @ np.abs(direction))
        return rates < -noise if keeps.all() and np.all(rates <= noise) else None

    def falls(self, direction: Array) -> bool:
        return bool(self.cost @ direction < -BACKWARD_ERROR * (np.abs(self.cost) @ np.abs(direction)))


@dataclass(frozen=True, eq=False)
class VanishingTerms(Proof):
    """Some terms tend to zero in a direction that costs nothing, and (x, z) solves the program without them.

    If they belong to a posynomial whose multiplier is positive, every real point pays for them.
    """

    program: Geometric
    direction: Array
    x: Array
    z: Array

    recomputes = "a direction in which terms vanish, and the dual of the geometric program without them"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        gone = self.program.vanishing(self.direction)
        if gone is None:
            return Bound()
        if self.program.falls(self.direction):
            return Bound(unreached=True)
        rest = self.program.without(gone)
        bound = DualPoint(rest.conic, self.x, self.z).bound()
        is_paid_for = np.any(rest.multipliers(self.z, self.program.owner[gone]) > BINDING)
        return Bound(bound.value, unreached=bool(is_paid_for and np.isfinite(bound.value)))
