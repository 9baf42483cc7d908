"""The conic program for a problem over functions, once each function of limited variation is given its knots."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...arrays import Array
from ...atoms import roughness
from ...convexity.cone_builder import Layout
from ...convexity.conic_form import ConicForm
from ...graph.model import Membership, Model
from ...graph.nodes import Nodes
from ...graph.normal import Substitution
from ...programs.conic import Convex
from ...programs.contract import Context, Finding
from ...programs.solution import Solution
from .packing import adaptive_spline, natural_spline
from .proof import KnotPrices, Knots, reach, taylor

EASE = 0.2  # the share of the tolerance that a dual gives up for room


@dataclass(frozen=True, eq=False)
class Unknown:
    """A function, as the model sees it: its values at the sorted inputs, and the measure of its penalty.

    The penalty is its roughness of this order, or else its variation. `key` is the id of its handle.
    """

    key: int
    inputs: Array
    values: Nodes
    measure: Nodes
    order: int
    is_rough: bool

    @classmethod
    def of(cls, spline: Membership) -> "Unknown":
        template = spline.call.template
        return cls(
            key=template.penalty.args[0].id,
            inputs=template.inputs,
            values=spline.arguments[:-1],
            measure=spline.arguments[-1:],
            order=template.penalty.order,
            is_rough=isinstance(template.penalty, roughness),
        )

    @cached_property
    def gaps(self) -> Array:
        return np.diff(self.inputs)

    def first_knots(self) -> Knots:
        """At the inputs. From order 2, the best ones lie between those, so there are also some half way."""
        fractions = [0.0, 0.5] if self.order > 1 else [0.0]
        return Knots(np.tile(np.arange(len(self.gaps)), len(fractions)), np.outer(fractions, self.gaps).ravel())


class States:
    """One function's states in a conic form: each is the last one carried across the gap, plus a push.

    The pushes are linear in the `drivers`, and the penalty is a norm of those.
    """

    def __init__(self, form: ConicForm, unknown: Unknown, drivers: Nodes, size: int) -> None:
        self.unknown = unknown
        self.drivers = drivers
        self.size = size
        count = len(unknown.inputs)
        derivatives = form.graph.variables(count * (size - 1)).reshape(count, size - 1)
        self.states = derivatives.at(np.column_stack([unknown.values.ids, derivatives.ids]))

    def link(self, form: ConicForm, pushes: Nodes) -> None:
        later = self.states[1:]
        carried = (self.states[:-1, None] * taylor(self.unknown.gaps, self.size)).reduce()
        self.misses = later - carried - pushes
        self.links = form.add("zero", self.misses)


class RoughStates(States):
    """The roughness is the sum of the drivers' squares."""

    def __init__(self, form: ConicForm, unknown: Unknown, drivers: Nodes) -> None:
        size = unknown.order
        super().__init__(form, unknown, drivers, size)
        # The Cholesky factor of each gap's `reach`, scaled from that of a unit gap.
        scales = unknown.gaps[:, None] ** (size - 0.5 - np.arange(size))
        self.root = np.linalg.cholesky(reach(np.ones(1), size)[0]) * scales[..., None]
        self.link(form, (drivers.reshape(len(unknown.gaps), 1, size) * self.root).reduce())

    def packed(self, states: Array, drivers: Array) -> Array:
        by_gap = drivers.reshape(len(self.root), self.size, 1)
        costates = np.linalg.solve(self.root.swapaxes(1, 2), by_gap)[..., 0]
        return natural_spline(self.unknown.inputs, states, costates)


class JumpingStates(States):
    """The drivers are the top derivative's jumps at the knots, and the variation is the sum of their sizes."""

    def __init__(self, form: ConicForm, unknown: Unknown, drivers: Nodes, knots: Knots) -> None:
        super().__init__(form, unknown, drivers, unknown.order + 1)
        self.knots = knots
        sizes = form.graph.variables(len(drivers))
        pushes = self._pushes()
        self.sides = form.add("nonneg", form.graph.concatenate([sizes - drivers, sizes + drivers]))
        self.total = form.add("nonneg", unknown.measure - sizes.reduce())
        self.link(form, pushes)

    def _pushes(self) -> Nodes:
        by_gap = np.argsort(self.knots.gap, kind="stable")
        knots = self.knots[by_gap]
        effects = self.drivers[by_gap, None] * taylor(knots.distance, self.size)[:, :, -1]
        totals = [effects[:, j].totals(knots.gap, len(self.unknown.gaps)) for j in range(self.size)]
        return effects.at(np.column_stack([total.ids for total in totals]))

    def prices(self, layout: Layout) -> KnotPrices:
        gaps = self.unknown.gaps
        state_rows = layout.rows(self.links).reshape(len(gaps), -1)
        return KnotPrices(gaps, state_rows, int(layout.rows(self.total)[0]))

    def ease(self, z: Array, layout: Layout, share: float) -> None:
        """Lower every knot's gain in this dual by a share, which the prices of its two sides make up."""
        sides = layout.rows(self.sides)
        z[layout.rows(self.links)] *= 1 - share
        z[sides] += share * (z[layout.rows(self.total)] / 2 - z[sides])

    def packed(self, states: Array, drivers: Array) -> Array:
        return adaptive_spline(self.unknown.inputs, states, self.knots, drivers)


