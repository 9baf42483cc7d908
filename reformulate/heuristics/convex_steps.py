"""Local minimisation under cones, where some constraints are not convex, as a bilinear matrix inequality is not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, largest
from ..certificates.conic import Conic
from ..convexity.conic_form import ConicForm
from ..convexity.epigraph import is_convex
from ..convexity.extremes import convex_terms
from ..forms.semidefinite import with_cones_for_eigenvalues, with_real_cones
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.values import Values
from ..programs.attempts import iterates
from ..programs.contract import Context
from ..programs.solution import Solution

MOST_STEPS = 300
MARGIN = 1e-7  # Each constraint is aimed at this share of its size inside, so that the last points are feasible.
FIRST_PRICE = 10.0  # of a miss, against a cost of size 1
HIGHEST_PRICE = 1e7
DISREGARD = 1e4  # The cost counts so many times less until a point is inside.
STEPS_BETWEEN_RETURNS = 10
MOST_RETURNS = 3
FIRM = 1e3  # the factor on both prices in a step that is only to get back inside
SETTLED = 1e-7  # a step that promises less than this ends the descent


@dataclass(frozen=True, eq=False)
class Station:
    """A point, the curved expressions there, and the solution that it came from, unless it is the start."""

    x: Array
    cost: float
    values: Values
    solution: Solution | None = None


@dataclass(frozen=True, eq=False)
class ConvexSteps:
    """What is convex stays. The rest is made linear at each point, and may be missed at a price. Length has one too.

    The conic program is compiled once, with a column among the `standins` for each of the `curved` expressions: the
    rest of the cost, rows with this much `room`, and matrices of these `orders`. The last is their largest miss.
    """

    model: Model
    context: Context
    curved: Nodes
    room: Array
    orders: list[int]
    conic: Conic
    standins: Array

    @classmethod
    def of(cls, model: Model, context: Context) -> "ConvexSteps | None":
        """None if there is no cone, or if one that is not semidefinite has curved arguments."""
        model = with_cones_for_eigenvalues(with_real_cones(model))
        graph = model.graph
        plain = tuple(cone for cone in model.memberships if cone.arguments.is_affine().all())
        matrices = [cone.matrix for cone in model.memberships if cone not in plain and cone.matrix is not None]
        if not 0 < len(plain) + len(matrices) == len(model.memberships):
            return None
        is_kept = model.rows.is_affine()
        is_kept[~model.equal] = is_convex(model.rows[~model.equal], model.ranges)
        convex, rest = convex_terms(model.objective, model)
        others = model.keeping(~is_kept)
        rows = others.inequalities
        room = MARGIN * np.append(others.equal, others.equal[others.equal])  # an equality has no inside
        curved = graph.concatenate([rest, rows, *matrices])
        orders = list(map(len, matrices))

        standins = graph.variables(len(curved) + 1)
        miss = standins[-1]
        form = ConicForm(model.keeping(is_kept).edited(memberships=plain).with_ranges_of(model))
        form.add("nonneg", miss + MARGIN)
        form.add("nonneg", miss + room - standins[1 : 1 + len(rows)])
        for block in _blocks(standins.ids[:-1], orders):
            form.semidefinite(standins.at(block) + miss * np.eye(len(block)))
        built = form.minimise(convex + standins[:1])
        if isinstance(built, str):
            return None
        conic, layout = built
        return cls(model, context, curved, room, orders, conic, np.searchsorted(layout.columns.ids, standins.ids))

    def __call__(self, start: Array, is_free: Array) -> Array:
        """First a point inside, with next to no regard for the cost, and then the best of a descent from there.

        Only a point with room to spare is returned. Far out, rounding alone would make others look feasible.
        """
        first = next(filter(self._is_inside, self._descent(self._at(start), DISREGARD)), None)
        if first is None:
            return start
        best = min([first, *filter(self._is_inside, self._descent(first))], key=lambda each: each.cost)
        corrected = best.solution.point if best.solution else None
        return start if corrected is None else corrected[: len(start)]

    def _descent(self, here: Station, disregard: float = 1.0) -> Iterator[Station]:
        """A step is taken if it gains a share of what it promised. A miss gets dearer for as long as it stays."""
        price = least_price = FIRST_PRICE
        stiffness = 1.0
        for count in range(MOST_STEPS):
            sizes = self._sizes(here)
            unit = disregard * self._unit_of_cost(here)
            found = self._step(here, here, sizes, price * unit, stiffness * unit)
            if found is None:
                return
            there, expected_cost, expected_miss = found
            miss = self._miss(here, sizes)
            is_start = here.solution is None  # which need not meet the convex constraints
            if not is_start and expected_miss > max(miss, 0) and price < HIGHEST_PRICE:
                price = least_price = 4 * price  # or the cost would draw it away, as it does a Lyapunov matrix to zero
                continue
            merit = here.cost / unit + price * miss
            promised = merit - expected_cost / unit - price * expected_miss
            gained = merit - there.cost / unit - price * self._miss(there, sizes)
            if gained < 0.5 * promised and (again := self._step(here, there, sizes, price * unit, stiffness * unit)):
                there = again[0]  # which has made up for the curvature that the first step met
                gained = merit - there.cost / unit - price * self._miss(there, sizes)
            if is_start or gained > 0.1 * promised:
                stiffness /= 3 if gained > 0.5 * promised else 1
                here = there
                yield here
            else:
                stiffness *= 4
            if expected_miss < 0 and count % STEPS_BETWEEN_RETURNS == 0:
                yield from self._returned(here, price * unit, stiffness * unit)
            if expected_miss > max(0.9 * miss, 0):
                if price >= HIGHEST_PRICE:
                    return
                price *= 2
            elif promised < SETTLED and not is_start:
                return
            elif self._miss(here, sizes) < 0:
                price = max(price / 2, least_price)

    def _returned(self, here: Station, price: float, stiffness: float) -> Iterator[Station]:
        """Short steps back inside. The descent's long ones stay just outside, and it may be cut short at any time."""
        for _ in range(MOST_RETURNS):
            if self._is_inside(here):
                return
            found = self._step(here, here, self._sizes(here), FIRM * price, FIRM * stiffness)
            if found is None:
                return
            here = found[0]
            yield here

    def _step(
        self, here: Station, anchor: Station, sizes: Array, price: float, stiffness: float
    ) -> tuple[Station, float, float] | None:
        """The next point, with the cost and the miss that the linear terms expect there."""
        if not np.isfinite(anchor.values.value).all():
            return None
        conic = self._linearised(here, anchor, sizes)
        size = len(here.x)
        weights = np.zeros(len(conic.q))
        weights[:size] = stiffness / self._units(here.x) ** 2
        q = conic.q - weights * np.pad(here.x, (0, len(weights) - size))
        q[self.standins[-1]] = price
        priced = replace(conic, P=sp.csr_array(conic.P + sp.diags_array(weights)), q=q)
        with suppress(cp.SolverError):
            for solution in islice(iterates(priced, self.context), 1):
                if solution.hint == "solved":
                    return self._at(solution.x[:size], solution), conic.cost(solution.x), solution.x[self.standins[-1]]
        return None

    def _linearised(self, here: Station, anchor: Station, sizes: Array) -> Conic:
        """In place of each stand-in, over its size: the plane with the slopes here, through the anchor's value."""
        width = len(self.conic.q)
        slopes = (sp.diags_array(1 / sizes) @ here.values.jacobian).tocoo()
        places = self.standins[:-1]
        tangents = sp.csr_array((slopes.data, (places[slopes.row], slopes.col)), (width, width))
        origin = np.zeros(width)
        origin[places] = anchor.values.value / sizes - slopes @ anchor.x
        kept = sp.diags_array(1.0 * ~np.isin(np.arange(width), places))
        return self.conic.substituted(sp.csr_array(kept + tangents), origin)

    def _at(self, x: Array, solution: Solution | None = None) -> Station:
        cost = np.nan_to_num(self.model.at(self.model.objective, x).value.item(), nan=np.inf)
        return Station(x, cost, self.model.at(self.curved, x), solution)

    def _unit_of_cost(self, here: Station) -> float:
        size = self.model.at(self.model.objective, here.x).value_sizes.item()
        return size if 0 < size < np.inf else 1.0  # a start need not be in its domain

    def _units(self, x: Array) -> Array:
        """For each variable, the size of the largest entry in its array."""
        units = np.ones(len(x))
        for array in self.model.arrays:
            is_own = np.isin(self.model.variables.ids, array.ids)
            units[is_own] = largest(x[is_own]) or 1.0
        return units

    def _sizes(self, here: Station) -> Array:
        """Those of the rows' terms. A matrix is scaled on both sides, and the cost not at all."""
        sizes = abs(here.values.jacobian) @ self._units(here.x) + np.abs(here.values.value)
        sizes = np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)
        for block in _blocks(sizes, self.orders):
            roots = np.sqrt(block.diagonal())
            block[:] = np.outer(roots, roots)
        sizes[0] = 1.0
        return sizes

    def _is_inside(self, here: Station) -> bool:
        return self._miss(here, self._sizes(here)) < 0

    def _miss(self, here: Station, sizes: Array) -> float:
        shares = here.values.value / sizes
        if not np.isfinite(shares).all():
            return np.inf
        rows = shares[1 : 1 + len(self.room)] - self.room
        matrices = (-np.linalg.eigvalsh(block + block.T)[0] / 2 for block in _blocks(shares, self.orders))
        return max(rows.max(initial=-MARGIN), *matrices, -MARGIN)


def _blocks(entries: Array, orders: list[int]) -> list[Array]:
    """Views of the square matrices with which the entries end."""
    starts = len(entries) - np.cumsum(np.array(orders[::-1], int) ** 2)[::-1]
    return [entries[start : start + order**2].reshape(order, order) for start, order in zip(starts, orders)]
