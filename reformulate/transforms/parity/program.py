"""Risk budgeting, as the minimum of y'Sy / 2 - budgets' log y."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.proof import Proof
from ...programs.contract import Context, Finding, Program
from .proof import OnlyPortfolio, RiskModel


@dataclass(eq=False)
class RiskBudgets(Program):
    """`objective` gives the cost and its gradient. Without a `proof` of its own, the point is the only one."""

    model: RiskModel
    objective: Callable[[Array], tuple[float, Array]]
    proof: Proof | None = None

    def write(self) -> cp.Problem:
        budgets = self.model.budgets
        y = cp.Variable(len(budgets), name="y")
        risk = cp.quad_form(y, self.model.S, assume_PSD=True)
        return cp.Problem(cp.Minimize(risk / 2 - budgets / budgets.mean() @ cp.log(y)))

    def recover(self, context: Context) -> Iterator[Finding]:
        y = self.convex.var_dict["y"].value
        return self._newton(np.ones(len(self.model.S)) if y is None or y.min() <= 0 else y)

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._newton(np.ones(len(self.model.S)))

    def _newton(self, y: Array) -> Iterator[Finding]:
        S = self.model.S
        b = self.model.budgets / self.model.budgets.min()
        y = y * np.sqrt(b.sum() / (y @ S @ y))
        for _ in range(500):  # with b >= 1 the function is self-concordant, so the damped step is safe
            gradient = S @ y - b / y
            step = sla.cho_solve(sla.cho_factor(S + np.diag(b / y**2)), gradient)
            y = y - step / (1 + np.max(np.abs(step / y)))
            if np.max(np.abs(step / y)) < 1e-14:
                break
        if (total := self.model.prices @ y) > 0:
            y = y / total
            cost, gradient = self.objective(y)
            yield Finding(y, self.proof or OnlyPortfolio(self.model, y, cost, float(np.abs(gradient) @ y)))
