"""The sign of an expression over the feasible set: from intervals, or else from a convex solve."""

from dataclasses import dataclass

import numpy as np

from ..certificates.proof import Bound, Condition, Proof
from ..clock import check_clock
from ..forms.whole import whole_range
from ..graph.model import Model
from ..graph.nodes import ONE, Nodes
from ..graph.text import show, show_range
from ..programs.conic import findings
from ..programs.contract import Context
from .conic_form import ConicForm

_OTHER_SIGN = {1: "negative", -1: "positive"}


@dataclass(frozen=True)
class Sign:
    """1 or -1 with the finding that shows it; or 0, and the finding gives the range."""

    value: int
    finding: str
    proof: Proof | None = None

    def condition(self, subject: str) -> Condition:
        return Condition(f"{subject} {self.finding}", self.proof)


def sign_of(model: Model, node: Nodes) -> Sign:
    if known := int(model.ranges.sign(node)[0]):
        return Sign(known, f"is never {_OTHER_SIGN[known]}, by the ranges of its terms")
    (low,), (high,) = model.ranges.of(node)
    ends = {1: low, -1: -high}  # the least of the expression, and of its negative
    for side in (1, -1):
        least, proof = _least(model, side * node)
        ends[side] = max(ends[side], least)
        if least >= 0:
            return Sign(side, f"is never {_OTHER_SIGN[side]}, by a convex solve", proof)
    return Sign(0, f"ranges over {show_range(node, ends[1], -ends[-1])}")


def proof_of_positive(model: Model, node: Nodes) -> Condition | None:
    """That a convex expression stays away from zero, if a solve shows it."""
    least, proof = _least(model, node)
    if not 0 < least < np.inf:
        return None
    return Condition(f"{show(node)} is at least {least / 2:.3g}, by a convex solve", proof, least / 2)


def floor_of(model: Model, node: Nodes) -> Condition | None:
    """That a convex expression is at least some positive number wherever it is not zero."""
    terms = node.terms()
    is_count = model.integer & (whole_range(*model.ranges.of(model.variables))[0] >= 0)
    if np.all(terms.weight > 0) and np.isin(terms.node, np.append(ONE, model.variables.ids[is_count])).all():
        least = float(node.offset()[0] or terms.weight.min())
        return Condition(f"{show(node)} adds up nonnegative integers, so it is 0 or at least {least:.3g}", None, least)
    return proof_of_positive(model, node)


def _least(model: Model, node: Nodes) -> tuple[float, Proof | None]:
    """A lower bound over the convex constraints, sharp enough to tell its sign if a solver can; and its proof."""
    built = ConicForm(model).minimise(node)
    if isinstance(built, str):
        return -np.inf, None
    conic, _ = built
    least = -np.inf
    proof = None
    for found in findings(conic, Context.for_planning()):
        bound = Bound() if found.proof is None else found.proof.bound()
        if bound.value > least:
            least = bound.value
            proof = found.proof
        is_negative = found.point is not None and -np.inf < bound.value and conic.cost(found.point) < bound.value / 2
        if bound.value >= 0 or bound.unreached or is_negative:
            return least, proof
    check_clock()
    return least, proof
