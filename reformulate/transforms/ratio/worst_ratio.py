"""The largest of several ratios, whose sublevel sets are compiled once for all levels."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, sparse
from ...certificates.conic import Conic
from ...certificates.rounding import cancelled
from ...convexity.conic_form import ConicForm
from ...forms.branches import branches_of
from ...forms.ratio import as_ratio, divisors, over_one_denominator
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import simplify

# A branch with more is left to the rules for rearranging.
MOST_DIVISORS = 2


@dataclass(frozen=True, eq=False)
class WorstRatio:
    """The largest of tops / bottoms, over a conic set. No bottom is negative.

    `numerators` and `denominators` are affine in the set's columns, with their constants last. At each point of the
    model, the other columns can make them equal to the tops and the bottoms.
    """

    tops: Nodes
    bottoms: Nodes
    feasible: Conic
    numerators: Sparse
    denominators: Sparse

    @classmethod
    def of(cls, model: Model, objective: Nodes) -> "WorstRatio | None":
        """If each numerator is convex, and each denominator affine or curved as the numerators' sign allows."""
        branches = branches_of(objective)
        if len(branches) < 2:
            return None
        branches = over_one_denominator(branches, model.ranges.without_quotients)
        if not 0 < divisors(branches).counts.max() <= MOST_DIVISORS:
            return None
        tops, bottoms = as_ratio(branches)
        sign = model.ranges.without_quotients.sign(bottoms)
        if not sign.all():
            return None
        tops = simplify(tops * sign)
        bottoms = simplify(bottoms * sign)
        form = ConicForm(model)
        above = form.upper(tops)
        beside = _bounded_denominators(form, tops, bottoms)
        if beside is None or form.obstacle() or np.any(form.marks(model.graph.concatenate([above, beside])) >= 0):
            return None
        layout = form.layout(above, beside)
        return cls(tops, bottoms, layout.feasible, _whole(above, layout.columns), _whole(beside, layout.columns))

    def rows(self, level: float) -> Nodes:
        return self.tops - self.bottoms * level

    def violation(self, level: float, weights: Array) -> Conic:
        """Minimise w >= -1, subject to numerators - level * denominators <= weights * w. The last column is w."""
        excess = _difference(self.numerators, level * self.denominators)
        feasible = self.feasible
        height, width = feasible.A.shape
        first = feasible.cones.zero
        slopes = sp.vstack([feasible.A[:first], sp.csr_array((1, width)), excess[:, :-1], feasible.A[first:]], "csr")
        worst = np.insert(np.zeros(height), first, np.append(-1.0, -weights))
        b = np.insert(feasible.b, first, np.append(1.0, -excess[:, -1:].toarray()))
        cones = replace(feasible.cones, nonneg=feasible.cones.nonneg + len(weights) + 1)
        A = sp.hstack([slopes, sparse(worst[:, None])], "csr")
        return Conic.linear(np.append(np.zeros(width), 1.0), 0.0, A, b, cones)


def _bounded_denominators(form: ConicForm, tops: Nodes, bottoms: Nodes) -> Nodes | None:
    """Positive ratios need concave denominators, and negative ones convex."""
    if bottoms.is_affine().all():
        return bottoms
    sign = form.ranges.sign(tops)
    if np.all(sign > 0):
        return form.lower(bottoms)
    return form.upper(bottoms) if np.all(sign < 0) else None


def _whole(nodes: Nodes, columns: Nodes) -> Sparse:
    slopes, offsets = nodes.affine(columns)
    return sp.hstack([slopes, sparse(offsets[:, None])], "csr")


def _difference(first: Sparse, second: Sparse) -> Sparse:
    """With zero for what is only rounding. As one complex matrix, the two have their entries in the same places."""
    both = first + 1j * second
    entries = cancelled(both.data.real - both.data.imag, np.abs(both.data.real) + np.abs(both.data.imag))
    difference = sp.csr_array((entries, both.indices, both.indptr), both.shape)
    difference.eliminate_zeros()
    return difference
