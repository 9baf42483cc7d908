"""Times the library against a rival, from NumPy data to a value."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

import reformulate as rf

RACES: dict[str, Callable[[np.random.Generator], "Race"]] = {}


@dataclass(frozen=True)
class Race:
    """`ours` and `theirs` return the same optimum, or both None where there is none to compare."""

    problem: str
    rival: str
    target: float
    ours: Callable[[], float | None]
    theirs: Callable[[], float | None]
    repeats: int = 5

    def run(self) -> tuple[float, float]:
        """Our median time, and the rival's."""
        laps = [(timed(self.ours), timed(self.theirs)) for _ in range(self.repeats)]
        ours, theirs = (statistics.median(lap[side][0] for lap in laps) for side in (0, 1))
        values = [value for _, value in laps[0]]
        if None not in values and not np.isclose(*values, rtol=1e-4):
            raise AssertionError(f"{self.problem}: the values {values} disagree")
        return ours, theirs


def race(build: Callable[[np.random.Generator], Race]) -> Callable[[np.random.Generator], Race]:
    RACES[build.__name__] = build
    return build


def at_both_sizes(small: tuple[Any, ...], large: tuple[Any, ...]) -> Callable[[Callable[..., Race]], None]:
    """Registers a race as `name_small` and `name_large`, with these arguments after the generator."""

    def register(build: Callable[..., Race]) -> None:
        RACES[f"{build.__name__}_small"] = lambda rng: build(rng, *small)
        RACES[f"{build.__name__}_large"] = lambda rng: build(rng, *large)

    return register


def timed(function: Callable[[], float | None]) -> tuple[float, float | None]:
    gc.collect()
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def certified(build: Callable[[], cp.Problem]) -> Callable[[], float]:
    """Typing the problem, planning, solving and checking: all of it is timed."""

    def solve() -> float:
        result = rf.reformulate(build()).solve()
        if result.status != "optimal":
            raise AssertionError(f"not proved: {result!r}")
        return result.value

    return solve


def searched(problem: cp.Problem) -> float:
    """By HiGHS, to the library's own tolerance."""
    return problem.solve(solver=cp.HIGHS, mip_rel_gap=1e-6)
