"""When a limit counts as whole: to the rounding of its own terms, as the checker takes it."""

import numpy as np

from ..arrays import Array
from ..certificates.rounding import rounded_down
from ..graph.folding import Layer, fold
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes


def constant_sizes(nodes: Nodes) -> Array:
    """The sum of the magnitudes of each expression's constants, before they cancel as in n + 100 <= 100.3."""
    sizes = np.zeros(nodes.graph.size)
    sizes[ONE] = 1
    return fold(nodes, sizes, {Kind.SUM: _added_up})


def _added_up(sums: Layer, sizes: Array) -> Array:
    return sums.children.total(np.abs(sums.children.weight) * sizes)


def whole_hull(model: Model) -> tuple[Array, Array]:
    """The whole numbers nearest to the ends of each variable's range, which leave none of its own out."""
    low, high = model.ranges.of(model.variables)
    return np.round(low), np.round(high)


def booleans(model: Model) -> Array:
    """Which variables take no values but 0 and 1, however they were declared."""
    low, high = whole_hull(model)
    return model.integer & (low >= 0) & (high <= 1)


@np.errstate(invalid="ignore")
def whole_range(low: Array, high: Array) -> tuple[Array, Array]:
    """The first and the last whole number in each range."""
    return -rounded_down(-low, np.abs(low)), rounded_down(high, np.abs(high))
