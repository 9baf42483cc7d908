"""Moment relaxations of rising order, each over the ranges that the best point so far allows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ...arrays import Array, largest
from ...certificates.conic import Conic
from ...convexity.extremes import Extremes
from ...errors import NoReformulation
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...programs.attempts import iterates
from ...programs.contract import Context, Finding, SelfSolving
from ...programs.solution import Solution
from .polynomials import ScaledPolynomials
from .relaxation import Relaxation, matrix_order, monomials

# The order of a moment matrix past which a relaxation is not built, and past which only the first is.
LARGEST_MATRIX = 250
LARGEST_RAISED = 130
LARGEST_AT_ONCE = 15
MOST_RAISES = 6
MOST_ATTEMPTS = 3  # at each order
# Products of the linear constraints are added in up to so many variables.
MOST_FOR_PRODUCTS = 70
MOMENT = 0.5  # seconds, which the small ones seldom need
QUICK = 2.0  # seconds


def fits(n: int, order: int) -> bool:
    return matrix_order(n, order) <= (LARGEST_MATRIX if order == 1 else LARGEST_RAISED)


@dataclass(eq=False)
class Moments(SelfSolving):
    """`polynomial` is the model in more variables, each of which stands for its entry of `meaning`."""

    model: Model
    polynomial: Model
    meaning: Nodes
    dimension: int  # of the points that meet its linear equalities
    lowest_order: int

    narrows_gap = True

    def __post_init__(self) -> None:
        self.needs_incumbent = self._is_small

    @property
    def _is_small(self) -> bool:
        is_few = len(self.meaning) < LARGEST_AT_ONCE
        return is_few and matrix_order(self.dimension, self.lowest_order) <= LARGEST_AT_ONCE

    def lowest(self) -> tuple[ScaledPolynomials, Relaxation]:
        """The relaxation of the lowest order, over the ranges that the constraints alone allow."""
        problem, _ = self._scaled(Context())
        return problem, _relaxed(problem, self.lowest_order)

    def direct(self, context: Context) -> Iterator[Finding]:
        """A witness is worth a moment. The larger matrices wait for the search, whose point also narrows the ranges."""
        if self._is_small:
            moment = replace(context, deadline=min(context.deadline, time.monotonic() + MOMENT))
            yield from self._rising(moment, LARGEST_AT_ONCE)
        yield Finding(gives_way=True)
        yield from self._rising(context, LARGEST_MATRIX)

    def _rising(self, context: Context, most_rows: int) -> Iterator[Finding]:
        for raises in range(MOST_RAISES + 1):
            if context.remaining <= 0:
                return
            order = self.lowest_order + raises
            if matrix_order(self.dimension, order) > most_rows:
                return
            problem, extremes = self._scaled(context)
            n = problem.basis.shape[1]
            if not fits(n, order) or (raises and _seconds(n, order) > context.remaining):
                return
            for relaxation in _relaxations(problem, order, context):
                yield from self._solved(relaxation, order, problem, extremes, context)

    def _solved(
        self, relaxation: Relaxation, order: int, problem: ScaledPolynomials, extremes: Extremes, context: Context
    ) -> Iterator[Finding]:
        boxed = monomials(problem.basis.shape[1], 2 * order, problem.is_boxed)
        is_boxed = np.isin(relaxation.keys[1:], boxed)
        for solution in islice(iterates(relaxation.conic, context), MOST_ATTEMPTS):
            if solution.hint == "unbounded":
                return
            proof = extremes.supporting(relaxation.proof(solution, is_boxed))
            if solution.hint == "infeasible":
                yield Finding(proof=proof)
                return
            samples = relaxation.samples(np.nan_to_num(solution.x), 4)
            points = problem.origin + samples @ problem.basis.T
            yield Finding(proof=proof, starts=tuple(points[:, : len(self.model.variables)]))
            if self._is_loose(relaxation.conic, solution, context.incumbent()):
                return

    def _scaled(self, context: Context) -> tuple[ScaledPolynomials, Extremes]:
        best = self._lifted(context.incumbent())
        ceiling = np.inf
        if best is not None:
            cost = self.polynomial.at(self.polynomial.objective, best).value.item()
            ceiling = cost + 1e-6 * abs(cost) + 1e-12  # a little more, so that the points below it have an interior
        extremes = Extremes(self.polynomial, context, ceiling)
        problem = ScaledPolynomials.of(self.polynomial, extremes, best)
        if problem is None:
            raise NoReformulation("The polynomials have too many terms.")
        return problem, extremes

    def _lifted(self, x: Array | None) -> Array | None:
        if x is None:
            return None
        lifted = self.model.at(self.meaning, x).value
        return lifted if np.isfinite(lifted).all() else None

    def _is_loose(self, conic: Conic, solution: Solution, best: Array | None) -> bool:
        """Whether the relaxation is so far below the best point that more accuracy would not close the gap."""
        if best is None:
            return True
        cost = self.model.at(self.model.objective, best).value.item()
        return conic.cost(solution.x) < cost - 1e-4 * abs(cost) - 1e-6 * largest(conic.q)


def _relaxed(problem: ScaledPolynomials, order: int, with_products: bool = True) -> Relaxation:
    n = problem.basis.shape[1]
    with_products &= n <= MOST_FOR_PRODUCTS
    return Relaxation.of(problem.cost, problem.limits, problem.equalities, n, order, with_products)


def _relaxations(problem: ScaledPolynomials, order: int, context: Context) -> Iterator[Relaxation]:
    """Dense products of constraints make each factorisation long. Then the first order goes without them at first."""
    full = _relaxed(problem, order)
    seconds = 5e-8 * full.conic.A.nnz * len(full.conic.q)  # roughly, for an interior-point solver
    if order > 1 or seconds < QUICK or problem.basis.shape[1] > MOST_FOR_PRODUCTS:
        yield full
        return
    yield _relaxed(problem, order, with_products=False)
    if seconds < context.remaining:
        yield full


def _seconds(n: int, order: int) -> float:
    """Roughly what an interior-point solver needs for a moment matrix."""
    return 2 * (matrix_order(n, order) / 66) ** 5
