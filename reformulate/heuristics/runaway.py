"""Tells a point that is large because the data are from one that has merely run off.

Far enough along a flat direction, rounding swallows every constant: x - y >= 1 and x - y <= 0 both hold at 1e17.
"""

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse, sparse
from ..graph.model import Model
from ..graph.values import Values

# A term may be this many times as large as the rest of its expression before it needs another explanation.
FAR = 1e8
# A constant is found as a difference of terms. Below this share of them, it accounts for nothing.
NOISE = 1e-13


def has_run_off(model: Model, x: Array) -> bool:
    """Whether some constant is swamped by terms that cancel, and whose size no constant accounts for."""
    values = model.at(model.graph.concatenate([model.expressions, model.limits_of(True)]), x)
    at_origin = values.moved(0 * x).value
    if not at_origin.any() or _dwarfs_no_constant(values, at_origin, x):
        return False
    # The objective often holds a large matrix product, whose Jacobian costs far more than one gradient.
    slope = sparse(model.at(model.objective, x).gradient()[None])
    terms = sp.vstack([slope, model.at(values.roots[1:], x).jacobian], format="csr") * x
    constants = np.abs(values.value - terms.sum(axis=1))
    constants[0] = min(constants[0], abs((slope @ x).item()))  # a ratio's value is the same however far out
    terms = abs(terms).tocsr()
    sizes = terms.sum(axis=1)
    constants[constants < NOISE * sizes] = 0
    is_swamped = np.abs(values.value) < sizes / FAR
    is_swamped[len(model.expressions) :] = False
    is_unexplained = _unexplained(terms, constants, x != 0)
    return bool(np.any(is_swamped & (terms @ is_unexplained > 0)))


def _dwarfs_no_constant(values: Values, constants: Array, x: Array) -> bool:
    """Whether each nonzero variable meets a constraint's constant, and is in proportion to all that it meets.

    This takes one gradient, where the Jacobian of Q.T @ Q has n³ entries.
    """
    has_constant = np.isfinite(constants) & (constants != 0)
    has_constant[0] = False  # the objective may be a ratio, which no point is too large for
    proportions = values.gradient_sizes(1 / np.where(has_constant, constants, np.inf)) * np.abs(x)
    return bool(np.all((x == 0) | ((proportions > 0) & (proportions <= FAR))))


def _unexplained(terms: Sparse, constants: Array, is_nonzero: Array) -> Array:
    """The variables whose size no constant accounts for, either directly or through other variables."""
    entries = terms.tocoo()
    is_unexplained = is_nonzero.copy()
    while True:
        explained = constants + terms @ ~is_unexplained
        is_in_proportion = is_unexplained[entries.col] & (entries.data <= FAR * explained[entries.row])
        if not is_in_proportion.any():
            return is_unexplained
        is_unexplained[entries.col[is_in_proportion]] = False
