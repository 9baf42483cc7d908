"""Least squares with a nuclear norm, by shrinking singular values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Sparse
from ...programs.contract import Context, Finding, Program
from .proof import SpectralDual

MOST_STEPS = 5000
STEPS_BETWEEN_CHECKS = 10
POWER_STEPS = 20
SPARE = 0.25  # of the tolerance, which the gap has to reach here


@dataclass(eq=False)
class Shrinking(Program):
    """Minimise ‖A x + b‖² + 2 * price * ‖X‖*, where the point x lists the entries of a matrix X of this shape."""

    A: Sparse
    b: Array
    shape: tuple[int, int]
    price: float

    def direct(self, context: Context) -> Iterator[Finding]:
        for count, (x, norm) in enumerate(self._iterates(), 1):
            is_over = count == MOST_STEPS or context.remaining <= 0
            if count % STEPS_BETWEEN_CHECKS and not is_over:
                continue
            residual = self.A @ x + self.b
            cost = residual @ residual + 2 * self.price * norm
            proof = SpectralDual(self.A, self.b, self.shape, self.price, residual)
            if is_over or cost - proof.bound().value <= SPARE * context.tolerance * cost:
                yield Finding(x, proof)
                return

    def _iterates(self) -> Iterator[tuple[Array, float]]:
        """Points and their nuclear norms, by accelerated proximal steps. Momentum that turns uphill is dropped."""
        flipped = self.A.T.tocsr()
        stride = 1 / self._curvature()
        x = ahead = np.zeros(self.A.shape[1])
        age = 0
        while True:
            moved = ahead - stride * (flipped @ (self.A @ ahead + self.b))
            U, values, Vt = np.linalg.svd(moved.reshape(self.shape), full_matrices=False)
            values = values[values > stride * self.price] - stride * self.price
            new = ((U[:, : len(values)] * values) @ Vt[: len(values)]).ravel()
            age = 0 if (ahead - new) @ (new - x) > 0 else age + 1
            ahead = new + age / (age + 3) * (new - x)
            x = new
            yield x, float(values.sum())

    def _curvature(self) -> float:
        """The largest eigenvalue of A'A, nearly. The start is the longest column, which is exact for a mask."""
        lengths = (self.A**2).sum(axis=0)
        x = np.random.default_rng(0).normal(size=len(lengths)) / len(lengths)
        x[lengths.argmax()] = 1
        for _ in range(POWER_STEPS):
            x = self.A.T @ (self.A @ (x / np.linalg.norm(x)))
        return float(np.linalg.norm(x))
