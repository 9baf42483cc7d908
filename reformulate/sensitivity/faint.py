"""Multipliers at a point with parts that hardly bear on the cost, such as the end of a discounted plan.

A solver leaves those parts unsolved, often too far out for Newton's steps. Multipliers are then taken at the point as
it stands, and each constraint's are right beside its largest. A constraint that lies wholly in those parts gets NaN.
"""

import numpy as np

from ..arrays import Array, largest
from ..graph.model import Model
from .newton import BALANCED, Smooth

# Shares of the largest term of the cost.
UNSOLVED = 1e-6  # a term this small is within a solver's gap
FAINT = 1e-3  # a multiplier that does only this much work has too few digits
RUNAWAY = 1e3  # and one that does this much is cancelled by others, and imitates one that does not exist


def beside_the_largest(model: Model, x: Array, carried: Array | None) -> Array | None:
    """None if the point has no such parts. `carried` multipliers balance already: the bound's witness shows it."""
    rows = model.expressions[1:]
    point = Smooth(model.variables, model.objective, rows, np.zeros(len(rows), bool)).at(x)
    terms = point.slope_sizes * np.abs(x)
    lengths = np.abs(x) + (largest(x[terms >= FAINT * largest(terms)]) or 1.0)
    full_forces = largest(terms) / lengths
    is_unsolved = (point.slope_sizes > 0) & (point.slope_sizes < UNSOLVED * full_forces)
    if not is_unsolved.any():
        return None
    multipliers = _estimated(model, x, FAINT * full_forces) if carried is None else carried
    if multipliers is None or not largest(point.forces(multipliers) * x) <= RUNAWAY * terms.sum():
        return None
    is_flat = (point.rows.value == 0) & (point.magnitudes @ lengths == 0) & ~rows.is_affine()
    if multipliers[is_flat].any():  # as for x² <= 0, where no price is high enough
        return None
    is_faint = point.forces(multipliers) < FAINT * full_forces
    is_sure = point.magnitudes @ is_faint == 0
    constraint = _constraint_of_each_row(model)
    return np.where(np.isin(constraint, constraint[is_sure]), multipliers, np.nan)


def _constraint_of_each_row(model: Model) -> Array:
    """For the model's rows, and then for the arguments of its memberships."""
    of_memberships = [np.full(len(cone.arguments), cone.origin) for cone in model.memberships]
    return np.concatenate([model.origin, *of_memberships])


def _estimated(model: Model, x: Array, faint_forces: Array) -> Array | None:
    point = Smooth.of(model).at(x)
    multipliers = point.conditions(point.slope_sizes + faint_forces).estimate()
    multipliers = point.conditions(point.forces(multipliers) + faint_forces).estimate()
    is_balanced = point.imbalance(multipliers, 10 * faint_forces, 0.0) <= BALANCED
    is_tight = largest(multipliers * point.rows.value) <= UNSOLVED * largest(point.slope_sizes * x)
    return multipliers[: len(model.rows)] if is_balanced and is_tight else None
