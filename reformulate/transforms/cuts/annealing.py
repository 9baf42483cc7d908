"""Simulated annealing of a quadratic over signs."""

import time

import numpy as np

from ...arrays import Array, Sparse
from ...kernels import kernel

FROZEN = 1e-300  # the temperature at which only gains pass
FROZEN_SWEEPS = 10
HOPELESS = 20  # a rise of so many temperatures is not worth a random number


def annealed(C: Sparse, signs: Array, temperatures: Array, seed: int, deadline: float) -> Array:
    """Signs s with a low s'Cs, for a symmetric C with no diagonal. Past the deadline, they are frozen as they are."""
    matrix = C.indptr.astype(np.int64), C.indices.astype(np.int64), C.data
    signs = signs.copy()
    field = C @ signs
    _seed(seed)
    for temperature in temperatures:
        if time.monotonic() > deadline:
            break
        _sweep(*matrix, signs, field, temperature)
    for _ in range(FROZEN_SWEEPS):
        _sweep(*matrix, signs, field, FROZEN)
    return signs


@kernel
def _seed(seed: int) -> None:
    """Compiled code has a generator of its own, which only compiled code can seed."""
    np.random.seed(seed)


@kernel
def _sweep(indptr: Array, indices: Array, data: Array, signs: Array, field: Array, temperature: float) -> None:
    """Offer each sign a flip, and keep `field` at C @ signs. A flip that costs one temperature has a chance of 1/e."""
    for i in range(len(signs)):
        rise = -4 * signs[i] * field[i]
        if rise < 0 or (rise < HOPELESS * temperature and np.random.random() < np.exp(-rise / temperature)):
            signs[i] = -signs[i]
            for k in range(indptr[i], indptr[i + 1]):
                field[indices[k]] += 2 * data[k] * signs[i]
