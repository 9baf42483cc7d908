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
        limits = model.graph.concatenate([model.rows, model.limits_of(True)])
        rows = model.graph.concatenate([limits, _kinks(model, x)])
        is_free = np.append(model.equal, np.arange(len(model.rows), len(rows)) >= len(limits))
        point = Smooth(model.variables, model.objective, rows, is_free).at(x)
        local = point.linearised
        unit = np.abs(x) + 1e-3 * (largest(x) or 1.0)
        is_tight = np.abs(local.slack) <= TIGHT * (abs(local.J) @ unit)
        force = _unbalanced(local.slope, local.J[is_tight], is_free[is_tight], unit)
        size = max(largest(local.slope * unit), abs(point.cost.value[0] - model.objective.offset()[0]))
        residual = largest(force * unit) / (size or 1.0)
        return residual if np.isfinite(residual) else None
    return None


def _unbalanced(slope: Array, J: Array | Sparse, is_free: Array, unit: Array) -> Array:
    zeros = np.zeros(len(is_free))
    balance = OptimalityConditions(Linearised(slope, J, zeros, zeros, is_free), 1 / unit, 1.0)
    rough = balance.estimate()
    found = balance.solve(rough)
    return slope + (rough if found is None else found.multipliers) @ J


def _kinks(model: Model, x: Array) -> Nodes:
    """Expressions at whose zeros some term has no slope."""
    edges = model.domains[model.domains.is_affine()]
    parts = model.parts()
    inside = parts[parts.kind == Kind.ABS].inner()
    counted = parts[parts.kind == Kind.NONZERO].inner()
    zeros = zero_sets(counted)
    ties = _ties(model, parts[parts.kind == Kind.MAX], x)
    every = model.graph.concatenate([inside, counted if zeros is None else parts.at(zeros.node), ties, edges])
    return every.at(np.unique(every.ids))


def _ties(model: Model, maxima: Nodes, x: Array) -> Nodes:
    """Each option of each maximum, less the one that leads."""
    options = maxima.children()
    is_top = model.at(maxima.at(options.node), x).value == options.spread(model.at(maxima, x).value)
    leads = maxima.at(options.spread(options.most(options.node * is_top)).astype(int))
    return (maxima.at(options.node) - leads)[options.node != leads.ids]
