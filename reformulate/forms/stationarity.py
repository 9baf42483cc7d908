"""First-order conditions in the user's own model. Multipliers found here need nothing from the steps of a chain."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from ..arrays import Array, Sparse, dense, largest
from ..errors import TooLarge, within_limits
from .counts import zero_sets
from .graph import Kind, Nodes
from .model import Model
from .values import Values

MOST_ROWS, MOST_DENSE, SMALL = 30_000, 250_000, 10_000
# Relative sizes: of a slack that might be none, of a residual that counts as balanced, and of a probing step.
NEAR, BALANCED, STEP = 1e-2, 1e-3, 1e-7


@dataclass(frozen=True, eq=False)
class Stationarity:
    """residual     What no active constraint or kink balances of the gradient, relative to the objective's size.
    multipliers  Those of the model's rows, if they exist and the residual is small.
    """

    residual: float
    multipliers: Array | None


def checked_multipliers(model: Model, x: Array, carried: Array | None) -> Array | None:
    """The solver's own where every step has `carried` them back, and otherwise those that balance the gradient."""
    if carried is not None:
        return carried
    balance = _within_limits(model, x)
    return None if balance is None else balance.multipliers


def stationarity_residual(model: Model, x: Array) -> float | None:
    balance = _within_limits(model, x)
    return None if balance is None else balance.residual


def _within_limits(model: Model, x: Array) -> Stationarity | None:
    with suppress(TooLarge), within_limits():  # the answer stands without it
        return stationarity(model, x)
    return None


@np.errstate(all="ignore")
def stationarity(model: Model, x: Array) -> Stationarity | None:
    """None where the problem is discrete, has cones, or is too large for this to be cheap."""
    if model.integer.any() or model.memberships or not len(x) or max(len(model.rows), len(x)) > MOST_ROWS:
        return None
    if model.equal.sum() > len(x) > 500:  # as for Z @ Z == Z: the multipliers are not unique, and costly
        return None
    # Entries near zero take their unit from the others. Where a solver's noise passed for one, a coarser is tried.
    peak = largest(x)
    finest, coarse = np.abs(x)[np.abs(x) > 1e-7 * peak].min(initial=peak or 1.0), peak if peak > 1e-4 else 1.0
    found = _in_units(model, x, np.abs(x) + finest)
    if found is None or found.multipliers is not None or finest > 1e-3 * coarse:
        return found
    return _in_units(model, x, np.abs(x) + coarse)


def _in_units(model: Model, x: Array, unit: Array) -> Stationarity | None:
    limits = model.graph.concatenate([model.rows, model.limits_of(True)])
    nodes = model.graph.concatenate([limits, _kinks(model, x)])
    is_kink = np.arange(len(nodes)) >= len(limits)
    is_equal = np.append(model.equal, np.zeros(len(nodes) - len(model.rows), bool))
    values, goal = model.at(nodes, x), model.at(model.objective, x)
    is_small = len(nodes) * len(x) <= SMALL
    J = values.dense_jacobian(np.arange(len(x))) * unit if is_small else sp.csr_array(values.jacobian * unit)
    slope, lengths = goal.gradient() * unit, abs(J).sum(axis=1)
    if not np.isfinite(lengths).all() or not np.isfinite(slope).all():
        return None
    slack = np.where(is_equal, 0, np.abs(values.value)) / lengths
    size = max(abs(goal.value[0] - model.objective.offset()[0]), 1e-3 * np.abs(slope).sum())

    def balance(active: Array, stiffness: float) -> Array | None:
        """Multipliers for these rows. Each pays for its slack, so that a tight row wins over a loose twin."""
        A = J[active] * (1 / lengths[active, None])
        forces = _forces(A, slope, (is_equal | is_kink)[active], stiffness * slack[active])
        if forces is None:
            return None
        multipliers = np.zeros(len(nodes))
        multipliers[active] = forces / lengths[active]
        return multipliers

    if (multipliers := balance(slack <= NEAR, 1e3)) is None:
        return None
    # Each variable has a scale of its own: its terms, and the slope that a point of nearly optimal cost may have.
    is_curved = multipliers[~nodes.is_affine() & ~is_kink].any()
    borrowed = _bends(values, x, unit, multipliers * ~is_kink) if is_curved else 0 * x
    scale = np.abs(slope) + np.abs(multipliers) @ abs(J) + 0.3 * np.sqrt(size * borrowed) + 1e-6 * largest(slope)
    if np.any(np.abs(slope + multipliers @ J) > BALANCED / 10 * scale) or multipliers[slack > 1e-7].any():
        scale += 0.3 * np.sqrt(size * _bends(goal, x, unit, 1.0))
    active = slack <= np.minimum(NEAR, np.abs(multipliers) * (abs(J) @ (1 / (scale + 1e-300))))
    if multipliers[~active].any() or np.any(slack[active] > 1e-7):
        multipliers = balance(active, 1.0)
    assert multipliers is not None  # fewer rows are no harder
    misses = np.abs(slope + multipliers @ J)
    residual = largest(misses) / (max(largest(slope), size) or 1.0)
    # Where a constraint's gradient vanishes or two are tangent, no multiplier exists, and rounding fakes a huge one.
    wasted = largest((multipliers * values.value)[active & ~is_equal])
    exists = largest(borrowed) <= 1e5 * largest(slope) and wasted <= 1e-4 * size and all(misses <= BALANCED * scale)
    if exists and np.any(is_kink & (tight := active | (slack <= 1e-6))):
        # A kink's force has limits, which go unchecked, so the balance must be unique.
        is_affordable = tight.sum() * len(x) <= MOST_DENSE
        exists = is_affordable and _are_unique(dense(J[tight]) / lengths[tight, None], is_kink[tight])
    is_counted = model.graph.has(Kind.NONZERO) and len(model.parts(Kind.NONZERO))
    return Stationarity(residual, multipliers[: len(model.rows)] if exists and not is_counted else None)


