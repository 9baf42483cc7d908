"""The solutions of linear equalities."""

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array, dense, largest
from .graph import Nodes


def solve_equalities(equalities: Nodes, variables: Nodes) -> tuple[Array, Array | None] | None:
    """(origin, basis) of the solutions, where there are many. The basis is None if it is the identity."""
    if not len(equalities):
        return np.zeros(len(variables)), None
    A, b = equalities.affine(variables)
    scale = np.maximum(abs(A).max(axis=1).toarray(), np.finfo(float).tiny)
    A, b = dense(A) / scale[:, None], -b / scale
    # Solving for pivot variables, rather than rotating all of them, keeps each in its own units.
    Q, R, order = sla.qr(A, mode="economic", pivoting=True)
    rank = int(np.sum(np.abs(R.diagonal()) > 8 * max(A.shape) * EPS * largest(R.diagonal())))
    origin, basis = np.zeros(len(variables)), np.zeros((len(variables), len(variables) - rank))
    origin[order[:rank]] = sla.solve_triangular(R[:rank, :rank], Q[:, :rank].T @ b)
    basis[order] = np.vstack([-sla.solve_triangular(R[:rank, :rank], R[:rank, rank:]), np.eye(basis.shape[1])])
    is_consistent = largest(A @ origin - b) <= 1e-10 * (largest(origin) + largest(b))
    return (origin, basis) if is_consistent and basis.size else None
