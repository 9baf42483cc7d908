"""Symmetric matrices that just miss being semidefinite, as covariances do after rounding or with missing data."""

from contextlib import suppress

import numpy as np

from ..arrays import Array
from ..certificates.definite import spectral_error
from ..graph.gram import factorise
from ..graph.nodes import Nodes
from ..graph.quadratic import Quadratic

# The least eigenvalue of a slightly indefinite matrix is within this share of its largest. No claim rests on that.
SLIGHT = 0.1
LARGEST_ORDER = 1500  # of a matrix whose eigenvalues are computed


def negative_share(matrix: Array) -> float:
    """Minus the least eigenvalue over the largest, at unit diagonal. It is 0 unless both signs clearly occur."""
    diagonal = np.abs(matrix.diagonal())
    unit = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scaled = matrix / np.outer(unit, unit)
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(scaled)  # which is far cheaper than eigenvalues
        return 0.0
    values = np.linalg.eigvalsh(scaled)
    is_indefinite = min(-values[0], values[-1]) > spectral_error(scaled)
    return float(-values[0] / values[-1]) if is_indefinite else 0.0


def indefinite_with_positive_diagonal(sums: Nodes) -> Nodes:
    """Those of the sums whose quadratic part could be a spoiled covariance. The cheaper tests come first."""
    sums = sums[~sums.is_affine()]
    sums = sums[~Quadratic.of(sums).is_sum_of_squares()]
    if not len(sums):
        return sums
    quadratic = Quadratic.of(sums)
    H, owner, _ = quadratic.gram(np.flatnonzero(~quadratic.has_negative_diagonal()))
    lacks_square = (H.diagonal() <= 0) & (abs(H).sum(axis=1) > 0)
    kept = np.flatnonzero(~np.isin(owner, owner[lacks_square]))
    if not len(kept):
        return sums[:0]
    _, fails = factorise(H[kept][:, kept])
    return sums[np.unique(owner[kept][fails])]
