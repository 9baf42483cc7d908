"""Piecewise-linear functions given by a table."""

import cvxpy as cp
import numpy as np
import numpy.typing as npt
from cvxpy.atoms.elementwise.elementwise import Elementwise

from ..arrays import Array, dense
from .base import NonconvexAtom


class interp(NonconvexAtom, Elementwise):
    """The line through the points (xp, fp) at each entry of `x`, and constant beyond them, as in `np.interp`."""

    def __init__(self, x: cp.Expression, xp: npt.ArrayLike, fp: npt.ArrayLike) -> None:
        self.xp = _numbers(xp, "xp")
        self.fp = _numbers(fp, "fp")
        if len(self.xp) != len(self.fp):
            raise ValueError(f"interp needs as many values as points: xp has {len(self.xp)}, and fp {len(self.fp)}.")
        if np.any(np.diff(self.xp) <= 0):
            raise ValueError("The xp of interp must be strictly increasing.")
        super().__init__(x)

    def validate_arguments(self) -> None:
        if self.args[0].is_complex():
            raise ValueError("interp needs a real expression.")

    def get_data(self) -> list[Array]:
        return [self.xp, self.fp]

    def name(self) -> str:
        return f"interp({self.args[0].name()}, {self.xp}, {self.fp})"

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return bool(self.fp.min() >= 0), bool(self.fp.max() <= 0)

    def numeric(self, values: list[Array]) -> Array:
        return np.interp(dense(values[0]), self.xp, self.fp)

    def between(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Its least and its largest value over each interval."""
        values = self.numeric([np.clip(self.xp, low[:, None], high[:, None])])
        return values.min(axis=1), values.max(axis=1)


def _numbers(given: npt.ArrayLike, name: str) -> Array:
    if isinstance(given, cp.Expression) or np.asarray(given).dtype.kind not in "biuf":
        raise TypeError(f"The {name} of interp must be real numbers, not an expression or a Parameter.")
    numbers = np.array(given, dtype=float)
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise ValueError(f"The {name} of interp must be a vector of one finite number or more.")
    return numbers
