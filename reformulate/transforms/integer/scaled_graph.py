"""A smooth model in the numbers that SCIP handles: about a near origin, and with a unit for every node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.rounding import rounding
from ...errors import NoReformulation
from ...graph.folding import Layer, layers_of
from ...graph.intervals import most_of_multiple
from ...graph.model import Model
from ...graph.narrowing import GIVE, narrow_ranges
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import Substitution
from .incumbent import Incumbent
from .presolve import whole_between
from .scaling import (
    LARGEST,
    SMALLEST,
    SMALLEST_COST,
    WIDE,
    ZERO,
    cost_unit,
    far_origin,
    give_for_faint_limits,
    lowered,
    power_of_two,
    raised,
)

ROW = 100.0  # what a row's terms are scaled to, since the tolerance is absolute
EXTREME = 1e150  # a unit whose square would overflow
PINNED = 100 * GIVE  # a range that is narrower than this share of its ends is one number


@dataclass(frozen=True, eq=False)
class ScaledSums:
    """Sums in the `units` of each, without their constants and their faint terms. Those add from `least` to `most`.

    Each weight is for its node in that node's unit.
    """

    terms: Terms
    units: Array
    least: Array
    most: Array


class ScaledGraph:
    """A relaxation of a model, for the points below the incumbent's ceiling.

    start  The incumbent, counted from `origin`; NaN where it is not known.
    units  For each node of the graph. SCIP is handed the node divided by it.
    ends   For each node of the graph, its range.
    """

    def __init__(self, model: Model, best: Incumbent, start: Array) -> None:
        self.best = best
        ranges = narrow_ranges(model, best.ceiling_for_ranges)
        self.origin = _origin(*ranges.of(model.variables), model.integer)
        self.start = start - self.origin
        self._gives = rounding(np.nan_to_num(model.at(model.rows, self.origin).value_sizes, posinf=0))
        if self.origin.any():
            model = _shifted(model, self.origin)
            ranges = narrow_ranges(_with_gives(model, self._gives), best.ceiling_for_ranges)
        self.model = model

        nodes = model.graph.concatenate([model.variables, model.parts()])
        low, high = ranges.of(nodes)
        self.ends = np.full((2, model.graph.size), np.nan)
        self.ends[:, nodes.ids] = np.sort([low, high], axis=0)  # where they cross, the rows still show that
        self._sizes = np.abs(model.at(model.expressions, self.start).all)
        self.units = self._node_units()
        if not np.all(np.abs(np.log(self.units)) < np.log(EXTREME)):
            raise NoReformulation("Some term is too large or too small for SCIP to search.")

    # Units.

    def _node_units(self) -> Array:
        model = self.model
        ids = model.variables.ids
        natural = np.where(model.integer, 1.0, self._natural_units(ids))
        units = np.ones(len(self._sizes))
        units[ids] = np.where(np.isinf(natural), 1.0, natural)
        self._pass_up(units)
        is_open = ~np.isfinite(self.ends[:, ids]).all(axis=0)
        is_unknown = np.isinf(natural) | self._is_faint(units)
        is_fitted = (is_unknown | is_open) & ~model.integer
        if is_fitted.any():
            fitted = self._fitted_units(model.variables[is_fitted], units)
            kept = np.maximum(natural[is_fitted], power_of_two(fitted / WIDE))
            units[ids[is_fitted]] = np.where(is_unknown[is_fitted], fitted, kept)
            self._pass_up(units)
        return units

    def _is_faint(self, units: Array) -> Array:
        """The variables that SCIP would see in none of the constraints that link them to others."""
        rows = self.model.rows
        terms = rows.terms()
        terms = terms.select(terms.varying().counts > 1)
        effects = np.abs(terms.weight) * units[terms.node]
        is_seen = effects > SMALLEST * terms.spread(terms.most(effects))
        ids = self.model.variables.ids
        return np.isin(ids, terms.node) & ~np.isin(ids, rows.graph.below(terms.node[is_seen]))

    def _natural_units(self, ids: Array) -> Array:
        """The size at the start, or else the reach of the range. Infinite where there is neither."""
        reach = np.abs(self.ends[:, ids]).max(axis=0)
        size = self._sizes[ids]
        least = np.where(np.isfinite(reach), reach / WIDE, 0)
        is_telling = size > SMALLEST * least
        natural = np.where(is_telling, np.maximum(size, least), reach)
        return np.where(np.isfinite(natural) & (natural > 0), power_of_two(np.nan_to_num(natural)), np.inf)

    def _fitted_units(self, unknown: Nodes, units: Array) -> Array:
        """Those that make these variables about as large as the other terms in their sums."""
        sums = self.model.parts(Kind.SUM).terms()
        is_unknown = np.isin(sums.node, unknown.ids)
        others = sums.most(np.abs(sums.weight) * units[sums.node] * ~is_unknown)
        A = sp.csr_array(sums[is_unknown].matrix(unknown.ids))
        return power_of_two(Conic.linear(np.zeros(len(unknown)), 0.0, A, others, Cones(nonneg=sums.size)).units.columns)

    @np.errstate(all="ignore")
    def _pass_up(self, units: Array) -> None:
        for layer in layers_of(self.model.expressions):
            units[layer.ids] = self._units_of(layer, layer.children.take(units))

    def _units_of(self, layer: Layer, inner: Array) -> Array | float:
        children = layer.children
        match layer.kind:
            case Kind.SUM:
                return power_of_two(children.most(np.abs(children.weight) * inner))
            case Kind.PRODUCT:
                return children.fold(np.multiply, inner**children.weight)
            case Kind.ABS:
                return inner
            case Kind.ENTROPY:
                return inner[::2]
            case Kind.EXP:
                return np.nan_to_num(self._natural_units(layer.ids), posinf=1.0)
        return 1.0

    # What SCIP is handed.

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """The variables', in their units."""
        model = self.model
        low, high = self.ends[:, model.variables.ids] / self.units[model.variables.ids]
        first, last = whole_between(low, high)
        low = np.where((low > -SMALLEST) & (low < 0), -SMALLEST, low)  # or SCIP could take it for the typed limit
        high = np.where((high > 0) & (high < SMALLEST), SMALLEST, high)
        is_whole = model.integer & (first <= last)
        return lowered(np.where(is_whole, first, low)), raised(np.where(is_whole, last, high))

    @cached_property
    def rows(self) -> ScaledSums:
        terms = self.model.rows.terms()
        peaks = terms.most(np.abs(terms.weight) * self.units[terms.node])
        sizes = terms.total(np.abs(terms.weight) * self._sizes[terms.node])
        sizes = np.where(sizes > 0, np.clip(sizes, peaks * ROW / LARGEST, peaks), peaks)
        return self._scaled(terms, power_of_two(sizes / ROW), SMALLEST)

    @property
    @np.errstate(invalid="ignore")
    def row_limits(self) -> tuple[Array, Array]:
        """A point may miss a row by the rounding of what cancels at the origin, and by enough to show a faint limit."""
        gives = self._gives / self.rows.units
        gives[gives < ZERO / 10] = 0
        ids = np.unique(self.rows.terms.node)
        is_whole = np.isin(ids, self.model.variables.ids[self.model.integer])
        gives += give_for_faint_limits(sp.csr_array(self.rows.terms.matrix(ids)), -self.rows.least, gives, is_whole)
        return np.where(self.model.equal, -self.rows.most - gives, -np.inf), gives - self.rows.least

    @cached_property
    def cost(self) -> ScaledSums:
        terms = self.model.objective.terms()
        effects = np.abs(terms.weight) * self.units[terms.node] * (terms.node != ONE)
        return self._scaled(terms, np.array([cost_unit(effects, self.best.size)]), SMALLEST_COST)

    def _scaled(self, terms: Terms, units: Array, smallest: float) -> ScaledSums:
        weights = terms.weight / terms.spread(units)
        scaled = terms.with_weights(weights * self.units[terms.node])
        is_kept = (terms.node != ONE) & (np.abs(scaled.weight) >= smallest)
        ends = self.ends[:, terms.node]
        least = -terms.total(most_of_multiple(-weights * ~is_kept, *ends))
        most = terms.total(most_of_multiple(weights * ~is_kept, *ends))
        return ScaledSums(scaled[is_kept], units, least, most)

    @property
    def ceiling(self) -> float:
        """The incumbent's as a limit on the terms of `cost`, and a unit more, so that SCIP has room to meet it."""
        return self.best.ceiling / self.cost.units.item() - self.cost.least.item() + 1

    # The way back.

    def point(self, y: Array) -> Array:
        x = y * self.units[self.model.variables.ids] + self.origin
        return np.where(self.model.integer, np.round(x), x)

    def bound(self, value: float) -> float:
        """SCIP's value as a bound on the model, with the tolerance to which it prunes paid for."""
        unit = self.cost.units.item()
        least = (value + self.cost.least.item()) * unit
        return self.best.cost if self.best.is_met_at_zero(least, ZERO * unit) else least - SMALLEST_COST * unit


def _origin(low: Array, high: Array, integer: Array) -> Array:
    origin = far_origin(low, high, integer, least_widths=WIDE)
    is_pinned = np.maximum(high - low, integer) <= PINNED * np.abs(origin)
    return np.where(is_pinned, 0.0, origin)


def _shifted(model: Model, origin: Array) -> Model:
    x = model.variables
    return model.mapped(Substitution(x, x + origin)).edited(lower=model.lower - origin, upper=model.upper - origin)


def _with_gives(model: Model, gives: Array) -> Model:
    """The model in inequalities, each loosened by its row's give."""
    loosened = model.edited(rows=model.rows - gives, equal=np.zeros_like(model.equal))
    return loosened.adding((-model.rows - gives)[model.equal])
