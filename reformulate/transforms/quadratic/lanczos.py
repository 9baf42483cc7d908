"""Lanczos's iteration, which sees a symmetric matrix only through its products with vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy.linalg as sla

from ...arrays import EPS, Array, Sparse
from ...clock import check_clock

FEWEST_STEPS = 30
MOST_STEPS = 5000
GROWTH = 1.5


@dataclass(frozen=True, eq=False)
class Krylov:
    """The span of start, A @ start, ..., in the basis of Ritz vectors, where A has the diagonal `values`.

    The vectors are not stored. The iteration is run again to combine them, so memory does not grow with the steps.
    """

    A: Sparse | Array
    start: Array
    values: Array
    rotation: Array  # from the Ritz vectors to Lanczos's own
    leak: float  # how far A takes the last of those out of the span

    @classmethod
    def growing(cls, A: Sparse | Array, start: Array) -> Iterator["Krylov"]:
        """Ever larger spans, until A leads to nothing new."""
        steps = ((curvature, leak) for _, curvature, leak in _steps(A, start))
        taken: list[tuple[float, float]] = []
        wanted = FEWEST_STEPS
        while wanted <= MOST_STEPS and (more := list(islice(steps, wanted - len(taken)))):
            taken += more
            curvatures, leaks = np.transpose(taken)
            values, rotation = sla.eigh_tridiagonal(curvatures, leaks[:-1])
            yield cls(A, start, values, rotation, float(leaks[-1]))
            wanted = int(GROWTH * wanted)

    @property
    def start_coordinates(self) -> Array:
        return self.rotation[0] * np.linalg.norm(self.start)

    def residual(self, coordinates: Array) -> float:
        """How far A takes this point out of the span."""
        return float(abs(self.leak * self.rotation[-1] @ coordinates))

    def points(self, coordinates: Array) -> Array:
        """A point for each row of coordinates."""
        points = np.zeros((len(coordinates), len(self.start)))
        for weights, (vector, _, _) in zip(self.rotation @ coordinates.T, _steps(self.A, self.start)):
            points += weights[:, None] * vector
        return points


def _steps(A: Sparse | Array, start: Array) -> Iterator[tuple[Array, float, float]]:
    """Each unit vector, A's curvature along it, and the length of what is new in its image."""
    vector = start / np.linalg.norm(start)
    previous = 0 * vector
    leak = 0.0
    while True:
        check_clock()
        image = A @ vector - leak * previous
        curvature = float(vector @ image)
        image -= curvature * vector
        noise = 100 * EPS * (abs(curvature) + leak)
        leak = float(np.linalg.norm(image))
        yield vector, curvature, leak
        if not leak > noise:
            return
        previous = vector
        vector = image / leak
