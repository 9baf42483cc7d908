"""Problems that fall apart into one small problem for each entry, or each group of entries."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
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
    lower, upper, is_limit = box(model)
    counts = Counts.of(model)
    if counts is None or not np.all(is_limit | counts.rows):
        return Refusal("a constraint or a count ties entries together")
    A, b = model.rows.at(counts.zeros.node).affine(model.variables)
    counts_single_entries = np.all(np.diff(A.indptr) == 1)
    losses = as_pieces(counts.loss, model.variables, lower, upper) if counts_single_entries else None
    if losses is None:
        return Refusal("the objective is not a sum of piecewise quadratics, one for each entry")
    levels = -b / A.data + 0.0  # which turns -0 into 0
    groups = _Groups.of(counts, A.indices, levels, len(model.variables))
    if groups is None:
        return Refusal("the groups that are counted overlap", near=True)
    selection = Selection(
        losses=losses,
        offset=counts.offset,
        group=groups.group,
        reference=groups.reference,
        at_reference=_losses_at(groups.reference, counts, model),
        prices=groups.prices,
        budgets=groups.budgets,
        limits=counts.limits,
    )
    return Step(
        Thresholding(selection),
        f"it separates into {counted(len(model.variables), 'problem')} in one variable",
        "relaxation" if model.equal[counts.rows].any() else "equivalence",
        conditions=(Condition("each term is a piecewise quadratic of one entry, or counts a group of its own"),),
        bound_back=back,
    )


@dataclass(frozen=True, eq=False)
class _Groups:
    """The distinct counts. The fields are those of `Selection`."""

    group: Array
    reference: Array
    prices: Array
    budgets: Array

    @classmethod
    def of(cls, counts: Counts, entries: Array, levels: Array, size: int) -> "_Groups | None":
        """Each of the counts' zeros says that an entry is at a level. Counts that share an entry must be the same."""
        zeros = counts.zeros
        merged = counts.merged(zeros.most(entries))
        if merged is None:
            return None
        firsts, prices, budgets = merged
        members = zeros.with_nodes(entries).select(firsts)
        group = np.full(size, -1)
        group[members.node] = members.row
        reference = np.zeros(size)
        reference[entries] = levels
        owner = group[entries]
        is_within_one_group = np.all(owner >= 0) and np.all(owner == zeros.spread(zeros.most(owner, -1)))
        if not is_within_one_group or np.any(levels != reference[entries]):
            return None
        group_sizes = np.bincount(group + 1)[1:]
        is_whole_group = np.all(group_sizes[owner] == zeros.spread(zeros.counts))
        return cls(group, reference, prices, budgets) if is_whole_group else None


def _losses_at(x: Array, counts: Counts, model: Model) -> Array:
    """Each entry's, which is infinite outside its limits."""
    lowest, highest, _ = box(model, widened=True)
    losses = entry_costs(counts.loss, model, x[None])
    assert losses is not None
    return np.where((lowest <= x) & (x <= highest), losses[0], np.inf)
