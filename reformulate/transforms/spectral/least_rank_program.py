"""Points of exactly low rank in a convex set, and the rank that its fixed entries force."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lsqr

from ...arrays import EPS, Array, Sparse, largest
from ...certificates.conic import Conic
from ...certificates.proof import Proof, WithinRange
from ...certificates.rounding import cancelled, is_rounding, rounding
from ...clock import check_clock
from ...forms.monotone import under_roots
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...programs.conic import feasible_point
from ...programs.contract import Context, Finding, SelfSolving
from ...programs.solvers import ConicProblem
from .distances import Distance
from .proof import KnownMinor, TooFar

REWEIGHTINGS = 5
ROUGH = {"eps_abs": 1e-4, "eps_rel": 1e-4, "max_iters": 2500}  # Newton's method does the rest
STANDS_OUT = 1e-3  # a singular value of such a solution, beside the largest
SOFTENING = 0.1  # of the largest singular value, which is added to each before it becomes a weight
JITTER = 1e-3  # of the largest entry. It breaks ties, which the weights would keep for ever.
NEWTON_STEPS = 40
PATIENCE = 6  # steps, within which Newton's method has to halve its miss
NOISE = 1e-13  # of the largest singular value. A smaller miss that stops falling is only rounding.
MOST_BALLS = 3
ROOM = 1e-9  # of an inequality's terms, by which a polished point stays inside it
# `rank` overlooks what is rounding beside the whole matrix, so a minor's values count only from this share of that.
FAINT = 1e-8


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
        floor = self._floor()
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
        if context.incumbent() is None:  # then any point will do, or the proof that there is none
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

    # The bound.

    def _floor(self) -> Proof:
        proofs = [*self._minors(), *self._distances(), WithinRange(1.0 if self._rules_out_zero() else 0.0)]
        return max(proofs, key=lambda proof: proof.bound().value)

    def _minors(self) -> Iterator[Proof]:
        """Of the entries that are fixed, and of those that have a finite range."""
        low, high = (end.reshape(self.G.ids.shape) for end in self.model.ranges.of(self.G.reshape(-1)))
        if np.any((low > 0) | (high < 0)):
            yield WithinRange(1.0)
        is_limited = np.isfinite(low) & np.isfinite(high)
        low, high = (np.where(is_limited, end, 0) for end in (low, high))
        middle = (low + high) / 2
        # Far from the origin, an entry is the small difference of large terms, and is known only to their rounding.
        sizes = 2 * np.abs(self._affine[1].reshape(low.shape)) + np.abs(middle)
        radius = (high - low) / 2 + rounding(sizes)
        faint = FAINT * float(np.linalg.norm(middle))
        is_fixed = is_limited & is_rounding(high - low, sizes)
        for is_known in [is_fixed] if np.array_equal(is_fixed, is_limited) else [is_fixed, is_limited]:
            for rows, columns in _full_blocks(is_known):
                block = np.ix_(rows, columns)
                yield KnownMinor(middle[block], radius[block], faint)

    def _distances(self) -> Iterator[Proof]:
        """From the first few constraints that keep G near to a given matrix."""
        rows = self.model.rows
        for place in np.flatnonzero(~rows.is_affine())[:MOST_BALLS]:
            inner, outer_functions = under_roots(rows[[place]])
            if distance := Distance.of(inner, self.G):
                yield TooFar(distance.target, (*distance.bound_back, *outer_functions))

    def _rules_out_zero(self) -> bool:
        """Whether G is zero only at the origin, which clearly breaks a constraint."""
        A, b = self._affine
        shown = np.unique(A[np.diff(A.indptr) == 1].indices)
        if b.any() or len(shown) < A.shape[1]:
            return False
        rows, equal = self.model.constraints
        at_origin = self.model.at(rows, np.zeros(A.shape[1]))
        misses = np.where(equal, np.abs(at_origin.value), at_origin.value)
        return bool(np.any(misses > rounding(at_origin.value_sizes)))

    # The points.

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


def _full_blocks(is_known: Array, seeds: int = 8) -> Iterator[tuple[Array, Array]]:
    """Rows and columns whose crossings are all known, and as many of both as a greedy choice from one row finds."""
    for seed in np.argsort(-is_known.sum(axis=1))[:seeds]:
        rows = [seed]
        columns = is_known[seed]
        while len(rows) < len(is_known):
            shared = is_known[:, columns].sum(axis=1)
            shared[rows] = -1
            if shared.max() <= len(rows):
                break
            rows.append(shared.argmax())
            columns = columns & is_known[rows[-1]]
        yield np.flatnonzero(is_known[:, columns].all(axis=1)), np.flatnonzero(columns)
