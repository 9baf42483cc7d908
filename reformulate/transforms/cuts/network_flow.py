"""Shortest paths, assignments and other flows, typed with integers."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, Sparse
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.proof import Condition
from ...certificates.rounding import is_nearly_whole, is_rounding
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.normal import proportional
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import elementwise, integers
from .network_flow_program import WholeVertices


@transform(Cost.DIRECT, needs=[integers, elementwise])
def network_flow(model: Model) -> Step | Refusal:
    """Minimise a linear cost over integers, where the constraints' matrix is a network's, or its transpose.

    With some rows negated, each column then has at most one 1 and one -1. Such a matrix is totally
    unimodular, so with whole limits every vertex of the linear program is whole. Always exact.
    """
    normal = model.normal
    if not (normal.objective.is_affine().all() and normal.rows.is_affine().all()):
        return Refusal("the problem is not linear")
    # Each constraint is scale * (A @ x - limit).
    rows, equal = normal.constraints
    scale, core, offset = proportional(rows)
    scale = np.where(scale == 0, 1, scale)
    A, _ = core.affine(model.variables)
    limit = -offset / scale
    if not _is_unimodular(A, core.ids):
        return Refusal(
            "the constraints are not those of a network: some variable does not just join two of them", near=True
        )
    sizes = np.append(constant_sizes(model.rows), np.zeros(len(normal.limits)))  # an attribute is exact
    is_whole = is_nearly_whole(limit, sizes / np.abs(scale))
    has_continuous = abs(A) @ ~model.integer > 0
    if np.any(has_continuous & ~is_whole):
        return Refusal("a limit on continuous variables is not whole", near=True)
    limit = np.where(is_whole, np.round(limit), limit)
    q, c = normal.objective.affine(model.variables)
    conic = Conic.linear(q.toarray()[0], float(c[0]), *_rounded_inwards(A, limit, np.sign(scale), equal))
    return Step(
        WholeVertices(conic),
        f"it is a flow on {counted(len(model.variables), 'arc')}, whose linear program has whole vertices",
        conditions=(Condition("the constraints' matrix is a network's, and the limits are whole"),),
    )


def _rounded_inwards(A: Sparse, limit: Array, side: Array, equal: Array) -> tuple[Sparse, Array, Cones]:
    """The constraints side * (A @ x - limit) <= 0, or == 0, with whole limits, since a sum of integers is whole.

    An equality with a fractional limit becomes two inequalities, which then contradict each other.
    """
    is_split = equal & (limit != np.floor(limit))
    source = np.append(np.arange(len(limit)), np.flatnonzero(is_split))
    side = np.append(side, -side[is_split])
    stays_equal = (equal & ~is_split)[source]
    equalities_first = np.argsort(~stays_equal, kind="stable")
    signed = sp.diags_array(side) @ sp.csr_array(A[source].rint())
    floors = np.floor(side * limit[source])
    equalities = int(stays_equal.sum())
    return signed[equalities_first], floors[equalities_first], Cones(equalities, len(source) - equalities)


def _is_unimodular(A: Sparse, keys: Array) -> bool:
    """Whether A is a network's matrix or its transpose, but for rows that repeat a key or have one entry."""
    if not is_rounding(np.abs(A.data) - 1, 1.0).all():
        return False
    _, firsts = np.unique(keys, return_index=True)
    distinct = A[firsts]
    distinct = distinct[np.diff(distinct.indptr) > 1]
    return _is_network(distinct) or _is_network(distinct.T.tocsr())


def _is_network(A: Sparse) -> bool:
    """Whether rows can be negated so that each column has at most one entry of each sign."""
    m = A.shape[0]
    columns = A.tocsc()
    counts = np.diff(columns.indptr)
    if counts.max(initial=0) > 2:
        return False
    first = columns.indptr[:-1][counts == 2]
    i = columns.indices[first]
    j = columns.indices[first + 1]
    must_negate_one = columns.data[first] * columns.data[first + 1] > 0
    # Each row has two copies: as it is, and m places on, negated. A consistent choice never joins them.
    with_plain = np.where(must_negate_one, j + m, j)
    with_negated = np.where(must_negate_one, j, j + m)
    ends = np.append(i, i + m), np.append(with_plain, with_negated)
    _, part = connected_components(sp.csr_array((np.ones(2 * len(i)), ends), shape=(2 * m, 2 * m)), directed=False)
    return bool(np.all(part[:m] != part[m:]))
