"""Leaves and atoms that stand for something computed: a Parameter from others, and an answer from a solution."""

from collections.abc import Callable
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from ..arrays import Array, dense
from ..atoms.base import NonconvexAtom
from .trees import Tree

Function = TypeVar("Function", bound=Callable[..., Any])


class DerivedParameter(cp.CallbackParam):
    """A Parameter that always has the value of a formula in the user's own."""

    def __init__(self, formula: Tree, name: str, **attributes: bool) -> None:
        self.formula = formula
        super().__init__(self._present_value, formula.shape, name=name, **attributes)

    def _present_value(self) -> Any:
        return self.formula.value


class Computed(NonconvexAtom):
    """A Python function of some expressions' values. It serves only on the way back to the user's variables."""

    def __init__(
        self, function: Callable[..., Any], shape: tuple[int, ...], *args: Any, is_complex: bool = False
    ) -> None:
        self.function = function
        self._is_complex = is_complex
        self._result_shape = shape
        super().__init__(*args)

    def shape_from_args(self) -> tuple[int, ...]:
        return self._result_shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def validate_arguments(self) -> None:
        """Complex ones will do too."""

    def is_complex(self) -> bool:
        return self._is_complex

    def is_imag(self) -> bool:
        return False

    def numeric(self, values: list[Array]) -> Array:
        return np.asarray(self.function(*map(dense, values)))

    def copy(self, args: list[Tree] | None = None, id_objects: Any = None) -> "Computed":
        return Computed(self.function, self.shape, *(args or self.args), is_complex=self._is_complex)


def standalone(function: Function) -> Function:
    """Marks a function that needs nothing but `np`, so that a script can hold a copy of its source."""
    function.is_standalone = True  # type: ignore[attr-defined]
    return function
