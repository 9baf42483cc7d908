"""Shortest paths, assignments and other flows, typed with integers."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.proof import Condition
from ...certificates.rounding import is_nearly_whole, is_rounding
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import is_whole
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import elementwise, integers
from .arcs import Arcs
from .network_flow_program import WholeVertices
from .proof import FlowProblem

_NOT_A_NETWORK = Refusal(
    "the constraints are not those of a network: some variable does not just join two of them", near=True
)


@transform(Cost.DIRECT, needs=[integers, elementwise])
def network_flow(model: Model) -> Step | Refusal:
    """Minimise a linear cost over integers, where the constraints' matrix is a network's, or its transpose.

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
    if not is_rounding(np.abs(A.data) - 1, 1.0).all():
        return _NOT_A_NETWORK
    A.data = np.sign(A.data)
    limit = _snapped(-constants / scale, model.rows, scale)
    low = np.where(model.equal | (scale < 0), limit, -np.inf)
    high = np.where(model.equal | (scale > 0), limit, np.inf)
    sums = _Sums(A, low, high)

    nodes = sums.chosen(counts != 1).distinct()
    columns = nodes.A.T.tocsr()
    arcs = Arcs.of(columns)
    if arcs is None and Arcs.of(nodes.A) is None:
        return _NOT_A_NETWORK
    if _has_fractional_limit(model, A[~is_whole(limit)]):
        return Refusal("a limit on continuous variables is not whole", near=True)
    # A sum of integers is whole, so its limits are rounded inwards.
    lower, upper = sums.chosen(counts == 1).narrowing(model.lower, model.upper)
    problem = FlowProblem(
        cost=cost.toarray()[0],
        offset=float(offset[0]),
        columns=columns,
        floor=np.ceil(nodes.low),
        ceiling=np.floor(nodes.high),
        lower=np.ceil(lower),
        upper=np.floor(nodes.capping(lower, upper)),
    )
    return Step(
        WholeVertices(problem, arcs),
        f"it is a flow on {counted(len(model.variables), 'arc')}, whose linear program has whole vertices",
        conditions=(Condition("the constraints' matrix is a network's, and the limits are whole"),),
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


@dataclass(frozen=True, eq=False)
class _Sums:
    """low <= A @ x <= high, where each row of A starts with 1."""

    A: Sparse
    low: Array
    high: Array

    def chosen(self, which: Array) -> "_Sums":
        return self if which.all() else _Sums(self.A[which], self.low[which], self.high[which])

    def distinct(self) -> "_Sums":
        """Each sum once, with the tightest of its limits. They are told apart by 64-bit hashes."""
        A = self.A
        codes = np.random.default_rng(0).integers(-(2**63), 2**63, A.shape[1])
        hashes = sp.csr_array((A.data.astype(np.int64), A.indices, A.indptr), A.shape) @ codes
        _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
        low = self.low.copy()
        high = self.high.copy()
        np.maximum.at(low, first[copy_of], self.low)
        np.minimum.at(high, first[copy_of], self.high)
        return _Sums(A, low, high).chosen(first[copy_of] == np.arange(len(low)))

    def narrowing(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The variables' limits within these sums, which have one term each."""
        lower = lower.copy()
        upper = upper.copy()
        np.maximum.at(lower, self.A.indices, self.low)
        np.minimum.at(upper, self.A.indices, self.high)
        return lower, upper

    def capping(self, lower: Array, upper: Array) -> Array:
        """No term of a sum of nonnegative ones exceeds it. That gives the checker a range where there was none."""
        if np.isfinite(upper).all():
            return upper
        A = self.A
        may_fall = sp.csr_array(((A.data < 0) | (lower[A.indices] < 0), A.indices, A.indptr), A.shape).sum(axis=1) > 0
        caps = np.full(len(upper), np.inf)
        np.minimum.at(caps, A.indices, np.where(may_fall, np.inf, self.high).repeat(np.diff(A.indptr)))
        return np.where(np.isfinite(upper), upper, caps)
