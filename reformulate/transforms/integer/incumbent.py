"""The best point so far, as an engine needs to know it."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.rounding import cancelled, rounding
from ...graph.model import Model
from ...graph.nodes import ONE


@dataclass(frozen=True)
class Incumbent:
    """What the best point costs, and the size against which its gap is judged. Without a point, both are infinite."""

    cost: float = np.inf
    size: float = np.inf

    @classmethod
    def at(cls, model: Model, x: Array | None) -> "Incumbent":
        """The gap is judged against the cost with or without its constant, whichever is less."""
        if x is None:
            return cls()
        terms = model.objective.terms()
        values = terms.weight * model.at(model.rows.at(terms.node), x).value
        if not np.isfinite(values).all():
            return cls()
        varying = values[terms.node != ONE]
        part = float(cancelled(varying.sum(), np.abs(varying).sum()))
        cost = float(cancelled(part + values[terms.node == ONE].sum(), np.abs(values).sum()))
        return cls(cost, min(abs(cost), abs(part)))

    @property
    def ceiling(self) -> float:
        """A little more, so that the points below it have an interior."""
        return self.cost + 1e-5 * self.size + rounding(abs(self.cost))

    @property
    def ceiling_for_ranges(self) -> float:
        """Below a cost of zero, ranges may shrink without end."""
        return self.ceiling if self.size else np.inf

    def gap(self, wanted: float, constant: float) -> float:
        """The engines measure theirs without the cost's constant, so that shrinks it; without a point, to zero."""
        if self.cost == np.inf:
            return wanted if constant == 0 else 0.0
        return wanted * min(1.0, self.size / (abs(self.cost - constant) or 1))

    def without_noise(self, zero: float) -> "Incumbent":
        """If its size is below an engine's zero, the best point may only be a little off one that has none."""
        if self.size >= zero:
            return self
        return Incumbent(0.0 if abs(self.cost) == self.size else self.cost + self.size, 0.0)

    def is_met_at_zero(self, least: float, zero: float) -> bool:
        """A gap at zero has no size to be judged against, so there the engine's own zero has to do."""
        return self.size == 0 and abs(least - self.cost) < zero
