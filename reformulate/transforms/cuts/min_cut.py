"""Boolean problems with submodular pairwise terms."""

from functools import partial

import numpy as np

from ...arrays import Array, where
from ...certificates.proof import Condition
from ...forms.whole import whole_range
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import Substitution, is_whole
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import elementwise, integers
from .indicators import indicators
from .min_cut_program import Cut
from .networks import Costs, as_network
from .pairs import Tables
from .relaxations import cut_program


def _narrow_rows(model: Model) -> Refusal | None:
    """A row on integers has room for two booleans and an indicator. The first of each constraint stands for all."""
    firsts = np.flatnonzero(np.diff(model.origin, prepend=np.inf))
    linear = firsts[model.rows[firsts].is_affine()]
    terms = model.rows[linear].terms().varying()
    is_integer = model.integer[np.searchsorted(model.variables.ids, terms.node)]
    wide = linear[(terms.counts > 3) & terms.all(is_integer)]
    return Refusal(f"{model.name(wide[0])} ties together more than two variables") if len(wide) else None


@transform(Cost.DIRECT, needs=[integers, elementwise, _narrow_rows])
def min_cut(model: Model) -> Step | Refusal:
    """Minimise a sum of functions of at most two booleans, under precedences and fixed values.

    Where each pair has E(0,0) + E(1,1) <= E(0,1) + E(1,0), the sum is a cut function. Its linear
    program is exact: that cost is the average of the cuts at all the levels of a fractional point.
    """
    model = _with_whole_limits(_with_implied_booleans(model))
    is_boolean = model.integer & (model.lower >= 0) & (model.upper <= 1)
    if not is_boolean.any():
        return Refusal("it needs boolean variables")
    is_indicator, definitions = indicators(model, is_boolean)
    is_other = ~is_boolean & ~is_indicator
    if is_other.any():
        return Refusal(f"{model.name_variable(is_other)} is neither boolean nor the indicator of an arc")
    reduced = _without_indicators(model, is_indicator, definitions)
    kept = where(~is_indicator)
    nodes = model.variables[kept]
    costs = Costs.of(reduced.objective, nodes)
    if isinstance(costs, str):
        return Refusal(costs, near=True)
    rows = Tables.of_limits(reduced.rows)
    if not rows.is_known.all():
        wide_row = np.flatnonzero(~rows.is_known)[0]
        return Refusal(f"{reduced.name(wide_row)} ties together more than two variables", near=True)
    network = as_network(costs, model.lower[kept], model.upper[kept], rows, reduced.equal)
    if isinstance(network, str):
        return Refusal(network, near=True)
    return Step(
        Cut(network),
        f"it is a minimum cut on {counted(len(nodes), 'node')} and {counted(len(network.tail), 'edge')}",
        conditions=(
            Condition("every term has at most two boolean variables"),
            Condition("every pair's terms are submodular"),
        ),
        point_back=partial(_with_indicators, model, is_indicator, definitions),
        write=lambda draft: cut_program(draft, network, is_indicator, definitions),
    )


def _with_implied_booleans(model: Model) -> Model:
    """The model with limits of 0 and 1 on the integers whose constraints imply them."""
    if not np.any(model.integer & ((model.lower < 0) | (model.upper > 1))):
        return model
    low, high = whole_range(*model.ranges.of(model.variables))
    return model.edited(
        lower=np.where(model.integer & (low >= 0), np.maximum(model.lower, 0), model.lower),
        upper=np.where(model.integer & (high <= 1), np.minimum(model.upper, 1), model.upper),
    )


def _with_whole_limits(model: Model) -> Model:
    if is_whole(model.lower).all() and is_whole(model.upper).all():
        return model
    return model.edited(
        lower=np.where(model.integer, np.ceil(model.lower), model.lower),
        upper=np.where(model.integer, np.floor(model.upper), model.upper),
    )


def _without_indicators(model: Model, is_indicator: Array, definitions: Nodes) -> Model:
    """The model with their definitions in its expressions. Their upper limits become rows."""
    if not is_indicator.any():
        return model
    is_capped = is_indicator & np.isfinite(model.upper)
    capped = model.adding(model.variables[is_capped] - model.upper[is_capped])
    return capped.mapped(Substitution(model.variables[is_indicator], definitions))


def _with_indicators(model: Model, is_indicator: Array, definitions: Nodes, booleans: Array) -> Array:
    """The model's point with these values of its other variables."""
    if not is_indicator.any():
        return booleans
    x = np.zeros(len(is_indicator))
    x[~is_indicator] = booleans
    x[is_indicator] = model.at(definitions, x).value
    return x
