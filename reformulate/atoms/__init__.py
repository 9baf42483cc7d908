"""CVXPY expressions for what CVXPY cannot say."""

from .counting import card, nonzero, rank
from .definite import det, inv
from .functions import Function, roughness, variation
from .geometry import mismatch, nearest_sq_dist
from .interpolation import interp
from .logic import either, holds, implies
from .penalties import mcp, scad
from .spectral import slem

__all__ = [
    "Function",
    "card",
    "det",
    "either",
    "holds",
    "implies",
    "interp",
    "inv",
    "mcp",
    "mismatch",
    "nearest_sq_dist",
    "nonzero",
    "rank",
    "roughness",
    "scad",
    "slem",
    "variation",
]
