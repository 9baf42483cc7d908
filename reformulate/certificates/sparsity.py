"""Lower bounds on the number of nonzeros in a solution of A x == y. The columns of A have unit length."""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from ..arrays import EPS, Array
from .proof import Bound, Proof

# A residual below this share of y counts as zero.
EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class Spark(Proof):
    """Two solutions differ by a null vector, which has at least spark(A) nonzeros.

    For any row of `duals`, entry j of a null vector is at most |e_j - A'dual_j|∞ of its ℓ1 norm.
    Those shares must add up to 1 over its support.
    """

    A: Array
    y: Array
    x: Array
    duals: Array

    recomputes = "the bound, from a lower bound on the matrix's spark"

    def bound(self) -> Bound:
        n, count = len(self.x), np.count_nonzero(self.x)
        if not np.linalg.norm(self.A @ self.x - self.y) <= EXACT * np.linalg.norm(self.y):
            return Bound()
        shares = np.cumsum(np.sort(np.abs(np.eye(n) - self.duals @ self.A).max(axis=1))[::-1])
        spark = np.searchsorted(shares, 1 - 1e-6) + 1 if shares[-1] >= 1 - 1e-6 else np.inf
        return Bound(float(max(min(count, spark - count), self.y.any())), 1e-9)


@dataclass(frozen=True, eq=False)
class NoSmallSupport(Proof):
    """No `size` columns span y."""

    A: Array
    y: Array
    size: float

    recomputes = "the bound, by ruling out every smaller support"

    def fitting_support(self) -> Array | None:
        supports = combinations(range(self.A.shape[1]), int(self.size))
        while len(batch := np.array(list(islice(supports, 2000)), dtype=int)):
            Q = np.linalg.qr(self.A.T[batch].swapaxes(1, 2))[0]
            misses = np.linalg.norm(self.y - np.einsum("sij,sj->si", Q, self.y @ Q), axis=1)
            for support in batch[misses <= 1e-4 * np.linalg.norm(self.y)]:  # QR may have padded a deficient set
                x = np.linalg.lstsq(columns := self.A[:, support], self.y)[0]
                rounding = 100 * EPS * np.abs(x).sum()  # nearly parallel columns take huge weights
                if np.linalg.norm(columns @ x - self.y) <= EXACT * np.linalg.norm(self.y) + rounding:
                    return support
        return None

    def bound(self) -> Bound:
        return Bound(int(self.size) + 1.0) if self.size >= 1 and self.fitting_support() is None else Bound()
