"""Room for what x <= 0.1 + M (1 - y) loses of the 0.1 when its constants are added up.

The checker knows that M (1 - y) is exact at y = 1. So a bound cannot pass that loss off as the data's rounding.
"""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array
from ..certificates.rounding import rounding
from ..graph.dependence import involves
from ..graph.folding import Layer, fold
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from .whole import constant_sizes

# A loss below this share of a constant's fractional part is far within the default tolerance.
NOTICEABLE = 1e-8


def loosened(model: Model, least_share: float = NOTICEABLE) -> Model:
    """The model with that room in each inequality on integers, where it is above this share of the fraction."""
    if not model.integer.any() or not len(model.rows):
        return model
    sizes = constant_sizes(model.rows)
    fractions = _fraction(model.rows.offset())
    # At y = 1, M is in up to four terms of a bound. A rest near their rounding would cancel with them.
    lasting = 8 * rounding(sizes)
    gives = np.where(fractions < lasting, lasting, EPS * sizes)
    at_stake = np.where(fractions > 0, fractions, _typed_fractions(model.rows) + (sizes >= 2**53))
    is_rounded = ~model.equal & (at_stake > 0) & (gives > least_share * at_stake)
    if not is_rounded.any():
        return model
    is_rounded &= involves(model.rows, model.variables[model.integer])
    rows = model.rows.updated(is_rounded, (model.rows - gives)[is_rounded])
    return replace(model.edited(rows=rows), spelling=model.spelling)


def _typed_fractions(rows: Nodes) -> Array:
    """The largest fractional part among each row's constants, which their sum may have swallowed whole."""
    return fold(rows, np.zeros(rows.graph.size), {Kind.SUM: _largest_fraction})


def _largest_fraction(sums: Layer, inner: Array) -> Array:
    terms = sums.children
    return terms.most(np.where(terms.node == ONE, _fraction(terms.weight), inner))


def _fraction(values: Array) -> Array:
    return np.abs(values - np.round(values))
