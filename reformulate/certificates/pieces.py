"""Many piecewise quadratic functions, each of one variable."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, by_chunks
from .rounding import least_sum, rounding


@dataclass(frozen=True, eq=False)
class Pieces:
    """On [low, high], function i is value + slope (t - anchor) + curvature (t - anchor)². Arrays are (piece, i)."""

    low: Array
    high: Array
    anchor: Array
    value: Array
    slope: Array
    curvature: Array

    def __getitem__(self, which: Array) -> "Pieces":
        return Pieces(*(array[:, which] for array in self._arrays))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.low, self.high, self.anchor, self.value, self.slope, self.curvature

    def _by_chunks(self, method: Callable[["Pieces"], Array]) -> Array:
        return by_chunks(lambda *arrays: method(Pieces(*arrays)), *self._arrays)

    @np.errstate(all="ignore")
    def _on_each_piece(self, t: Array) -> Array:
        """Never too high: away from the anchor the terms may cancel, so their rounding is taken off."""
        step = t - self.anchor
        linear = step * self.slope
        square = step * step * self.curvature
        near = self.value + linear + square - rounding(np.abs(linear) + np.abs(square))
        if np.isfinite(t).all():
            return near
        leading = np.where(self.curvature != 0, self.curvature, self.slope * np.sign(step))
        far = np.where(leading == 0, self.value, np.sign(leading) * np.inf)
        return np.where(np.isinf(t), far, near)

    def __call__(self, t: Array) -> Array:
        is_on_piece = (self.low <= t) & (t <= self.high)
        return np.where(is_on_piece, self._on_each_piece(t), np.inf).min(axis=0)

    def within(self, low: Array, high: Array) -> "Pieces":
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    def vertex(self) -> Array:
        """Where each parabola that opens upwards is least. Any other piece gives its anchor."""
        with np.errstate(all="ignore"):
            return self.anchor - np.where(self.curvature > 0, self.slope / (2 * self.curvature), 0)

    def least_places(self) -> Array:
        """Where each piece is least."""
        return self._by_chunks(Pieces._least_places)

    def _least_places(self) -> Array:
        places = np.minimum(np.maximum(self.vertex(), self.low), self.high)
        if np.any(self.curvature <= 0):
            for end in (self.low, self.high):
                is_lower = self._on_each_piece(end) < self._on_each_piece(places)
                places = np.where(is_lower, end, places)
        return places

    def minimum(self) -> tuple[Array, Array]:
        """Where each function is least, and its value there: infinite where it has no domain, or no floor."""
        places = self.least_places()
        values = np.where(self.low <= self.high, self._on_each_piece(places), np.inf)
        best_piece = values.argmin(axis=0)
        function = np.arange(len(best_piece))
        return places[best_piece, function], values[best_piece, function]

    def as_squares(self) -> tuple[Array, Array, float] | None:
        """(w, y, c) if the functions add up to Σ w (t - y)² + c, with no limits on t."""
        is_one_whole_line = len(self.low) == 1 and np.isinf(self.low).all() and np.isinf(self.high).all()
        if not is_one_whole_line:
            return None
        is_sloping_line = (self.curvature == 0) & (self.slope != 0)
        if np.any((self.curvature < 0) | is_sloping_line):
            return None
        y, least = self._by_chunks(Pieces._lowest_point)[:, 0]
        return self.curvature[0], y, least_sum(least[least != 0])

    def _lowest_point(self) -> Array:
        y = self.vertex()
        return np.array([y, self._on_each_piece(y)])