def _bends(values: Values, x: Array, unit: Array, weights: Array | float) -> Array:
    """Roughly the curvature of a weighted sum in each variable: the smaller of two sides', as a kink is on only one."""
    step = STEP * unit * (1 + np.arange(len(x)) * 0.618 % 1)  # uneven, since a ratio may ignore the scale of x
    here, *sides = (at.gradient(weights) for at in (values, values.moved(x + step), values.moved(x - step)))
    return np.nan_to_num(np.abs(np.array(sides) - here).min(axis=0)) * unit / STEP


def _kinks(model: Model, x: Array) -> Nodes:
    """Expressions at whose zeros some term has no slope."""
    edges = model.domains[model.domains.is_affine()]
    if not model.graph.has(Kind.ABS, Kind.MAX, Kind.NONZERO):
        return edges.at(np.unique(edges.ids))
    parts = model.parts()
    counted = parts[parts.kind == Kind.NONZERO].inner()
    zeros, options = zero_sets(counted), (tops := parts[parts.kind == Kind.MAX]).children()
    is_top = model.at(parts.at(options.node), x).value == options.spread(model.at(tops, x).value)
    leads = parts.at(options.spread(options.most(options.node * is_top)).astype(int))
    ties = (parts.at(options.node) - leads)[options.node != leads.ids]
    inside = parts[parts.kind == Kind.ABS].inner()
    every = model.graph.concatenate([inside, counted if zeros is None else parts.at(zeros.node), ties, edges])
    return every.at(np.unique(every.ids))


def _forces(A: Array | Sparse, slope: Array, is_free: Array, damping: Array) -> Array | None:
    """The damped least-squares solution of slope + forces @ A = 0, nonnegative where it is not free."""
    if not len(is_free) or not slope.any():
        return np.zeros(len(is_free))
    if np.sum((A != 0).sum(axis=0) ** 2.0) > 400 * MOST_DENSE:
        return None
    if sp.issparse(A):
        forces = spsolve(sp.csc_array(A @ A.T + sp.diags_array(damping**2 + 1e-13)), -A @ slope)
    else:
        forces = np.linalg.solve(A @ A.T + np.diag(damping**2 + 1e-13), -A @ slope)
    if np.any(forces[~is_free] < -1e-6 * largest(slope)) and len(forces) * sum(A.shape) <= 2 * MOST_DENSE:
        system, target = np.vstack([dense(A).T, np.diag(damping)]), np.append(-slope / largest(slope), 0 * damping)
        limits = np.where(is_free, -np.inf, 0), np.inf
        forces = largest(slope) * scipy.optimize.lsq_linear(system, target, limits, "bvls").x
    return np.where(is_free, forces, np.maximum(forces, 0))


def _are_unique(A: Array, is_kink: Array) -> bool:
    """Whether the kinks' forces could stand in for none of the constraints'."""
    rank = np.linalg.matrix_rank
    return bool(is_kink.all() or rank(A) == rank(A[is_kink]) + rank(A[~is_kink]))
