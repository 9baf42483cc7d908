"""Newton's method on the optimality conditions of a smooth problem, which both finds multipliers and checks them.

The point is optimal only to within a tolerance, so it is moved until the priced rows are tight. Multipliers are
accepted if they balance each entry of the gradient there, and still do when those rows are loosened by their rounding.
The second test is the one that fails where no multiplier exists, and a huge one only imitates it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..arrays import EPS, Array, Sparse, largest
from ..certificates.rounding import rounding
from ..errors import TooLarge
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.values import Values
from .balance import Linearised, OptimalityConditions, Solved

# The share of an entry's terms that may stay unbalanced. For a small multiplier, steps go on towards the second.
BALANCED = 1e-4
SHARP = 1e-6
MOST_STEPS = 25
LEAST_DAMPING = 1e-6
SMALL = 200  # rows and variables of a Jacobian that is faster when dense


@dataclass(frozen=True, eq=False)
class Smooth:
    """Minimise `objective` subject to rows <= 0, or == 0 where `equal`."""

    variables: Nodes
    objective: Nodes
    rows: Nodes
    equal: Array

    @classmethod
    def of(cls, model: Model) -> "Smooth":
        """The model's rows, and then its variables' limits."""
        limits = model.limits_of(True)
        rows = model.graph.concatenate([model.rows, limits])
        return cls(model.variables, model.objective, rows, np.append(model.equal, np.zeros(len(limits), bool)))

    def at(self, x: Array) -> "Point":
        return Point(self, x, Values(self.objective, self.variables, x), Values(self.rows, self.variables, x))


@dataclass(frozen=True, eq=False)
class Point:
    """A smooth problem's values and derivatives at x."""

    problem: Smooth
    x: Array
    cost: Values
    rows: Values

    def moved(self, step: Array) -> "Point":
        x = self.x + step
        x[np.abs(x) <= 1e-9 * np.abs(step)] = 0  # a bound of zero is often the edge of a domain too
        return Point(self.problem, x, self.cost.moved(x), self.rows.moved(x))

    @cached_property
    def slope(self) -> Array:
        return self.cost.gradient()

    @cached_property
    def slope_sizes(self) -> Array:
        return self.cost.gradient_sizes()

    @cached_property
    def linearised(self) -> Linearised:
        is_small = len(self.problem.rows) + len(self.x) <= SMALL
        J = self.rows.dense_jacobian(np.arange(len(self.x))) if is_small else self.rows.jacobian
        return Linearised(self.slope, J, -self.rows.value, self.rows.value_sizes, self.problem.equal)

    @cached_property
    def magnitudes(self) -> Array | Sparse:
        return abs(self.linearised.J)

    def forces(self, multipliers: Array) -> Array:
        """For each variable, the size of the terms in the Lagrangian's gradient."""
        return self.slope_sizes + np.abs(multipliers) @ self.magnitudes

    def conditions(self, forces: Array, hessian: Sparse | None = None, damping: float = 0.0) -> OptimalityConditions:
        cost_size = float(forces @ np.abs(self.x)) or 1.0
        # A variable that bears no force yet is given one that would matter to the cost.
        lengths = np.where(self.x == 0, largest(self.x) or 1.0, np.abs(self.x))
        forces = np.where(forces > 0, forces, cost_size / lengths)
        if hessian is not None and hessian.diagonal().any():
            bends = np.abs(hessian.diagonal())
            # Far from the origin the cost's terms overstate how much it varies, and its curvature does not.
            variation = np.sum(forces**2 / bends, where=bends > 0)
            cost_size = min(cost_size, variation + abs(self.cost.value[0]))
        return OptimalityConditions(self.linearised, forces, cost_size, hessian, damping)

    def hessian(self, multipliers: Array) -> Sparse | None:
        with suppress(TooLarge):
            return sp.csr_array(self.cost.hessian() + self.rows.hessian(multipliers))
        return None

    def holds(self, multipliers: Array, precision: Array) -> bool:
        """Whether no row is violated, and the priced ones are tight."""
        is_tight = self.problem.equal | (multipliers != 0)
        misses = np.where(is_tight, np.abs(self.rows.value), self.rows.value)
        return bool(np.all(misses <= precision))

    def imbalance(self, multipliers: Array, least_sizes: Array | float, noise: Array | float) -> float:
        """The largest share of its terms by which an entry of the Lagrangian's gradient misses zero."""
        sizes = self.slope_sizes + self.rows.gradient_sizes(multipliers) + least_sizes
        if not np.isfinite(sizes.sum() + self.cost.value[0] + self.rows.value.sum()):
            return np.inf
        misses = np.abs(self.slope + self.rows.gradient(multipliers)) - noise
        return float(np.max(misses / sizes, initial=0, where=misses > 0))


