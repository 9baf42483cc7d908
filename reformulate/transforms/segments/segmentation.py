"""Piecewise constant signals."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, depth_first_order

from ...arrays import Array
from ...certificates.proof import Condition, Increasing
from ...forms.counts import Counts
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces, box, entry_costs
from ...graph.model import Model
from ...graph.nodes import Kind
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import term
from .proof import Levels, Series
from .segmentation_program import LevelChoice, Segmentation

MOST_ENTRIES = 400_000_000  # of a table


@transform(Cost.DIRECT, needs=[term(Kind.NONZERO)])
def segmentation(model: Model) -> Step | Refusal:
    """Minimise a separable loss along a line, with a price for each jump x[i] != x[i + 1], or a limit on them.

    The best fit of a prefix extends the best fit of a shorter one by one segment, so dynamic programming is
    exact: for a weighted squared loss over all levels, and for any separable loss over a `FiniteSet` of them.
    """
    model, back = without_outer_root(model)
    (lower, upper, is_limit), counts = box(model), Counts.of(model)
    if counts is None or not np.all(is_limit | counts.rows) or len(counts.limits) > 1:
        return Refusal("it allows one limit on the number of jumps, and no other constraint across entries")
    line = _line(model, counts)
    if isinstance(line, str):
        return Refusal(line)
    (order, prices), n = line, len(model.variables)
    most = int(counts.limits[0]) if len(counts.limits) and counts.limits[0] < n - 1 else None
    if most is not None and not 0 <= most < MOST_ENTRIES / n:
        return Refusal(
            f"the limit on jumps must be at least 0, and its table at most {MOST_ENTRIES:,} entries", near=True
        )
    place, is_discrete = np.argsort(order, kind="stable"), model.memberships or model.integer.any()
    program: LevelChoice | Segmentation
    if is_discrete:
        choices = _choices(model, counts)
        if choices is None or choices[1].size * (1 + (most or 0)) > MOST_ENTRIES:
            return Refusal("the loss must be separable, over one small set of levels for every entry", near=True)
        values, costs = choices
        program, offset = LevelChoice(Levels(costs[order], prices, most)), 0.0
    else:
        pieces = as_pieces(counts.loss, model.variables, lower, upper)
        if pieces is None or (squares := pieces.as_squares()) is None:
            return Refusal(
                "without a FiniteSet of levels, the loss must be a weighted sum of squares with no limits", near=True
            )
        program, offset = Segmentation(Series(squares[1][order], squares[0][order], prices, most)), squares[2]
    return Step(
        program,
        f"it is a segmentation of {counted(n, 'point')} on a line, which dynamic programming solves",
        "relaxation" if model.equal[counts.rows].any() else "equivalence",
        conditions=(Condition("the loss is separable, and the differences that are counted form a line"),),
        point_back=lambda x: (values[x] if is_discrete else x)[place],
        bound_back=(Increasing("shift", offset + counts.offset), *back),
    )


def _line(model: Model, counts: Counts) -> tuple[Array, Array] | str:
    """The variables in their order along the line, and the price of a jump into each."""
    (A, b), n = model.rows.at(counts.zeros.node).affine(model.variables), len(model.variables)
    is_pairwise = np.all(counts.zeros.counts == 1) and np.all(np.diff(A.indptr) == 2) and len(b) and not b.any()
    if not is_pairwise or np.any(A.data[::2] != -A.data[1::2]):
        return "what is counted is not the difference of two entries"
    i, j = A.indices[::2].astype(int), A.indices[1::2].astype(int)
    if (merged := counts.merged(i * n + j)) is None:
        return "a jump is counted twice in its limit"
    (i, j), prices, order = (i[merged[0]], j[merged[0]]), merged[1], np.arange(n)
    if len(counts.limits) and (len(i) != n - 1 or np.any(merged[2] < 0)):
        return "the limit does not cover every jump"
    if np.any(j != i + 1):
        links, degree = sp.csr_array((np.ones(len(i)), (i, j)), (n, n)), np.bincount(np.append(i, j), minlength=n)
        parts, part = connected_components(links, directed=False)
        if degree.max() > 2 or len(i) != n - parts:
            return "the differences that are counted form a graph that is not a line"
        ends = np.flatnonzero(degree < 2)
        ends = ends[np.unique(part[ends], return_index=True)[1]]
        rooted = sp.csr_array(
            (np.ones(len(i) + parts), (np.append(i, [n] * parts), np.append(j, ends))), (n + 1, n + 1)
        )
        order = depth_first_order(rooted, n, directed=False, return_predecessors=False)[1:]
        i, j = np.argsort(order)[[i, j],]
    return order, np.bincount(np.maximum(i, j), prices, n)


def _choices(model: Model, counts: Counts) -> tuple[Array, Array] | None:
    """The levels, and each entry's loss at each: infinite where it may not take that one."""
    variables, sets = model.variables, [cone for cone in model.memberships if cone.is_a(cp.FiniteSet)]
    members = [cone.arguments.terms() for cone in sets]
    is_plain = all(
        np.all((terms.counts == 1) & (terms.weight[: terms.size] == 1)) and np.isin(terms.node, variables.ids).all()
        for terms in members
    )
    if len(sets) < len(model.memberships) or not is_plain or any(cone.call.data[1] is None for cone in sets):
        return None
    is_listed = np.isin(variables.ids, np.concatenate([[], *(terms.node for terms in members)]))
    lower, upper, _ = box(model, widened=True)
    low = np.ceil(lower[~is_listed].min(initial=np.inf))
    high = np.floor(upper[~is_listed].max(initial=-np.inf))
    if not np.all(is_listed | model.integer) or not high - low < 1000:
        return None
    wholes = low + np.arange(max(high - low + 1, 1)) if not is_listed.all() else []
    values = np.unique(np.concatenate([wholes, *(np.ravel(cone.call.data[1]) for cone in sets)]))
    allowed = (lower[:, None] <= values) & (values <= upper[:, None]) & (~model.integer[:, None] | (values % 1 == 0))
    for cone, terms in zip(sets, members):
        allowed[np.searchsorted(variables.ids, terms.node)] &= np.isin(values, cone.call.data[1])
    costs = entry_costs(counts.loss, model, np.broadcast_to(values[:, None], allowed.T.shape))
    return None if costs is None else (values, np.where(allowed & np.isfinite(costs.T), costs.T, np.inf))
