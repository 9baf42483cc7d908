"""The witness for a linear cost over orthogonal projections."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class TraceProblem:
    """Minimise offset + trace(C Z) over the orthogonal projections Z of rank `fewest` to `most`."""

    C: Array
    offset: float
    fewest: int
    most: int


@dataclass(frozen=True, eq=False)
class Threshold(Proof):
    """If C - level * I + WW' is semidefinite, then trace(C Z) >= level * trace(Z) - trace(WW')."""

    problem: TraceProblem
    level: float
    W: Array

    recomputes = "the bound, from an eigenvalue threshold that one Cholesky factorisation confirms"

    def bound(self) -> Bound:
        problem, W = self.problem, self.W
        size = np.linalg.norm(problem.C) + abs(self.level)
        level = self.level - 4 * len(W) * EPS * size - np.finfo(float).tiny
        shifted = problem.C + W @ W.T
        shifted[np.diag_indices(len(W))] -= level
        try:
            sla.cholesky(shifted.T, overwrite_a=True)
        except (np.linalg.LinAlgError, ValueError):
            return Bound()
        value = problem.offset + min(level * problem.fewest, level * problem.most) - np.sum(W**2)
        return Bound(float(value), resolution=float(8 * len(W) * EPS * (abs(problem.offset) + size * problem.most)))
