"""Local minimisation of a smooth problem, over some of its variables."""

import numpy as np
import scipy
import scipy.linalg as sla

from ..arrays import Array, largest
from ..forms.frames import find_frame
from ..forms.matrices import Matrices
from ..forms.piecewise import box
from ..graph.model import Model
from ..graph.values import Values
from ..programs.contract import Context

# Dense Newton-type steps are used up to this many variables times nodes and constraints.
DENSE_WORK = 4e6


class _Timeout(Exception):
    pass


class Descent:
    """Constraints that count nonzeros are ignored: the caller honours them by the variables that it lets move."""

    def __init__(self, model: Model, context: Context, ignored: Array | None = None) -> None:
        self.model, self.context = model, context
        lower, upper, is_limit = box(model)
        kept = ~is_limit & (True if ignored is None else ~ignored)
        self.low, high = model.ranges.of(model.variables)
        self.high, self.equal = np.maximum(self.low, high), model.equal[kept]
        self.values = model.at(model.graph.concatenate([model.objective, model.rows[kept]]), np.zeros(len(self.low)))
        is_open = np.isinf(lower).all() and np.isinf(upper).all()
        self.frames = self._frames(kept) if is_open and kept.any() else []
        self._last: Values | None = None

    def _frames(self, kept: Array) -> list[Array]:
        """The matrices that must be orthonormal, if that is all that the constraints say."""
        matrices = Matrices.of(self.model)
        found = (
            [find_frame(matrices, place) for place in matrices.places] if matrices and len(matrices.places) < 20 else []
        )
        frames = [frame for frame in found if frame and np.allclose(frame.whitener, np.eye(*frame.whitener.shape))]
        return (
            [frame.place for frame in frames]
            if frames and np.any([frame.rows for frame in frames], axis=0)[kept].all()
            else []
        )

    def measure(self, x: Array) -> tuple[float, float]:
        """The cost, and the largest violation."""
        values = self.values.moved(x).value
        misses = np.where(self.equal, np.abs(values[1:]), values[1:])
        return (float(values[0]), float(misses.max(initial=0))) if np.isfinite(values).all() else (np.inf, np.inf)

    def lagrangian_slope(self, x: Array) -> Array:
        """The objective's gradient, less what the active constraints balance in the variables that last moved."""
        values = self.values.moved(x)
        rows = np.flatnonzero(self.equal | (values.value[1:] > -1e-7))
        J = np.nan_to_num(values.jacobian[np.append(0, 1 + rows)].toarray())
        inside = self.free[((self.low < x) & (x < self.high))[self.free]]
        return J[0] - np.linalg.lstsq(J[1:, inside].T, J[0, inside])[0] @ J[1:]

    def __call__(self, start: Array, is_free: Array) -> Array:
        self.x = np.where(is_free, np.clip(start, self.low, self.high), start)
        self.free = np.flatnonzero(is_free & (self.low < self.high))
        try:
            if self.frames:
                self._polar_steps()
            elif len(self.free):
                self._scale()
                is_small = len(self.free) * (len(self.equal) + len(self.free) * 10 + self.values.size / 10) < DENSE_WORK
                if not (is_small and len(self.equal) and self._sequential_quadratic()):
                    self._augmented_lagrangian()
        except _Timeout:
            pass
        return self.x

    def _at(self, y: Array) -> Values:
        if self.context.remaining <= 0:
            raise _Timeout
        if not np.array_equal(y * self.unit, self.x[self.free]) or self._last is None:
            self.x = self.x.copy()
            self.x[self.free] = y * self.unit
            self._last = self.values.moved(self.x)
        return self._last

    def _scale(self) -> None:
        x, width = self.x[self.free], (self.high - self.low)[self.free]
        self.unit, self._last = np.minimum(width, np.maximum(np.abs(x), np.median(np.abs(x)) or 1.0)), None
        self.limits = np.c_[self.low[self.free], self.high[self.free]] / self.unit[:, None]
        values = self.values.moved(self.x)
        slopes = (
            (abs(values.jacobian[:, self.free]) * self.unit).max(axis=1).toarray()
            if len(self.equal)
            else largest(values.gradient()[self.free] * self.unit)
        )
        self.sizes = np.where(slopes > 0, slopes, 1.0)

    def _sequential_quadratic(self) -> bool:
        def levels(y: Array) -> Array:
            return np.nan_to_num(self._at(y).value / self.sizes, nan=1e10, posinf=1e10, neginf=-1e10)

        def slopes(y: Array) -> Array:
            if (values := self._at(y)) is not known[0]:
                known[:] = values, values.dense_jacobian(self.free) * self.unit / self.sizes[:, None]
            return known[1]

        known: list = [None, None]
        groups = [(kind, 1 + np.flatnonzero(self.equal == (kind == "eq"))) for kind in ("eq", "ineq")]
        constraints = [
            {"type": kind, "fun": lambda y, rows=rows: -levels(y)[rows], "jac": lambda y, rows=rows: -slopes(y)[rows]}
            for kind, rows in groups
            if len(rows)
        ]
        start, options = self.x[self.free] / self.unit, {"maxiter": 150, "ftol": 1e-13}
        found = scipy.optimize.minimize(
            lambda y: levels(y)[0],
            start,
            jac=lambda y: slopes(y)[0].copy(),
            method="SLSQP",
            bounds=self.limits,
            constraints=constraints,
            options=options,
        )
        is_singular = found.status in (2, 5, 6, 7) or not np.isfinite(found.x).all()
        self._at(start if is_singular else found.x)
        return not is_singular

    def _augmented_lagrangian(self) -> None:
        multipliers, weight, y = np.zeros(len(self.equal)), 10.0, self.x[self.free] / self.unit

        def pressures(levels: Array) -> Array:
            return np.maximum(multipliers + weight * levels[1:], np.where(self.equal, -np.inf, 0))

        def merit(y: Array) -> tuple[float, Array]:
            levels = (values := self._at(y)).value / self.sizes
            pull = np.append(1, pressures(levels))
            total = levels[0] + (pull[1:] @ pull[1:] - multipliers @ multipliers) / (2 * weight)
            return (
                (total, values.gradient(pull / self.sizes)[self.free] * self.unit)
                if np.isfinite(total)
                else (1e20, 0 * y)
            )

        for _ in range(8 if len(self.equal) else 1):
            options = {"maxiter": 100 if len(self.equal) else 500, "ftol": 1e-14, "gtol": 1e-10}
            y = scipy.optimize.minimize(merit, y, jac=True, method="L-BFGS-B", bounds=self.limits, options=options).x
            updated = pressures(self._at(y).value / self.sizes)
            if largest(updated - multipliers) <= 1e-9 * weight:
                break
            multipliers, weight = updated, 4 * weight

    def _polar_steps(self) -> None:
        """Gradient steps of Barzilai–Borwein length, each followed by the nearest orthonormal matrices."""
        is_free = np.isin(np.arange(len(self.x)), self.free)

        def settled(x: Array) -> tuple[Array, float, Array]:
            for place in self.frames:
                x[place] = sla.polar(x[place])[0] * is_free[place]
            values = self.values.moved(x)
            slope = values.gradient(np.arange(len(values.value)) == 0) * is_free
            for place in self.frames:
                inner = x[place].T @ slope[place]
                slope[place] -= x[place] @ (inner + inner.T) / 2
            return x, values.value[0], slope

        self.x, cost, slope = settled(self.x.copy())
        step, costs, first = 0.1 / (largest(slope) or 1), [cost], largest(slope)
        for _ in range(400):
            if largest(slope) <= 1e-8 * first or self.context.remaining <= 0:
                return
            x, cost, new = settled(self.x - step * slope)
            if not cost <= max(costs[-8:]):
                step /= 4
                continue
            moved, turned = x - self.x, new - slope
            step = abs(moved @ turned) / (turned @ turned or 1) or step
            self.x, slope, costs = x, new, [*costs, cost]
