"""Problems that fall apart into one small problem for each entry, or each group of entries."""

import numpy as np

from ...certificates.proof import Condition
from ...forms.branches import with_plain_limits
from ...forms.counts import Counts
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces, box, entry_costs
from ...graph.model import Model
from ...graph.nodes import Kind
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise, term
from .proof import Selection
from .separable_program import Thresholding


@transform(Cost.DIRECT, needs=[continuous, elementwise, term(Kind.NONZERO, Kind.ABS, Kind.MAX)])
def separable(model: Model) -> Step | Refusal:
    """Minimise Σ f(x[i]) for piecewise quadratic f, with a price for, or a limit on, the groups that are not zero.

    Each entry's f is minimised piece by piece. A group is then let go where that saves more than its
    price, and under a limit the largest savings win. Exact where the groups do not overlap.
    """
    model, back = without_outer_root(model)
    model = with_plain_limits(model)
    (lower, upper, is_limit), counts = box(model), Counts.of(model)
    if counts is None or not np.all(is_limit | counts.rows):
        return Refusal("a constraint or a count ties entries together")
    A, b = model.rows.at(counts.zeros.node).affine(model.variables)
    losses = as_pieces(counts.loss, model.variables, lower, upper) if np.all(np.diff(A.indptr) == 1) else None
    if losses is None:
        return Refusal("the objective is not a sum of piecewise quadratics, one for each entry")
    entry, level = A.indices, -b / A.data + 0.0
    merged = counts.merged(counts.zeros.most(entry))
    group, reference = np.full(len(lower), -1), np.zeros(len(lower))
    reference[entry] = level
    if merged is not None:
        first = counts.zeros.with_nodes(entry).select(merged[0])
        group[first.node] = first.row
    owner, sizes = group[entry], np.bincount(group + 1)[1:]
    # Counts that share an entry must be the same count.
    is_own = (owner >= 0) & (owner == counts.zeros.spread(counts.zeros.most(owner, -1))) & (level == reference[entry])
    if merged is None or not is_own.all() or np.any(sizes[owner] != counts.zeros.spread(counts.zeros.counts)):
        return Refusal("the groups that are counted overlap", near=True)
    lowest, highest, _ = box(model, widened=True)
    costs = entry_costs(counts.loss, model, reference[None])
    assert costs is not None
    at_reference = np.where((lowest <= reference) & (reference <= highest), costs[0], np.inf)
    return Step(
        Thresholding(Selection(losses, counts.offset, group, reference, at_reference, *merged[1:], counts.limits)),
        f"it separates into {counted(len(lower), 'problem')} in one variable",
        "relaxation" if model.equal[counts.rows].any() else "equivalence",
        conditions=(Condition("each term is a piecewise quadratic of one entry, or counts a group of its own"),),
        bound_back=back,
    )
