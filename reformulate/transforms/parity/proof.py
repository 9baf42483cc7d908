"""The one long-only portfolio with given shares of the risk."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import accumulated, spectral_error
from ...certificates.proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class RiskModel:
    """In units where S has a unit diagonal, each feasible y >= 0 has contributions y * (S @ y) that are near a
    multiple of the budgets: within `mismatch` ‖y‖² of it. And it meets prices @ y == 1.
    """

    S: Array
    budgets: Array
    mismatch: float
    prices: Array


@dataclass(frozen=True, eq=False)
class OnlyPortfolio(Proof):
    """y > 0 has contributions in proportion to the budgets, so every feasible point is next to it.

    Two points whose contributions differ by r differ by at most ‖r‖ / min(budgets) in each logarithm. The objective is
    `cost` at y, and changes by `sensitivity` times such a difference.
    """

    model: RiskModel
    y: Array
    cost: float
    sensitivity: float

    recomputes = "the bound, as the cost at the one portfolio less what the residual of its contributions can change"
    trusts = (
        "the theorem that the risk-budgeting portfolio is unique, as the minimiser of a strictly convex function",
        "the objective's value and slope at the portfolio",
    )

    def bound(self) -> Bound:
        model, S, y = self.model, self.model.S, self.y
        least_variance = sla.eigvalsh(S, subset_by_index=[0, 0])[0] - spectral_error(S)
        if not (np.all(y > 0) and np.all(model.budgets > 0) and least_variance > 0):
            return Bound()
        contributions = y * (S @ y)
        shares = model.budgets / model.budgets.sum() * contributions.sum()
        residual = np.linalg.norm(np.abs(contributions - shares) + accumulated(y * (np.abs(S) @ y), len(y)))
        # The mismatch must be slight even for the longest point of this risk. Then that point is as long as y.
        if not model.mismatch * shares.sum() / least_variance + residual < 0.1 * shares.min():
            return Bound()
        radius = 2 * (residual + 2 * model.mismatch * (y @ y)) / shares.min()
        spent = np.abs(model.prices) @ y
        rescaling = abs(model.prices @ y - 1) + spent * radius + accumulated(spent, len(y))
        return Bound(float(self.cost - 2 * self.sensitivity * (radius + rescaling))) if rescaling < 0.1 else Bound()
