"""Reweighted basis pursuit, and the bounds that may show its solution to be the sparsest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
import scipy

from ...arrays import Array, largest
from ...programs.contract import Context, Finding, SelfSolving
from .proof import NormalisedEquations, NoSmallSupport, Spark

MOST_REWEIGHTINGS = 8
MOST_COMPLETIONS = 20
# In trying supports. The rate allows for the checker, which tries them all again.
MOST_WORK = 3e8
WORK_PER_SECOND = 4e7
# Up to so many columns, each may get a linear program for a sharper bound on the spark.
MOST_COLUMNS = 400


@dataclass(eq=False)
class BasisPursuit(SelfSolving):
    """Minimise the number of nonzeros in a solution of the equations. `low` and `high` only guide the search."""

    equations: NormalisedEquations
    low: Array
    high: Array

    narrows_gap = True
    needs_incumbent = False

    def direct(self, context: Context) -> Iterator[Finding]:
        best = None
        for x in self._reweighted(context):
            if best is None or np.count_nonzero(x) < np.count_nonzero(best):
                best = x
                yield Finding(x, Spark(self.equations, x, self._coherence_duals))
            if np.count_nonzero(best) <= len(self.equations.y) / 4:  # so sparse that reweighting has no more to find
                break
        if best is not None:
            yield from self._rule_out_sparser(best, context)

    def _reweighted(self, context: Context) -> Iterator[Array]:
        """Solutions of least weighted ℓ1 norm. Each puts more weight on the entries that were small in the last."""
        A = self.equations.A
        n = A.shape[1]
        # The linear program's variables are the positive and the negative parts.
        signed_columns = np.hstack([A, -A])
        lowest = np.append(self.low, -self.high)
        highest = np.append(self.high, -self.low)
        limits = np.maximum(np.column_stack([lowest, highest]), 0)
        weights = np.ones(n)
        for _ in range(MOST_REWEIGHTINGS):
            parts = _minimiser(np.tile(weights, 2), context, A_eq=signed_columns, b_eq=self.equations.y, bounds=limits)
            if parts is None:
                return
            x = parts[:n] - parts[n:]
            weights = 1 / (np.abs(x) + 0.1 * largest(x) + 1e-300)
            support = np.flatnonzero(np.abs(x) > 1e-8 * largest(x))
            yield _completed(self.equations, support, context)
            if context.remaining <= 0:
                return

    def _rule_out_sparser(self, best: Array, context: Context) -> Iterator[Finding]:
        """Try every smaller support if that is affordable, and otherwise bound the count from below."""
        equations = self.equations
        m, n = equations.A.shape
        size = int(np.count_nonzero(best)) - 1
        while size >= 1 and self._can_try_supports(size, MOST_WORK, context):
            support = equations.fitting_support(size)
            if support is None:
                yield Finding(proof=NoSmallSupport(equations, float(size)))
                return
            x = _refit(equations, support)
            if equations.hold_at(x):
                best = x
                yield Finding(x)
            size = len(support) - 1
        is_within_spark = size <= 2 * np.sqrt(m)  # past that, no bound of this kind reaches
        if n <= MOST_COLUMNS and is_within_spark and context.remaining > 0:
            yield Finding(proof=Spark(equations, best, self._sharper_duals(context)))
        affordable = [k for k in range(1, min(size, 8)) if self._can_try_supports(k, MOST_WORK / 4, context)]
        if affordable:
            yield Finding(proof=NoSmallSupport(equations, float(affordable[-1])))

    def _can_try_supports(self, size: int, most_work: float, context: Context) -> bool:
        """All those up to this size. Each has an overhead, however small it is."""
        m, n = self.equations.A.shape
        work = sum(comb(n, k) * (m * k**2 + 300) for k in range(1, size + 1))
        return work <= min(most_work, WORK_PER_SECOND * context.remaining)

    @cached_property
    def _coherence_duals(self) -> Array:
        """The duals with which `Spark` gives the classical bound from the columns' coherence."""
        A = self.equations.A
        coherence = largest(A.T @ A - np.eye(A.shape[1]))
        return A.T / (1 + coherence)

    def _sharper_duals(self, context: Context) -> Array:
        """For each column j that there is time for, the dual that minimises the largest entry of e_j - A'dual."""
        A = self.equations.A
        m, n = A.shape
        # The linear program's variables are the dual, and then that largest entry.
        cost = np.append(np.zeros(m), 1.0)
        rows = np.column_stack([np.vstack([A.T, -A.T]), -np.ones(2 * n)])
        duals = self._coherence_duals.copy()
        for j, target in enumerate(np.eye(n)):
            if context.remaining <= 0:
                break
            found = _minimiser(cost, context, A_ub=rows, b_ub=np.append(target, -target), bounds=(None, None))
            if found is not None:
                duals[j] = found[:m]
        return duals


def _minimiser(cost: Array, context: Context, **constraints: Any) -> Array | None:
    """Of a linear program, with the constraints as SciPy takes them."""
    found = scipy.optimize.linprog(cost, **constraints, options={"time_limit": max(context.remaining, 0.1)})
    return found.x if found.success else None


def _refit(equations: NormalisedEquations, support: Array) -> Array:
    """Least squares on a support, corrected with each row in the units of its own terms."""
    columns = equations.A[:, support]
    x = np.zeros(equations.A.shape[1])
    weights = np.ones(len(columns))
    for _ in range(3):
        residual = equations.y - columns @ x[support]
        x[support] += np.linalg.lstsq(columns * weights[:, None], residual * weights)[0]
        weights = 1 / (equations.row_sizes(x) + 1e-8 * largest(x) + 1e-300)
    is_noise = np.abs(x[support]) <= 1e-14 * largest(x)
    return _refit(equations, support[~is_noise]) if is_noise.any() else x


def _completed(equations: NormalisedEquations, support: Array, context: Context) -> Array:
    """The fit on a support, with any columns added whose parts were too small for a solver's tolerance."""
    A = equations.A
    x = _refit(equations, support)
    for _ in range(min(len(A) - len(support), MOST_COMPLETIONS)):
        if equations.hold_at(x) or context.remaining <= 0:
            break
        basis, _ = np.linalg.qr(A[:, x != 0])
        beyond_span = A - basis @ (basis.T @ A)
        residual = equations.y - A @ x
        pull = np.abs(residual @ beyond_span) / (np.linalg.norm(beyond_span, axis=0) + 1e-8)
        x = _refit(equations, np.union1d(np.flatnonzero(x), pull.argmax()))
    return x
