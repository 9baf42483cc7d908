"""Points of exactly low rank in a convex set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lsqr

from ...arrays import EPS, Array, Sparse, largest
from ...certificates.conic import Conic
from ...certificates.rounding import cancelled
from ...clock import check_clock
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...programs.conic import feasible_point
from ...programs.contract import Context, Finding, SelfSolving
from ...programs.solvers import ConicProblem
from .rank_floors import RankFloors

REWEIGHTINGS = 5
ROUGH = {"eps_abs": 1e-4, "eps_rel": 1e-4, "max_iters": 2500}  # Newton's method does the rest
STANDS_OUT = 1e-3  # a singular value of such a solution, beside the largest
SOFTENING = 0.1  # of the largest singular value, which is added to each before it becomes a weight
JITTER = 1e-3  # of the largest entry. It breaks ties, which the weights would keep for ever.
NEWTON_STEPS = 40
PATIENCE = 6  # steps, within which Newton's method has to halve its miss
NOISE = 1e-13  # of the largest singular value. A smaller miss that stops falling is only rounding.
ROOM = 1e-9  # of an inequality's terms, by which a polished point stays inside it


@dataclass(eq=False)
class LeastRank(SelfSolving):
    """Minimise the rank of the affine matrix G under the model's constraints, which are also given as cones."""

    model: Model
    G: Nodes
    conic: Conic

    narrows_gap = True
    needs_incumbent = False
    is_last_word = True

    def direct(self, context: Context) -> Iterator[Finding]:
        floors = RankFloors(self.model, self.G)
        floor = floors.at_a_glance()
        yield Finding(proof=floor)
        for x in self._reweighted(context):
            values = np.linalg.svd(self._matrix(x), compute_uv=False)
            proposed = int(np.sum(values > STANDS_OUT * max(values[0], STANDS_OUT * self._size)))
            least = int(floor.bound().value)
            for rank in range(min(max(proposed, least), self._best(context) - 1), least - 1, -1):
                polished = self._polished(x, rank)
                if polished is None:
                    break
                x = polished
                yield Finding(x, is_local=True)
        if (best := context.incumbent()) is not None:
            yield from (Finding(proof=proof) for proof in floors.up_to(self._matrix(best), context))
        else:  # any point will do, or the proof that there is none
            found = feasible_point(self.conic, context)
            yield found if found.point is None else Finding(found.point[: len(self.model.variables)], is_local=True)

    @cached_property
    def _affine(self) -> tuple[Sparse, Array]:
        return self.G.affine(self.model.variables)

    def _matrix(self, x: Array) -> Array:
        A, b = self._affine
        return (A @ x + b).reshape(self.G.ids.shape)

    def _best(self, context: Context) -> int:
        """The least rank so far."""
        x = context.incumbent()
        return min(self.G.ids.shape) + 1 if x is None else int(np.linalg.matrix_rank(self._matrix(x)))

    @cached_property
    def _is_idle(self) -> Array:
        """Which variables no constraint mentions, so that the cones give them no unit."""
        return np.bincount(self.conic.A.indices, minlength=len(self.conic.q))[: len(self.model.variables)] == 0

    @cached_property
    def _size(self) -> float:
        """Of a typical entry of G."""
        A, b = self._affine
        sizes = abs(A) @ (self.conic.units.columns[: A.shape[1]] * ~self._is_idle) + np.abs(b)
        return float(np.mean(sizes[sizes > 0])) if sizes.any() else 1.0

    @cached_property
    def _units(self) -> Array:
        """For each variable, how much of it changes G by that size."""
        slopes = abs(self._affine[0]).max(axis=0).toarray().ravel()
        own = self.conic.units.columns[: len(slopes)]
        return np.where(slopes > 0, self._size / np.where(slopes > 0, slopes, 1), own)

    def _reweighted(self, context: Context) -> Iterator[Array]:
        """Solutions for the nuclear norm, and then for weights that spare the last one's large singular values."""
        A, b = self._affine
        count = A.shape[1]
        size = self._size
        columns = self.conic.units.columns.copy()
        columns[:count][self._is_idle] = self._units[self._is_idle]
        written = ConicProblem(self.conic, replace(self.conic.units, columns=columns), normalise=True)
        entries = (A @ sp.diags_array(columns[:count] / size)) @ written.x[:count] + b / size
        G = cp.reshape(entries, self.G.ids.shape, order="C")
        rng = np.random.default_rng(0)
        rough = replace(context, solver="SCS", options=ROUGH)
        problem = cp.Problem(cp.Minimize(cp.normNuc(G)), written.problem.constraints)
        for turn in range(REWEIGHTINGS + 1):
            check_clock()
            rough.solve(problem, "SCS")
            if written.x.value is None:
                return
            yield (columns * written.x.value)[:count]
            # Fazel's log-det heuristic, on the blocks of the nuclear norm's own semidefinite form.
            last = G.value + JITTER * largest(G.value) * rng.normal(size=G.shape)
            left, right = (_weights(matrix, SOFTENING / 2**turn) for matrix in (last, last.T))
            above, below = (cp.Variable(each.shape, symmetric=True) for each in (left, right))
            cost = cp.vdot(left, above) + cp.vdot(right, below)
            block = cp.bmat([[above, G], [G.T, below]])
            problem = cp.Problem(cp.Minimize(cost), [*written.problem.constraints, block >> 0])

    def _polished(self, x: Array, rank: int) -> Array | None:
        """Gauss–Newton on the constraints that are missed, and on the singular values past this rank."""
        units = self._units
        size = self._size
        to_matrix = self._affine[0] @ sp.diags_array(units / size)
        low, high = self.model.ranges.of(self.model.variables)
        history = []
        for _ in range(NEWTON_STEPS):
            check_clock()
            x = np.clip(x, low, high)
            U, values, Vt = np.linalg.svd(self._matrix(x) / size)
            slopes, misses = self._missed(x)
            tail = np.diag(values[rank:])
            tail = np.pad(tail, ((0, len(U) - len(values)), (0, len(Vt) - len(values))))
            miss = np.append(misses, tail)
            history.append(np.linalg.norm(miss))
            is_stalled = len(history) > 1 and history[-1] > history[-2] / 2
            if history[-1] <= EPS * values[0] or (is_stalled and history[-1] < NOISE * values[0]):
                return np.clip(self._onto_constraints(x), low, high)
            if not np.isfinite(history[-1]) or (len(history) > PATIENCE and history[-1] > history[-PATIENCE] / 2):
                return None
            operator = _linearisation(slopes, to_matrix, U[:, rank:], Vt[rank:].T)
            x = cancelled(x - units * _least_step(operator, miss), np.abs(x))
        return None

    def _onto_constraints(self, x: Array) -> Array:
        """The constraints are checked entry by entry, and the rank only in norm. So they have the last word."""
        slopes, misses = self._missed(x)
        return x - self._units * _least_step(slopes, misses) if misses.any() else x

    def _missed(self, x: Array) -> tuple[Sparse, Array]:
        """The slopes, at unit length, and the misses of the equalities, and of the inequalities that lack room."""
        rows, equal = self.model.constraints
        if not len(rows):
            return sp.csr_array((0, len(x))), np.zeros(0)
        values = self.model.at(rows, x)
        room = np.zeros(len(rows)) if equal.all() else np.where(equal, 0, ROOM * values.value_sizes)
        slopes = sp.csr_array(values.jacobian @ sp.diags_array(self._units))
        lengths = np.sqrt((slopes**2).sum(axis=1))
        is_held = (equal | (values.value + room >= 0)) & (lengths > 0)
        misses = np.where(equal | (values.value > 0), values.value + room / 2, 0)
        return sp.diags_array(1 / lengths[is_held]) @ slopes[is_held], misses[is_held] / lengths[is_held]


