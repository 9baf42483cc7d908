"""An objective that is not convex in the products, although each of its sublevel sets is."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...forms.maxima import branches_of, is_modulus
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import simplify
from ...graph.quadratic import is_quadratic


@dataclass(frozen=True, eq=False)
class Branches:
    """The largest of some ratios of quadratics, whose bottoms are not negative.

    A branch that `is_rooted` is its offset plus the signed root of its top, as the ripple 1 - |H h| is.
    """

    tops: Nodes
    bottoms: Nodes
    offsets: Array
    is_rooted: Array

    @classmethod
    def of(cls, model: Model) -> "Branches | None":
        _, branches = branches_of(model.objective)
        terms = branches.terms().varying()
        atoms = branches.at(terms.node)
        is_root = (terms.counts == 1)[terms.row] & is_modulus(atoms)
        is_rooted = terms.any(is_root)
        weight = terms.weight[is_root]
        radicands = branches.updated(is_rooted, simplify(atoms[is_root] ** 2 * (weight * np.abs(weight))))
        divisions = divisors(radicands).counts
        has_concave_root = len(branches) > 1 and np.any(weight < 0)
        if divisions.max() > 1 or not (divisions.any() or has_concave_root):
            return None
        tops, bottoms = as_ratio(radicands)
        if not (is_quadratic(tops) and is_quadratic(bottoms)):
            return None
        sign = model.ranges.sign(bottoms).astype(float)
        if not sign.all():
            return None
        found = cls(simplify(tops * sign), simplify(bottoms * sign), branches.offset() * is_rooted, is_rooted)
        return None if found._is_convex else found

    @property
    def _is_convex(self) -> bool:
        """As the largest of some forms and some reciprocals of forms is."""
        terms = self.tops[self.bottoms.ids != ONE].terms()
        are_reciprocals = np.all((terms.node == ONE) & (terms.weight > 0))
        return bool(len(self.tops) > 1 and are_reciprocals and not self.is_rooted.any())

    @property
    def is_one_ratio(self) -> bool:
        return len(self.tops) == 1 and not self.is_rooted.any()

    @property
    def fractions(self) -> Nodes:
        """The tops, and then the bottoms."""
        return self.tops.graph.concatenate([self.tops, self.bottoms])

    def with_fractions(self, fractions: Nodes) -> "Branches":
        count = len(self.tops)
        return replace(self, tops=fractions[:count], bottoms=fractions[count:])

    def at_level(self, model: Model, level: float, weights: Array) -> Model:
        """Its cost is the level plus the largest weighted excess of a top over the most that this level allows."""
        room = level - self.offsets
        allowed = np.where(self.is_rooted, room * np.abs(room), room)
        worst = model.graph.variables(1, "worst")
        rows = simplify((self.tops - self.bottoms * allowed) * weights + level - worst)
        return model.extended(worst).adding(rows).edited(objective=worst)

    def values(self, ratios: Array) -> Array:
        return self.offsets + np.where(self.is_rooted, np.sign(ratios) * np.sqrt(np.abs(ratios)), ratios)

    def slopes(self, values: Array, level: float) -> Array:
        """Of each ratio against its branch, between these values and the level."""
        secants = np.abs(values - self.offsets) + np.abs(level - self.offsets)
        return np.where(self.is_rooted & (secants > 0), secants, 1.0)
