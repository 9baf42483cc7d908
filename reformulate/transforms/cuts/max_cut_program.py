"""Quadratics over signs: a low-rank solution of the semidefinite relaxation, and annealing from its roundings."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ...arrays import Array, Sparse, largest
from ...programs.contract import Context, Finding, SelfSolving
from .proof import DiagonalShift

ROUNDINGS = 8
# Up to this order an eigenvalue is cheap, so each rounding's own multipliers are tried as a proof.
LARGEST_CHEAP = 500
# Entries of a matrix that may be read: in all the steps on the relaxation, and in the sweeps of one annealing.
RELAXATION_WORK = 25_000_000
ANNEALING_WORK = 20_000_000


@dataclass(eq=False)
class SignQuadratic(SelfSolving):
    """Minimise s'Cs over signs s, for a symmetric C with no diagonal."""

    C: Sparse

    narrows_gap = True
    needs_incumbent = False

    def direct(self, context: Context) -> Iterator[Finding]:
        from .annealing import annealed

        C = self.C
        rng = np.random.default_rng(0)
        V = _relaxed_signs(C, rng, deadline=time.monotonic() + context.remaining / 3)
        if context.remaining > 0:
            yield Finding(proof=DiagonalShift(C.toarray(), np.sum(V * (C @ V), axis=1)))
        schedules = _cooling_schedules(C)
        for seed in range(ROUNDINGS):
            rounded = np.where(V @ rng.normal(size=V.shape[1]) < 0, -1.0, 1.0)
            signs = annealed(C, rounded, schedules[seed % len(schedules)], seed, context.deadline)
            yield Finding(signs, self._own_multipliers(signs), is_local=True)
            if context.remaining <= 0:
                return

    def _own_multipliers(self, signs: Array) -> DiagonalShift | None:
        """If these signs are optimal and the relaxation is tight, their own multipliers show it exactly."""
        if len(signs) > LARGEST_CHEAP:
            return None
        return DiagonalShift(self.C.toarray(), signs * (self.C @ signs))


def _relaxed_signs(C: Sparse, rng: np.random.Generator, deadline: float) -> Array:
    """V with unit rows that minimises trace(V'CV). Past a rank of sqrt(2n), local minima are generically global."""
    n = C.shape[0]
    rank = min(n, int(np.sqrt(2 * n)) + 2)

    def watch_clock(_: Array) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    found = scipy.optimize.minimize(
        _cost_and_slope,
        rng.normal(size=n * rank),
        args=(C / (largest(C) or 1),),
        jac=True,
        method="L-BFGS-B",
        callback=watch_clock,
        options={"maxiter": min(2000, RELAXATION_WORK // (n * rank)), "ftol": 1e-15, "gtol": 1e-10, "maxcor": 5},
    )
    V = found.x.reshape(n, rank)
    return V / np.linalg.norm(V, axis=1, keepdims=True)


def _cost_and_slope(flat: Array, C: Sparse) -> tuple[float, Array]:
    """Of trace(V'CV), where V has the directions of these rows."""
    rows = flat.reshape(C.shape[0], -1)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    V = rows / lengths
    pull = C @ V
    along = np.sum(pull * V, axis=1, keepdims=True)
    slope = 2 * (pull - along * V) / lengths
    return along.sum(), slope.ravel()


def _cooling_schedules(C: Sparse) -> list[Array]:
    """Temperatures from a mild start, which keeps much of a rounding, and from a hot one."""
    typical_field = np.median(np.sqrt((C**2).sum(axis=1)))
    hot = 2 * typical_field + 1e-300
    sweeps = int(np.clip(ANNEALING_WORK // (C.nnz + 10 * C.shape[0]), 30, 2000))
    return [np.geomspace(start, hot / 30, sweeps) for start in (0.3 * hot, hot)]