def _least_step(operator: LinearOperator | Sparse, miss: Array) -> Array:
    length = np.linalg.norm(miss)
    return length * lsqr(operator, miss / length, atol=1e-7, btol=1e-5, iter_lim=500)[0]


def _linearisation(slopes: Sparse, to_matrix: Sparse, left: Array, right: Array) -> LinearOperator:
    """From a step to what it adds to the constraints, and to the matrix between these singular vectors."""
    stacked = sp.csr_array(sp.vstack([slopes, to_matrix]))
    flipped = stacked.T.tocsr()
    count = slopes.shape[0]

    def forward(step: Array) -> Array:
        image = stacked @ step
        return np.append(image[:count], left.T @ image[count:].reshape(len(left), -1) @ right)

    def backward(miss: Array) -> Array:
        return flipped @ np.append(miss[:count], left @ miss[count:].reshape(left.shape[1], right.shape[1]) @ right.T)

    return LinearOperator((count + left.shape[1] * right.shape[1], slopes.shape[1]), forward, backward, dtype=float)


def _weights(matrix: Array, softening: float) -> Array:
    """The inverse of (M M')^½, softened, and scaled to a largest eigenvalue of about 1."""
    U, values, _ = np.linalg.svd(matrix)
    shares = np.pad(values, (0, len(U) - len(values))) / (values[0] or 1.0)
    return (U * (softening / (shares + softening))) @ U.T
