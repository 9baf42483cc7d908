"""The subspace in which a matrix's columns must lie."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, dense
from ...certificates.definite import spectral_error
from ...graph.nodes import Nodes
from ...programs.elimination import CLEAR, Elimination


@dataclass(frozen=True, eq=False)
class Span:
    """An orthonormal basis, or None for the whole space; and how far it may lean out of the true span."""

    basis: Array | None = None
    tilt: float = 0.0

    @classmethod
    def of(cls, factor: Nodes, variables: Nodes) -> "Span":
        """Of a linear factor's columns, as for one that is centred. A span that is too large would only relax."""
        A, _ = factor.affine(variables)
        are_entries_free = A.nnz <= A.shape[0] and len(np.unique(A.indices)) == A.shape[0]
        if are_entries_free:
            return cls()
        # One column for what each variable adds to each column of the factor.
        effects = A.reshape(len(factor), -1).tocsc()
        columns = np.unique(dense(effects[:, np.diff(effects.indptr) > 0]), axis=1)
        elimination = Elimination.of(columns, CLEAR)
        if elimination.null_space() is not None:
            columns = columns[:, elimination.pivots]
        if not 0 < columns.shape[1] < len(columns):
            return cls()
        columns /= np.linalg.norm(columns, axis=0)
        basis, values, _ = sla.svd(columns, full_matrices=False)
        error = spectral_error(columns)
        return cls(basis, error / max(values[-1], error))

    @property
    def is_whole(self) -> bool:
        return self.basis is None

    def inward(self, matrix: Array) -> Array:
        """The coordinates, in the basis, of the columns' projections."""
        return matrix if self.basis is None else self.basis.T @ matrix

    def outward(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else self.basis @ coordinates

    def needed_for(self, Y: Array) -> "Span":
        """The whole space, if Y's columns lie in the span anyway: that relaxes nothing, and adds no error."""
        if self.is_whole:
            return self
        outside = np.linalg.norm(Y - self.outward(self.inward(Y)), axis=0)
        return self if np.any(outside > self.tilt * np.linalg.norm(Y, axis=0)) else Span()
