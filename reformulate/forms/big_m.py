"""Room for what x <= 0.1 + M (1 - y) loses of the 0.1 when its constants are added up.

The checker knows that M (1 - y) is exact at y = 1. So a bound cannot pass that loss off as the data's rounding.
"""

from dataclasses import replace

import numpy as np

from ..arrays import EPS, Array
from ..certificates.rounding import rounding
from ..errors import NoReformulation
from ..graph.dependence import involves
from ..graph.folding import Layer, fold, layers_of
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from .whole import constant_sizes

# A loss below this share of a constant's fractional part is far within the default tolerance.
NOTICEABLE = 1e-8
# Where no room can be made, a loss above this share of the constant is a reason to refuse.
HARMFUL = 1e-7


def loosened(model: Model, least_share: float = NOTICEABLE) -> Model:
    """The model with that room in each inequality on integers, where it is above this share of the fraction."""
    if not model.integer.any() or model.equal.all():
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


def require_no_hidden_loss(model: Model) -> None:
    """In an equality, or inside an atom or a cone, there is no side on which to make room."""
    if not model.integer.any():
        return
    in_cones = [cone.arguments for cone in model.memberships]
    sums = model.graph.concatenate([_argument_sums(model), *in_cones, model.rows[model.equal]])
    sums = sums[involves(sums, sums.at([ONE]))]
    sizes = constant_sizes(sums)
    fractions = _typed_fractions(sums) + (sizes >= 2**53)
    is_suspect = (fractions > 0) & (EPS * sizes > HARMFUL * fractions)
    if not is_suspect.any():
        return
    big = _largest_weights(sums[is_suspect], model.variables[model.integer])
    if np.any(EPS * big > HARMFUL * fractions[is_suspect]):
        raise NoReformulation(
            f"A big-M of {big.max():.3g} swallows the digits of a constant beside it, in an equality or inside an "
            "atom or a cone. Use a smaller one."
        )


def _argument_sums(model: Model) -> Nodes:
    """The sums that stand directly inside an atom."""
    graph = model.graph
    is_argument = np.zeros(graph.size, bool)
    for layer in layers_of(graph.concatenate([model.objective, model.rows])):
        if layer.kind > Kind.SUM:
            layer.children.mark(is_argument)
    return Nodes(graph, np.flatnonzero(is_argument & (graph.kind[: graph.size] == np.int8(Kind.SUM))))


def would_swallow(model: Model, switches: Nodes) -> bool:
    """Whether some sum would lose digits of its constant, were these variables replaced by the likes of 1 - y."""
    parts = model.parts(Kind.SUM)
    constants = np.abs(parts.offset())
    return bool(np.any((constants > 0) & (EPS * _largest_weights(parts, switches) > NOTICEABLE * constants)))


def _largest_weights(sums: Nodes, variables: Nodes) -> Array:
    """In each sum, of the terms that hold any of these variables."""
    terms = sums.terms()
    return terms.most(np.abs(terms.weight) * involves(sums.at(terms.node), variables))


def _typed_fractions(rows: Nodes) -> Array:
    """The largest fractional part among each row's constants, which their sum may have swallowed whole."""
    return fold(rows, np.zeros(rows.graph.size), {Kind.SUM: _largest_fraction})


def _largest_fraction(sums: Layer, inner: Array) -> Array:
    terms = sums.children
    return terms.most(np.where(terms.node == ONE, _fraction(terms.weight), inner))


def _fraction(values: Array) -> Array:
    return np.abs(values - np.round(values))
