"""Folded concave penalties: like lam |x| near zero, and constant beyond gamma lam."""

from numbers import Real

import cvxpy as cp
import numpy as np
import numpy.typing as npt

from ..arrays import Array, dense
from .base import NonconvexAtom


class FoldedPenalty(NonconvexAtom):
    """Its slope in |x| is lam up to `knee` times lam, and from there falls linearly to 0 at `gamma` times lam."""

    gamma: float
    knee = 0

    def __init__(self, x: cp.Expression, lam: cp.Expression | npt.ArrayLike, gamma: float) -> None:
        name = type(self).__name__
        if not isinstance(gamma, Real):
            raise TypeError(f"The gamma of {name} must be a number, not {type(gamma).__name__}.")
        if not self.knee < float(gamma) < np.inf:
            raise ValueError(f"The gamma of {name} must be finite and greater than {self.knee}, not {gamma}.")
        if not isinstance(lam, cp.Expression):
            if np.asarray(lam).dtype.kind not in "biuf":
                raise TypeError(f"The lam of {name} must be a real number, an array of them or a Parameter.")
            lam = self.checked(np.asarray(lam, dtype=float))
        self.gamma = float(gamma)
        super().__init__(x, lam)

    def validate_arguments(self) -> None:
        name, (x, lam) = type(self).__name__, self.args
        if x.is_complex():
            raise ValueError(f"{name} needs a real expression; for a complex z, use {name}(abs(z), lam).")
        if lam.variables() or lam.is_complex():
            raise ValueError(f"The lam of {name} must be real, and must not depend on a variable.")
        if lam.ndim > x.ndim or any(ours not in (1, theirs) for ours, theirs in zip(lam.shape[::-1], x.shape[::-1])):
            raise ValueError(f"The lam of {name} has shape {lam.shape}, which does not broadcast to {x.shape}.")

    def checked(self, lam: Array) -> Array:
        if not np.all(np.isfinite(lam) & (lam >= 0)):
            raise ValueError(f"The lam of {type(self).__name__} must be finite and nonnegative.")
        return lam

    def get_data(self) -> list[float]:
        return [self.gamma]

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def numeric(self, values: list[Array]) -> Array:
        lam = self.checked(dense(values[1]))
        size = np.minimum(np.abs(dense(values[0])), self.gamma * lam)
        return lam * size - np.maximum(size - self.knee * lam, 0) ** 2 / (2 * (self.gamma - self.knee))


class mcp(FoldedPenalty):
    """The minimax concave penalty of each entry: lam |x| - x² / (2 gamma) up to |x| = gamma lam, then constant."""

    def __init__(self, x: cp.Expression, lam: cp.Expression | npt.ArrayLike, gamma: float = 3) -> None:
        super().__init__(x, lam, gamma)


class scad(FoldedPenalty):
    """The smoothly clipped absolute deviation of each entry: lam |x| up to |x| = lam, and constant from gamma lam."""

    knee = 1

    def __init__(self, x: cp.Expression, lam: cp.Expression | npt.ArrayLike, gamma: float = 3.7) -> None:
        super().__init__(x, lam, gamma)
