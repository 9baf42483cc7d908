"""Shortest paths, assignments and other flows, typed with integers."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Sparse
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
    typed, model = model, model.normal
    if not (model.objective.is_affine().all() and model.rows.is_affine().all()):
        return Refusal("the problem is not linear")
    rows, equal = model.constraints
    scale, core, offset = proportional(rows)
    scale = np.where(scale == 0, 1, scale)
    A, limit = core.affine(model.variables)[0], -offset / scale
    distinct = A[np.unique(core.ids, return_index=True)[1]]
    distinct = distinct[np.diff(distinct.indptr) > 1]
    if not is_rounding(np.abs(A.data) - 1, 1.0).all() or not (_is_network(distinct) or _is_network(distinct.T.tocsr())):
        return Refusal(
            "the constraints are not those of a network: some variable does not just join two of them", near=True
        )
    # A sum of integers is whole, so its limit can be rounded inwards.
    sizes = np.append(constant_sizes(typed.rows), np.zeros(len(model.limits)))  # an attribute is exact
    is_whole = is_nearly_whole(limit, sizes / np.abs(scale))
    if np.any(~is_whole & (abs(A) @ ~model.integer > 0)):
        return Refusal("a limit on continuous variables is not whole", near=True)
    splits = equal & ~is_whole
    A = sp.csr_array(sp.vstack([A, A[splits]]).rint())
    side = np.sign(np.append(scale, -scale[splits]))
    limit = np.floor(side * np.append(np.where(is_whole, np.round(limit), limit), limit[splits]))
    order = np.argsort(~np.append(equal & is_whole, np.zeros(splits.sum(), bool)), kind="stable")
    zero = int(np.sum(equal & is_whole))
    cones = Cones(zero, len(order) - zero)
    q, c = model.objective.affine(model.variables)
    return Step(
        WholeVertices(
            Conic.linear(q.toarray()[0], float(c[0]), (sp.diags_array(side) @ A)[order], limit[order], cones)
        ),
        f"it is a flow on {counted(len(model.variables), 'arc')}, whose linear program has whole vertices",
        conditions=(Condition("the constraints' matrix is a network's, and the limits are whole"),),
    )


def _is_network(A: Sparse) -> bool:
    """Whether rows can be negated so that each column has at most one entry of each sign."""
    columns, m = A.tocsc(), A.shape[0]
    counts = np.diff(columns.indptr)
    if counts.max(initial=0) > 2:
        return False
    first = columns.indptr[:-1][counts == 2]
    i, j, differ = columns.indices[first], columns.indices[first + 1], columns.data[first] * columns.data[first + 1] > 0
    # Each row has two copies, as it is and negated. A consistent choice never joins them.
    links = np.append(i, i + m), np.append(j + m * differ, j + m * ~differ)
    part = connected_components(sp.csr_array((np.ones(2 * len(i)), links), shape=(2 * m, 2 * m)), directed=False)[1]
    return bool(np.all(part[:m] != part[m:]))
