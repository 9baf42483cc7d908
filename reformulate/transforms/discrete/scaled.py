"""Variables for the products of a scale and booleans."""

from ...arrays import Array
from ...graph.nodes import Nodes


def product_rows(t: Nodes, scale: Nodes, z: Nodes, least: Array | float = 0.0) -> Nodes:
    """McCormick's rows, which make t = scale * z wherever z is 0 or 1 and the scale is between `least` and 1."""
    off = scale - t
    return t.graph.concatenate([least * z - t, t - z, least * (1 - z) - off, off - (1 - z)])
