"""Tells an optimum from a point that is merely far along an asymptote, which a small gap alone cannot."""

import numpy as np

from ..arrays import largest
from ..atoms.functions import Handle
from .point_check import PointCheck

STRETCHES = (10.0, 1e3, 1e6, 1e9)
LARGE = 0.1  # as a share of the largest entry


def is_on_asymptote(point: PointCheck) -> bool:
    """Whether moving out, with all entries or with the large ones, stays feasible and keeps paying."""
    if all(_stretched(point, factor).saving(point) == 0 for factor in (STRETCHES[0], 1 / STRETCHES[-1])):
        return False  # a ratio that ignores scale is as good near the origin
    sizes = np.concatenate([np.abs(np.ravel(x)) for x in point.point.values()] or [[]])
    has_small = sizes.min(initial=np.inf) < LARGE * largest(sizes)
    return _pays_to_stretch(point, 0.0) or (has_small and _pays_to_stretch(point, LARGE))


def may_have_run_off(point: PointCheck) -> bool:
    """The same for a local method's point, which follows curved asymptotes too, such as that of x y >= 1."""
    return is_on_asymptote(point) or any(_pays_to_stretch(point, LARGE, fading) for fading in (0.5, 1.0, 2.0))


def _stretched(point: PointCheck, factor: float, share: float = 0.0, fading: float = 0.0) -> PointCheck:
    fixed = {leaf.id for leaf in point.statement.variables if isinstance(leaf, Handle)}  # a spline is not a vector
    threshold = share * max(map(largest, point.point.values()), default=0.0)
    return PointCheck(
        point.statement,
        {
            key: x if key in fixed else np.where(np.abs(x) >= threshold, factor * x, x / factor**fading)
            for key, x in point.point.items()
        },
    )


def _pays_to_stretch(start: PointCheck, share: float, fading: float = 0.0) -> bool:
    previous = start
    for factor in STRETCHES:
        further = _stretched(start, factor, share, fading)
        if not further.saving(previous) >= 0 or further.fault:
            return False
        previous = further
    return previous.saving(start) > 0
