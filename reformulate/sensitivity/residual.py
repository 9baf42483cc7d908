"""How far a point that is not proved optimal is from stationary."""

from contextlib import suppress

import numpy as np

from ..arrays import Array, Sparse, largest
from ..errors import TooLarge, within_limits
from ..forms.counts import zero_sets
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes
from .balance import Linearised, OptimalityConditions
from .multipliers import is_affordable
from .newton import Smooth

TIGHT = 1e-6  # a slack, as a share of its row's terms


@np.errstate(all="ignore")
def stationarity_residual(model: Model, x: Array) -> float | None:
    """What no tight constraint or kink balances of the gradient, relative to the objective's size.

    None where the problem is discrete, has cones, or is too large for this to be cheap.
    """
    if model.integer.any() or model.memberships or not len(x) or not is_affordable(model):
        return None
    with suppress(TooLarge), within_limits():  # the answer stands without it
        residual = _residual(model, x)
        return residual if np.isfinite(residual) else None
    return None


def _residual(model: Model, x: Array) -> float:
    constraints = model.graph.concatenate([model.rows, model.limits_of(True)])
    rows = model.graph.concatenate([constraints, _kinks(model, x)])
    has_free_sign = np.arange(len(rows)) >= len(constraints)  # a kink may push either way, as an equality does
    has_free_sign[: len(model.rows)] = model.equal
    point = Smooth(model.variables, model.objective, rows, has_free_sign).at(x)
    local = point.linearised
    unit = np.abs(x) + 1e-3 * (largest(x) or 1.0)
    is_tight = np.abs(local.slack) <= TIGHT * (abs(local.J) @ unit)
    force = _unbalanced(local.slope, local.J[is_tight], has_free_sign[is_tight], unit)
    varying_cost = point.cost.value[0] - model.objective.offset()[0]
    size = max(largest(local.slope * unit), abs(varying_cost))
    return largest(force * unit) / (size or 1.0)


def _unbalanced(slope: Array, J: Array | Sparse, equal: Array, unit: Array) -> Array:
    zeros = np.zeros(len(equal))
    conditions = OptimalityConditions(Linearised(slope, J, zeros, zeros, equal), 1 / unit, 1.0)
    rough = conditions.estimate()
    found = conditions.solve(rough)
    return slope + (rough if found is None else found.multipliers) @ J


def _kinks(model: Model, x: Array) -> Nodes:
    """Expressions at whose zeros some term has no slope."""
    edges = model.domains[model.domains.is_affine()]
    parts = model.parts()
    inside = parts[parts.kind == Kind.ABS].inner()
    counted = parts[parts.kind == Kind.NONZERO].inner()
    zeros = zero_sets(counted)
    if zeros is not None:
        counted = parts.at(zeros.node)
    ties = _ties(model, parts[parts.kind == Kind.MAX], x)
    every = model.graph.concatenate([inside, counted, ties, edges])
    return every.distinct()


def _ties(model: Model, maxima: Nodes, x: Array) -> Nodes:
    """Each option of each maximum, less the one that leads."""
    options = maxima.children()
    is_top = model.at(maxima.at(options.node), x).value == options.spread(model.at(maxima, x).value)
    leads = maxima.at(options.spread(options.most(options.node * is_top)).astype(int))
    return (maxima.at(options.node) - leads)[options.node != leads.ids]
