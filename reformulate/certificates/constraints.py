"""What each of CVXPY's constraints says, and whether it holds at a point to within the noise there."""

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, Equality, Inequality, NonNeg, NonPos, Zero
from scipy.special import rel_entr

from ..arrays import Array
from .noise import Noise
from .rounding import is_semidefinite

CHECKED_CONES = (cp.PSD, cp.SOC, cp.RSOC, cp.ExpCone, cp.PowCone3D, cp.PowConeND)


def sides(constraint: cp.Constraint) -> tuple[cp.Expression, cp.Expression] | None:
    """The smaller and the larger side of an elementwise constraint; None for a cone or a set."""
    if isinstance(constraint, Equality | Inequality):
        return constraint.args[0], constraint.args[1]
    if isinstance(constraint, Zero | NonPos):
        return constraint.args[0], cp.Constant(0.0)
    if isinstance(constraint, NonNeg):
        return cp.Constant(0.0), constraint.args[0]
    return None


def is_equality(constraint: cp.Constraint) -> bool:
    return isinstance(constraint, Equality | Zero)


def violation(constraint: cp.Constraint, left: Array, right: Array) -> Array:
    """By how much these values of its sides miss an elementwise constraint."""
    return np.abs(left - right) if is_equality(constraint) else left - right


def holds(constraint: cp.Constraint, noise: Noise) -> bool:
    tree = noise.tree
    if pair := sides(constraint):
        left, right = pair
        miss = violation(constraint, tree.value(left), tree.value(right))
        if np.all(miss <= 0):  # which saves computing the noise
            return True
        return bool(np.all(miss <= noise.of(left) + noise.of(right)))
    if isinstance(constraint, PSD):
        return is_semidefinite_at(constraint.args[0], noise)
    if isinstance(constraint, cp.FiniteSet):
        expression, members = constraint.args
        distances = np.abs(tree.value(expression)[..., None] - tree.value(members))
        return bool(np.all(distances.min(axis=-1) <= noise.of(expression)))
    return bool(np.all(_in_cone(constraint, noise)))


def is_semidefinite_at(expression: cp.Expression, noise: Noise) -> bool:
    matrix = noise.tree.value(expression)
    errors = noise.of(expression)
    hermitian = (matrix + matrix.swapaxes(-1, -2).conj()) / 2
    symmetric_errors = (errors + errors.swapaxes(-1, -2)) / 2
    return bool(is_semidefinite(hermitian, symmetric_errors).all())


def _in_cone(cone: cp.Constraint, noise: Noise) -> Array:
    """Membership, with each argument moved the helpful way by its noise. No point is in a cone that is unknown."""
    tree = noise.tree
    if isinstance(cone, cp.SOC):
        t, x = cone.args
        return _length(_shrunk(x, noise), cone) <= _raised(t, noise)
    if isinstance(cone, cp.RSOC):
        u, v, x = cone.args
        return _length(_shrunk(x, noise), cone) <= np.sqrt(2 * _raised(u, noise)) * np.sqrt(_raised(v, noise))
    if isinstance(cone, cp.ExpCone):
        x, y, z = cone.args
        return _lowered(x, noise) <= -rel_entr(np.maximum(_raised(y, noise), 0), _raised(z, noise))
    if isinstance(cone, cp.PowCone3D):
        x, y, z = cone.args
        alpha = tree.value(cone.alpha)
        return _shrunk(z, noise) <= _raised(x, noise) ** alpha * _raised(y, noise) ** (1 - alpha)
    if isinstance(cone, cp.PowConeND):
        bases, z = cone.args
        alpha = tree.value(cone.alpha)
        return _shrunk(z, noise) <= np.prod(_raised(bases, noise) ** alpha, axis=cone.axis)
    return np.array(False)


def _raised(expression: cp.Expression, noise: Noise) -> Array:
    return noise.tree.value(expression) + noise.of(expression)


def _lowered(expression: cp.Expression, noise: Noise) -> Array:
    return noise.tree.value(expression) - noise.of(expression)


def _shrunk(expression: cp.Expression, noise: Noise) -> Array:
    """The least that each entry's magnitude can be."""
    return np.maximum(np.abs(noise.tree.value(expression)) - noise.of(expression), 0)


def _length(x: Array, cone: cp.Constraint) -> Array | np.floating:
    axis = cone.axis if x.ndim == 2 else None
    return np.linalg.norm(np.atleast_1d(x), axis=axis)
