"""A polynomial in one variable, bounded at the roots where its least value can lie."""

from dataclasses import dataclass
from math import comb, factorial

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyfromroots

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class CriticalPoints(Proof):
    """A polynomial's least value where others are at most zero: at a root of its derivative or of one of them."""

    cost: Polynomial
    limits: tuple[Polynomial, ...]

    recomputes = "the bound, from the real roots of the derivative and of the constraints"

    def candidates(self) -> Array:
        """The roots that may be feasible, cheapest first; and in a second row, how far each may be off."""
        found = np.hstack([np.zeros((2, 1)), *map(_roots, (self.cost.deriv(), *self.limits))])
        for limit in self.limits:
            found = found[:, ~(_least_near(limit, *found) > 1e-9 * _terms(limit, found[0]))]
        return found[:, np.argsort(self.cost(found[0]))]

    def escape(self) -> float:
        """A direction in which the cost falls without end and every limit holds, or 0."""

        def far(polynomial: Polynomial, side: float) -> float:
            return polynomial.coef[-1] * side ** polynomial.degree()

        sides = (side for side in (1.0, -1.0) if all(far(limit, side) <= 0 for limit in self.limits))
        return next((side for side in sides if self.cost.degree() > 0 and far(self.cost, side) < 0), 0.0)

    def bound(self) -> Bound:
        if self.escape():
            return Bound(unreached=True)
        roots, errors = self.candidates()
        if not np.isfinite(errors).all():
            return Bound()
        if not len(roots):
            return Bound(np.inf)
        # Far from the origin the expanded terms cancel, and that loss is charged, not forgiven.
        noise, typical = _noise(self.cost, roots), np.abs(self.cost.coef[self.cost.coef != 0])
        least = np.min(_least_near(self.cost, roots, errors) - noise)
        return Bound(float(least), float(min(100 * noise[0], 1e-9 * typical.min(initial=np.inf))) + 1e-300)


def _terms(polynomial: Polynomial, x: Array) -> Array:
    return Polynomial(np.abs(polynomial.coef))(np.abs(x))


def _noise(polynomial: Polynomial, x: Array) -> Array:
    return 4 * len(polynomial) * EPS * _terms(polynomial, x)


def _taylor(polynomial: Polynomial, x: Array) -> list[Array]:
    """The sizes of its coefficients about x, from the linear one on."""
    return [np.abs(polynomial.deriv(k)(x)) / float(factorial(k)) for k in range(1, len(polynomial))]


def _least_near(polynomial: Polynomial, x: Array, radius: Array) -> Array:
    return polynomial(x) - sum(size * radius**k for k, size in enumerate(_taylor(polynomial, x), 1))


def _are_all(roots: Array, polynomial: Polynomial) -> bool:
    """Whether multiplying these roots out gives the polynomial back, so that none is missing."""
    rebuilt, sizes = (polyfromroots(each) * polynomial.coef[-1] for each in (roots, -np.abs(roots)))
    return bool(np.all(np.abs(rebuilt - polynomial.coef) <= 1e-7 * np.abs(sizes)))


def _roots(polynomial: Polynomial) -> Array:
    """The roots that may be real, and for each a radius within which an exact one lies. Zero is left out."""
    polynomial = Polynomial(polynomial.coef[np.argmax(polynomial.coef != 0) :])
    rough, slope = polynomial.roots().astype(complex), polynomial.deriv()
    z = rough
    for _ in range(4):  # eigenvalues are accurate only beside the largest, so small roots need Newton's steps
        moved = z - polynomial(z) / slope(z)
        z = np.where(np.abs(polynomial(moved)) < np.abs(polynomial(z)), moved, z)
    if not (_are_all(rough, polynomial) or _are_all(z, polynomial)):
        return np.array([[0], [np.inf]])
    miss, degree = np.abs(polynomial(z)) + _noise(polynomial, z), polynomial.degree()
    radii = [(comb(degree, k) * miss / size) ** (1 / k) for k, size in enumerate(_taylor(polynomial, z), 1)]
    radius = np.fmin.reduce([np.full(len(z), np.inf), *radii])
    return np.array([z.real, radius])[:, ~(np.abs(z.imag) > radius)]
