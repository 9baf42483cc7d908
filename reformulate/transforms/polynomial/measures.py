"""Polynomial problems as CVXPY trees, in the moments of a probability measure on the feasible set."""

from fractions import Fraction
from itertools import groupby, pairwise

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.polynomial import polynomial as poly

from ...arrays import Array, sparse
from ...certificates.cones import unfolding
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.replacing import affine_image, in_place_of, named
from ...writing.trees import Tree, constant, shaped, signed, times, total
from .isolation import Interval, Polynomial, enclosure, real_roots
from .moments_program import Moments
from .proof import CriticalPoints, as_float
from .relaxation import monomials


def moment_relaxation(draft: Draft, program: Moments) -> Draft:
    """There is an entry for each monomial. The answer is the measure's mean."""
    problem, relaxation = program.lowest()
    conic = relaxation.conic
    count = relaxation.count
    moments = cp.Variable(len(relaxation.keys), name="moments")
    rows = sp.hstack([sparse(conic.b[:, None]), -conic.A], "csr")
    basis = monomials(count, program.lowest_order)
    constraints = [moments[0] == 1, moments[np.searchsorted(relaxation.keys, basis[:, None] + basis)] >> 0]
    if conic.cones.zero:
        constraints.append(constant(rows[conic.cones.rows["zero"]]) @ moments == 0)
    if conic.cones.nonneg:
        constraints.append(constant(rows[conic.cones.rows["nonneg"]]) @ moments >= 0)
    for order, block in list(conic.cones.blocks)[1:]:
        constraints.append(shaped(constant(unfolding(order) @ rows[block]) @ moments, (order, order)) >> 0)
    mean = moments[np.searchsorted(relaxation.keys, monomials(count, 1)[1:])]
    own = slice(len(draft.model.variables))
    point = affine_image(problem.origin[own], problem.basis[own], mean)
    cost = named(draft.users_sign * np.append(conic.c, conic.q), "cost")
    return in_place_of(draft, cost @ moments, constraints, point)


def measure_on_intervals(draft: Draft, exact: CriticalPoints) -> Draft:
    """In one variable, semidefinite Hankel matrices describe the moments on an interval exactly (Markov and Lukács).

    Each feasible interval has its own. They are taken about the best point, since far from it they would cancel.
    """
    centre = float(f"{as_float(exact.candidates[0][1]):.2g}") if exact.candidates else 0.0
    cost = _about(exact.cost, centre)
    order = max(len(cost) // 2, 1)
    coefficients = named(draft.users_sign * np.pad(cost, (0, 2 * order + 1 - len(cost))), "coefficients")
    ends = np.reshape(_feasible_intervals(exact), (-1, 2)) - centre
    if not len(ends):
        nothing = cp.Variable(name="mass")
        return in_place_of(draft, nothing, [nothing == 1, nothing <= 0], nothing)
    parts = [cp.Variable(2 * order + 1, name="moments") for _ in ends]
    moments = total(parts)
    constraints = [moments[0] == 1]
    for part, (low, high) in zip(parts, ends):
        constraints += _on_interval(part, low, high)
    own_cost = signed(draft.users_sign, coefficients)
    atom = Computed(best_atom, (), _hankel(moments, order + 1), own_cost, cp.Constant(ends, name="ends"))
    point = total([atom, signed(centre, constant(abs(centre)))])
    return in_place_of(draft, coefficients @ moments, constraints, point)


def _about(polynomial: Polynomial, centre: float) -> Array:
    """The coefficients of p(centre + t), the lowest first. They are exact until they are rounded."""
    shifted = np.array([Fraction(0)])
    for coefficient in reversed(polynomial):
        shifted = poly.polyadd(np.convolve(shifted, np.array([Fraction(centre), Fraction(1)])), np.array([coefficient]))
    return np.array([as_float(each) for each in shifted])


def _feasible_intervals(exact: CriticalPoints) -> list[tuple[float, float]]:
    """The line falls into the limits' roots and the stretches between them, each of which is feasible or not."""
    roots = {as_float(root.low): root for limit in exact.limits for root in real_roots(limit)}
    pieces = []
    for low, high in pairwise([-np.inf, *sorted(roots), np.inf]):
        if low in roots:
            pieces.append((low, low, roots[low]))
        pieces.append((low, high, Interval(Fraction(_inside(low, high)), Fraction(0))))

    def is_feasible(piece: tuple[float, float, Interval]) -> bool:
        return all(enclosure(limit, piece[2])[0] <= 0 for limit in exact.limits)

    runs = [list(run) for holds, run in groupby(pieces, is_feasible) if holds]
    return [(run[0][0], run[-1][1]) for run in runs]


def _inside(low: float, high: float) -> float:
    if low > -np.inf:
        return (low + high) / 2 if high < np.inf else low + 1 + abs(low)
    return high - 1 - abs(high) if high < np.inf else 0.0


def _on_interval(moments: cp.Variable, low: float, high: float) -> list[cp.Constraint]:
    order = moments.size // 2
    finite = [end for end in (low, high) if np.isfinite(end)]
    constraints = [_hankel(moments, order + 1) >> 0]
    if finite:
        inside = poly.polyfromroots(finite) * (-1 if high < np.inf else 1)  # nonnegative just on the interval
        shifts = [moments[k : k + 2 * order - 1] for k in range(len(inside))]
        weighted = total([signed(c, times(constant(abs(c)), shift)) for c, shift in zip(inside.tolist(), shifts)])
        constraints.append(_hankel(weighted, order) >> 0)
    return constraints


def _hankel(moments: Tree, size: int) -> Tree:
    return moments[np.add.outer(np.arange(size), np.arange(size))]


@standalone
def best_atom(hankel: Array, coefficients: Array, ends: Array) -> float:
    # The measure sits at the intervals' ends, or at roots of the polynomial that its Hankel matrix sends to zero.
    kernel = np.linalg.eigh(hankel)[1][:, 0]
    places = [hankel[0, 1], *np.roots(kernel[::-1]).real, *ends[np.isfinite(ends)]]
    atoms = [np.clip(place, low, high) for place in places for low, high in ends]
    return min(atoms, key=lambda atom: np.polyval(coefficients[::-1], atom))
