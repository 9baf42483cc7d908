"""Problems over functions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...arrays import Array
from ...atoms import roughness
from ...certificates.proof import Condition
from ...convexity.cone_builder import Layout
from ...convexity.conic_form import ConicForm
from ...forms.piecewise import as_pieces
from ...graph.model import Membership, Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import Substitution
from ...programs.conic import Convex
from ...reading.functions import Spline
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous
from .program import Knots, SmoothingSpline, Splines, Stage, adaptive_spline, natural_spline
from .proof import KnotPrices, Smoothing, reach, taylor


@transform(Cost.DIRECT, needs=[continuous, atom(Spline)])
def spline(model: Model) -> Step | Refusal:
    """Minimise a convex function of f's values at some inputs, with a price or a limit on its roughness or variation.

    The least rough function through given values is a natural spline with knots at the inputs. The one of
    least variation is a spline too; from order 2 its knots lie between the inputs, and the dual finds them.
    """
    ties = [cone for cone in model.memberships if cone.is_a(Spline)]
    plain = model.edited(memberships=tuple(cone for cone in model.memberships if not cone.is_a(Spline)))
    knots = {_key(tie): _first_knots(tie) for tie in ties if not isinstance(tie.call.template.penalty, roughness)}
    general = Splines(
        lambda knots: _stage(plain, ties, knots), knots, lambda: _floor(plain), partial(_most_variation, plain, ties)
    )
    program: Splines | SmoothingSpline = general
    if (smoothing := _smoothing(plain, ties)) is not None:
        program = SmoothingSpline(smoothing, _key(ties[0]), ties[0].call.template.inputs, general)
    else:
        form = ConicForm(plain)
        if isinstance(obstacle := form.obstacle() or form.minimise(form.model.objective), str):
            return Refusal(f"it is not convex in the function's values: {obstacle}", near=True)
        if any(np.any(plain.ranges.of(tie.arguments[-1:])[0] > 0) for tie in ties):
            return Refusal("a roughness or variation can be limited from above only", near=True)
    size = len(model.variables)
    return Step(
        program,
        "the best function is a spline, which its derivatives at the inputs describe",
        conditions=(Condition("the problem is convex in the function's values and its penalty"),),
        point_back=lambda x: x[:size],
    )


def _key(tie: Membership) -> int:
    return tie.call.template.penalty.args[0].id


def _floor(model: Model) -> float:
    return float(model.ranges.of(model.objective)[0][0])


def _most_variation(model: Model, ties: list[Membership], ceiling: float) -> dict[int, float]:
    ranges = model.adding(model.objective - ceiling).ranges
    return {_key(tie): float(ranges.of(tie.arguments[-1:])[1][0]) for tie in ties}


def _first_knots(tie: Membership) -> tuple[Array, Array]:
    gaps, fractions = np.diff(tie.call.template.inputs), [0.0, 0.5][: 1 + (tie.call.template.penalty.order > 1)]
    return np.tile(np.arange(len(gaps)), len(fractions)), np.outer(fractions, gaps).ravel()


def _smoothing(model: Model, ties: list[Membership]) -> Smoothing | None:
    """The problem as weighted least squares plus a price for roughness, if that is all it is."""
    tie, goal = ties[0], model.objective.terms()
    penalty, is_measure = tie.call.template.penalty, goal.node == tie.arguments.ids[-1]
    is_alone = np.array_equal(tie.arguments.ids, model.variables.ids) and not len(model.rows) and not model.memberships
    if not (is_alone and isinstance(penalty, roughness) and goal.weight[is_measure].sum() > 0):
        return None
    pieces = as_pieces(goal[~is_measure & (goal.node != ONE)], tie.arguments[:-1])
    if pieces is None or (squares := pieces.as_squares()) is None:
        return None
    price, offset = float(goal.weight[is_measure].sum()), squares[2] + float(goal.weight[goal.node == ONE].sum())
    return Smoothing(np.diff(tie.call.template.inputs), squares[1], squares[0], price, penalty.order, offset)


def _stage(model: Model, ties: list[Membership], knots: Knots) -> Stage:
    graph, drivers = model.graph, {}
    for tie in ties:  # each penalty is a norm of what drives the states
        count = (len(tie.call.template.inputs) - 1) * tie.call.template.penalty.order
        drivers[_key(tie)] = graph.variables(len(knots[_key(tie)][0]) if _key(tie) in knots else count)
    rough = [tie for tie in ties if _key(tie) not in knots]
    measures = graph.concatenate([tie.arguments[-1:] for tie in rough])
    squares = graph.concatenate([(drivers[_key(tie)] ** 2).reduce() for tie in rough])
    # Roughness that is only priced stays a quadratic in the objective.
    form = ConicForm(model)
    objective = form.model.objective
    if _is_only_priced(model, measures):
        objective = Substitution(measures, squares)(objective)
        form.add("zero", measures - 1.0)  # now unused, and would drift
    else:
        form.add("nonneg", measures - form.upper(squares))
    parts = [_Function(form, tie, drivers[_key(tie)], knots.get(_key(tie))) for tie in ties]
    built = form.minimise(objective)
    assert not isinstance(built, str)
    conic, layout = built
    prices = {_key(part.tie): part.prices(layout) for part in parts if part.knots is not None and len(part.gaps)}
    readers = {_key(part.tie): part.reader(layout) for part in parts}
    return Stage(Convex(conic), lambda x: {key: read(x) for key, read in readers.items()}, prices)


def _is_only_priced(model: Model, measures: Nodes) -> bool:
    goal = model.objective.terms()
    others = np.concatenate(
        [
            goal.node[~np.isin(goal.node, measures.ids)],
            model.rows.ids,
            *(cone.arguments.ids for cone in model.memberships),
        ]
    )
    return not np.isin(measures.ids, model.graph.below(others)).any() and bool(
        np.all(goal.weight[np.isin(goal.node, measures.ids)] > 0)
    )


class _Function:
    """One function's states in a conic form: each is the last one carried across the gap, plus a push."""

    def __init__(self, form: ConicForm, tie: Membership, drivers: Nodes, knots: tuple[Array, Array] | None) -> None:
        self.tie, self.drivers, self.knots, self.inputs = tie, drivers, knots, tie.call.template.inputs
        self.gaps, size = np.diff(self.inputs), tie.call.template.penalty.order + (knots is not None)
        slopes = form.graph.variables(len(self.inputs) * (size - 1)).reshape(len(self.inputs), size - 1)
        self.states = slopes.at(np.column_stack([tie.arguments.ids[:-1], slopes.ids]))
        if knots is None:
            self.root = (
                np.linalg.cholesky(reach(np.ones(1), size)[0])
                * (self.gaps[:, None] ** (size - 0.5 - np.arange(size)))[..., None]
            )
            push = (drivers.reshape(len(self.gaps), 1, size) * self.root).reduce()
        else:
            order, sizes = np.argsort(knots[0], kind="stable"), form.graph.variables(len(drivers))
            effects = drivers[order, None] * taylor(knots[1][order], size)[:, :, -1]
            push = drivers.at(
                np.column_stack([effects[:, j].totals(knots[0][order], len(self.gaps)).ids for j in range(size)])
            )
            form.add("nonneg", form.graph.concatenate([sizes - drivers, sizes + drivers]))
            self.total = form.add("nonneg", tie.arguments[-1:] - sizes.reduce())
        self.links = form.add(
            "zero", self.states[1:] - (self.states[:-1, None] * taylor(self.gaps, size)).reduce() - push
        )

    def prices(self, layout: Layout) -> KnotPrices:
        state_rows = layout.rows(self.links).reshape(len(self.gaps), -1)
        return KnotPrices(self.gaps, state_rows, int(layout.rows(self.total)[0]))

    def reader(self, layout: Layout) -> Callable[[Array], Array]:
        def read(x: Array) -> Array:
            table = np.zeros(self.drivers.graph.size)
            table[layout.columns.ids] = x
            states, drivers = table[self.states.ids], table[self.drivers.ids]
            if self.knots is not None:
                return adaptive_spline(self.inputs, states, *self.knots, drivers)
            costates = np.linalg.solve(self.root.swapaxes(1, 2), drivers.reshape(*self.root.shape[:2], 1))[..., 0]
            return natural_spline(self.inputs, states, costates)

        return read
