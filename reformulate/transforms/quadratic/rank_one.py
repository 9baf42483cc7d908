"""A complex point that is as good as a solution of the semidefinite relaxation."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...writing.derived import standalone
from .lifting import ShorRelaxation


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

    @property
    def kept(self) -> Array:
        """The matrices whose inner products with the moments must not change."""
        if self.is_homogeneous:
            return self.constraints[:, 1:, 1:]
        corner = np.diag(np.arange(len(self.real) + 1) == 0)
        return np.array([corner, *self.constraints])

    def point(self, relaxed: Array) -> Array:
        if not np.isfinite(relaxed).all():
            return np.full(len(self.lifted.centre), np.nan)
        Z = self._complex_moments(relaxed)
        if self.is_homogeneous:
            z = rank_one(Z[1:, 1:], self.kept)
        else:
            column = rank_one(Z, self.kept)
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


@standalone
def rank_one(Z: Array, kept: Array) -> Array:
    # z z* has the same inner products as Z with the kept matrices. Two columns of a factor of Z merge at a time.
    values, vectors = np.linalg.eigh(Z)
    z, *others = (vectors * np.sqrt(np.maximum(values, 0))).T[values >= min(1e-9 * values[-1], values[-1])]
    basis = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]], [[0, 1j], [-1j, 0]]])
    for other in others:
        V = np.column_stack([z, other])
        effects = np.einsum("kij,pji->kp", V.conj().T @ kept @ V, basis).real
        unnoticed = np.linalg.svd(effects / (np.abs(effects).max(axis=1, keepdims=True) + 1e-300))[2][-1]
        rates, axes = np.linalg.eigh(np.tensordot(unnoticed, basis, 1))
        staying, vanishing = np.argsort(np.abs(rates))
        z = V @ axes[:, staying] * np.sqrt(1 - rates[staying] / rates[vanishing])
    return z
