"""The sparsest solution of linear equations."""

from collections.abc import Iterator
from math import comb

import cvxpy as cp
import numpy as np
import scipy

from ..arrays import Array, dense, largest, require_room
from ..certificates.proof import Condition, Increasing
from ..certificates.sparsity import EXACT, NoSmallSupport, Spark
from ..forms.counts import Counts
from ..forms.model import Model
from ..programs.base import Context, Finding, Routine
from .base import Refusal, Step, refuse_discrete

MOST_WORK = 3e8  # in trying supports


def sparsest(model: Model) -> Step | Refusal:
    """Minimise card(x) subject to A @ x == y. Basis pursuit and reweighting find a point.

    A solution with s nonzeros is sparsest if 2 s <= spark(A), or if no s - 1 columns span y. An ℓ1
    dual proves nothing about it. Other constraints are dropped, but limits on x guide the search.
    """
    counts = None if refuse_discrete(model) else Counts.of(model)
    is_linear = model.equal & model.rows.is_affine()
    if counts is None or len(counts.loss.node) or len(counts.limits) or not is_linear.any() or not len(counts.prices):
        return Refusal("the objective is not a count under linear equalities")
    if not counts.counts_each(model.variables) or np.ptp(counts.prices) > 1e-12 * counts.prices[0]:
        return Refusal("the objective must count every variable alike")
    A, b = model.rows[is_linear].affine(model.variables)
    require_room(len(model.variables) ** 2)  # for the columns' coherence
    rows = np.maximum(np.linalg.norm(A := dense(A), axis=1), 1e-300)
    A, y = A / rows[:, None], -b / rows
    lengths, size = np.linalg.norm(A, axis=0), np.linalg.norm(y) or 1.0
    unit = size / np.where(lengths > 0, lengths, 1)
    A, y, (low, high) = A * unit / size, y / size, np.array(model.ranges.of(model.variables)) / unit

    def write() -> cp.Problem:
        x = cp.Variable(len(unit), name="x")
        return cp.Problem(cp.Minimize(cp.norm1(x)), [A @ x == y])

    return Step(
        Routine(lambda context: _findings(A, y, low, high, context), write, narrows_gap=False),
        "basis pursuit looks for a sparse solution, and the matrix's spark or a search of supports bounds it",
        "relaxation",
        conditions=(Condition("the objective counts every variable, under linear equalities"),),
        point_back=lambda x: x * unit,
        bound_back=(Increasing("scale", float(counts.prices[0])), Increasing("shift", counts.offset)),
    )


def _findings(A: Array, y: Array, low: Array, high: Array, context: Context) -> Iterator[Finding]:
    (m, n), best = A.shape, None
    weights, limits = np.ones(n), np.maximum(np.c_[np.r_[low, -high], np.r_[high, -low]], 0)
    for _ in range(8):
        found = scipy.optimize.linprog(
            np.tile(weights, 2),
            A_eq=np.hstack([A, -A]),
            b_eq=y,
            bounds=limits,
            options={"time_limit": max(context.remaining, 0.1)},
        )
        if not found.success:
            break
        x = found.x[:n] - found.x[n:]
        x, weights = (
            _refit(A, y, np.flatnonzero(np.abs(x) > 1e-8 * largest(x))),
            1 / (np.abs(x) + 0.1 * largest(x) + 1e-300),
        )
        if best is None or np.count_nonzero(x) < np.count_nonzero(best):
            coherence = largest(A.T @ A - np.eye(n))
            yield Finding(best := x, Spark(A, y, x, A.T / (1 + coherence)))
        if np.count_nonzero(best) <= m / 4:
            break
    if best is None:
        return
    size = int(np.count_nonzero(best)) - 1
    while size >= 1 and _work(A, size) <= MOST_WORK and context.remaining > 0:
        if (support := NoSmallSupport(A, y, size).fitting_support()) is None:
            yield Finding(proof=NoSmallSupport(A, y, float(size)))
            return
        yield Finding(best := _refit(A, y, support))
        size = int(np.count_nonzero(best)) - 1
    if n <= 400 and size <= 2 * np.sqrt(m):  # past that, no bound of this kind reaches
        duals = [_best_dual(A, j) for j in range(n) if context.remaining > 0]
        yield Finding(proof=Spark(A, y, best, np.array(duals)) if len(duals) == n else None)
    affordable = [k for k in range(1, min(size, 8)) if _work(A, k) <= MOST_WORK / 4]
    if affordable and context.remaining > 0:
        yield Finding(proof=NoSmallSupport(A, y, float(affordable[-1])))


def _work(A: Array, size: int) -> int:
    """Of trying every support of this size. Each has an overhead, however small it is."""
    return comb(A.shape[1], size) * (len(A) * size**2 + 300)


def _refit(A: Array, y: Array, support: Array) -> Array:
    x = np.zeros(A.shape[1])
    x[support] = np.linalg.lstsq(A[:, support], y)[0]
    return _refit(A, y, np.flatnonzero(np.abs(x) > EXACT * 1e-3)) if np.any(np.abs(x[support]) <= EXACT * 1e-3) else x


def _best_dual(A: Array, j: int) -> Array:
    (m, n), target = A.shape, np.eye(A.shape[1])[j]
    rows = np.c_[np.vstack([A.T, -A.T]), -np.ones(2 * n)]
    found = scipy.optimize.linprog(np.eye(m + 1)[m], rows, np.r_[target, -target], bounds=(None, None))
    return found.x[:m] if found.success else np.zeros(m)
