"""Witnesses for a lifted problem, which pay for the error of multiplying its forms out."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Sparse
from ...certificates.duals import CONIC_FORM, DualPoint
from ...certificates.proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class FormErrors:
    """Each form is within Σ size * √(X[first, first] X[second, second]) of its linear function of X."""

    size: Sparse
    first: Array
    second: Array

    def charges(self, prices: Array, units: Array) -> Array:
        """Weights on the diagonal of X that outweigh the errors at these prices, since 2 √(a b) <= a u + b / u."""
        halves = np.abs(prices) @ self.size / 2
        ratios = units[self.second] / units[self.first]
        count = len(units)
        return np.bincount(self.first, halves * ratios, count) + np.bincount(self.second, halves / ratios, count)


@dataclass(frozen=True, eq=False)
class LiftedDual(Proof):
    """`dual` is that of the relaxation with `margin` taken off the cost of X's diagonal, which has to cover the errors.

    The `rows` define the forms, so the dual there is their prices.
    """

    dual: DualPoint
    rows: Array
    errors: FormErrors
    units: Array
    margin: Array

    recomputes = "the bound, from the dual of the lifted problem, less the error of multiplying out"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        if len(self.rows) != self.errors.size.shape[0]:
            return Bound()
        charges = self.errors.charges(self.dual.z[self.rows], self.units)
        is_covered = np.all(self.units > 0) and np.all(charges <= self.margin)
        return self.dual.bound() if is_covered else Bound()


@dataclass(frozen=True, eq=False)
class OutOfReach(Proof):
    """`test` bounds a quantity that is at most `limit` at any point that costs `level` or less."""

    test: Proof
    limit: float
    level: float

    recomputes = "that no point reaches a level, from the dual of the lifted problem"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        return Bound(self.level) if self.test.bound().value > self.limit else Bound()
