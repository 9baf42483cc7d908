"""An unknown function of one real variable, and the atoms that measure it."""

from numbers import Integral
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
import numpy.typing as npt

from ..arrays import Array, largest
from .base import NonconvexAtom

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

HIGHEST_ORDER = 6
# A derivative counts as continuous where its jumps are below this share of its size.
CONTINUITY = 1e-8


class Handle(cp.Variable):
    """What CVXPY sees of a function: a scalar variable, whose value is a whole spline as `pack` writes it."""


def pack(breaks: Array, coefficients: Array) -> Array:
    """The pieces of a spline as one array. `coefficients[j, i]` is that of (x - breaks[i]) ** j."""
    return np.concatenate([[len(breaks)], breaks, coefficients[::-1].ravel()])


def unpack(packed: Array) -> "PPoly":
    from scipy.interpolate import PPoly  # slow to import

    count = int(packed[0])
    return PPoly.construct_fast(packed[1 + count :].reshape(-1, count - 1).copy(), packed[1 : 1 + count].copy())


class Function:
    """An unknown function. `f(x)` is the expression for its values at the data `x`."""

    def __init__(self, name: str = "f") -> None:
        self.handle = Handle(name=name)

    def __call__(self, x: npt.ArrayLike) -> cp.Expression:
        if isinstance(x, cp.Expression):
            raise TypeError("A Function is evaluated at numbers, not at a CVXPY expression.")
        inputs = np.array(x, dtype=float)
        if not np.isfinite(inputs).all():
            raise ValueError(f"The inputs of {self.handle.name()} hold NaN or an infinite number.")
        return FunctionValues(self.handle, inputs)

    @property
    def value(self) -> "PPoly | None":
        """After a solve, the function as a SciPy spline."""
        return None if self.handle.value is None else unpack(self.handle.value)

    def __repr__(self) -> str:
        return f"Function({self.handle.name()!r})"


class FunctionValues(NonconvexAtom):
    def __init__(self, handle: Handle, inputs: Array) -> None:
        self.inputs = inputs
        super().__init__(handle)

    def get_data(self) -> list[Array]:
        return [self.inputs]

    def name(self) -> str:
        return f"{self.args[0].name()}(x)"

    def shape_from_args(self) -> tuple[int, ...]:
        return self.inputs.shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def numeric(self, values: list[Array]) -> Array:
        return unpack(values[0])(self.inputs)

    def sizes(self, packed: Array) -> Array:
        """For each value, the sum of the magnitudes of its terms."""
        spline = unpack(packed)
        spline.c = np.abs(spline.c)
        return np.abs(spline(self.inputs))


class Penalty(NonconvexAtom):
    """A measure of the derivative of some order. It is infinite unless the lower ones are continuous."""

    lowest_order = 0

    def __init__(self, f: Function | Handle, order: int) -> None:
        name = type(self).__name__
        if not isinstance(f, Function | Handle):
            raise TypeError(f"{name} needs a Function itself, not {type(f).__name__}.")
        if not isinstance(order, Integral) or not self.lowest_order <= order <= HIGHEST_ORDER:
            raise ValueError(f"The order of {name} must be a whole number from {self.lowest_order} to {HIGHEST_ORDER}.")
        self.order: int = int(order)
        super().__init__(f.handle if isinstance(f, Function) else f)

    def get_data(self) -> list[int]:
        return [self.order]

    def numeric(self, values: list[Array]) -> float:
        spline, size = unpack(values[0]), 0.0
        gaps = np.diff(spline.x)
        for _ in range(self.order):
            size = largest(spline.c[-1]) + size / gaps.sum()
            if not largest(np.polyval(spline.c, gaps)[:-1] - spline.c[-1, 1:]) <= CONTINUITY * size:
                return np.inf
            spline = spline.derivative()
        return self._measure(spline.c, gaps)

    def sizes(self, packed: Array) -> Array:
        """The measure if nothing in it cancelled."""
        spline = unpack(packed).derivative(self.order)
        alternating = (-1.0) ** np.arange(spline.c.shape[1])  # so that differences add up too
        return np.asarray(self._measure(np.abs(spline.c) * alternating, np.diff(spline.x)))

    def _measure(self, coefficients: Array, gaps: Array) -> float:
        raise NotImplementedError


class roughness(Penalty):
    """The integral of the square of the function's derivative of this order."""

    lowest_order = 1

    def __init__(self, f: Function | Handle, order: int = 2) -> None:
        super().__init__(f, order)

    def _measure(self, coefficients: Array, gaps: Array) -> float:
        if coefficients[:, [0, -1]].any():  # the end pieces go on for ever
            return np.inf
        nodes, weights = np.polynomial.legendre.leggauss(len(coefficients))
        return float(weights @ np.polyval(coefficients, np.outer((nodes + 1) / 2, gaps)) ** 2 @ gaps / 2)


class variation(Penalty):
    """The total variation of the function's derivative of this order."""

    def __init__(self, f: Function | Handle, order: int = 0) -> None:
        super().__init__(f, order)

    def _measure(self, coefficients: Array, gaps: Array) -> float:
        return np.nan if coefficients[:-1].any() else float(np.abs(np.diff(coefficients[-1])).sum())
