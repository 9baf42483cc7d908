"""Makes orthonormal matrices and projections exact to the rounding of each entry, where LAPACK's are so in norm."""

import numpy as np

from ...arrays import Array
from ...certificates.rounding import cancelled

STEPS = 3
CANCELLED = 1e-9  # an entry below this share of its terms' sizes has lost most of its digits
LONG_ROW = 0.7  # past this length of a row, its diagonal entry is over one half


def orthonormalised(V: Array) -> Array:
    """Newton's iteration for the nearest matrix with orthonormal columns."""
    for _ in range(STEPS):
        miss = V.T @ V - np.eye(V.shape[1])
        V = cancelled(V - V @ miss / 2, np.abs(V))
    return V


def projection_onto(V: Array) -> Array:
    """V V'. Entries that are small only because their terms cancel are refined by McWeeny's iteration."""
    Z = V @ V.T
    lengths = np.sqrt(Z.diagonal())
    has_cancelled = np.any((Z != 0) & (np.abs(Z) < CANCELLED * np.outer(lengths, lengths)))
    if has_cancelled or lengths.max() > LONG_ROW:
        for _ in range(STEPS):
            miss = Z @ Z - Z
            step = miss - 2 * Z @ miss
            Z = cancelled(Z + (step + step.T) / 2, np.abs(Z))
    return Z
