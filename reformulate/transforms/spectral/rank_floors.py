"""The rank that convex constraints force on an affine matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np

from ...arrays import Array, dense
from ...certificates.proof import Proof, WithinRange
from ...certificates.rounding import is_rounding, rounding
from ...convexity.extremes import Extremes
from ...forms.monotone import under_roots
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...programs.contract import Context
from .distances import Distance
from .proof import IndependentMinors, KnownMinor, TooFar

MOST_BALLS = 3
# `rank` overlooks what is rounding beside the whole matrix, so a minor's values count only from this share of that.
FAINT = 1e-8
LARGEST_CORE = 6  # rows. Each entry takes two solves.
MOST_MINOR_TERMS = 10**7


@dataclass(frozen=True, eq=False)
class RankFloors:
    model: Model
    G: Nodes

    def at_a_glance(self) -> Proof:
        proofs = [*self._minors(), *self._distances(), WithinRange(1.0 if self._rules_out_zero() else 0.0)]
        return max(proofs, key=lambda proof: proof.bound().value)

    def up_to(self, matrix: Array, context: Context) -> Iterator[Proof]:
        """Dearer ones, which aim at the rank of this value of G."""
        rank = int(np.linalg.matrix_rank(matrix))
        if rank <= LARGEST_CORE:
            yield self._core(matrix, rank, context)
        if context.remaining > 0 and (proof := self._no_rank_of_one()):
            yield proof

    def _minors(self) -> Iterator[Proof]:
        """Of the entries that are fixed, and of those that have a finite range."""
        low, high = self.model.ranges.of(self.G.reshape(-1))
        if np.any((low > 0) | (high < 0)):
            yield WithinRange(1.0)
        box = _Box.of(low, high, self.G.reshape(-1).offset(), self.G.ids.shape)
        are_all_fixed = np.array_equal(box.is_fixed, box.is_limited)
        for is_known in [box.is_fixed] if are_all_fixed else [box.is_fixed, box.is_limited]:
            for rows, columns in _full_blocks(is_known):
                yield box.minor(rows, columns)

    def _core(self, matrix: Array, rank: int, context: Context) -> Proof:
        """U'G V has no more rank than G. Between a solution's singular vectors, solves may pin it down."""
        U, _, Vt = np.linalg.svd(matrix)
        turn = np.kron(U[:, :rank].T, Vt[:rank])
        entries = self.G.reshape(-1)
        extremes = Extremes(self.model, context)
        low, high = extremes.of(entries.combined(turn), is_thorough=True)
        box = _Box.of(low, high, np.abs(turn) @ np.abs(entries.offset()), (rank, rank))
        every = np.arange(rank if box.is_limited.all() else 0)
        return extremes.supporting(box.minor(every, every))

    def _distances(self) -> Iterator[Proof]:
        """From the first few constraints that keep G near to a given matrix."""
        rows = self.model.rows
        for place in np.flatnonzero(~rows.is_affine())[:MOST_BALLS]:
            inner, outer_functions = under_roots(rows[[place]])
            if distance := Distance.of(inner, self.G):
                yield TooFar(distance.target, (*distance.bound_back, *outer_functions))

    def _rules_out_zero(self) -> bool:
        """Whether G is zero only at the origin, which clearly breaks a constraint."""
        A, b = self.G.affine(self.model.variables)
        shown = np.unique(A[np.diff(A.indptr) == 1].indices)
        if b.any() or len(shown) < A.shape[1]:
            return False
        rows, equal = self.model.constraints
        at_origin = self.model.at(rows, np.zeros(A.shape[1]))
        misses = np.where(equal, np.abs(at_origin.value), at_origin.value)
        return bool(np.any(misses > rounding(at_origin.value_sizes)))

    def _no_rank_of_one(self) -> Proof | None:
        """From the linear equalities, where G is made of the model's variables, each once."""
        model = self.model
        entries = self.G.reshape(-1)
        if np.any(entries.kind != Kind.VARIABLE) or not np.array_equal(np.sort(entries.ids), model.variables.ids):
            return None
        A, b = model.rows[model.equal & model.rows.is_affine()].affine(model.variables)
        height, width = self.G.ids.shape
        minors = comb(height, 2) * comb(width, 2)
        if max(*A.shape, minors) * len(entries) > MOST_MINOR_TERMS or not b.any():
            return None
        rows = dense(A)[:, np.searchsorted(model.variables.ids, self.G.ids)]
        proof = IndependentMinors(rows, b)
        products = comb(len(proof.span()[0]) + 1, 2)
        return proof if 0 < products <= minors and products * minors <= MOST_MINOR_TERMS else None


@dataclass(frozen=True, eq=False)
class _Box:
    """The ranges of a matrix's entries."""

    middle: Array
    radius: Array
    is_limited: Array
    is_fixed: Array

    @classmethod
    def of(cls, low: Array, high: Array, offsets: Array, shape: tuple[int, ...]) -> "_Box":
        """Far from the origin, an entry is the small difference of large terms, and is known only to their rounding."""
        is_limited = np.isfinite(low) & np.isfinite(high)
        low, high = (np.where(is_limited, end, 0) for end in (low, high))
        middle = (low + high) / 2
        sizes = 2 * np.abs(offsets) + np.abs(middle)
        radius = (high - low) / 2 + rounding(sizes)
        is_fixed = is_limited & is_rounding(high - low, sizes)
        return cls(*(each.reshape(shape) for each in (middle, radius, is_limited, is_fixed)))

    def minor(self, rows: Array, columns: Array) -> KnownMinor:
        block = np.ix_(rows, columns)
        return KnownMinor(self.middle[block], self.radius[block], FAINT * float(np.linalg.norm(self.middle)))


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
