"""Piecewise constant signals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...certificates.pieces import Pieces
from ...certificates.proof import Condition, Increasing
from ...forms.counts import Counts
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces, box, entry_costs
from ...graph.model import Membership, Model
from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import simplify
from ...programs.contract import Program
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import term
from .line import Line
from .proof import Levels, Series
from .segmentation_program import LevelChoice, Segmentation

MOST_ENTRIES = 400_000_000  # of a table
MOST_WHOLE_LEVELS = 1000


class _Fit(NamedTuple):
    """A program, the constant that it leaves out of the loss, and the levels along the line at one of its points."""

    program: Program
    offset: float
    levels: Callable[[Array], Array]


@transform(Cost.DIRECT, needs=[term(Kind.NONZERO)])
def segmentation(model: Model) -> Step | Refusal:
    """Minimise a separable loss along a line, with a price for each jump x[i] != x[i + 1], or a limit on them.

    The best fit of a prefix extends the best fit of a shorter one by one segment, so dynamic programming is
    exact: for a weighted squared loss over all levels, and for any separable loss over a `FiniteSet` of them.
    """
    model, back = without_outer_root(model)
    lower, upper, is_limit = box(model)
    counts = Counts.of(model)
    if counts is None or not np.all(is_limit | counts.rows) or len(counts.limits) > 1:
        return Refusal("it allows one limit on the number of jumps, and no other constraint across entries")
    line = Line.of(counts, model.variables)
    if isinstance(line, str):
        return Refusal(line)
    n = len(model.variables)
    most = int(counts.limits[0]) if len(counts.limits) and counts.limits[0] < n - 1 else None
    if most is not None and not 0 <= most < MOST_ENTRIES / n:
        reason = f"the limit on jumps must be at least 0, and its table at most {MOST_ENTRIES:,} entries"
        return Refusal(reason, near=True)
    if model.memberships or model.integer.any():
        fit = _over_given_levels(model, counts, line, most)
    else:
        fit = _over_all_levels(_losses(counts.loss, model.variables, lower, upper), line, most)
    if isinstance(fit, str):
        return Refusal(fit, near=True)
    return Step(
        fit.program,
        f"it is a segmentation of {counted(n, 'point')} on a line, which dynamic programming solves",
        "relaxation" if model.equal[counts.rows].any() else "equivalence",
        conditions=(Condition("the loss is separable, and the differences that are counted form a line"),),
        point_back=lambda x: line.unsorted(fit.levels(x)),
        bound_back=(Increasing("shift", fit.offset + counts.offset), *back),
    )


def _losses(loss: Terms, variables: Nodes, lower: Array, upper: Array) -> Pieces | None:
    """Each variable's share. The normal form is costly, so it comes second. It opens (norm(x - y) / 2)²."""
    pieces = as_pieces(loss, variables, lower, upper)
    if pieces is not None:
        return pieces
    normal = simplify(variables.graph.add(Kind.SUM, loss)).terms()
    return None if normal.offset().any() else as_pieces(normal, variables, lower, upper)


def _over_all_levels(losses: Pieces | None, line: Line, most: int | None) -> _Fit | str:
    squares = None if losses is None else losses.as_squares()
    if squares is None:
        return "without a FiniteSet of levels, the loss must be a weighted sum of squares with no limits"
    weights, y, offset = squares
    series = Series(y[line.order], weights[line.order], line.prices, most)
    return _Fit(Segmentation(series), offset, lambda levels: levels)


def _over_given_levels(model: Model, counts: Counts, line: Line, most: int | None) -> _Fit | str:
    obstacle = "the loss must be separable, over one small set of levels for every entry"
    lower, upper, _ = box(model, widened=True)
    levels = _given_levels(model, lower, upper)
    n = len(model.variables)
    if levels is None or n * len(levels) * (1 + (most or 0)) > MOST_ENTRIES:
        return obstacle
    losses = entry_costs(counts.loss, model, np.broadcast_to(levels[:, None], (len(levels), n)))
    if losses is None:
        return obstacle
    costs = np.where(_allowed(levels, model, lower, upper) & np.isfinite(losses.T), losses.T, np.inf)
    return _Fit(LevelChoice(Levels(costs[line.order], line.prices, most)), 0.0, levels.take)


def _given_levels(model: Model, lower: Array, upper: Array) -> Array | None:
    """All that any variable can take, if each is in a finite set or is an integer of small range."""
    if not all(_is_set_of_variables(cone, model) for cone in model.memberships):
        return None
    levels = [cone.members for cone in model.memberships if cone.members is not None]
    is_unlisted = np.ones(len(model.variables), bool)
    for cone in model.memberships:
        is_unlisted[_members(cone, model)] = False
    if is_unlisted.any():
        low = np.ceil(lower[is_unlisted].min())
        high = np.floor(upper[is_unlisted].max())
        if not model.integer[is_unlisted].all() or not high - low < MOST_WHOLE_LEVELS:
            return None
        levels.append(low + np.arange(max(high - low + 1, 1)))
    return np.unique(np.concatenate(levels))


def _allowed(levels: Array, model: Model, lower: Array, upper: Array) -> Array:
    """Which levels each variable may take."""
    allowed = (lower[:, None] <= levels) & (levels <= upper[:, None])
    allowed &= ~model.integer[:, None] | (levels % 1 == 0)
    for cone in model.memberships:
        allowed[_members(cone, model)] &= np.isin(levels, cone.call.data[1])
    return allowed


def _is_set_of_variables(cone: Membership, model: Model) -> bool:
    """Whether it keeps plain variables to a fixed, finite set."""
    if cone.members is None:
        return False
    terms = cone.arguments.terms()
    are_single = np.all(terms.counts == 1) and np.all(terms.weight == 1)
    return bool(are_single and np.isin(terms.node, model.variables.ids).all())


def _members(cone: Membership, model: Model) -> Array:
    return np.searchsorted(model.variables.ids, cone.arguments.terms().node)
