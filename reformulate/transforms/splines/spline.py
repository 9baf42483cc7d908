"""Problems over functions."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.conic_form import ConicForm
from ...forms.monotone import without_roots
from ...forms.piecewise import as_pieces
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...reading.functions import Spline
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous
from .by_states import by_states
from .program import Splines
from .proof import Smoothing
from .smoothing_program import SmoothingSpline
from .stages import Unknown


@transform(Cost.DIRECT, needs=[continuous, atom(Spline)])
def spline(model: Model) -> Step | Refusal:
    """Minimise a convex function of f's values at some inputs, with a price or a limit on its roughness or variation.

    The least rough function through given values is a natural spline with knots at the inputs. The one of
    least variation is a spline too; from order 2 its knots lie between the inputs, and the dual finds them.
    """
    splines = [cone for cone in model.memberships if cone.is_a(Spline)]
    arguments = model.graph.concatenate([cone.arguments for cone in splines])
    if np.any(arguments.kind != Kind.VARIABLE) or len(model.graph.distinct(arguments.ids)) < len(arguments):
        return Refusal("a function's values and its penalty must be variables of their own")
    unknowns = [Unknown.of(cone) for cone in splines]
    plain = model.edited(memberships=tuple(cone for cone in model.memberships if not cone.is_a(Spline)))
    general = Splines(plain, unknowns)
    smoothing = _smoothing_program(plain, unknowns[0], general)
    if smoothing is None and (obstacle := _obstacle(plain, unknowns)):
        return Refusal(obstacle, near=True)
    size = len(model.variables)
    return Step(
        smoothing or general,
        "the best function is a spline, which its derivatives at the inputs describe",
        conditions=(Condition("the problem is convex in the function's values and its penalty"),),
        point_back=lambda x: x[:size],
        write=lambda draft: by_states(draft, general),
    )


def _smoothing_program(model: Model, unknown: Unknown, general: Splines) -> SmoothingSpline | None:
    """If the problem only weighs least squares against roughness: by a price, or by a limit on one of the two."""
    is_alone = np.array_equal(np.append(unknown.values.ids, unknown.measure.ids), model.variables.ids)
    if not is_alone or not unknown.is_rough or len(model.rows) > 1 or model.equal.any() or model.memberships:
        return None
    cost = _as_smoothing(model.objective, unknown)
    if cost is None:
        return None
    if not len(model.rows):
        return SmoothingSpline(cost, None, general) if cost.price > 0 else None
    applies, squared = without_roots(model.rows, model.ranges)
    limit = _as_smoothing(model.rows.updated(applies, squared), unknown)
    if limit is None or not limit.offset < 0:
        return None
    is_traded = cost.has_loss != limit.has_loss and (limit if cost.has_loss else cost).price > 0
    return SmoothingSpline(cost, limit, general) if is_traded else None


def _as_smoothing(node: Nodes, unknown: Unknown) -> Smoothing | None:
    """The expression as weighted least squares plus a price for roughness, if that is all it is. Either may be zero."""
    terms = node.terms()
    is_measure = terms.node == unknown.measure.ids
    is_constant = terms.node == ONE
    price = float(terms.weight[is_measure].sum())
    constant = float(terms.weight[is_constant].sum())
    if not price >= 0:
        return None
    if np.all(is_measure | is_constant):
        zeros = np.zeros(len(unknown.inputs))
        return Smoothing(unknown.gaps, zeros, zeros, price, unknown.order, constant)
    pieces = as_pieces(terms[~is_measure & ~is_constant], unknown.values)
    squares = None if pieces is None else pieces.as_squares()
    if squares is None:
        return None
    weights, y, least = squares
    return Smoothing(unknown.gaps, y, weights, price, unknown.order, least + constant)


def _obstacle(model: Model, unknowns: list[Unknown]) -> str | None:
    form = ConicForm(model)
    outcome = form.obstacle() or form.minimise(form.model.objective)
    if isinstance(outcome, str):
        return f"it is not convex in the function's values: {outcome}"
    least, _ = model.ranges.of(model.graph.concatenate([each.measure for each in unknowns]))
    return "a roughness or variation can be limited from above only" if np.any(least > 0) else None
