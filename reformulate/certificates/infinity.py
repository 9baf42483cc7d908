"""Conic programs whose optimum lies at infinity, along a direction that costs nothing and loosens some cones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..compensated import accurate_affine
from .cones import Cones
from .conic import Conic
from .duals import DualPoint
from .proof import Bound, Proof
from .rounding import is_rounding

# In typical units, a row whose price is this many times its slack is taken to be tight at every optimum.
PRICED = 1e5
LEAST_SLACK = 1e-12  # in typical units; what is below it says nothing more


@dataclass(frozen=True, eq=False)
class Limit:
    """Far along `direction`, each cone that it loosens asks only that its signed rows be positive."""

    conic: Conic
    direction: Array

    @cached_property
    def moved(self) -> Array | None:
        """The rows that change, or None if the direction changes the cost or tightens a cone."""
        conic = self.conic
        d = self.direction
        # Below the constraints' rows come the cost's, which may not move at all.
        rows = sp.vstack([-conic.A, conic.P, conic.q[None]], format="csr")
        allowed_sign = np.append(conic.cones.loosening, np.zeros(len(d) + 1))
        drift = rows @ d
        is_moved = ~is_rounding(drift, abs(rows) @ np.abs(d))
        is_loosening = drift * allowed_sign > 0
        return is_moved[: conic.cones.size] if is_loosening[is_moved].all() else None

    @cached_property
    def _is_loosened(self) -> Array:
        """Which rows belong to a curved cone that the direction loosens."""
        assert self.moved is not None
        cones = self.conic.cones
        return np.isin(cones.owner, cones.owner[self.moved]) & (cones.owner >= cones.linear)

    @cached_property
    def _signs(self) -> Array:
        """The rows of the loosened cones that remain, as inequalities."""
        assert self.moved is not None
        return np.flatnonzero(self._is_loosened & self.conic.cones.is_signed & ~self.moved)

    @cached_property
    def selection(self) -> Sparse:
        """The rows of the limiting program among the original's. It is a relaxation."""
        cones = self.conic.cones
        whole = np.flatnonzero(~self._is_loosened)
        rows = np.concatenate([whole[: cones.linear], self._signs, whole[cones.linear :]])
        return sp.eye_array(cones.size, format="csr")[rows]

    @cached_property
    def program(self) -> Conic:
        conic = self.conic
        cones = conic.cones
        is_whole = ~self._is_loosened
        exp_x, _, _ = cones.triples("exp")
        power_x, _, _ = cones.triples("power")
        remaining = Cones(
            zero=cones.zero,
            nonneg=cones.nonneg + len(self._signs),
            soc=cones.soc[is_whole[cones.heads]],
            psd=cones.psd,
            exp=int(is_whole[exp_x].sum()),
            power=cones.power[is_whole[power_x]],
        )
        return replace(conic, A=self.selection @ conic.A, b=self.selection @ conic.b, cones=remaining)

    def prices(self, x: Array, z: Array) -> tuple[Array, Array]:
        """For each remaining sign: its multiplier over its slack, in typical units; and if it must be strict.

        That is so in exp(x) <= z, and in u v >= ‖w‖² or a power cone with a constant in w.
        """
        conic = self.conic
        cones = conic.cones
        signs = self._signs
        unit = conic.units.rows[signs]
        slack = (conic.b - conic.A @ x)[signs] / unit
        price = (self.selection.T @ z)[signs] * unit / conic.units.cost
        is_constant = np.diff(conic.A.indptr) == 0
        is_anchor = is_constant & (conic.b != 0) & (cones.loosening == 0)
        is_strict = np.isin(cones.owner[signs], cones.owner[is_anchor])
        return price / np.maximum(slack, LEAST_SLACK), is_strict


@dataclass(frozen=True, eq=False)
class AtInfinity(Proof):
    """A proof about the limiting program. If it prices a sign that must be strict, no point attains its optimum."""

    limit: Limit
    inner: Proof
    x: Array | None = None  # the limiting program's optimum, if `inner` is its dual

    recomputes = "a direction in which some terms vanish at no cost, and the bound of the problem without them"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        afresh = Limit(self.limit.conic, self.limit.direction)  # without what the solve has cached
        if afresh.moved is None:
            return Bound()
        bound = self.inner.bound()
        if self.x is None or not isinstance(self.inner, DualPoint) or not np.isfinite(bound.value):
            return bound
        if not _are_complementary(self.limit.program, self.x, self.inner.z):
            return bound
        ratio, is_strict = self.limit.prices(self.x, self.inner.z)
        return replace(bound, unreached=bool(np.any(is_strict & (ratio > PRICED))))


def _are_complementary(conic: Conic, x: Array, z: Array) -> bool:
    """Whether x is feasible and every priced cone is tight, to rounding. Any gap could hide a floor, however low."""
    slack = accurate_affine(conic.b, (conic.A, -x))
    size = np.abs(conic.b) + abs(conic.A) @ np.abs(x)
    cones = conic.cones
    is_feasible = is_rounding(cones.member(slack) - slack, cones.totals(size))
    is_tight = is_rounding(cones.totals(z * slack), cones.totals(np.abs(z) * size))
    return bool(is_feasible.all() and is_tight.all())
