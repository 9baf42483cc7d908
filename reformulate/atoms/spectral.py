"""Atoms of a matrix's spectrum."""

import numpy as np

from ..arrays import Array, dense
from .base import NonconvexAtom


class slem(NonconvexAtom):
    """The second largest modulus among the eigenvalues of the square matrix `W`."""

    def validate_arguments(self) -> None:
        shape = self.args[0].shape
        if len(shape) != 2 or not shape[0] == shape[1] >= 2:
            raise ValueError(f"slem needs a square matrix of order 2 or more, not an expression of shape {shape}.")

    def numeric(self, values: list[Array]) -> float:
        return float(np.sort(np.abs(np.linalg.eigvals(dense(values[0]))))[-2])
