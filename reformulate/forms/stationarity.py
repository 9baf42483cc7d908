"""First-order conditions in the user's own model. Multipliers found here need nothing from the steps of a chain."""

from dataclasses import dataclass

import numpy as np
import scipy
import scipy.sparse as sp
from scipy.sparse.linalg import norm, spsolve

from ..arrays import Array, Sparse, largest
from .counts import zero_sets
from .graph import Kind, Nodes
from .model import Model

MOST_ROWS, MOST_DENSE = 30_000, 250_000
# Relative sizes: of a slack that counts as none, and of a residual that counts as balanced.
ACTIVE, BALANCED = 1e-5, 1e-3


@dataclass(frozen=True, eq=False)
class Stationarity:
    """residual     What no active constraint or kink balances of the gradient, relative to the objective's size.
    multipliers  Those of the model's rows, if they exist and the residual is small.
    """

    residual: float
    multipliers: Array | None


@np.errstate(all="ignore")
def stationarity(model: Model, x: Array) -> Stationarity | None:
    """None where the problem is discrete, has cones, or is too large for this to be cheap."""
    if model.integer.any() or model.memberships or not len(x) or max(len(model.rows), len(x)) > MOST_ROWS:
        return None
    limits = model.graph.concatenate([model.rows, model.limits])
    nodes = model.graph.concatenate([limits, _kinks(model, x)])
    is_equal = np.append(model.equal, np.zeros(len(nodes) - len(model.rows), bool))
    is_kink, unit = np.arange(len(nodes)) >= len(limits), np.abs(x) + (np.abs(x).mean() or 1.0)
    values, goal = model.at(nodes, x), model.at(model.objective, x)
    J = sp.csr_array(values.jacobian @ sp.diags_array(unit))
    lengths, slope = norm(J, axis=1), goal.gradient() * unit
    active = (is_equal | (np.abs(values.value) <= ACTIVE * lengths) | ~is_kink & (values.value > 0)) & (lengths > 0)
    A = sp.csr_array(sp.diags_array(1 / lengths[active]) @ J[active])
    if (forces := _forces(A, slope, (is_equal | is_kink)[active])) is None:
        return None
    size = max(largest(slope), abs(goal.value.item() - model.objective.offset()[0]))
    residual = largest(slope + forces @ A) / (size or 1.0)
    # Where a constraint's gradient vanishes or two are parallel, no multiplier exists, and rounding fakes a huge one.
    turned = values.moved(x + 1e-6 * max(largest(x), 1)).jacobian @ sp.diags_array(unit) - J
    is_steady = (norm(turned, axis=1) <= lengths / 10) | ~active | is_kink
    exists = largest(forces) <= 1e3 * size and bool(is_steady.all())
    if is_kink[active].any():  # a kink's force has limits, which go unchecked, so the balance must be unique
        exists = exists and A.shape[0] * len(x) <= MOST_DENSE and _are_unique(A.toarray(), is_kink[active])
    if not (exists and residual <= BALANCED) or len(model.parts(Kind.NONZERO)):
        return Stationarity(residual, None)
    multipliers = np.zeros(len(nodes))
    multipliers[active] = forces / lengths[active]
    return Stationarity(residual, multipliers[: len(model.rows)])


def _kinks(model: Model, x: Array) -> Nodes:
    """Expressions at whose zeros some term has no slope."""
    parts = model.parts()
    counted = parts.at(parts[parts.kind == Kind.NONZERO].children().node)
    zeros, options = zero_sets(counted), (tops := parts[parts.kind == Kind.MAX]).children()
    is_top = model.at(parts.at(options.node), x).value == options.spread(model.at(tops, x).value)
    leads = parts.at(options.spread(options.most(options.node * is_top)).astype(int))
    ties = (parts.at(options.node) - leads)[options.node != leads.ids]
    inside = parts.at(parts[parts.kind == Kind.ABS].children().node)
    every = model.graph.concatenate([inside, counted if zeros is None else parts.at(zeros.node), ties, model.domains])
    return every.at(np.unique(every.ids))


def _forces(A: Sparse, slope: Array, is_free: Array) -> Array | None:
    """The least-squares solution of slope + forces @ A = 0, nonnegative where it is not free."""
    if not len(is_free):
        return np.zeros(0)
    if not np.isfinite(slope).all() or np.sum(np.bincount(A.indices) ** 2.0) > 400 * MOST_DENSE:
        return None
    forces = spsolve(sp.csc_array(A @ A.T + 1e-12 * sp.eye_array(len(is_free))), -A @ slope)
    if np.any(forces[~is_free] < -1e-6 * largest(slope)) and np.prod(A.shape) <= MOST_DENSE:
        scale = largest(slope)
        forces = (
            scale
            * scipy.optimize.lsq_linear(
                A.T.toarray(), -slope / scale, (np.where(is_free, -np.inf, 0), np.inf), "bvls"
            ).x
        )
    return np.where(is_free, forces, np.maximum(forces, 0))


def _are_unique(A: Array, is_kink: Array) -> bool:
    """Whether the kinks' forces could stand in for none of the constraints'."""
    rank = np.linalg.matrix_rank
    return bool(is_kink.all() or rank(A) == rank(A[is_kink]) + rank(A[~is_kink]))
