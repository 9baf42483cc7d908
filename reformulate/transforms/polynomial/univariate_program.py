"""The comparison of a polynomial's values at the roots where it may be least."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...certificates.rounding import rounding
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...programs.contract import Context, Finding, SelfSolving
from .isolation import derivative, real_roots
from .proof import CriticalPoints, as_float

MOST_POINTS = 4


@dataclass(eq=False)
class CompareRoots(SelfSolving):
    """`limits` must not be positive, and `exact` holds them and the objective with rational coefficients."""

    model: Model
    limits: Nodes
    exact: CriticalPoints

    def direct(self, context: Context) -> Iterator[Finding]:
        if self.exact.escape():
            yield Finding(proof=self.exact, path=_outward(self.exact))
            return
        proof = replace(self.exact, admitted=_feasible_to_rounding(self.exact, self.model, self.limits))
        yield Finding(proof=proof)
        for _, root in proof.candidates[:MOST_POINTS]:
            yield Finding(np.array([as_float(root)]))


def _outward(proof: CriticalPoints) -> tuple[Array, ...]:
    """Points ever further beyond the last root. With a high degree they stay near, where nothing overflows."""
    side = proof.escape()
    edge = max(side * as_float(root.low) for root in proof.roots())
    stride = 2.0 ** (1 + 20 // len(proof.cost))
    return tuple(np.array([side * (1 + edge) * stride**k]) for k in (1, 2, 3))


def _feasible_to_rounding(proof: CriticalPoints, model: Model, limits: Nodes) -> tuple[float, ...]:
    """Where constraints only touch, as x >= 0.1 + 0.2 and x <= 0.3 do, exact arithmetic may find no point."""
    turns = [root for limit in proof.limits for root in real_roots(derivative(limit))]
    values = model.at(limits, np.zeros(1))

    def is_feasible(x: float) -> bool:
        there = values.moved(np.array([x]))
        return bool(np.isfinite(there.value_sizes).all() and np.all(there.value <= rounding(there.value_sizes)))

    exactly_feasible = {place for _, place in proof.candidates}
    others = {as_float(root.low) for root in [*proof.roots(), *turns] if root.low not in exactly_feasible}
    return tuple(filter(is_feasible, sorted(others)))
