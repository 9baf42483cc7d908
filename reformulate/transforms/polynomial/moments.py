"""Polynomial problems, and quadratic ones among them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import cvxpy as cp
import numpy as np

from ...arrays import largest
from ...certificates.cones import Conic
from ...certificates.proof import Condition, WithinRange
from ...convexity.extremes import Extremes
from ...errors import NoReformulation
from ...forms.big_m import loosened
from ...graph.model import Model
from ...programs.attempts import iterates
from ...programs.contract import Context, Finding, Routine
from ...programs.solution import Solution
from ...programs.solvers import ConicProblem
from ..contract import Refusal, Step, refuse_rewritten
from .moments_program import Relaxation, matrix_order, monomials
from .polynomials import Scaled, as_polynomials, with_polynomial_atoms

# The order of a moment matrix past which a relaxation is not built, and past which only the first is.
LARGEST_MATRIX, LARGEST_RAISED = 250, 130


def moments(model: Model) -> Step | Refusal:
    """Minimise a polynomial under polynomial constraints, with roots, reciprocals and absolute values given variables.

    A new variable for each monomial makes it linear, and their matrix must be semidefinite. The first order
    is Shor's relaxation, with products of the linear constraints. The order rises while size and time allow.
    """
    if refusal := refuse_rewritten(model):
        return refusal
    if len(model.variables) >= LARGEST_MATRIX or model.memberships:
        return Refusal(f"it takes fewer than {LARGEST_MATRIX} variables, and elementwise constraints")
    if (lifted := with_polynomial_atoms(loosened(model, least_share=0.0))) is None:
        return Refusal("the problem is not polynomial")
    polynomial, meaning = lifted
    expanded = as_polynomials(model.graph.concatenate([polynomial.objective, polynomial.rows]), polynomial.variables)
    lowest = max(1, (int(expanded.degrees.max()) + 1) // 2) if expanded else LARGEST_MATRIX
    is_linear = polynomial.equal & polynomial.rows.is_affine()
    if not _fits(max(len(meaning) - int(is_linear.sum()), 1), lowest):
        return Refusal("its moment matrix would be too large", near=True)

    def scaled(context: Context) -> tuple[Scaled, Extremes]:
        best = None if context.incumbent is None else model.at(meaning, context.incumbent).value
        best = best if best is not None and np.isfinite(best).all() else None
        extremes = Extremes(polynomial, replace(context, incumbent=best))
        if (problem := Scaled.of(polynomial, extremes, best)) is None:
            raise NoReformulation("The polynomials have too many terms.")
        return problem, extremes

    def relaxed(problem: Scaled, order: int) -> Relaxation:
        n = problem.basis.shape[1]
        return Relaxation.of(problem.cost, problem.limits, problem.equalities, n, order, products=n <= 70)

    def run(context: Context) -> Iterator[Finding]:
        yield Finding(proof=WithinRange(model.ranges.of(model.objective)[0].item()))  # no solver reaches a zero exactly
        for order in count(lowest):
            problem, extremes = scaled(context)
            n = problem.basis.shape[1]
            if not _fits(n, order) or order > lowest + 6 or (order > lowest and _seconds(n, order) > context.remaining):
                return
            relaxation = relaxed(problem, order)
            is_boxed = np.isin(relaxation.keys[1:], monomials(n, 2 * order, problem.is_boxed))
            for solution in islice(iterates(relaxation.conic, context), 3):
                if solution.hint == "unbounded":
                    break
                proof = extremes.supporting(relaxation.proof(solution, is_boxed))
                if solution.hint == "infeasible":
                    yield Finding(proof=proof)
                    break
                points = problem.origin + relaxation.samples(np.nan_to_num(solution.x), 4) @ problem.basis.T
                yield Finding(proof=proof, starts=tuple(points[:, : len(model.variables)]))
                if _is_loose(model, relaxation.conic, solution, context):
                    break

    def write() -> cp.Problem:
        conic = relaxed(scaled(Context())[0], lowest).conic
        return ConicProblem(conic, conic.units).problem

    return Step(
        Routine(run, write),
        "each product of variables becomes a variable, in a matrix that must be semidefinite",
        "relaxation",
        conditions=(Condition("the objective and the constraints are polynomials"),),
    )


def _fits(n: int, order: int) -> bool:
    return matrix_order(n, order) <= (LARGEST_MATRIX if order == 1 else LARGEST_RAISED)


def _seconds(n: int, order: int) -> float:
    """Roughly what an interior-point solver needs for a moment matrix."""
    return 2 * (matrix_order(n, order) / 66) ** 5


def _is_loose(model: Model, conic: Conic, solution: Solution, context: Context) -> bool:
    """Whether the relaxation is so far below the best point that more accuracy would not close the gap."""
    if context.incumbent is None:
        return True
    best = model.at(model.objective, context.incumbent).value.item()
    return conic.cost(solution.x) < best - 1e-4 * abs(best) - 1e-6 * largest(conic.q)
