"""Whatever is still nonconvex, as expressions that SCIP searches."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...graph.folding import Layer, fold
from ...graph.model import Model
from ...graph.nodes import Kind
from ..contract import Cost, Refusal, Step, transform
from .program import FEW_VARIABLES
from .smooth_form import SmoothForm
from .spatial_program import SpatialSearch

MOST_OPERATIONS = 50_000  # in the expressions as trees, which is how PySCIPOpt takes them


@transform(Cost.SEARCH)
def spatial(model: Model) -> Step | Refusal:
    """Products, powers, exp, log, abs, sin and cos stay as they are, and all else gets the switches of `search`.

    SCIP splits the variables' ranges until convex relaxations of those terms meet the best point. The form is
    exact, and the bound is the engine's.
    """
    if model.size > MOST_OPERATIONS or _tree_size(model.normal) > MOST_OPERATIONS:
        return Refusal("it is too large to search")
    model = model.normal
    found = SmoothForm(model, lambda nodes: model.ranges.of(nodes)[1]).lifted()
    if isinstance(found, str):
        return Refusal(found)
    smooth, _ = found
    curved = smooth.graph.concatenate([smooth.objective, smooth.rows, -smooth.rows[smooth.equal]])
    if is_convex(curved, smooth.ranges).all():
        return Refusal("every smooth term is convex")
    return Step(
        SpatialSearch(model, needs_incumbent=len(model.variables) > FEW_VARIABLES),
        "no convex form was found, so SCIP splits the variables' ranges until its relaxations meet the best point",
        conditions=(Condition("every term is made of operations that SCIP can bound"),),
    )


def _tree_size(model: Model) -> float:
    def with_children(layer: Layer, inner: np.ndarray) -> np.ndarray:
        return layer.children.total(inner) + (layer.kind != Kind.SUM)

    return float(fold(model.expressions, np.ones(model.graph.size), otherwise=with_children).sum())
