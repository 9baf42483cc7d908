"""Moves a solver's iterate within its cone, until its linear equations hold to rounding, entry by entry.

A solver stops at about ten digits, measured in a norm. The checker forgives nothing of the kind.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import TINY, Array, Sparse, entry_rows, largest, rescaled
from ..certificates.cones import Cones
from ..certificates.rounding import is_rounding
from ..clock import check_clock
from ..compensated import accurate_affine
from .easing import eased_least_norm
from .factored import factored_step, is_affordable, without_faint_axes
from .room import LEAST_ROOM, room

MOST_FACTORISATIONS = 6
MOST_STEPS = 40  # with one factorisation. On a long chain of equations, its damping makes each gain only a digit.
MOST_DENSE_STEPS = 20
FAINT_AXES = (1e-5, 0.0)  # shares of a block's largest eigenvalue, below which the others are taken for zero
FURTHEST = 1e-4  # Dense steps start only from misses below this share.
# An entry that a step shrinks by this factor was meant to vanish.
COLLAPSE = 1e-6


@dataclass(frozen=True, eq=False)
class ConicEquations:
    """matrix @ w + constant == 0. The last entries of w lie in the cones, or in their duals; the others are free."""

    matrix: Sparse
    constant: Array
    cones: Cones
    dual: bool

    @cached_property
    def _free(self) -> int:
        return self.matrix.shape[1] - self.cones.size

    @cached_property
    def _magnitudes(self) -> Sparse:
        return abs(self.matrix)

    def _member(self, w: Array) -> Array:
        return np.append(w[: self._free], self.cones.member(w[self._free :], self.dual))

    def _misses(self, w: Array) -> tuple[Array, Array]:
        """Each equation's residual, and the size of its terms."""
        return accurate_affine(self.constant, (self.matrix, w)), self._magnitudes @ np.abs(w) + np.abs(self.constant)

    def _count_missed(self, residual: Array, size: Array) -> int:
        """A point leaves half of the allowance to the checker, which evaluates the user's own trees its own way."""
        return int(np.sum(~is_rounding(residual, size if self.dual else size / 2)))

    def solved(self, start: Array, holds_zeros: bool = False) -> Array | None:
        """A solution near this start, if one is found."""
        w = self._member(start)
        is_held = (start == 0) & holds_zeros
        residual, size = self._misses(w)
        missed = 2 * len(residual)
        for _ in range(MOST_FACTORISATIONS):
            before, missed = missed, self._count_missed(residual, size)
            if not missed or not np.isfinite(size).all() or missed > before / 2 + 20:  # then it is not just inaccurate
                break
            w, residual, size = self._stepped(w, residual, size, is_held)
        if not np.isfinite(size).all():
            return None
        if is_rounding(residual, size).all():
            return w
        if self.cones.is_polyhedral:
            return self._by_dense_steps(w, is_held, 0.0)
        shares = FAINT_AXES if len(self.cones.psd) else ()
        tries = (self._by_dense_steps(self._member(start), is_held, share) for share in shares)
        return next((found for found in tries if found is not None), None)

    def _by_dense_steps(self, w: Array, is_held: Array, share: float) -> Array | None:
        """These go along the cones' edges, and do not square the equations' condition number.

        Semidefinite blocks move by their factors. A signed entry's room is likewise the root of its share.
        """
        _, size = self._misses(w)
        equations = int(np.count_nonzero(size))
        mattering = self._mattering(size)
        blocks = [(order, self._free + rows) for order, rows in self.cones.blocks]
        if not is_affordable(equations, mattering, blocks):
            return None
        is_signed = np.append(np.zeros(self._free, bool), self.cones.loosening != 0)
        w = without_faint_axes(w, mattering, blocks, share)
        history = [np.inf] * 2
        for _ in range(MOST_DENSE_STEPS):
            check_clock()
            residual, size = self._misses(w)
            if not self._count_missed(residual, size):
                return w
            scale = _reciprocal(size)
            history.append(largest(scale * residual))
            if not history[-1] < min(history[-3] / 2, FURTHEST):
                return w if np.isfinite(size).all() and is_rounding(residual, size).all() else None
            units = self._mattering(size) * ~is_held
            units[is_signed] = np.sqrt(units * np.abs(w))[is_signed]
            units[self._free :][: 0 if self.dual else self.cones.zero] = 0
            has_terms = scale > 0
            matrix = rescaled(self.matrix, scale, np.ones(len(w)))[has_terms]
            target = -(scale * residual)[has_terms]
            step = factored_step(matrix, target, w, units, blocks, share)
            w = self._member(w + step)
        return None

    def _stepped(self, w: Array, residual: Array, size: Array, is_held: Array) -> tuple[Array, Array, Array]:
        """Steps of least length, where each entry's move counts against the room that it has."""
        space = room(self.cones, w[self._free :], self.dual)
        own = np.append(np.abs(w[: self._free]), space.sizes)
        unit = np.maximum(own, self._floors(size)) * ~is_held
        scale = _reciprocal(self._magnitudes @ unit)
        normals = rescaled(space.normals, 1.0, unit[self._free :])
        system = self._system(rescaled(self.matrix, scale, unit), normals, space.margins)
        solve = eased_least_norm(system, [replace(each, rows=self._free + each.rows) for each in space.blocks])
        for _ in range(MOST_STEPS):
            step = solve(np.append(-scale * residual, np.zeros(len(space.margins))))[: len(w)]
            moved = w + unit * step
            noise = COLLAPSE * np.minimum(np.abs(w), unit) + 1e-9 * largest(step) * unit
            w = self._member(np.where(np.abs(moved) > noise, moved, 0))
            before = largest(scale * residual)
            residual, size = self._misses(w)
            if not self._count_missed(residual, size) or not largest(scale * residual) < before * 0.8:
                break
        return w, residual, size

    def _floors(self, size: Array) -> Array:
        """The room of an entry that is next to zero: a share of what it would take to matter in some equation."""
        share = np.zeros(self.matrix.shape[1])
        share[: self._free + self.cones.zero * self.dual] = 1
        share[self._free + self.cones.rows["nonneg"]] = LEAST_ROOM
        return share * self._mattering(size)

    def _mattering(self, size: Array) -> Array:
        """For each entry, the least at which it would be as large as the terms of some equation."""
        entries = self._magnitudes
        least = np.full(entries.shape[1], np.inf)
        np.fmin.at(least, entries.indices, size.repeat(np.diff(entries.indptr)) / entries.data)
        return np.where(np.isfinite(least), least, 0)

    def _system(self, matrix: Sparse, normals: Sparse, margins: Array) -> Sparse:
        """The equations; and for each normal a new unknown, which is the move along it over its margin."""
        if not len(margins):
            return matrix
        count, width = matrix.shape
        each = np.arange(len(margins))
        owner = entry_rows(normals)
        scale = _reciprocal(np.sqrt(np.bincount(owner, normals.data**2, len(margins))))
        values = np.concatenate([matrix.data, normals.data * scale[owner], np.maximum(margins * scale, LEAST_ROOM)])
        rows = np.concatenate([entry_rows(matrix), count + owner, count + each])
        columns = np.concatenate([matrix.indices, self._free + normals.indices, width + each])
        return sp.csr_array((values, (rows, columns)))


def _reciprocal(sizes: Array) -> Array:
    return 1 / np.where(sizes > TINY, sizes, np.inf)
