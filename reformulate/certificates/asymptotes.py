"""Tells an optimum from a point that is merely far along an asymptote, which a small gap alone cannot."""

import numpy as np

from ..arrays import largest
from ..atoms.functions import Handle
from .point_check import PointCheck

STRETCHES = (10.0, 1e3, 1e6, 1e9)
LARGE = 0.1  # as a share of the largest entry
# On a curved asymptote, the small entries fall like one of these powers of the large ones.
FADINGS = (0.5, 1.0, 2.0)


def is_on_asymptote(point: PointCheck) -> bool:
    """Whether moving out, with all entries or with the large ones, stays feasible and keeps paying."""
    pays = _pays_to_stretch(point, share=0.0) or (_has_small_entries(point) and _pays_to_stretch(point, share=LARGE))
    return pays and not _ignores_scale(point)


def may_have_run_off(point: PointCheck) -> bool:
    """The same for a local method's point, which follows curved asymptotes too, such as that of x y >= 1."""
    return is_on_asymptote(point) or any(_pays_to_stretch(point, LARGE, fading) for fading in FADINGS)


def _ignores_scale(point: PointCheck) -> bool:
    """Whether it is as good further out and near the origin, as it is for some ratios."""
    factors = STRETCHES[0], 1 / STRETCHES[-1]
    return all(_stretched(point, factor).saving(point) == 0 for factor in factors)


def _largest_entry(point: PointCheck) -> float:
    return max(map(largest, point.point.values()), default=0.0)


def _has_small_entries(point: PointCheck) -> bool:
    threshold = LARGE * _largest_entry(point)
    return any(np.any(np.abs(x) < threshold) for x in point.point.values())


def _pays_to_stretch(start: PointCheck, share: float, fading: float = 0.0) -> bool:
    previous = start
    for factor in STRETCHES:
        further = _stretched(start, factor, share, fading)
        is_no_worse = further.saving(previous) >= 0  # which NaN fails
        if not is_no_worse or further.fault:
            return False
        previous = further
    return previous.saving(start) > 0


def _stretched(point: PointCheck, factor: float, share: float = 0.0, fading: float = 0.0) -> PointCheck:
    """Entries of at least this share of the largest grow by the factor. The others shrink by its power `fading`."""
    splines = {variable.id for variable in point.statement.variables if isinstance(variable, Handle)}
    threshold = share * _largest_entry(point)
    moved = dict(point.point)
    for key, x in point.point.items():
        if key not in splines:  # a spline is not a vector
            moved[key] = np.where(np.abs(x) >= threshold, factor * x, x / factor**fading)
    return PointCheck(point.statement, moved)
