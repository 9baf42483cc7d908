"""The one rule for error: it is charged to the bound over a proved range, or it is rounding, entry by entry.

The size of an entry is the sum of the magnitudes of its own terms. An error within the rounding of that size
vanishes for data that differ from the user's only in their last bits (Oettli and Prager, 1964), in any units.
"""

from typing import TypeVar

import numpy as np

from ..arrays import EPS, Array
from ..compensated import accurate_sum

# Storing a datum, scaling it, and storing a witness or a point each cost up to half of EPS, and a rewrite repeats
# some of those. Four covers them.
ULPS = 4
# Underflow is no rounding. It is overlooked only for a power of a number below this, which no choice of units gives.
SMALLEST_UNIT = 1e-50

Size = TypeVar("Size", float, Array)


def rounding(size: Size) -> Size:
    return ULPS * EPS * size


def is_rounding(error: Array | float, size: Array | float) -> Array:
    return np.abs(error) <= rounding(np.asarray(size))


def cancelled(total: Array, size: Array) -> Array:
    """The sums, with zero for those that are only the rounding of their terms, as 0.1 + 0.2 - 0.3 is."""
    return np.where(is_rounding(total, size), 0.0, total)


def is_nearly_whole(number: Array, size: Array) -> Array:
    return is_rounding(number - np.round(number), size)


def rounded_down(quotient: Array, size: Array) -> Array:
    """The floor of each number, where one that is whole to the rounding of its terms counts as whole."""
    return np.where(is_nearly_whole(quotient, size), np.round(quotient), np.floor(quotient))


def charged_sum(terms: Array) -> float:
    """The sum, less its rounding. It never snaps to zero: a large penalty that is avoided would swallow the rest."""
    return float(terms.sum() - rounding(np.abs(terms).sum()))


def least_sum(terms: Array, size: float = 0.0) -> float:
    """What terms add up to at least, where each is a multiple of some datum and was rounded itself.

    `size` stands in for theirs if it is larger, as where each is itself a sum.
    A sum that is only their rounding is zero. So this is not for terms with a normwise error, such as eigenvalues.
    """
    size = max(float(np.abs(terms).sum()), size)
    if not np.isfinite(size):
        return float(terms.sum())
    total = accurate_sum(terms)
    return 0.0 if is_rounding(total, size) else total - EPS * size


def charges(slope: Array, size: Array, x: Array, low: Array | float = -np.inf, high: Array | float = np.inf) -> Array:
    """For each variable, the least of slope * y over its proved range of y. The slope should have been zero.

    A slope that is only the rounding of its terms needs no range. It is taken at x, less what it gains from the origin.
    """
    with np.errstate(invalid="ignore"):
        over_range = slope * np.where(slope > 0, low, high)
    forgiven = np.where(is_rounding(slope, size), slope * x - np.abs(slope * x), -np.inf)
    return np.fmax(over_range, forgiven)


def is_semidefinite(matrices: Array, errors: Array) -> Array:
    """Whether each Hermitian matrix of a stack is semidefinite, given how far each entry may be off.

    The test is at unit diagonal. There each eigenvalue is excused only by the entries that its own vector weighs.
    """
    is_finite = np.asarray(np.isfinite(matrices).all(axis=(-2, -1)))
    matrices = np.where(is_finite[..., None, None], matrices, 0)
    diagonal = np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)) + np.diagonal(errors, axis1=-2, axis2=-1)

    # A row with a zero on the diagonal has no unit, and has to be zero throughout.
    is_void = diagonal == 0
    has_stray_entry = (is_void[..., None] & (np.abs(matrices) > errors)).any(axis=(-2, -1))

    inverse_unit = 1 / np.sqrt(np.where(is_void, np.inf, diagonal))
    scale = inverse_unit[..., :, None] * inverse_unit[..., None, :]
    scaled = matrices * scale
    is_finite = is_finite & np.isfinite(scaled).all(axis=(-2, -1))  # a diagonal next to zero makes it overflow
    scaled = np.where(is_finite[..., None, None], scaled, 0)
    vectors = np.linalg.eigh(scaled).eigenvectors
    values = np.sum(vectors.conj() * (scaled @ vectors), axis=-2).real  # more accurate than eigh's own
    excused = np.sum(np.abs(vectors) * ((errors * scale) @ np.abs(vectors)), axis=-2)
    return is_finite & ~has_stray_entry & np.all(values >= -excused, axis=-1)
