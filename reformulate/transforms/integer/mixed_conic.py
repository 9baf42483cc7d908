"""Mixed-integer conic programs, and how far an engine's word on one can be taken."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.conic import Conic
from ...certificates.rounding import cancelled, is_nearly_whole, rounding
from ...compensated import accurate_affine, accurate_dot
from ...programs.conic import findings
from ...programs.contract import Context
from .incumbent import Incumbent
from .presolve import highest_needed, propagated, tightened
from .proof import EngineBound
from .scaling import LARGEST, WIDE, ZERO, ScaledProgram, is_nearly_dependent

GAP_MARGIN = 20  # an engine is asked for a gap this many times smaller than the tolerance


@dataclass(frozen=True, eq=False)
class MixedConic:
    """A conic program with some whole columns, within limits. Its points count from `origin`.

    `row_sizes` are those of the terms that cancelled in each row's limit. A point may miss the row by their rounding.
    Each `exclusive` pair is a slack and a binary, of which one must be zero.
    """

    conic: Conic
    integer: Array
    low: Array
    high: Array
    origin: Array
    row_sizes: Array
    exclusive: Array

    @classmethod
    def of(cls, conic: Conic, integer: Array, row_sizes: Array, exclusive: Array) -> "MixedConic":
        wide = np.full(len(integer), np.inf)
        return cls(conic, integer, -wide, wide, np.zeros(len(integer)), row_sizes, exclusive)

    @property
    def _is_paired(self) -> Array:
        return np.isin(np.arange(len(self.integer)), self.exclusive)

    def tightened_by(self, clearances: Array) -> "MixedConic":
        return replace(self, conic=replace(self.conic, b=self.conic.b - clearances))

    def sizes_at(self, step: Array) -> Array:
        """The rows' sizes once the origin has moved. They cover all that `moved` may snap to zero."""
        return self.row_sizes + abs(self.conic.A) @ np.abs(step)

    def moved(self, step: Array, is_fixed: Array) -> "MixedConic":
        """The program about another origin, where the columns that are fixed at it stand idle."""
        conic = self.conic
        keep = sp.diags_array(1.0 * ~is_fixed)
        b = cancelled(accurate_affine(conic.b, (conic.A, -step)), abs(conic.A) @ np.abs(step))
        q = accurate_affine(conic.q, (conic.P, step))
        c = accurate_dot(np.concatenate([[conic.c], conic.q / 2, q / 2]), np.concatenate([[1], step, step]))
        P = sp.csr_array(keep @ conic.P @ keep)
        A = sp.csr_array(conic.A @ keep)
        return replace(
            self,
            conic=Conic(P, q * ~is_fixed, c, A, b, conic.cones),
            low=self.low - step,
            high=self.high - step,
            origin=self.origin + step,
            row_sizes=self.sizes_at(step),
        )

    def fixed_at(self, x: Array) -> "MixedConic":
        """With the integers at their values in x, and the slacks that those exclude at zero."""
        is_fixed = self.integer.copy()
        slacks, binaries = self.exclusive.T
        is_fixed[slacks[x[binaries] > 0]] = True
        return self.fixing(is_fixed, np.where(self.integer, x, 0.0))

    def fixing(self, is_fixed: Array, values: Array | float) -> "MixedConic":
        return replace(self, low=np.where(is_fixed, values, self.low), high=np.where(is_fixed, values, self.high))

    def ranges(self) -> tuple[Array, Array]:
        return propagated(*self._implied_rows(), self.integer, self.low, self.high)

    def polished(self, x: Array, context: Context) -> Iterator[Array]:
        """The continuous part solved again, with the integers at their values in x and what they switch off at zero."""
        low, high = self.fixed_at(x).ranges()
        is_pinned = np.isfinite(high - low) & (high - low <= 1e-13 * np.minimum(np.abs(low), np.abs(high)))
        step = np.where(is_pinned, low / 2 + high / 2, 0)
        if is_pinned.all():
            yield step
            return
        for found in islice(findings(self.moved(step, is_pinned).conic, context), 2):
            if found.point is not None:
                yield np.where(is_pinned, step, np.clip(found.point, low, high))

    def _implied_rows(self) -> tuple[Sparse, Array, Array]:
        """(A, b, sizes) for A x <= b: the linear rows, and the signs that the cones demand."""
        conic = self.conic
        cones = conic.cones
        x, y, z = cones.triples("exp")
        is_open = self.low < self.high
        is_constant = abs(conic.A[y]) @ is_open == 0
        # An exponential cone whose y is fixed at zero needs x <= 0.
        is_off = is_constant & (conic.A[y] @ np.where(is_open, 0, self.low) == conic.b[y])
        signed = np.concatenate([cones.heads, cones.heads + 1, y, z, *cones.triples("power")[:2]])
        above = np.concatenate([cones.rows["zero"], cones.rows["nonneg"], signed])
        below = np.append(cones.rows["zero"], x[is_off])
        A = sp.vstack([conic.A[above], -conic.A[below]], format="csr")
        A.eliminate_zeros()
        return A, np.append(conic.b[above], -conic.b[below]), self.row_sizes[np.append(above, below)]

    def relaxation(self) -> Conic:
        """The convex program, with the limits as rows."""
        conic = self.conic
        each = sp.eye_array(len(self.low), format="csr")
        ends = np.append(-self.low, self.high)
        rows = sp.vstack([-each, each], format="csr")[np.isfinite(ends)]
        A, b = _inequalities(conic)
        return _with_inequalities(conic, sp.vstack([A, rows]), np.append(b, ends[np.isfinite(ends)]))

    def presolved(self, ceiling: float) -> "MixedConic":
        """With the same optimum, if that is below the ceiling: ranges, smaller big-Ms, and a nearer origin."""
        low, high = self._ranges_below(ceiling)
        nearest = np.clip(0, low, high)
        # Two equal columns that move by almost the same step leave a residue, which would pass for their unit.
        may_move = self.integer | (np.abs(nearest) >= WIDE * np.minimum(self.conic.units.columns, high - low))
        step = np.where(may_move & (np.abs(nearest) >= high - low) & ~self._is_paired, nearest, 0)
        centred = replace(self, low=low, high=high).moved(step, is_fixed=(low == high) & ~self._is_paired)
        return centred._with_smaller_big_ms()

    def _ranges_below(self, ceiling: float) -> tuple[Array, Array]:
        """Ranges that hold some optimal point, if the optimum is below the ceiling."""
        conic = self.conic
        A, b, sizes = self._implied_rows()
        with_cost = sp.vstack([A, sp.csr_array(conic.q[None])], format="csr")
        limits = np.append(b, ceiling - conic.c)
        low, high = propagated(with_cost, limits, np.append(sizes, abs(conic.c)), self.integer, self.low, self.high)

        # A variable that gains nothing by going further need only go as far as the rows ask.
        curved_rows = conic.A[conic.cones.zero + conic.cones.nonneg :]
        is_linear = abs(sp.vstack([curved_rows, conic.P])).sum(axis=0) == 0
        is_linear &= ~self._is_paired
        highest = self._whole_above(highest_needed(A, b, low, high))
        high = np.where(is_linear & (conic.q >= 0), highest, high)
        lowest = -self._whole_above(highest_needed(-A, b, -high, -low))
        low = np.where(is_linear & (conic.q <= 0), lowest, low)
        return low, high

    def _with_smaller_big_ms(self) -> "MixedConic":
        """Also without the inequalities that the ranges imply."""
        A, b = _inequalities(self.conic)
        A, b, can_bind = tightened(A, b, self.integer, self.low, self.high)
        sizes = np.delete(self.row_sizes, self.conic.cones.rows["nonneg"][~can_bind])
        return replace(self, conic=_with_inequalities(self.conic, A[can_bind], b[can_bind]), row_sizes=sizes)

    def _whole_above(self, ends: Array) -> Array:
        return np.where(self.integer, np.ceil(ends), ends)

    def search(self, context: Context, best: Incumbent, is_brief: bool = False) -> tuple[Array | None, EngineBound]:
        """A point, and a bound on those below the incumbent's ceiling."""
        program = self.presolved(best.ceiling)
        scaled = program.scaled(best.size)
        is_credible = program._is_credible(scaled, context)
        gap = best.gap(context.tolerance / GAP_MARGIN, program.conic.c)
        data = replace(scaled.data, named=context.engine, options=context.engine_options)
        y, value = data.search(gap, context.remaining, is_brief)
        bound = program._bound(scaled, value, best) if is_credible else -np.inf
        return self._point(program, scaled, y), EngineBound(data.engine, bound)

    def _point(self, presolved: "MixedConic", scaled: ScaledProgram, y: Array | None) -> Array | None:
        """The engine's point in this program's own terms."""
        if y is None:
            return None
        return y[: len(self.origin)] * scaled.columns + (presolved.origin - self.origin)

    def scaled(self, size: float) -> ScaledProgram:
        scaled = ScaledProgram.of(self.conic, self.integer, self.low, self.high, rounding(self.row_sizes), size)
        return replace(scaled, data=replace(scaled.data, exclusive=self.exclusive))

    def _bound(self, scaled: ScaledProgram, value: float, best: Incumbent) -> float:
        """The engine's value in the program's own terms, with its tolerances paid for."""
        conic = self.conic
        if np.isinf(value):
            return value
        if best.is_met_at_zero(value * scaled.cost + conic.c, ZERO * scaled.cost):
            return best.cost + scaled.left_out
        least = scaled.least(value)
        if not np.isfinite(least):
            return least
        return float(cancelled(np.array(self._on_grid(least) + conic.c), np.array(abs(conic.c))))

    def _on_grid(self, least: float) -> float:
        """A bound on the cost without its constant, raised where that cost takes only multiples of one step."""
        conic = self.conic
        if conic.P.nnz or conic.q[~self.integer].any():
            return least
        if not conic.q.any():
            return 0.0
        step = common_step(conic.q)
        return max(least, step * np.round(least / step)) if step else least

    def _is_credible(self, scaled: ScaledProgram, context: Context) -> bool:
        """Over a wide range, what is below an engine's tolerance can decide the answer. Two signs of that are sought:

        wide columns that are nearly dependent, as 1 and a timestamp are, and a relaxation that the engine gets wrong.
        """
        is_wide = (self.high - self.low) / scaled.columns > WIDE
        if not is_wide.any():
            return True
        if is_nearly_dependent(scaled.data.A[:, np.flatnonzero(is_wide)]):
            return False
        relaxed = replace(scaled.data, integer=np.zeros_like(scaled.data.integer), exclusive=self.exclusive[:0])
        _, value = relaxed.search(context.tolerance / GAP_MARGIN, context.remaining / 4)
        claimed = scaled.least(value) + self.conic.c
        allowed = context.tolerance * scaled.size
        for found in islice(findings(self.relaxation(), context), 4):
            proved = -np.inf if found.proof is None else found.proof.bound().value
            if proved > -np.inf and proved >= claimed - allowed:
                return True
        return False

    def search_near(self, x: Array, context: Context) -> Array | None:
        """A point from narrow ranges around x, in which nothing has to be relaxed. None if they are narrow already.

        Integers that were too large to keep whole become whole, with the others held. Otherwise big-Ms shrink.
        """
        whole = self.presolved(np.inf)
        is_loose = self.integer & (whole.scaled(np.inf).columns > 1)
        reach = WIDE / 2 * np.where(self.integer, 1, whole.conic.units.columns)
        if np.all(whole.high - whole.low <= 2 * reach):
            return None
        if is_loose.any():
            reach[self.integer & ~is_loose] = 0
        program = replace(self, low=x - reach, high=x + reach).presolved(np.inf)
        scaled = program.scaled(np.inf)
        y, _ = scaled.data.search(context.tolerance / GAP_MARGIN, context.remaining / 2)
        return self._point(program, scaled, y)


