"""Witnesses for conic programs: a dual point, a Farkas vector, a ray."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Sparse, largest
from .cones import Conic
from .proof import Bound, Proof

# A ray or a Farkas vector must be exact for data within this relative distance of the program's.
BACKWARD_ERROR = 1e-9

# A dual's residual is charged over a box this many times the size of the point.
REACH = 10

CONIC_FORM = "the conic form of the convex atoms"


@dataclass(frozen=True, eq=False)
class DualPoint(Proof):
    """The Lagrangian at (x, z), less the most that its slope can gain over a box around x.

    The box also covers `extent`, the sizes of another point that matters.
    """

    conic: Conic
    x: Array
    z: Array
    extent: Array | float = 0.0

    recomputes = "the bound, from the conic dual"
    trusts = (CONIC_FORM, "that the dual's rounding residual does not matter at points much larger than this one")

    def bound(self) -> Bound:
        conic, x = self.conic, self.x
        if not (np.isfinite(x).all() and np.isfinite(self.z).all()):
            return Bound()
        z, unit = conic.cones.member(self.z, dual=True), self.unit()
        Px = conic.P @ x
        slope = Px + conic.q + conic.A.T @ z
        lagrangian = slope @ x - x @ Px / 2 - conic.b @ z
        charge = REACH * np.abs(slope) @ (np.abs(x) + unit + self.extent)
        effects = np.abs(conic.q) * unit + conic.P.diagonal() * unit**2
        if not (effects > 0).any():
            return Bound() if effects.any() else Bound(conic.c)  # NaN, or no cost at all
        resolution = 1e-11 * effects[effects > 0].min()
        if not charge <= 1e-5 * abs(lagrangian) + 1e3 * resolution:  # too far from dual feasible to say anything
            return Bound()
        return Bound(float(conic.c + lagrangian - charge), float(resolution), asymptotic=not conic.cones.is_polyhedral)

    def unit(self) -> Array:
        """Each variable's typical size, lowered where the whole solution is smaller than typical."""
        units = self.conic.units
        sides = np.abs(self.conic.b / units.rows)
        return units.columns * min(1.0, max(largest(self.x / units.columns), sides[sides > 0].min(initial=1.0)))


class Potentials(DualPoint):
    recomputes = "the bound, from the nodes' potentials"


@dataclass(frozen=True, eq=False)
class EmptyLevelSet(Proof):
    """The dual point keeps some constraint of the set {objective <= level} violated at every feasible point."""

    level: float
    violation: DualPoint
    resolution: float

    recomputes = "the bound, from a conic dual which shows that no point reaches that level"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        least = self.violation.bound()
        return Bound(self.level, self.resolution, asymptotic=True) if least.value > 0.1 * least.resolution else Bound()


@dataclass(frozen=True, eq=False)
class Farkas(Proof):
    """z in the dual cone with A'z = 0 and b'z < 0: the constraints contradict each other."""

    conic: Conic
    z: Array

    recomputes = "that the constraints contradict each other, from a Farkas vector"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        A, b = self.conic.A, self.conic.b
        if not np.isfinite(self.z).all():
            return Bound()
        z = self.conic.cones.member(self.z, dual=True)
        size = abs(A).T @ np.abs(z)
        error = largest((A.T @ z)[size > 0] / size[size > 0])
        is_clear = error <= BACKWARD_ERROR and -b @ z > (10 * error + 1e-13) * (np.abs(b) @ np.abs(z))
        return Bound(np.inf) if is_clear else Bound()


def recedes(conic: Conic, direction: Array) -> bool:
    """Whether feasible points stay feasible however far they move in this direction."""
    is_finite = bool(np.isfinite(direction).all())
    return is_finite and conic.cones.holds(-conic.A @ direction, abs(conic.A) @ np.abs(direction), BACKWARD_ERROR)


@dataclass(frozen=True, eq=False)
class Ray(Proof):
    """A direction in which the constraints allow any step and the cost falls in proportion."""

    conic: Conic
    direction: Array

    recomputes = "a ray along which the cost falls without end"
    trusts = (CONIC_FORM,)

    def bound(self) -> Bound:
        P, q, d = self.conic.P, self.conic.q, self.direction
        is_flat = np.all(np.abs(P @ d) <= 1e-12 * (abs(P) @ np.abs(d)))
        falls = -q @ d > 10 * BACKWARD_ERROR * (np.abs(q) @ np.abs(d))
        return Bound(unreached=bool(is_flat and falls and recedes(self.conic, d)))


@dataclass(frozen=True, eq=False)
class Ratio:
    """Minimise numerator / denominator over a conic set. Each is affine, with its constant last."""

    feasible: Conic
    numerator: Array
    denominator: Array

    def excess(self, level: float) -> Conic:
        """The program that minimises numerator - level * denominator."""
        difference = self.numerator - level * self.denominator
        return replace(self.feasible, q=difference[:-1], c=float(difference[-1]))

    def substituted(self, basis: Sparse, origin: Array) -> "Ratio":
        top, bottom = (np.append(f[:-1] @ basis, f[-1] + f[:-1] @ origin) for f in (self.numerator, self.denominator))
        return Ratio(self.feasible.substituted(basis, origin), top, bottom)

    def limit(self, direction: Array) -> float:
        return float(self.numerator[:-1] @ direction / (self.denominator[:-1] @ direction))


@dataclass(frozen=True, eq=False)
class Horizon(Proof):
    """The ratio tends to a limit along a ray, and by the dual point (x, z) exceeds it everywhere."""

    ratio: Ratio
    direction: Array
    x: Array
    z: Array

    recomputes = "a ray along which the ratio tends to the bound, and a dual that keeps every point above it"
    trusts = DualPoint.trusts

    def bound(self) -> Bound:
        ratio, direction = self.ratio, self.direction
        if not (ratio.denominator[:-1] @ direction > 0 and recedes(ratio.feasible, direction)):
            return Bound()
        level, x, z = ratio.limit(direction), self.x, ratio.feasible.cones.member(self.z, dual=True)
        excess, reach = ratio.excess(level), np.append(np.abs(x) + ratio.feasible.units.columns, 1)
        margin = excess.c - excess.b @ z
        charge = np.abs(excess.q + excess.A.T @ z) @ reach[:-1]
        size = abs(ratio.numerator[-1]) + abs(level * ratio.denominator[-1]) + np.abs(excess.b) @ np.abs(z)
        terms = (np.abs(ratio.numerator) + np.abs(level * ratio.denominator)) @ reach
        return Bound(level, unreached=True) if margin > 1e3 * charge + 1e-7 * size + 1e-9 * terms else Bound()
