"""The sparsest solution of linear equations."""

from collections.abc import Iterator
from math import comb

import cvxpy as cp
import numpy as np
import scipy

from ...arrays import Array, dense, largest, require_room
from ...certificates.proof import Condition, Increasing
from ...certificates.rounding import is_rounding
from ...forms.counts import Counts
from ...forms.whole import constant_sizes
from ...graph.model import Model
from ...graph.nodes import Kind
from ...programs.contract import Context, Finding, Routine
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, equality, term
from .proof import Equations, NoSmallSupport, Spark

MOST_WORK = 3e8  # in trying supports


@transform(Cost.SEARCH, needs=[continuous, elementwise, term(Kind.NONZERO), equality])
def sparsest(model: Model) -> Step | Refusal:
    """Minimise card(x) subject to A @ x == y. Basis pursuit and reweighting find a point.

    A solution with s nonzeros is sparsest if 2 s <= spark(A), or if no s - 1 columns span y. An ℓ1
    dual proves nothing about it. Other constraints are dropped, but limits on x guide the search.
    """
    counts = Counts.of(model)
    is_linear = model.equal & model.rows.is_affine()
    if counts is None or len(counts.loss.node) or len(counts.limits) or not is_linear.any() or not len(counts.prices):
        return Refusal("the objective is not a count under linear equalities")
    if not counts.counts_each(model.variables) or not is_rounding(np.ptp(counts.prices), counts.prices[0]):
        return Refusal("the objective must count every variable alike")
    A, b = model.rows[is_linear].affine(model.variables)
    require_room(len(model.variables) ** 2)  # for the columns' coherence
    rows, columns = _balancing(dense(A))
    length = np.linalg.norm(rows * b) or 1.0
    unit = columns * length
    A, y = rows[:, None] * dense(A) * columns, -rows * b / length
    equations = Equations(A, y, rows * constant_sizes(model.rows[is_linear]) / length)
    low, high = np.array(model.ranges.of(model.variables)) / unit

    def write() -> cp.Problem:
        x = cp.Variable(len(unit), name="x")
        return cp.Problem(cp.Minimize(cp.norm1(x)), [A @ x == y])

    return Step(
        Routine(lambda context: _findings(equations, low, high, context), write, narrows_gap=False),
        "basis pursuit looks for a sparse solution, and the matrix's spark or a search of supports bounds it",
        "relaxation",
        conditions=(Condition("the objective counts every variable, under linear equalities"),),
        point_back=lambda x: x * unit,
        bound_back=(Increasing("scale", float(counts.prices.min())), Increasing("shift", counts.offset)),
    )


def _balancing(A: Array) -> tuple[Array, Array]:
    """Factors that give the columns unit length, and the rows about equal lengths, whatever their units were."""
    squares = A**2
    columns = np.ones(A.shape[1])
    for _ in range(30):
        rows = _reciprocal(squares @ columns)
        columns = _reciprocal(rows @ squares)
    return np.sqrt(rows), np.sqrt(columns)


def _reciprocal(values: Array) -> Array:
    return 1 / np.where(values > 0, values, 1)


def _findings(equations: Equations, low: Array, high: Array, context: Context) -> Iterator[Finding]:
    A, y = equations.A, equations.y
    m, n = A.shape
    best = None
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
        weights = 1 / (np.abs(x) + 0.1 * largest(x) + 1e-300)
        x = _completed(equations, np.flatnonzero(np.abs(x) > 1e-8 * largest(x)))
        if best is None or np.count_nonzero(x) < np.count_nonzero(best):
            coherence = largest(A.T @ A - np.eye(n))
            yield Finding(best := x, Spark(equations, x, A.T / (1 + coherence)))
        if np.count_nonzero(best) <= m / 4:
            break
    if best is None:
        return
    size = int(np.count_nonzero(best)) - 1
    while size >= 1 and _work(A, size) <= MOST_WORK and context.remaining > 0:
        if (support := equations.fitting_support(size)) is None:
            yield Finding(proof=NoSmallSupport(equations, float(size)))
            return
        if equations.hold_at(x := _refit(equations, support)):
            yield Finding(best := x)
        size = len(support) - 1
    if n <= 400 and size <= 2 * np.sqrt(m):  # past that, no bound of this kind reaches
        duals = [_best_dual(A, j) for j in range(n) if context.remaining > 0]
        yield Finding(proof=Spark(equations, best, np.array(duals)) if len(duals) == n else None)
    affordable = [k for k in range(1, min(size, 8)) if _work(A, k) <= MOST_WORK / 4]
    if affordable and context.remaining > 0:
        yield Finding(proof=NoSmallSupport(equations, float(affordable[-1])))


def _work(A: Array, size: int) -> int:
    """Of trying every support up to this size. Each has an overhead, however small it is."""
    return sum(comb(A.shape[1], k) * (len(A) * k**2 + 300) for k in range(1, size + 1))


def _refit(equations: Equations, support: Array) -> Array:
    """Least squares on a support, corrected with each row in the units of its own terms."""
    columns, x = equations.A[:, support], np.zeros(equations.A.shape[1])
    weights = np.ones(len(columns))
    for _ in range(3):
        residual = equations.y - columns @ x[support]
        x[support] += np.linalg.lstsq(columns * weights[:, None], residual * weights)[0]
        weights = 1 / (equations.row_sizes(x) + 1e-8 * largest(x) + 1e-300)
    is_noise = np.abs(x[support]) <= 1e-14 * largest(x)
    return _refit(equations, support[~is_noise]) if is_noise.any() else x


def _completed(equations: Equations, support: Array) -> Array:
    """The fit on a support, with any columns added whose parts were too small for a solver's tolerance."""
    x = _refit(equations, support)
    for _ in range(min(len(equations.y) - len(support), 20)):
        if equations.hold_at(x):
            break
        basis = np.linalg.qr(equations.A[:, x != 0])[0]
        rest = equations.A - basis @ (basis.T @ equations.A)
        pull = np.abs((equations.y - equations.A @ x) @ rest) / (np.linalg.norm(rest, axis=0) + 1e-8)
        x = _refit(equations, np.union1d(np.flatnonzero(x), pull.argmax()))
    return x


def _best_dual(A: Array, j: int) -> Array:
    (m, n), target = A.shape, np.eye(A.shape[1])[j]
    rows = np.c_[np.vstack([A.T, -A.T]), -np.ones(2 * n)]
    found = scipy.optimize.linprog(np.eye(m + 1)[m], rows, np.r_[target, -target], bounds=(None, None))
    return found.x[:m] if found.success else np.zeros(m)
