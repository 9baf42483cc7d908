"""The sparsest solution of linear equations."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from ...arrays import Array, dense, require_room
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import is_rounding
from ...forms.counts import Counts
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.replacing import named, valued_at_its_point
from ...writing.trees import constant, signed, times
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, equality, term
from .proof import NormalisedEquations
from .sparsest_program import BasisPursuit

BALANCING_ROUNDS = 30


@transform(Cost.SEARCH, needs=[continuous, elementwise, term(Kind.NONZERO), equality])
def sparsest(model: Model) -> Step | Refusal:
    """Minimise card(x) subject to A @ x == y. Basis pursuit and reweighting find a point.

    A solution with s nonzeros is sparsest if 2 s <= spark(A), or if no s - 1 columns span y. An ℓ1
    dual proves nothing about it. Other constraints are dropped, but limits on x guide the search.
    """
    is_linear = model.equal & model.rows.is_affine()
    counts = Counts.of(model) if is_linear.any() else None
    if counts is None or len(counts.loss.node) or len(counts.limits) or not len(counts.prices):
        return Refusal("the objective is not a count under linear equalities")
    if not counts.counts_each(model.variables) or not is_rounding(np.ptp(counts.prices), counts.prices[0]):
        return Refusal("the objective must count every variable alike")
    require_room(len(model.variables) ** 2)  # for the columns' coherence
    equations, units = _balanced(model.rows[is_linear], model.variables)
    low, high = model.ranges.of(model.variables)
    return Step(
        BasisPursuit(equations, low / units, high / units),
        "basis pursuit looks for a sparse solution, and the matrix's spark or a search of supports bounds it",
        "relaxation",
        conditions=(Condition("the objective counts every variable, under linear equalities"),),
        point_back=lambda x: x * units,
        bound_back=_from_count(counts),
        write=partial(_basis_pursuit, rows=model.rows[is_linear], units=units, counts=counts),
    )


def _basis_pursuit(draft: Draft, rows: Nodes, units: Array, counts: Counts) -> Draft:
    """The ℓ1 norm is weighted, so that each column has the same say. Its least value bounds no count."""
    draft.require_numbers()
    x = cp.Variable(len(units), name="pursuit")
    A, b = rows.affine(draft.model.variables)
    weighted = times(named(np.median(units) / units, "weights"), x)
    is_nonzero = Computed(stands_out, x.shape, weighted)
    sign = draft.users_sign
    draft = draft.with_cost(sign, signed(sign, cp.sum(is_nonzero)), _from_count(counts))
    draft = valued_at_its_point(draft, cp.norm1(weighted), [constant(A) @ x == named(-b, "target")])
    caveat = "So `value` is the cost of this answer, which need not be the sparsest, nor meet other constraints."
    return replace(draft.at(times(is_nonzero, x)), solver=cp.HIGHS, caveat=caveat)


@standalone
def stands_out(x: Array) -> Array:
    return (np.abs(x) > 1e-7 * np.abs(x).max()).astype(float)


def _from_count(counts: Counts) -> tuple[Increasing, ...]:
    return Increasing("scale", float(counts.prices.min())), Increasing("shift", counts.offset)


def _balanced(rows: Nodes, variables: Nodes) -> tuple[NormalisedEquations, Array]:
    """The equations with columns and a right side of unit length, and the variables' units in them."""
    A, b = rows.affine(variables)
    row_factors, column_factors = _balancing(dense(A))
    length = np.linalg.norm(row_factors * b) or 1.0
    equations = NormalisedEquations(
        A=row_factors[:, None] * dense(A) * column_factors,
        y=-row_factors * b / length,
        sizes=row_factors * constant_sizes(rows) / length,
    )
    return equations, column_factors * length


def _balancing(A: Array) -> tuple[Array, Array]:
    """Factors that give the columns unit length, and the rows about equal lengths, whatever their units were."""
    squares = A**2
    columns = np.ones(A.shape[1])
    for _ in range(BALANCING_ROUNDS):
        rows = _reciprocal(squares @ columns)
        columns = _reciprocal(rows @ squares)
    return np.sqrt(rows), np.sqrt(columns)


def _reciprocal(values: Array) -> Array:
    return 1 / np.where(values > 0, values, 1)
