"""Quadratics over signs: a low-rank solution of the semidefinite relaxation, and annealing from its roundings."""

import time

import numpy as np
import scipy

from ...arrays import Array, Sparse, largest
from ...kernels import kernel


def unit_rows(C: Sparse, rng: np.random.Generator, deadline: float) -> Array:
    """V with unit rows that minimises trace(V'CV). Past a rank of sqrt(2n), local minima are generically global."""
    n, scaled = C.shape[0], C / (largest(C) or 1)
    shape = n, min(n, int(np.sqrt(2 * n)) + 2)

    def cost(flat: Array) -> tuple[float, Array]:
        lengths = np.linalg.norm(flat.reshape(shape), axis=1, keepdims=True)
        V = flat.reshape(shape) / lengths
        pull = scaled @ V
        own = np.sum(pull * V, axis=1, keepdims=True)
        return own.sum(), (2 * (pull - own * V) / lengths).ravel()

    def watch(_: Array) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    options = {"maxiter": min(2000, 10**8 // (n * shape[1]) // 4), "ftol": 1e-15, "gtol": 1e-10, "maxcor": 5}
    V = scipy.optimize.minimize(
        cost, rng.normal(size=shape).ravel(), jac=True, method="L-BFGS-B", callback=watch, options=options
    ).x.reshape(shape)
    return V / np.linalg.norm(V, axis=1, keepdims=True)


@kernel
def anneal(indptr: Array, indices: Array, data: Array, signs: Array, temperatures: Array, seed: int) -> Array:
    """Flip one sign at a time, for a symmetric matrix with no diagonal. A flip that costs t passes with chance 1/e."""
    np.random.seed(seed)
    s, field = signs.copy(), np.zeros(len(signs))
    for i in range(len(s)):
        for k in range(indptr[i], indptr[i + 1]):
            field[i] += data[k] * s[indices[k]]
    for temperature in temperatures:
        for i in range(len(s)):
            rise = -4 * s[i] * field[i]
            if rise < 0 or (rise < 20 * temperature and np.random.random() < np.exp(-rise / temperature)):
                s[i] = -s[i]
                for k in range(indptr[i], indptr[i + 1]):
                    field[indices[k]] += 2 * data[k] * s[i]
    return s