def settled(
    start: Point, multipliers: Array | None = None, least_forces: Callable[[Array], Array | float] = lambda _: 0.0
) -> Solved | None:
    """Checked multipliers, from rough ones or from none, with the step from the start to where they hold.

    `least_forces` of the multipliers count among each variable's terms, though no row shows them.
    """
    if not np.isfinite(start.slope_sizes).all():
        return None
    if multipliers is None:
        multipliers = start.conditions(start.slope_sizes).estimate()
    here = start
    best = None
    best_imbalance = BALANCED
    history = [np.inf] * 3
    for count in range(MOST_STEPS):
        is_first = count == 0  # most points are good enough without curvature, which is costly
        hessian = None if is_first else here.hessian(multipliers)
        damping = max(0.03**count, LEAST_DAMPING)
        forces = here.forces(multipliers) + least_forces(multipliers)
        found = here.conditions(forces, hessian, damping).solve(multipliers)
        if found is None and is_first:
            continue
        if found is None:
            break
        multipliers = found.multipliers
        probe = _loosening(here, found)
        there = here.moved(found.step + probe)
        noise = 0.0 if hessian is None else abs(hessian) @ rounding(np.abs(here.x) + np.abs(found.step))
        # Where a slope has no terms to cancel, as that of x⁴ at zero, its size at the start is the measure.
        imbalance = there.imbalance(multipliers, start.slope_sizes + least_forces(multipliers), noise)
        precision = found.precision + here.magnitudes @ (2 * np.abs(probe))
        is_better = imbalance <= best_imbalance and there.holds(multipliers, precision)
        if is_better and (is_first or _costs_no_more(there, start, multipliers, probe)):
            best = replace(found, step=here.x - start.x + found.step)
            best_imbalance = imbalance
        is_sharp = best_imbalance <= max(SHARP, BALANCED / 2 * found.least_share)
        is_stalled = imbalance > 0.5 * history[-3]
        if is_sharp or is_stalled:
            break
        history.append(imbalance)
        if not is_first:
            here = here.moved(found.step)
    return best


def _loosening(point: Point, found: Solved) -> Array:
    """The step that gains what the priced rows' rounding is worth.

    Where rows are nearly parallel, the equations all but ignore the way along them. So that part is lengthened.
    """
    J = point.linearised.J
    multipliers = found.multipliers
    shifts = np.sign(multipliers) * EPS * point.rows.value_sizes
    step = found.rows.response(shifts)
    missing = shifts - J @ step
    if not multipliers @ missing > BALANCED * (multipliers @ shifts):
        return step
    along = found.rows.response(missing)
    gain = multipliers @ (J @ along)
    return step + along * (multipliers @ missing) / gain if gain > 0 else step


def _costs_no_more(there: Point, start: Point, multipliers: Array, probe: Array) -> bool:
    """Whether the steps have stayed by the optimum, and not gone to some other stationary point."""
    rise = there.cost.value[0] - start.cost.value[0] - 2 * there.slope_sizes @ np.abs(probe)
    return bool(rise <= BALANCED * (start.forces(multipliers) @ np.abs(start.x) + abs(start.cost.value[0])))
