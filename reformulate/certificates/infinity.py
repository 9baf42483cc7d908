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
        conic, d = self.conic, self.direction
        maps = sp.vstack([-conic.A, conic.P, conic.q[None]], format="csr")
        drift, signs = maps @ d, np.append(conic.cones.loosening, np.zeros(len(d) + 1))
        moved = ~is_rounding(drift, abs(maps) @ np.abs(d))
        return moved[: conic.cones.size] if np.all((drift * signs > 0)[moved]) else None

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The rows of the cones that stay whole, and those that remain, as signs, of the loosened ones."""
        cones = self.conic.cones
        assert self.moved is not None
        is_loosened = np.isin(cones.owner, cones.owner[self.moved]) & (cones.owner >= cones.zero + cones.nonneg)
        is_signed = cones.loosening > 0
        is_signed[cones.triples("exp")[1]] = True
        return np.flatnonzero(~is_loosened), np.flatnonzero(is_loosened & is_signed & ~self.moved)

    @cached_property
    def selection(self) -> Sparse:
        """The rows of the limiting program among the original's. It is a relaxation."""
        (whole, signs), linear = self._rows, self.conic.cones.zero + self.conic.cones.nonneg
        return sp.eye_array(self.conic.cones.size, format="csr")[np.r_[whole[:linear], signs, whole[linear:]]]

    @cached_property
    def program(self) -> Conic:
        cones, (whole, signs) = self.conic.cones, self._rows
        soc, exp, power = (
            np.isin(first, whole) for first in (cones.heads, cones.triples("exp")[0], cones.triples("power")[0])
        )
        rest = Cones(
            cones.zero, cones.nonneg + len(signs), cones.soc[soc], cones.psd, int(exp.sum()), cones.power[power]
        )
        return replace(self.conic, A=self.selection @ self.conic.A, b=self.selection @ self.conic.b, cones=rest)

    def prices(self, x: Array, z: Array) -> tuple[Array, Array]:
        """For each remaining sign: its multiplier over its slack, in typical units; and if it must be strict.

        That is so in exp(x) <= z, and in u v >= ‖w‖² or a power cone with a constant in w.
        """
        conic, cones, signs = self.conic, self.conic.cones, self._rows[1]
        slack, unit = (conic.b - conic.A @ x)[signs], conic.units.rows[signs]
        price = (self.selection.T @ z)[signs] * unit / conic.units.cost
        is_anchor = (np.diff(conic.A.indptr) == 0) & (conic.b != 0) & (cones.loosening == 0)
        return price / np.maximum(slack / unit, LEAST_SLACK), np.isin(cones.owner[signs], cones.owner[is_anchor])


@dataclass(frozen=True, eq=False)
class AtInfinity(Proof):
    """A proof about the limiting program. If it prices a sign that must be strict, no point attains its optimum."""

    limit: Limit
    inner: Proof
    x: Array | None = None  # the limiting program's optimum, if `inner` is its dual

    recomputes = "a direction in which some terms vanish at no cost, and the bound of the problem without them"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        if Limit(self.limit.conic, self.limit.direction).moved is None:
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
