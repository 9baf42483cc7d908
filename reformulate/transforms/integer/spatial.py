"""Whatever is still nonconvex, as expressions that SCIP searches."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...errors import NoReformulation
from ...graph.folding import Layer, fold
from ...graph.model import Model
from ...graph.nodes import Kind
from ...writing.convex_writer import NotConvex
from ...writing.draft import Draft
from ..contract import Cost, Refusal, Step, transform
from .program import FEW_VARIABLES
from .smooth_form import SmoothForm
from .spatial_program import SpatialSearch
from .with_binaries import with_binaries

MOST_OPERATIONS = 50_000  # in the expressions as trees, which is how PySCIPOpt takes them
# A model is dense if it has so many operations for each variable. It is refused if it has more than
# so many kinks, and as many variables.
DENSE = 25
MOST_DENSE_KINKS = 25


@transform(Cost.SEARCH)
def spatial(model: Model) -> Step | Refusal:
    """Products, powers, exp, log, abs, sin and cos stay as they are, and all else gets the switches of `search`.

    SCIP splits the variables' ranges until convex relaxations of those terms meet the best point. The form is
    exact, and the bound is the engine's.
    """
    if obstacle := obstacle_to_scip(model):
        return Refusal(obstacle)
    return Step(
        SpatialSearch(model),
        "SCIP splits the variables' ranges until its convex relaxations meet the best point",
        conditions=(Condition("every term is made of operations that SCIP can bound"),),
        write=_with_binaries_if_enough,
    )


def obstacle_to_scip(model: Model) -> str | None:
    if model.size > MOST_OPERATIONS or _tree_size(model.normal) > MOST_OPERATIONS:
        return "it is too large to search"
    if _is_a_sparse_fit(model.normal):
        return "with so many kinks or counts on dense data, a search has no chance"
    found = SmoothForm(model.normal, lambda nodes: model.ranges.of(nodes)[1]).lifted()
    if isinstance(found, str):
        return found
    return "every smooth term is convex" if _suits_other_methods(found[0]) else None


def _with_binaries_if_enough(draft: Draft) -> Draft:
    try:
        return with_binaries(draft)
    except (NoReformulation, NotConvex):
        raise NoReformulation("This plan searches the nonconvex terms as they are; it has no convex form.") from None


def _is_a_sparse_fit(model: Model) -> bool:
    kinks = np.isin(model.parts().kind, (Kind.ABS, Kind.MAX, Kind.NONZERO)).sum()
    size = len(model.variables)
    return min(kinks, size) > MOST_DENSE_KINKS and _tree_size(model) > DENSE * size


def _suits_other_methods(smooth: Model) -> bool:
    """Whether its terms are convex. A small model over integers is kept: expressions may close a gap of `search`."""
    curved = smooth.wanted_small
    if curved.is_affine().all():
        return True
    is_small_search = smooth.integer.any() and len(smooth.variables) <= FEW_VARIABLES
    return not is_small_search and bool(is_convex(curved, smooth.ranges).all())


def _tree_size(model: Model) -> float:
    def with_children(layer: Layer, inner: Array) -> Array:
        return layer.children.total(inner) + (layer.kind != Kind.SUM)

    return float(fold(model.expressions, np.ones(model.graph.size), otherwise=with_children).sum())
