"""Risk budgeting, as the minimum of y'Sy / 2 - budgets' log y."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ..arrays import Array
from ..certificates.parity import OnlyPortfolio
from ..certificates.proof import Proof
from .base import Context, Finding, Program


@dataclass(eq=False)
class RiskBudgets(Program):
    """The weights are scaled so that `prices @ w == 1`. Without a `proof` of its own, the point is the only one."""

    covariance: Array
    budgets: Array
    prices: Array
    objective: Callable[[Array], float]
    proof: Proof | None = None

    def write(self) -> cp.Problem:
        y, unit = cp.Variable(len(self.budgets), name="y"), np.sqrt(self.covariance.diagonal())
        risk = cp.quad_form(y, self.covariance / np.outer(unit, unit), assume_PSD=True)
        return cp.Problem(cp.Minimize(risk / 2 - self.budgets / self.budgets.mean() @ cp.log(y)))

    def recover(self, context: Context) -> Iterator[Finding]:
        y = self.convex.var_dict["y"].value
        return self._newton(np.ones(len(self.budgets)) if y is None or y.min() <= 0 else y)

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._newton(np.ones(len(self.budgets)))

    def _newton(self, y: Array) -> Iterator[Finding]:
        unit, b = np.sqrt(self.covariance.diagonal()), self.budgets / self.budgets.min()
        S = self.covariance / np.outer(unit, unit)
        y = y * np.sqrt(b.sum() / (y @ S @ y))
        for _ in range(500):  # with b >= 1 the function is self-concordant, so the damped step is safe
            gradient = S @ y - b / y
            step = sla.cho_solve(sla.cho_factor(S + np.diag(b / y**2)), gradient)
            y = y - step / (1 + np.max(np.abs(step / y)))
            if np.max(np.abs(step / y)) < 1e-14:
                break
        if (total := self.prices @ (y / unit)) > 0:
            w = y / unit / total
            yield Finding(w, self.proof or OnlyPortfolio(self.covariance, self.budgets, w, self.objective(w)))
