"""Atoms and cones that stay CVXPY's own, and how their arguments lie among a node's children."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Array, starts


@dataclass(frozen=True, eq=False)
class Call:
    """A CVXPY atom or cone that is used as it is. Its arguments are data, or else the next children.

    A complex argument takes its real parts and then its imaginary parts.
    """

    template: Any
    data: tuple[Any, ...]  # None for an argument that varies

    def widths(self) -> list[int]:
        """How many children each argument takes."""
        pairs = zip(self.template.args, self.data)
        return [_real_size(arg) if given is None else 0 for arg, given in pairs]

    def by_argument(self, flat: Array) -> list[Array]:
        """One value for each child, split by the argument that the child is in."""
        return np.split(flat, np.cumsum(self.widths())[:-1])

    def arguments(self, flat: Any) -> list[Any]:
        """The arguments, given the children as a NumPy vector or as a CVXPY one."""
        found = []
        for arg, given, start in zip(self.template.args, self.data, starts(np.array(self.widths()))):
            value = _read_argument(arg, flat, start) if given is None else given
            found.append(cp.Expression.cast_to_const(value) if isinstance(flat, cp.Expression) else value)
        return found

    def outputs(self, node: int) -> Array:
        """The numbers of its outputs, given its own."""
        return np.arange(node + 1, node + 1 + self.template.size)


def _real_size(arg: cp.Expression) -> int:
    return 2 * arg.size if arg.is_complex() else arg.size


def _read_argument(arg: cp.Expression, flat: Any, start: int) -> Any:
    middle = start + arg.size
    value = flat[start:middle]
    if arg.is_complex():
        value = value + 1j * flat[middle : middle + arg.size]
    return value.reshape(arg.shape, order="C")
