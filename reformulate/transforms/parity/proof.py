"""The one long-only portfolio with given shares of the risk."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.definite import accumulated, spectral_error
from ...certificates.proof import Bound, Proof

# Errors are charged to first order, so each relative one must be below this.
SLIGHT = 0.1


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

    risks: RiskModel
    y: Array
    cost: float
    sensitivity: float

    recomputes = "the bound, as the cost at the one portfolio less what the residual of its contributions can change"
    trusts = (
        "the theorem that the risk-budgeting portfolio is unique, as the minimiser of a strictly convex function",
        "the objective's value and slope at the portfolio",
    )

    def bound(self) -> Bound:
        radius = self._radius()
        if not radius < np.inf:
            return Bound()
        prices = self.risks.prices
        spent = np.abs(prices) @ self.y
        rescaling = abs(prices @ self.y - 1) + spent * radius + accumulated(spent, len(self.y))
        if not rescaling < SLIGHT:
            return Bound()
        return Bound(float(self.cost - 2 * self.sensitivity * (radius + rescaling)))

    def _radius(self) -> float:
        """How far a balanced point with y's risk can be from y, in each logarithm."""
        risks = self.risks
        S = risks.S
        y = self.y
        least_variance = sla.eigvalsh(S, subset_by_index=[0, 0])[0] - spectral_error(S)
        if not (np.all(y > 0) and np.all(risks.budgets > 0) and least_variance > 0):
            return np.inf
        contributions = y * (S @ y)
        shares = risks.budgets / risks.budgets.sum() * contributions.sum()
        errors = accumulated(y * (np.abs(S) @ y), len(y))
        residual = np.linalg.norm(np.abs(contributions - shares) + errors)
        # The mismatch must be slight even for the longest point of this risk. Then that point is as long as y.
        if not risks.mismatch * shares.sum() / least_variance + residual < SLIGHT * shares.min():
            return np.inf
        return 2 * (residual + 2 * risks.mismatch * (y @ y)) / shares.min()
