"""Optimisation over orthogonal projections."""

from functools import partial

import numpy as np

from ...arrays import Array
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition, Increasing
from ...forms.identities import (
    HIGHEST_DEGREE,
    SAMPLES,
    SampledComparison,
    degrees,
    floor_of,
    without_constant,
)
from ...forms.monotone import polynomial_within
from ...graph.model import Model
from ...graph.nodes import Nodes
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, nonlinear_equality
from .fits import least_squares
from .hulls import over_projections
from .polishing import projection_onto
from .projection_program import Projection
from .projections import RankLimits, SquareMatrix, projection_rows, random_basis
from .proof import TraceProblem, slant

_NOT_LINEAR = Refusal("the objective is not linear on projections", near=True)


@transform(Cost.DIRECT, needs=[continuous, nonlinear_equality])
def fantope(model: Model) -> Step | Refusal:
    """Minimise f(Z) over symmetric Z with Z @ Z == Z and a limited rank, where f is linear on such Z.

    Their convex hull is the Fantope {0 ⪯ Z ⪯ I, trace Z = k}, on which a linear function has the same
    minimum. So f is first made linear, with Z² = Z. Exact without other constraints; those are dropped.
    """
    matrix = SquareMatrix.of(model)
    if matrix is None:
        return Refusal("its only variable must be a square matrix")
    is_met, is_projection = projection_rows(matrix)
    if not is_projection:
        reason = "the constraints do not say that the matrix is symmetric and that Z @ Z == Z"
        return Refusal(reason, near=bool(is_met.any()))
    ranks = RankLimits.among(~is_met, matrix)
    if ranks.fewest > ranks.most:
        return Refusal("no projection has the rank that is asked for", near=True)
    objective = matrix.with_rank_as_trace(model.objective)
    found = least_squares(objective, matrix, ranks) or _by_sampling(objective, matrix, ranks)
    if found is None:
        return _NOT_LINEAR
    program, bound_back = found
    is_exact = np.all(is_met | ranks.rows) and not model.memberships and not len(model.limits)
    dropped = "" if is_exact else "; the others are dropped"
    size = f"{ranks.most}" if ranks.fewest == ranks.most else f"{ranks.fewest} to {ranks.most}"
    return Step(
        program,
        f"the objective is linear on projections of rank {size}, so their convex hull, the Fantope, can replace them",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(f"the constraints define orthogonal projections{dropped}"),
            Condition("the objective is linear on projections, and the bound allows for any difference"),
        ),
        point_back=lambda basis: matrix.point(projection_onto(basis)),
        bound_back=bound_back,
        write=lambda draft: over_projections(draft, program.problem, model.variables.at(matrix.ids), bound_back),
    )


def _by_sampling(
    objective: Nodes, matrix: SquareMatrix, ranks: RankLimits
) -> tuple[Projection, tuple[Increasing, ...]] | None:
    """Any spelling: the program, and the way back from its cost."""
    peeled = polynomial_within(objective, matrix.model)
    if peeled is None:
        return None
    polynomial, outer_functions = peeled
    varying, constant = without_constant(polynomial)
    program = linearised(varying, matrix, ranks)
    return None if program is None else (program, (Increasing("shift", constant), *outer_functions))


def linearised(objective: Nodes, matrix: SquareMatrix, ranks: RankLimits) -> Projection | None:
    """The program for a polynomial that is trace(C Z) + offset on projections."""
    n = matrix.order
    degree = float(degrees(objective, matrix.model.variables)[0])
    if not degree <= HIGHEST_DEGREE:
        return None
    # If f = c + <B, Z> + <M, Z²>, then on projections f = c + <B + M, Z>, and B + M is its gradient at I / 2.
    _, C = matrix.value_and_slope(objective, np.eye(n) / 2)
    if degree <= 1:
        offset = float(matrix.values(objective, np.zeros((n, n)))[0])
        return Projection(TraceProblem(C, offset, ranks.fewest, ranks.most))
    sampled_ranks = np.linspace(ranks.fewest, ranks.most, max(SAMPLES, int(degree) + 1))
    fit = _samples(objective, matrix, C, sampled_ranks.round().astype(int)).fit(n, ranks.most, 2 * degree)
    if fit is None:
        return None
    offset, blur = fit
    problem = TraceProblem(C, offset, ranks.fewest, ranks.most, blur=blur)
    return Projection(problem, floor_of(objective), partial(_least_cost_at, objective, matrix))


def _samples(objective: Nodes, matrix: SquareMatrix, C: Array, ranks: Array) -> SampledComparison:
    """The objective beside trace(C Z), at a random projection of each of these ranks."""
    samples = SampledComparison()
    for seed, k in enumerate(ranks):
        V = random_basis(len(C), k, seed)
        value, slope = matrix.value_and_slope(objective, V @ V.T)
        miss = (slope - C) @ V
        feasible_miss = 2 * float(np.linalg.norm(miss - V @ (V.T @ miss)))
        size = float(np.linalg.norm(slope) + np.linalg.norm(C))
        samples.add(value, np.vdot(V, C @ V), feasible_miss, size)
    return samples


def _least_cost_at(objective: Nodes, matrix: SquareMatrix, V: Array) -> float:
    """The least that the objective can be at the projection nearest to V V'."""
    value, slope = matrix.value_and_slope(objective, V @ V.T)
    distance = slant(V) + spectral_error(V)
    return float(value - distance * np.linalg.norm(slope))
