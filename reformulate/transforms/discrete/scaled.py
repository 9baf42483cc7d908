"""Variables for the products of a scale and booleans."""

import numpy as np

from ...arrays import Array
from ...graph.nodes import Nodes
from ...graph.text import show
from ..contract import Refusal

LEAST_SCALE = 1e-4  # From a hundredth of this, HiGHS's presolve has been seen to cut off the optimum.


def least_scale(floor: Array | float, ceiling: Array | float) -> Array:
    """A lower limit on floor / d. It keeps well below 1, since presolving goes wrong on a nearly fixed scale."""
    return floor / np.maximum(ceiling, 4 * floor)


def too_wide(denominator: Nodes) -> Refusal:
    return Refusal(
        f"the denominator {show(denominator)} varies by a factor of more than {1 / LEAST_SCALE:,.0f}", near=True
    )


def product_rows(t: Nodes, scale: Nodes, z: Nodes, least: Array | float = 0.0, most_on: Array | float = 1.0) -> Nodes:
    """McCormick's rows, which make t = scale * z for a boolean z.

    The scale must be between `least` and 1, and at most `most_on` where z is 1.
    """
    off = scale - t
    return t.graph.concatenate([least * z - t, t - most_on * z, least * (1 - z) - off, off - (1 - z)])