def _inequalities(conic: Conic) -> tuple[Sparse, Array]:
    rows = conic.cones.rows["nonneg"]
    A = conic.A[rows]
    A.eliminate_zeros()
    return A, conic.b[rows]


def _with_inequalities(conic: Conic, A: Sparse, b: Array) -> Conic:
    first = conic.cones.zero
    last = first + conic.cones.nonneg
    return replace(
        conic,
        A=sp.vstack([conic.A[:first], A, conic.A[last:]], format="csr"),
        b=np.concatenate([conic.b[:first], b, conic.b[last:]]),
        cones=replace(conic.cones, nonneg=len(b)),
    )


def common_step(values: Array) -> float:
    """A number of which all the values are whole multiples, to rounding, and not very large ones; or else 0."""
    values = np.unique(np.abs(values[values != 0]))
    if not len(values):
        return 0.0
    ratios = values / values[0]
    parts = 1  # into which the least value is divided
    while True:
        is_whole = is_nearly_whole(ratios * parts, ratios * parts)
        if is_whole.all():
            break
        fraction = Fraction(ratios[~is_whole][0]).limit_denominator(int(LARGEST))
        finer = lcm(parts, fraction.denominator)
        if not parts < finer <= LARGEST:
            return 0.0
        parts = finer
    return float(values[0] / parts) if ratios[-1] * parts <= LARGEST**2 else 0.0
