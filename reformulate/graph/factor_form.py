"""A quadratic form in a few long sums, such as quad_form(F.T @ w, S), as a few squares. Its matrix would be dense."""

import numpy as np
import scipy.linalg as sla

from ..arrays import Array, dense
from ..certificates.definite import spectral_error
from .nodes import ONE, Nodes

# The sums must be this many times longer than they are many.
LONGER = 4
# Their rank, and that the form is definite in them, must be clear by this share. Then ten digits are kept.
CLEAR = 1e-6


def squares_of(weight: Array, left: Nodes, right: Nodes) -> Nodes | None:
    """Sums whose squares add up to Σ weight * left * right, if the sides are linear and the form is clearly definite.

    The rank is judged with unit columns. Anything less than clear is left to the form's matrix.
    """
    sides = left.graph.concatenate([left, right])
    terms = sides.terms()
    if not len(weight) or terms.counts.max() < LONGER * terms.size or np.any(terms.node == ONE):
        return None
    table = dense(terms.matrix(sides.graph.distinct(terms.node)))
    table /= np.linalg.norm(table, axis=0)
    lengths = np.linalg.norm(table, axis=1)
    table /= lengths[:, None]
    if not np.isfinite(table).all():
        return None
    directions, values, _ = sla.svd(table, full_matrices=False)
    is_clear = values > CLEAR * values[0]
    if np.any(values[~is_clear] > spectral_error(np.diag(values))):
        return None

    # Each side is a combination of the orthogonal factors, directions' (sides / lengths).
    directions = directions[:, is_clear]
    left_loadings, right_loadings = np.split(directions * lengths[:, None], 2)
    half = left_loadings.T * (weight / 2) @ right_loadings
    curvatures, axes = sla.eigh(half + half.T)
    size = np.abs(weight) * np.prod(np.split(lengths, 2), axis=0)
    if not curvatures[0] > CLEAR * size.max():
        return None
    return sides.combined((directions @ axes * np.sqrt(curvatures)).T / lengths)
