"""A complex point that is as good as a solution of the semidefinite relaxation."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from .lifting import ShorRelaxation

# An eigenvalue below this share of the largest is the solver's noise.
NOISE = 1e-9
# A real basis for the Hermitian matrices of order 2.
HERMITIAN_BASIS = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]], [[0, 1j], [-1j, 0]]])


@dataclass(frozen=True, eq=False)
class RankReduction:
    """z is the step from the relaxation's centre, and has its parts at the places `real` and `imag` of a point.

    constraints     The matrix of each, over [1; z].
    is_homogeneous  No function has a linear term, so the row and the column of the 1 play no part.
    """

    lifted: ShorRelaxation
    real: Array
    imag: Array
    constraints: Array
    is_homogeneous: bool

    def point(self, relaxed: Array) -> Array:
        Z = self._complex_moments(relaxed)
        if self.is_homogeneous:
            z = _rank_one(Z[1:, 1:], self.constraints[:, 1:, 1:])
        else:
            corner = np.diag(np.arange(len(Z)) == 0)
            column = _rank_one(Z, np.array([corner, *self.constraints]))
            z = column[1:] / column[0]
        step = np.zeros(2 * len(z))
        step[self.real] = z.real
        step[self.imag] = z.imag
        return self.lifted.centre + step

    def _complex_moments(self, relaxed: Array) -> Array:
        """What stands for [1; z][1; z]*."""
        n = len(self.real)
        to_complex = np.zeros((n + 1, 2 * n + 1), complex)
        to_complex[0, 0] = 1
        to_complex[1:, self.real + 1] = np.eye(n)
        to_complex[1:, self.imag + 1] = 1j * np.eye(n)
        return to_complex @ self.lifted.matrix(relaxed) @ to_complex.conj().T


def _rank_one(Z: Array, kept: Array) -> Array:
    """z such that z z* has the same inner products as Z with at most three Hermitian matrices."""
    if not np.isfinite(Z).all():
        return np.full(len(Z), np.nan)
    values, vectors = np.linalg.eigh(Z)
    factor = vectors * np.sqrt(np.maximum(values, 0))
    factor = factor[:, values >= NOISE * values[-1]]
    while factor.shape[1] > 1:
        factor = np.column_stack([_merged(factor[:, :2], kept), factor[:, 2:]])
    return factor[:, 0] if factor.size else np.zeros(len(Z))


def _merged(V: Array, kept: Array) -> Array:
    """One column in place of two. No kept product notices D, so V (I - t D) V* serves at a t that makes it singular."""
    unit = V / np.linalg.norm(V)
    effects = np.einsum("kij,pji->kp", unit.conj().T @ kept @ unit, HERMITIAN_BASIS).real
    effects /= np.maximum(np.abs(effects).max(axis=1, keepdims=True), 1e-300)
    _, _, right_vectors = sla.svd(np.vstack([effects, np.zeros(4)]))
    D = np.tensordot(right_vectors[-1], HERMITIAN_BASIS, 1)
    rates, axes = np.linalg.eigh(D)
    vanishing = np.argmax(np.abs(rates))
    remaining = 1 - vanishing
    return V @ axes[:, remaining] * np.sqrt(1 - rates[remaining] / rates[vanishing])
