"""Segmentation and smoothing, against the packages that do nothing else."""

import cvxpy as cp
import numpy as np

import reformulate as rf
from problems.splines import SmoothingSpline

from .race import Race, certified, race


@race
def change_points(rng: np.random.Generator) -> Race:
    from skchange.detectors import FPOP

    y, price = (2 * rng.normal(size=1000)).repeat(1000) + rng.normal(size=10**6), 2 * np.log(1e6)

    def typed(y: np.ndarray = y) -> cp.Problem:
        level = cp.Variable(len(y))
        return cp.Problem(cp.Minimize(cp.sum_squares(y - level) + price * rf.card(cp.diff(level))))

    def fpop(y: np.ndarray = y) -> float:
        first = np.append(0, FPOP(penalty=price).fit(y[:, None]).predict(y[:, None]))
        return y @ y - np.sum(np.add.reduceat(y, first) ** 2 / np.diff(first, append=len(y))) + price * (len(first) - 1)

    certified(lambda: typed(y[:3000]))(), fpop(y[:3000])  # compiles both
    return Race("ℓ0 segmentation, 1,000,000 points, 1,000 pieces", "skchange's FPOP", 3, certified(typed), fpop)


@race
def smoothing_spline(rng: np.random.Generator) -> Race:
    data = SmoothingSpline(rng, 100_000, 50)
    return Race(
        "cubic smoothing spline, 100,000 points", "`make_smoothing_spline`", 0.5, certified(data.problem), data.optimum
    )
