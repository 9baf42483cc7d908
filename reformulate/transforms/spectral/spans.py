"""The subspace in which a matrix's columns must lie."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, Sparse, dense
from ...certificates.definite import spectral_error
from ...graph.nodes import Nodes
from ...programs.elimination import CLEAR, Elimination


@dataclass(frozen=True, eq=False)
class Span:
    """An orthonormal basis, or None for the whole space; and how far it may lean out of the true span.

    It `is_filled` if the matrix is proved to take every value whose columns lie in it. Tied entries keep it from that.
    """

    basis: Array | None = None
    tilt: float = 0.0
    is_filled: bool = True

    @classmethod
    def of(cls, factor: Nodes, variables: Nodes) -> "Span":
        """Of a linear factor's columns, as for one that is centred. A span that is too large would only relax."""
        A, _ = factor.affine(variables)
        are_entries_free = A.nnz <= A.shape[0] and len(np.unique(A.indices)) == A.shape[0]
        if are_entries_free:
            return cls(is_filled=bool(np.diff(A.indptr).all()))
        # One column for what each variable adds to each column of the factor.
        effects = A.reshape(len(factor), -1).tocsc()
        columns = np.unique(dense(effects[:, np.diff(effects.indptr) > 0]), axis=1)
        elimination = Elimination.of(columns, CLEAR)
        is_rank_clear = elimination.null_space() is not None
        if is_rank_clear:
            columns = columns[:, elimination.pivots]
        is_filled = is_rank_clear and are_columns_alike_and_apart(A, factor.ids.shape[1])
        if not 0 < columns.shape[1] < len(columns):
            return cls(is_filled=is_filled and columns.shape[1] > 0)
        columns /= np.linalg.norm(columns, axis=0)
        basis, values, _ = sla.svd(columns, full_matrices=False)
        error = spectral_error(columns)
        return cls(basis, error / max(values[-1], error), is_filled)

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
        return self if np.any(outside > self.tilt * np.linalg.norm(Y, axis=0)) else Span(is_filled=self.is_filled)


def are_columns_alike_and_apart(A: Sparse, width: int) -> bool:
    """Whether each column of the factor is the same map, of variables of its own. A has a row for each entry."""
    maps = [A[column::width] for column in range(width)]
    used = [np.unique(each.indices) for each in maps]
    if sum(map(len, used)) != len(np.unique(A.indices)):
        return False
    first, *others = (each[:, own] for each, own in zip(maps, used))
    return all(other.shape == first.shape and not (other != first).nnz for other in others)
