"""Lifted problems, against the semidefinite program that one would type in CVXPY."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from problems.beams import PhaseRetrieval, Precoder, gains
from problems.filters import Lowpass
from problems.lifting import BallWithACut, PoseGraph
from problems.power_flow import PowerFlow

from .race import Race, at_both_sizes, certified

RIVAL = "the SDP in CVXPY, with Clarabel"


def _solved(build: Callable[[], cp.Problem]) -> Callable[[], float]:
    return lambda: build().solve(solver=cp.CLARABEL)


@at_both_sizes((9, 5), (30, 1))
def power_flow(rng: np.random.Generator, n: int, repeats: int) -> Race:
    data = PowerFlow(rng, n)
    return Race(f"power flow on {n} buses", RIVAL, 2, certified(data.problem), _solved(data.lifted), repeats)


@at_both_sizes((10, 5), (100, 1))
def pose_graph(rng: np.random.Generator, n: int, repeats: int) -> Race:
    data = PoseGraph(rng, n)

    def dual() -> cp.Problem:
        """In this form Clarabel finds the cliques by itself. The last position is held at zero."""
        prices = [cp.Variable((3, 3), symmetric=True) for _ in range(n)]
        order = 4 * n - 1
        rows = (3 * np.arange(n)[:, None, None] + np.indices((3, 3))[0]).ravel()
        columns = (3 * np.arange(n)[:, None, None] + np.indices((3, 3))[1]).ravel()
        placing = sp.csr_array((np.ones(9 * n), (rows * order + columns, np.arange(9 * n))), (order**2, 9 * n))
        blocks = cp.reshape(placing @ cp.vec(cp.vstack(prices), order="C"), (order, order), order="C")
        return cp.Problem(cp.Maximize(sum(map(cp.trace, prices))), [data.form()[:-1, :-1] - blocks >> 0])

    # Clarabel stops a few digits short here, so the values are not compared.
    return Race(f"{n} poses in space", RIVAL, 2, certified(data.problem), lambda: _solved(dual)() and None, repeats)


@at_both_sizes((12, 0.17, 5), (48, 0.04, 1))
def lowpass(rng: np.random.Generator, n: int, transition: float, repeats: int) -> Race:
    data = Lowpass(rng, n, transition)

    def by_hand() -> float:
        X = cp.Variable((n, n), PSD=True)
        r = cp.Variable(n)
        passing = data.spectrum(data.passband) @ r
        limits = [r == cp.hstack([cp.sum(cp.diag(X, k)) for k in range(n)]), passing >= 1.05**-2, passing <= 1.05**2]
        return np.sqrt(cp.Problem(cp.Minimize(cp.max(data.spectrum(data.stopband) @ r)), limits).solve(cp.CLARABEL))

    return Race(f"a filter of {n} taps", RIVAL, 2, certified(data.problem), by_hand, repeats)


@at_both_sizes((6, 5), (20, 1))
def phase_retrieval(rng: np.random.Generator, n: int, repeats: int) -> Race:
    data = PhaseRetrieval(rng, n)

    def lifted() -> cp.Problem:
        X = cp.Variable((n, n), hermitian=True)
        return cp.Problem(cp.Minimize(cp.norm1(gains(data.A, X) - data.b)), [X >> 0])

    return Race(f"phase retrieval of {n} entries", RIVAL, 2, certified(data.problem), _solved(lifted), repeats)


@at_both_sizes((4, 5), (16, 1))
def precoder(rng: np.random.Generator, n: int, repeats: int) -> Race:
    data = Precoder(rng, n)
    return Race(f"a precoder for {n} antennas", RIVAL, 2, certified(data.problem), _solved(data.lifted), repeats)


@at_both_sizes((10, 5), (45, 1))
def ball_with_a_cut(rng: np.random.Generator, n: int, repeats: int) -> Race:
    data = BallWithACut(rng, n)
    return Race(
        f"a ball with a cut, in {n} variables", RIVAL, 2, certified(data.problem), _solved(data.lifted), repeats
    )
