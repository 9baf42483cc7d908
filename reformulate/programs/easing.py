"""Short solutions of linear equations, turned away from the edges of semidefinite blocks."""

from functools import partial

import numpy as np
import scipy.linalg as sla
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Array, Sparse
from ..clock import check_clock
from .least_norm import DAMPING, LeastNorm, Solve
from .room import Blocks

MOST_DENSE = 3_000_000  # entries of the equations
MOST_ITERATIONS = 60  # of conjugate gradients


def eased_least_norm(matrix: Sparse, blocks: list[Blocks]) -> Solve:
    """For a target, the v with matrix @ v == target and the least v'(v + resistance)."""
    if not blocks:
        return LeastNorm(matrix)
    if 0 < matrix.shape[0] * max(matrix.shape) <= MOST_DENSE:
        return _factored(matrix, blocks)
    return partial(_iterated, LeastNorm(matrix), blocks)


def _factored(matrix: Sparse, blocks: list[Blocks]) -> Solve:
    eased = matrix.toarray()
    lengths = np.einsum("ij,ij->i", eased, eased)
    for each in blocks:
        own = np.flatnonzero(eased[:, each.rows.ravel()].any(axis=1))
        eased[np.ix_(own, each.rows.ravel())] -= each.refused(eased[own]).reshape(len(own), each.rows.size)
    gram = matrix @ eased.T + np.diag(np.where(lengths > 0, DAMPING * lengths, 1))
    factors = sla.lapack.dgetrf(gram, overwrite_a=True)[:2]
    return lambda target: sla.lapack.dgetrs(*factors, target)[0] @ eased


def _iterated(shortest: LeastNorm, blocks: list[Blocks], target: Array) -> Array:
    """The shortest solution, moved within the others. So it meets the equations wherever the iteration stops."""

    def resisted(move: Array) -> Array:
        check_clock()
        force = np.zeros(len(move))
        for each in blocks:
            force[each.rows] = each.resistance(move)
        return shortest.unnoticed(force)

    step = shortest(target)
    stiffness = LinearOperator((len(step),) * 2, lambda move: move + resisted(shortest.unnoticed(move)), dtype=float)
    return step + shortest.unnoticed(cg(stiffness, -resisted(step), rtol=1e-6, maxiter=MOST_ITERATIONS)[0])
