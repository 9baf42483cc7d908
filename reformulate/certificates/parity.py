"""The one long-only portfolio with given shares of the risk."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class OnlyPortfolio(Proof):
    """w > 0 has risk contributions in proportion to `budgets`, so it is the only feasible point, and costs `cost`."""

    covariance: Array
    budgets: Array
    w: Array
    cost: float

    recomputes = (
        "the residual of the risk contributions, and that the covariance is definite; the bound is the cost there"
    )
    trusts = (
        "the theorem that the risk-budgeting portfolio is unique, as the minimiser of a strictly convex function",
    )

    def bound(self) -> Bound:
        S, w = self.covariance, self.w
        shares = w * (S @ w)
        residual = np.abs(shares - self.budgets / self.budgets.sum() * shares.sum())
        is_unique = np.all(w > 0) and np.all(self.budgets > 0) and np.linalg.eigvalsh(S)[0] > 0
        return Bound(self.cost) if is_unique and np.all(residual <= 1e-11 * w * (np.abs(S) @ w)) else Bound()
