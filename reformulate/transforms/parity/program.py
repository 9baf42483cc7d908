"""Risk budgeting, as the minimum of y'Sy / 2 - budgets' log y."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.linalg as sla

from ...arrays import Array, largest
from ...certificates.proof import Proof, WithinRange
from ...graph.nodes import Nodes
from ...graph.values import Values
from ...programs.contract import Context, Finding, Program
from ...writing.draft import Draft
from ...writing.replacing import named, valued_at_its_point
from ...writing.trees import Tree, constant, times
from .proof import OnlyPortfolio, RiskModel

MOST_STEPS = 500
# Newton's method stops once no weight changes by this share of itself.
CONVERGED = 1e-14


@dataclass(eq=False)
class RiskBudgets(Program):
    """The `objective` is in the `weights`, which are units * y.

    If it `is_penalised`, it adds up the misses of the proportions. Otherwise those are constraints.
    The `forms` are zero at those proportions, and `excesses` maps their values to misses of the contributions.
    """

    risks: RiskModel
    objective: Nodes
    weights: Nodes
    units: Array
    is_penalised: bool
    forms: Nodes
    excesses: Array

    def write(self) -> cp.Problem:
        y = cp.Variable(len(self.units), name="y")
        return cp.Problem(cp.Minimize(self._barrier(self.risks.S, y)))

    def written(self, draft: Draft) -> Draft:
        """The same in the user's own units, with the covariance up to a multiple."""
        draft.require_numbers()
        units = self.units / np.exp(np.log(self.units).mean())
        y = cp.Variable(len(units), name="unscaled")
        draft = valued_at_its_point(draft, self._barrier(self.risks.S / np.outer(units, units), y), [])
        prices = constant(self.risks.prices / self.units)
        spent = prices @ y if prices.shape else times(prices, cp.sum(y))
        return draft.at(y / spent)

    def _barrier(self, S: Array, y: cp.Variable) -> Tree:
        budgets = self.risks.budgets
        risk = cp.quad_form(y, named(S, "S"), assume_PSD=True)
        return risk / 2 - named(budgets / budgets.mean(), "budgets") @ cp.log(y)

    def recover(self, context: Context) -> Iterator[Finding]:
        y = self.convex.var_dict["y"].value
        if y is None or y.min() <= 0:
            return self.direct(context)
        return self._findings(y, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._findings(np.ones(len(self.units)), context)

    def _findings(self, start: Array, context: Context) -> Iterator[Finding]:
        y = self._minimiser(start, context)
        spent = self.risks.prices @ y
        if spent > 0:
            portfolio = y / spent
            yield Finding(self._polished(portfolio), self._proof(portfolio))

    def _minimiser(self, start: Array, context: Context) -> Array:
        """Newton's method. With budgets of at least 1 the function is self-concordant, so the damped step is safe."""
        S = self.risks.S
        budgets = self.risks.budgets / self.risks.budgets.min()
        y = start * np.sqrt(budgets.sum() / (start @ S @ start))
        for _ in range(MOST_STEPS):
            gradient = S @ y - budgets / y
            hessian = S + np.diag(budgets / y**2)
            step = sla.cho_solve(sla.cho_factor(hessian), gradient)
            y = y - step / (1 + largest(step / y))
            if largest(step / y) < CONVERGED or context.remaining <= 0:
                break
        return y

    def _polished(self, y: Array) -> Array:
        """One Newton step on the forms themselves, since S and the budgets have lost some last digits."""
        S = self.risks.S
        excess = self.excesses @ Values(self.forms, self.weights, self.units * y).value
        y = y - np.linalg.solve(S + np.diag(S @ y / y), excess / y)
        return y / (self.risks.prices @ y)

    def _proof(self, y: Array) -> Proof:
        if self.is_penalised:
            return WithinRange(0.0)
        values = Values(self.objective, self.weights, self.units * y)
        gradient = self.units * values.gradient()
        return OnlyPortfolio(self.risks, y, float(values.value[0]), float(np.abs(gradient) @ y))
