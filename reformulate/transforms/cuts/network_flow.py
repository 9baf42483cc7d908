"""Shortest paths, assignments and other flows."""

from functools import partial

import numpy as np

from ...arrays import Array, Sparse, by_chunks
from ...certificates.proof import Condition
from ...certificates.rounding import is_nearly_whole, is_rounding
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import is_whole
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import elementwise
from .arcs import Arcs
from .network_flow_program import WholeVertices
from .proof import FlowProblem
from .relaxations import flow_program
from .sums import Sums

# A continuous problem of fewer variables is quickly solved as it stands.
FEWEST_CONTINUOUS = 500

_NOT_A_NETWORK = Refusal(
    "the constraints are not those of a network: some variable does not just join two of them", near=True
)


def _integers_or_a_large_linear_program(model: Model) -> Refusal | None:
    if model.integer.any() or (len(model.variables) >= FEWEST_CONTINUOUS and model.expressions.is_affine().all()):
        return None
    return Refusal("no variable is an integer, and it is not a large linear program")


@transform(Cost.DIRECT, needs=[_integers_or_a_large_linear_program, elementwise])
def network_flow(model: Model) -> Step | Refusal:
    """Minimise a linear cost, where the constraints' matrix is a network's, or its transpose.

    With some rows negated, each column then has at most one 1 and one -1. Such a matrix is totally
    unimodular, so with whole limits every vertex of the linear program is whole. Always exact.
    """
    linear = model if model.expressions.is_affine().all() else model.normal
    if not linear.expressions.is_affine().all():
        return Refusal("the problem is not linear")
    cost, offset = linear.objective.affine(model.variables)
    A, constants = linear.rows.affine(model.variables)
    if not all(np.isfinite(data).all() for data in (cost.data, offset, constants)):
        return Refusal("a coefficient is not finite")

    # Each constraint is scale * (A @ x - limit), where A's row starts with 1.
    counts = np.diff(A.indptr)
    scale = np.ones(len(counts))
    scale[counts > 0] = A.data[A.indptr[:-1][counts > 0]]
    A.data /= scale.repeat(counts)
    if not by_chunks(lambda entries: is_rounding(np.abs(entries) - 1, 1.0), A.data).all():
        return _NOT_A_NETWORK
    np.sign(A.data, out=A.data)
    sums = Sums(A, scale, _snapped(-constants / scale, model.rows, scale), model.equal)

    is_continuous = not model.integer.any()
    columns = sums.columns
    arcs = Arcs.of(columns)
    # On a network's transpose, the simplex method is slower than a conic solver. Only integers need its vertices.
    if arcs is None and (is_continuous or Arcs.of(columns.T.tocsr()) is None):
        return _NOT_A_NETWORK
    if _has_fractional_limit(model, A[~is_whole(sums.limit)]):
        return Refusal("a limit on continuous variables is not whole", near=True)
    # A sum of integers is whole, so its limits are rounded inwards.
    floor, ceiling = sums.node_limits()
    lower, upper = sums.arc_limits(model.lower, model.upper)
    problem = FlowProblem(
        cost=cost.toarray()[0],
        offset=float(offset[0]),
        columns=columns,
        floor=np.ceil(floor),
        ceiling=np.floor(ceiling),
        lower=np.ceil(lower),
        upper=np.floor(upper),
    )
    to_multipliers = partial(sums.multipliers, lower=model.lower, upper=model.upper) if is_continuous else None
    return Step(
        WholeVertices(problem, arcs, to_multipliers),
        f"it is a flow on {counted(len(model.variables), 'arc')}, whose linear program has whole vertices",
        conditions=(Condition("the constraints' matrix is a network's, and the limits are whole"),),
        multipliers_back=lambda multipliers: multipliers,
        write=partial(flow_program, sums=sums),
    )


def _snapped(limit: Array, rows: Nodes, scale: Array) -> Array:
    """A limit that is whole to the rounding of its row's own constants becomes so."""
    if is_whole(limit).all():
        return limit
    return np.where(is_nearly_whole(limit, constant_sizes(rows) / np.abs(scale)), np.round(limit), limit)


def _has_fractional_limit(model: Model, fractional_rows: Sparse) -> bool:
    """Whether a continuous variable has one of its own, or is in one of these rows."""
    is_limited = ~is_whole(model.lower) | ~is_whole(model.upper)
    is_limited[fractional_rows.indices] = True
    return bool(np.any(is_limited & ~model.integer))