@dataclass(eq=False)
class _Eased(Convex):
    """Knots that are close together all but repeat each other's equation, so a dual may need room to be corrected."""

    eased: Callable[[Array, float], Array] = field(kw_only=True)

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        yield from super().interpret(solution, context)
        if solution.hint == "solved":
            z = self.eased(solution.z, EASE * context.tolerance)
            roomy = replace(solution, iterate=replace(solution.iterate, z=z))
            yield Finding(solution.x if solution.point is None else solution.point, roomy.dual)


class Stage:
    """The conic program for some knots. The knots, and the prices of others, go by their function's key."""

    def __init__(self, model: Model, unknowns: Sequence[Unknown], knots: Mapping[int, Knots]) -> None:
        self.knots = knots
        drivers = {each.key: model.graph.variables(self._driver_count(each)) for each in unknowns}
        form, objective = _with_roughness(model, [each for each in unknowns if each.is_rough], drivers)
        self.parts = [self._states(form, each, drivers[each.key]) for each in unknowns]
        built = form.minimise(objective)
        assert not isinstance(built, str)
        conic, layout = built
        self._layout = layout
        self.prices = {
            part.unknown.key: part.prices(layout)
            for part in self.parts
            if isinstance(part, JumpingStates) and len(part.unknown.gaps)
        }
        self.program = _Eased(conic, eased=self._eased) if self.prices else Convex(conic)

    def functions(self, x: Array) -> dict[int, Array]:
        """The packed splines at a point of the program."""
        columns = self._layout.columns
        value = np.zeros(columns.graph.size)
        value[columns.ids] = x
        return {part.unknown.key: part.packed(value[part.states.ids], value[part.drivers.ids]) for part in self.parts}

    def _eased(self, z: Array, share: float) -> Array:
        z = z.copy()
        for part in self.parts:
            if isinstance(part, JumpingStates):
                part.ease(z, self._layout, share)
        return z

    def _driver_count(self, unknown: Unknown) -> int:
        return len(unknown.gaps) * unknown.order if unknown.is_rough else len(self.knots[unknown.key])

    def _states(self, form: ConicForm, unknown: Unknown, drivers: Nodes) -> RoughStates | JumpingStates:
        if unknown.is_rough:
            return RoughStates(form, unknown, drivers)
        return JumpingStates(form, unknown, drivers, self.knots[unknown.key])


def _with_roughness(model: Model, rough: Sequence[Unknown], drivers: Mapping[int, Nodes]) -> tuple[ConicForm, Nodes]:
    """The model's conic form and objective, with each roughness tied to its drivers."""
    measures = model.graph.concatenate([each.measure for each in rough])
    squares = model.graph.concatenate([(drivers[each.key] ** 2).reduce() for each in rough])
    form = ConicForm(model)
    if not _is_only_priced(model, measures):
        form.add("nonneg", measures - form.upper(squares))
        return form, form.model.objective
    objective = Substitution(measures, squares)(form.model.objective)  # a quadratic needs no cone
    form.add("zero", measures - 1.0)  # now unused, and would drift
    return form, objective


def _is_only_priced(model: Model, measures: Nodes) -> bool:
    """Whether they occur only as terms of the objective, with positive weights."""
    goal = model.objective.terms()
    is_measure = np.isin(goal.node, measures.ids)
    others = [goal.node[~is_measure], model.rows.ids, *(cone.arguments.ids for cone in model.memberships)]
    is_used_elsewhere = np.isin(measures.ids, model.graph.below(np.concatenate(others))).any()
    return bool(not is_used_elsewhere and np.all(goal.weight[is_measure] > 0))
