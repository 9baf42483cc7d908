"""The sign of an expression over the feasible set: from intervals, or else from a convex solve."""

from dataclasses import dataclass

import numpy as np

from ..certificates.proof import Condition, Proof
from ..programs.base import Context
from ..programs.conic import findings
from .conic import ConicForm
from .graph import Nodes
from .model import Model
from .text import show, show_range

_OTHER_SIGN = {1: "negative", -1: "positive"}


@dataclass(frozen=True)
class Sign:
    """1 or -1 with the condition that shows it; or 0, and the condition's text gives the range."""

    value: int
    condition: Condition


def sign_of(model: Model, node: Nodes) -> Sign:
    name = show(node)
    if known := int(model.ranges.sign(node)[0]):
        return Sign(known, Condition(f"{name} is never {_OTHER_SIGN[known]}, by the ranges of its terms"))
    (low,), (high,) = model.ranges.of(node)
    ends = {1: low, -1: -high}
    for side in (1, -1):
        least, proof, is_clear = _least(model, side * node)
        ends[side] = max(ends[side], least)
        if is_clear:
            text = f"{name} is never {_OTHER_SIGN[side]}, by a convex solve"
            return Sign(side, Condition(text, proof, min(0.0, 2 * least)))
    return Sign(0, Condition(f"{name} ranges over {show_range(ends[1], -ends[-1])}"))


def proof_of_positive(model: Model, node: Nodes) -> Condition | None:
    """That a convex expression stays away from zero, if a solve shows it."""
    least, proof, _ = _least(model, node)
    is_clear = proof is not None and least > 1e6 * proof.bound().resolution
    return (
        Condition(f"{show(node)} is at least {least / 2:.3g}, by a convex solve", proof, least / 2)
        if is_clear
        else None
    )


def _least(model: Model, node: Nodes) -> tuple[float, Proof | None, bool]:
    """A lower bound over the convex constraints, its proof, and whether the node is never negative."""
    built = ConicForm(model).minimise(node)
    if isinstance(built, str):
        return -np.inf, None, False
    conic = built[0]
    for found in findings(conic, Context("HIGHS" if conic.cones.is_polyhedral and not conic.P.nnz else None)):
        bound = None if found.proof is None else found.proof.bound()
        if bound is not None and (bound.value > -np.inf or bound.unreached):
            # A least value of zero is only ever met to rounding; a vertex shows a truly negative one exactly.
            size = 0.0 if found.point is None else np.abs(conic.q) @ np.abs(found.point) + abs(conic.c)
            is_vertex = conic.cones.is_polyhedral and not conic.P.nnz and found.point is not None
            dips = is_vertex and found.point is not None and conic.cost(found.point) < -1e-13 * size
            return bound.value, found.proof, not dips and bound.value >= -1e-11 * size - bound.resolution
    return -np.inf, None, False
